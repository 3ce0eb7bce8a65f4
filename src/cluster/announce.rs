//! Kubernetes Events: a node's are on its Node, and the run's on its Lease.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Event, EventSource, Node, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use kube::runtime::reflector::ObjectRef;

use super::client::ApiClient;
use crate::model::k8s::{Announcement, Reason};
use crate::model::upgrade::Hop;
use crate::ports::Answer;

pub async fn post(
    api: &ApiClient,
    lease: &str,
    hop: &Hop,
    Announcement { node, reason, message }: &Announcement,
) -> Answer {
    let text = |text: &str| Some(text.to_owned());
    let object = match node {
        // The name stands for the UID, as in the kubelet's Events, and so outlasts a replacement.
        Some(node) => ObjectReference { uid: text(node), ..ObjectRef::<Node>::new(node).into() },
        None => ObjectRef::<Lease>::new(lease).within("kube-system").into(),
    };
    let events = Api::namespaced(api.client(), object.namespace.as_deref().unwrap_or("default"));
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta {
            generate_name: text("kupgrade-"),
            labels: Some([("kupgrade/run".to_owned(), hop.run.clone())].into()),
            ..ObjectMeta::default()
        },
        involved_object: object,
        reason: Some(format!("Upgrade{reason:?}")),
        message: Some(message.chars().take(250).collect()),
        type_: text(if *reason == Reason::Failed { "Warning" } else { "Normal" }),
        source: Some(EventSource { component: text("kupgrade"), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    api.call(events.create(&PostParams::default(), &event)).await.map(drop)
}
