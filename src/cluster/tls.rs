//! Lets a client certificate be X.509 v1, as kubectl does.
//!
//! rustls parses a client's own certificate only to compare it with the private key, and its parser
//! refuses v1. It skips that for a key that does not show its public half, so the comparison is made here.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::AuthInfo;
use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use secrecy::ExposeSecret;

use super::credentials::invalid;
use crate::model::output::Error;

/// kube takes the process's provider, so this must come before the first client is built.
pub fn accept_v1_client_certificates() {
    CryptoProvider { key_provider: &OpaqueKeys, ..provider() }.install_default().ok();
}

#[expect(deprecated, reason = "it is the provider that kube is built with")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// A kubeconfig holds a certificate or a key in base64, or names its file.
fn read(data: Option<&str>, file: Option<&str>) -> Option<Vec<u8>> {
    match data {
        Some(data) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok(),
        None => std::fs::read(file?).ok(),
    }
}

pub fn own_certificate(user: &AuthInfo) -> Option<String> {
    String::from_utf8(read(user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?).ok()
}

/// What cannot be read is left for kube to report.
pub fn check_key_pair(user: &AuthInfo) -> Result<(), Error> {
    let matches = || {
        let certificate = CertificateDer::from_pem_slice(own_certificate(user)?.as_bytes()).ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(&certificate).ok()?;
        let key = read(user.client_key_data.as_ref().map(ExposeSecret::expose_secret), user.client_key.as_deref())?;
        let key = ring::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(&key).ok()?).ok()?;
        Some(*key.public_key()? == *certificate.public_key().raw)
    };
    match matches() {
        Some(false) => Err(invalid("its client key does not belong to its client certificate")),
        _ => Ok(()),
    }
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(ring::sign::any_supported_type(&key)?)))
    }
}

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
