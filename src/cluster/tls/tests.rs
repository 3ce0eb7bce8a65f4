//! The client against a server on loopback that asks for a certificate.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::UnixTime;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::*;
use crate::cluster::credentials::Credentials;
use crate::cluster::kubernetes::Kubernetes;
use crate::log::Log;
use crate::ports::ClusterView;

fn path(name: &str) -> String {
    format!("{}/src/cluster/testdata/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn data(name: &str) -> String {
    BASE64_STANDARD.encode(std::fs::read(path(name)).unwrap())
}

/// Admits whoever holds the key of a v1 certificate. rustls's own verifier admits none.
#[derive(Debug)]
struct OnlyV1;

impl ClientCertVerifier for OnlyV1 {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        assert_eq!(x509_parser::parse_x509_certificate(own).unwrap().1.version(), x509_parser::x509::X509Version::V1);
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("both sides have TLS 1.3".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = x509_parser::parse_x509_certificate(own).unwrap().1.tbs_certificate.subject_pki.raw;
        let algorithms = provider().signature_verification_algorithms;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}

/// Answers one request with a Node, and gives its own URL.
fn serve() -> String {
    let config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(Arc::new(OnlyV1))
        .with_single_cert(
            vec![CertificateDer::from_pem_file(path("server.crt")).unwrap()],
            PrivateKeyDer::from_pem_file(path("server.key")).unwrap(),
        )
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = StreamOwned::new(ServerConnection::new(config.into()).unwrap(), listener.accept().unwrap().0);
        if BufReader::new(&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
            let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "w1" } }).to_string();
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{node}", node.len()).unwrap();
        }
    });
    url
}

async fn open(user: Value, authority: &str) -> Result<Kubernetes, crate::model::output::Error> {
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
        "clusters": [{ "name": "c", "cluster": { "server": serve(), "certificate-authority-data": data(authority) } }],
        "users": [{ "name": "u", "user": user }],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    Kubernetes::open(Credentials::find(Some(file.path()), None)?, Log::default()).await
}

/// The v1 certificate with a key, embedded and as files.
fn users(key: &str) -> [Value; 2] {
    [
        json!({ "client-certificate-data": data("client-v1.crt"), "client-key-data": data(key) }),
        json!({ "client-certificate": path("client-v1.crt"), "client-key": path(key) }),
    ]
}

#[tokio::test]
async fn a_v1_client_certificate_logs_in() {
    for user in users("client.key") {
        let api = open(user, "ca.crt").await.unwrap();
        assert_eq!(api.node("w1").await.unwrap().unwrap().name, "w1");
    }
}

#[tokio::test]
async fn the_key_of_another_certificate_is_refused() {
    for user in users("server.key") {
        assert_eq!(
            open(user, "ca.crt").await.err().unwrap().to_string(),
            "cannot use the kubeconfig: its client key does not belong to its client certificate"
        );
    }
}

#[tokio::test]
async fn a_server_of_another_authority_is_refused() {
    let [user, _] = users("client.key");
    let fault = open(user, "client-v1.crt").await.unwrap().node("w1").await.unwrap_err().to_string();
    assert!(fault.contains("UnknownIssuer"), "{fault}");
}
