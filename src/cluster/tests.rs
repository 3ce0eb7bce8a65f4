//! The client against an API server that misbehaves, on loopback.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::*;
use crate::log::Log;
use crate::ports::{ClusterView, Fault};

/// Answers each request by its head. `None` keeps the connection open and silent.
async fn serve(answer: impl Fn(&str) -> Option<(u16, Value)> + 'static) -> (Kubernetes, tempfile::NamedTempFile) {
    let reply = |(code, body): (u16, Value)| format!("HTTP/1.1 {code} X\r\nConnection: close\r\n\r\n{body}\n");
    serve_raw(move |head| answer(head).map(reply)).await
}

async fn serve_raw(answer: impl Fn(&str) -> Option<String> + 'static) -> (Kubernetes, tempfile::NamedTempFile) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
        "clusters": [{ "name": "c", "cluster": { "server": format!("http://{}", listener.local_addr().unwrap()) } }],
        "users": [{ "name": "u", "user": { "token": "old" } }],
    });
    spawn_local(async move {
        let mut silent = Vec::new();
        loop {
            let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap_or(0) > 0 {}
            let Some(reply) = answer(&head) else {
                silent.push(stream);
                continue;
            };
            stream.write_all(reply.as_bytes()).await.ok();
        }
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    (Kubernetes::open(Credentials::find(Some(file.path()), None).unwrap(), Log::default()).await.unwrap(), file)
}

fn status(code: u16, reason: &str) -> Value {
    json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason, "details": { "name": "w1" } })
}

fn node(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "resourceVersion": "1" } })
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let polls = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(60), polls).await.unwrap();
}

#[tokio::test]
async fn only_the_api_servers_own_word_says_that_a_node_is_gone() {
    let test = async {
        for (code, body, is_gone) in [
            (404, status(404, "NotFound"), true),
            (404, json!("no such page, says a proxy"), false),
            (429, status(429, "TooManyRequests"), false),
            (500, status(500, "etcdserver: leader changed"), false),
            (503, json!("no backend"), false),
            (200, json!("half a node"), false),
        ] {
            let (api, _file) = serve(move |_| Some((code, body.clone()))).await;
            let answer = api.node("w1").await;
            assert!(if is_gone { answer == Ok(None) } else { matches!(answer, Err(Fault::Unknown(_))) }, "{answer:?}");
        }
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn a_call_that_gets_no_answer_ends() {
    let test = async {
        let (api, _file) = serve(|_| None).await;
        // The clock stops only once the request is on its way, so that it is not the connection that times out.
        tokio::task::spawn_local(async {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            tokio::time::pause();
        });
        let Err(Fault::Unknown(reason)) = api.node("w1").await else { panic!() };
        assert!(reason.contains("did not answer within 10s"), "{reason}");
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn calls_and_watches_take_up_a_credential_that_has_been_renewed() {
    let test = async {
        let (api, file) = serve(|head| match head {
            _ if !head.contains("Bearer new") => Some((401, status(401, "Unauthorized"))),
            _ if head.contains("watch=true") => None,
            _ if head.contains("/nodes/w1") => Some((200, node("w1"))),
            _ => Some((200, json!({ "metadata": { "resourceVersion": "1" }, "items": [] }))),
        })
        .await;
        api.state().await.unwrap_err();
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("old", "new")).unwrap();
        eventually(async || api.state().await.is_ok()).await;
        assert!(api.node("w1").await.unwrap().is_some());
        assert!(api.kubeconfig().unwrap().contains(r#""token":"new""#));
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn an_expired_watch_lists_again_and_forgets_what_went_meanwhile() {
    let test = async {
        let lists = RefCell::new(vec![vec![node("w2")], vec![node("w1"), node("w2")]]);
        let (api, _file) = serve(move |head| {
            let (watches, nodes) = (head.contains("watch=true"), head.contains("/nodes?"));
            if watches {
                let expired = json!({ "type": "ERROR", "object": status(410, "Expired") });
                return (nodes && !lists.borrow().is_empty()).then_some((200, expired));
            }
            let items = if nodes { lists.borrow_mut().pop().unwrap() } else { Vec::new() };
            Some((200, json!({ "metadata": { "resourceVersion": "1" }, "items": items })))
        })
        .await;
        eventually(async || api.state().await.is_ok_and(|state| state.nodes.keys().eq(["w2"]))).await;
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn an_error_is_short_and_names_its_status() {
    let test = async {
        let page = format!("<html><head><title>Blocked by\nthe proxy</title></head>{}", "<p>x</p>".repeat(70_000));
        for (code, body, words) in [
            (502, page, "the API answered 502 Bad Gateway: Blocked by the proxy".to_owned()),
            (503, String::new(), "the API answered 503 Service Unavailable".to_owned()),
            (503, "{}".to_owned(), "the API answered 503 Service Unavailable: {}".to_owned()),
            (500, status(500, &"long ".repeat(9000)).to_string(), "long ".repeat(120) + "…"),
        ] {
            let (api, _file) =
                serve_raw(move |_| Some(format!("HTTP/1.1 {code} X\r\nConnection: close\r\n\r\n{body}"))).await;
            assert_eq!(api.node("w1").await, Err(Fault::Unknown(words)));
        }
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test]
async fn a_request_is_not_made_again_before_its_retry_after() {
    let test = async {
        let asked = Rc::new(RefCell::new(0));
        let count = asked.clone();
        let (api, _file) = serve_raw(move |_| {
            *count.borrow_mut() += 1;
            Some("HTTP/1.1 429 X\r\nRetry-After: 120\r\nConnection: close\r\n\r\n".to_owned())
        })
        .await;
        for _ in 0..5 {
            let words = "the API answered 429 Too Many Requests (it asks for a pause of 2m00s)";
            assert_eq!(api.node("w1").await, Err(Fault::Unknown(words.to_owned())));
        }
        assert_eq!(*asked.borrow(), 1);
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(121)).await;
        tokio::time::resume();
        api.node("w1").await.unwrap_err();
        assert_eq!(*asked.borrow(), 2);
    };
    LocalSet::new().run_until(test).await;
}

#[test]
fn a_pods_start_is_timed_from_its_last_container_until_it_is_ready() {
    let seconds = |status: &str, ready_at: &str| {
        let container = |second: &str| {
            let state = json!({ "running": { "startedAt": format!("2026-01-01T00:00:{second}Z") } });
            json!({ "name": second, "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": state })
        };
        let ready =
            json!({ "type": "Ready", "status": status, "lastTransitionTime": format!("2026-01-01T00:00:{ready_at}Z") });
        let pod =
            json!({ "status": { "conditions": [ready], "containerStatuses": [container("20"), container("05")] } });
        convert::pod(serde_json::from_value(pod).unwrap()).seconds_to_ready
    };
    assert_eq!(seconds("True", "35"), Some(15));
    assert_eq!(seconds("False", "35"), None);
    assert_eq!(seconds("True", "10"), None);
}
