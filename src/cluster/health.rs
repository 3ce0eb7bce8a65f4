//! What `check` asks of the API beside its objects.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::kubernetes::Kubernetes;
use super::tls;
use crate::model::host::DeprecatedApi;
use crate::model::host::certificate::{self, Certificate};
use crate::model::k8s::config::host_and_port;
use crate::ports::{Answer, Fault, HealthView};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(2);

#[async_trait(?Send)]
impl HealthView for Kubernetes {
    fn server(&self) -> String {
        self.api.server.clone()
    }

    fn own_certificate(&self) -> Option<Certificate> {
        self.api.own_certificate()
    }

    async fn serving_certificate(&self, address: Option<&str>) -> Answer<Certificate> {
        let config = self.api.config();
        let own = config.cluster_url.to_string();
        let (host, port) = host_and_port(address.unwrap_or(&own));
        let name = config.tls_server_name.as_deref().filter(|_| address.is_none()).unwrap_or(host);
        let shown = timeout(HANDSHAKE_LIMIT, handshake((host, port.unwrap_or(443)), name)).await;
        let shown = shown.unwrap_or_else(|_| Err("no answer came".into()));
        let proxy = if config.proxy_url.is_some() { "it is asked for without the proxy: " } else { "" };
        shown.map_err(|error| Fault::Unknown(format!("{proxy}{error}")))
    }

    async fn requested_deprecated_apis(&self) -> Answer<Vec<DeprecatedApi>> {
        Ok(DeprecatedApi::all_in(&self.api.text(self.api.client(), "/metrics").await?))
    }
}

/// Nothing is sent on the connection, so there is no need to trust the server.
async fn handshake(address: (&str, u16), name: &str) -> Result<Certificate, Box<dyn Error>> {
    let config =
        ClientConfig::builder_with_provider(Arc::new(tls::provider())).with_safe_default_protocol_versions()?;
    let config = config.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate));
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let stream = connector.connect(ServerName::try_from(name.to_owned())?, TcpStream::connect(address).await?).await?;
    let first = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    Ok(first.and_then(|der| certificate::parse(der)).ok_or("it shows no certificate")?)
}

#[derive(Debug)]
struct AnyCertificate;

type Verdict<T = HandshakeSignatureValid> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Verdict {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Verdict {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        tls::provider().signature_verification_algorithms.supported_schemes()
    }
}
