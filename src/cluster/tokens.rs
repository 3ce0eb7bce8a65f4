//! Bootstrap tokens. Each is labelled with its run and node, so that any later run can revoke it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use sha2::{Digest, Sha256};

use super::client::ApiClient;
use crate::model::upgrade::Hop;
use crate::ports::{Answer, Fault, Token};

/// A backstop for a run that never resumes, with room for clocks that disagree.
const LIFETIME: SignedDuration = SignedDuration::from_hours(2);

pub async fn issue(api: &ApiClient, hop: &Hop, node: &str) -> Answer<Token> {
    let (id, secret) = (random::<6>()?, random::<16>()?);
    let expiration = (Timestamp::now() + LIFETIME).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let data = [
        ("token-id", &*id),
        ("token-secret", &secret),
        ("expiration", &expiration),
        ("description", &format!("kupgrade: joins {node}")),
        ("usage-bootstrap-authentication", "true"),
        ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token"),
    ];
    let object = Secret {
        metadata: ObjectMeta {
            name: Some(format!("bootstrap-token-{id}")),
            labels: Some(labels(hop, Some(node)).collect()),
            ..ObjectMeta::default()
        },
        type_: Some("bootstrap.kubernetes.io/token".to_owned()),
        string_data: Some(data.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
        ..Secret::default()
    };
    api.call(secrets(api).create(&PostParams::default(), &object)).await?;
    Ok(Token(format!("{id}.{secret}")))
}

pub async fn revoke(api: &ApiClient, hop: &Hop, node: Option<&str>) -> Answer {
    let selector: Vec<String> = labels(hop, node).map(|(key, value)| format!("{key}={value}")).collect();
    let tokens = ListParams::default().labels(&selector.join(",")).fields("type=bootstrap.kubernetes.io/token");
    api.call(secrets(api).delete_collection(&DeleteParams::default(), &tokens)).await.map(drop)
}

fn secrets(api: &ApiClient) -> Api<Secret> {
    Api::namespaced(api.client(), "kube-system")
}

/// A node's name may be too long for a label.
fn labels(hop: &Hop, node: Option<&str>) -> impl Iterator<Item = (String, String)> {
    let node = node.map(|node| ("kupgrade/node".to_owned(), hex::encode(&Sha256::digest(node)[..16])));
    [("kupgrade/run".to_owned(), hop.run.clone())].into_iter().chain(node)
}

/// From 32 of the 36 characters that a token may hold, so that each is as likely as another.
fn random<const N: usize>() -> Answer<String> {
    const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Fault::Refused(format!("this machine gives no random numbers: {error}")))?;
    Ok(bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect())
}
