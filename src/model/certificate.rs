//! What kupgrade reads from X.509 certificates.

use sha2::{Digest, Sha256};
use x509_parser::pem::Pem;

pub struct Certificate {
    pub common_name: Option<String>,
    /// Of the public key, so that a renewed CA is still the same CA.
    pub fingerprint: String,
}

/// Every certificate in PEM text. Whatever else is there is passed over.
pub fn read(text: &str) -> Vec<Certificate> {
    let certificate = |pem: Pem| {
        let parsed = pem.parse_x509().ok()?;
        let common_name =
            parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok()).map(str::to_owned);
        Some(Certificate { common_name, fingerprint: hex::encode(Sha256::digest(parsed.public_key().raw)) })
    };
    Pem::iter_from_buffer(text.as_bytes()).map_while(Result::ok).filter_map(certificate).collect()
}

pub fn fingerprints(text: &str) -> Vec<String> {
    read(text).into_iter().map(|certificate| certificate.fingerprint).collect()
}
