//! What kupgrade reads from X.509 certificates.

use std::collections::BTreeSet;
use std::net::IpAddr;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

pub struct Certificate {
    pub common_name: Option<String>,
    /// Of the public key, so that a renewed CA is still the same CA.
    pub fingerprint: String,
    pub expiry: Timestamp,
    /// Its subject alternative names.
    pub names: BTreeSet<String>,
}

/// Every certificate in PEM text. Whatever else is there is passed over.
pub fn read(text: &str) -> Vec<Certificate> {
    let certificate = |pem: Pem| {
        let parsed = pem.parse_x509().ok()?;
        let common_name =
            parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok()).map(str::to_owned);
        let names = parsed.subject_alternative_name().ok().flatten();
        Some(Certificate {
            expiry: Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX),
            common_name,
            names: names
                .iter()
                .flat_map(|names| &names.value.general_names)
                .map(|own| name(own).to_lowercase())
                .collect(),
            fingerprint: hex::encode(Sha256::digest(parsed.public_key().raw)),
        })
    };
    Pem::iter_from_buffer(text.as_bytes()).map_while(Result::ok).filter_map(certificate).collect()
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
pub fn expiry(text: &str) -> Option<Timestamp> {
    let certificates = read(text);
    let first = certificates.first()?;
    certificates.iter().filter(|other| other.common_name == first.common_name).map(|own| own.expiry).max()
}
