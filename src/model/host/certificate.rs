//! What kupgrade reads from X.509 certificates.

use std::collections::BTreeSet;
use std::net::IpAddr;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;
use x509_parser::x509::X509Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Certificate {
    pub common_name: Option<String>,
    /// The common name of its CA.
    pub issuer: Option<String>,
    /// Of the public key, so that a renewed CA is still the same CA.
    pub fingerprint: String,
    pub issued: Timestamp,
    pub expiry: Timestamp,
    /// Its subject alternative names.
    pub names: BTreeSet<String>,
}

/// Every certificate in PEM text. Whatever else is there is passed over.
pub fn read(text: &str) -> Vec<Certificate> {
    Pem::iter_from_buffer(text.as_bytes()).map_while(Result::ok).filter_map(|pem| parse(&pem.contents)).collect()
}

pub fn parse(der: &[u8]) -> Option<Certificate> {
    let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
    let common_name = |of: &X509Name<'_>| Some(of.iter_common_name().next()?.as_str().ok()?.to_owned());
    let (validity, names) = (parsed.validity(), parsed.subject_alternative_name().ok().flatten());
    Some(Certificate {
        common_name: common_name(parsed.subject()),
        issuer: common_name(parsed.issuer()),
        issued: Timestamp::from_second(validity.not_before.timestamp()).unwrap_or_default(),
        expiry: Timestamp::from_second(validity.not_after.timestamp()).unwrap_or(Timestamp::MAX),
        names: names.iter().flat_map(|names| &names.value.general_names).map(|own| name(own).to_lowercase()).collect(),
        fingerprint: hex::encode(Sha256::digest(parsed.public_key().raw)),
    })
}

pub fn name(name: &GeneralName<'_>) -> String {
    let address = |bytes: &[u8]| {
        <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
    };
    match name {
        GeneralName::DNSName(host) => (*host).to_owned(),
        GeneralName::IPAddress(bytes) => {
            address(bytes).map_or_else(|_| name.to_string(), |address| address.to_string())
        }
        _ => name.to_string(),
    }
}

pub fn fingerprints(text: &str) -> Vec<String> {
    read(text).into_iter().map(|certificate| certificate.fingerprint).collect()
}

/// A bundle is good for as long as its newest CA, and a chain for as long as its first certificate.
pub fn longest_lived(text: &str) -> Option<Certificate> {
    let certificates = read(text);
    let first = certificates.first()?.common_name.clone();
    certificates.into_iter().filter(|other| other.common_name == first).max_by_key(|own| own.expiry)
}

pub fn expiry(text: &str) -> Option<Timestamp> {
    Some(longest_lived(text)?.expiry)
}
