//! What every request to the API goes through: writes are logged, an error is made readable, and
//! `Retry-After` is honoured.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Method, Request, Response, StatusCode};
use jiff::Timestamp;
use kube::client::Body;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::log::{Kind, Log, Transcript};
use crate::model::output::secrets::redact;
use crate::model::output::words;

const LONGEST_MESSAGE: usize = 600;
const LONGEST_EXCERPT: usize = 160;
/// A server that asks for more is asked again after this.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Requests {
    log: Log,
    /// By method and path: the answer that stands for the server's, and until when.
    paused: Arc<Mutex<HashMap<String, (Instant, Refusal)>>>,
}

#[derive(Clone)]
struct Refusal {
    code: StatusCode,
    status: Value,
}

impl Refusal {
    fn response(&self) -> Response<Body> {
        let mut response = Response::new(Body::from(self.status.to_string().into_bytes()));
        *response.status_mut() = self.code;
        response
    }
}

impl Requests {
    pub fn new(log: Log) -> Self {
        Self { log, paused: Arc::default() }
    }

    pub fn client(self, config: Config) -> kube::Result<Client> {
        let inner = Client::try_from(config)?;
        let namespace = inner.default_namespace().to_owned();
        Ok(Client::new(tower::service_fn(move |request| self.clone().send(inner.clone(), request)), namespace))
    }

    async fn send(self, client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
        let line = format!("{} {}", request.method(), request.uri().path());
        let paused = || self.paused.lock().unwrap_or_else(PoisonError::into_inner);
        paused().retain(|_, (until, _)| Instant::now() < *until);
        if let Some((_, refusal)) = paused().get(&line) {
            return Ok(refusal.response());
        }
        let writes = request.method() != Method::GET && !line.ends_with("selfsubjectaccessreviews");
        let transcript = writes.then(|| Transcript::new(&self.log, Kind::Request, None, &line));
        self.log.count(|calls| calls.to_api += 1);
        let answer = client.send(request).await;
        let status = answer.as_ref().map_or_else(|error| chain(error), |response| response.status().to_string());
        transcript.into_iter().for_each(|transcript| transcript.end(&status));
        let response = answer?;
        let code = response.status();
        if !code.is_client_error() && !code.is_server_error() {
            return Ok(response);
        }
        let pause = response.headers().get(RETRY_AFTER).and_then(|value| pause(value.to_str().ok()?));
        let body = response.into_body().collect_bytes().await.unwrap_or_default();
        let refusal = Refusal { code, status: readable(code, &String::from_utf8_lossy(&body), pause) };
        paused().extend(pause.map(|pause| (line, (Instant::now() + pause, refusal.clone()))));
        Ok(refusal.response())
    }
}

/// A number of seconds, or a date.
fn pause(retry_after: &str) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::parse(retry_after).ok().map(|date| date.timestamp());
    let seconds = retry_after.trim().parse().ok().map(Duration::from_secs);
    let pause = seconds.or_else(|| Duration::try_from(until()?.duration_since(Timestamp::now())).ok())?;
    Some(pause.min(LONGEST_PAUSE)).filter(|pause| !pause.is_zero())
}

/// The API server's own Status; or one made for whatever a proxy or a load balancer has said in its place.
fn readable(code: StatusCode, body: &str, pause: Option<Duration>) -> Value {
    let own = serde_json::from_str::<Value>(body).ok().filter(|status| status["kind"] == "Status");
    let answer = format!("the API answered {}", code.to_string().trim_end_matches(" <unknown status code>"));
    let mut message = match own
        .as_ref()
        .map_or_else(|| excerpt(body), |own| own["message"].as_str().unwrap_or_default().to_owned())
    {
        said if said.is_empty() => answer,
        said if own.is_some() => words::shortened(&said, LONGEST_MESSAGE),
        said => format!("{answer}: {said}"),
    };
    message.extend(pause.map(|pause| format!(" (it asks for a pause of {})", words::span(pause))));
    let mut status = own.unwrap_or_else(|| json!({ "kind": "Status", "status": "Failure" }));
    (status["code"], status["message"]) = (json!(code.as_u16()), json!(redact(&message)));
    status
}

/// A page's title, or else the start of its text.
fn excerpt(body: &str) -> String {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split('<').next());
    let between_tags =
        title.unwrap_or(body).split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    let words: Vec<&str> = between_tags.flat_map(str::split_whitespace).take(LONGEST_EXCERPT).collect();
    words::shortened(&words.join(" "), LONGEST_EXCERPT)
}

/// An error's message and its root cause.
pub fn chain(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    let root = causes.last().map(ToString::to_string).unwrap_or_default();
    match error.to_string() {
        text if text.contains(&root) => text,
        text if text.starts_with("ServiceError") => root,
        text => format!("{text}: {root}"),
    }
}
