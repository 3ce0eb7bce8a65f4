//! Asks Kubernetes' download site for a minor's newest patch, as kubeadm does.

use std::time::Duration;

use tokio::task::spawn_blocking;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::tls;
use crate::model::upgrade::Version;

/// Many a cluster is run from a network with no way out.
const LIMIT: Duration = Duration::from_secs(3);

pub async fn newest_patch(mirror: Option<&str>, of: Version) -> Result<Version, String> {
    tls::accept_v1_client_certificates();
    let url = format!("{}/release/stable-{}.txt", mirror.unwrap_or("https://dl.k8s.io"), of.series());
    let roots = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = Agent::from(Agent::config_builder().timeout_global(Some(LIMIT)).tls_config(roots).build());
    let request = agent.get(&url);
    let text = spawn_blocking(move || request.call()?.body_mut().read_to_string()).await;
    let text = text.map_err(|error| error.to_string())?.map_err(|error| format!("{url}: {error}"))?;
    let version = text.parse::<Version>().ok().filter(|version| version.minors_above(of) == 0);
    version.ok_or_else(|| format!("{url} names no release of {}", of.series()))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn only_a_release_of_that_minor_is_believed() {
        for (page, patch) in [("v1.32.13\n", Some(13)), ("v1.33.1", None), ("<html>Log in to this network", None)] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mirror = format!("http://{}", listener.local_addr().unwrap());
            std::thread::spawn(move || {
                let mut stream = listener.accept().unwrap().0;
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                assert!(head[0].contains("/release/stable-1.32.txt "));
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{page}", page.len()).unwrap();
            });
            let newest = newest_patch(Some(&mirror), Version::new(1, 32, 3)).await;
            assert_eq!(newest.ok().map(|version| version.patch), patch, "{page}");
        }
    }
}
