//! The connection to the API, and what its failures mean.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::credentials::{Credentials, unusable};
use super::requests::{Requests, chain};
use super::tls;
use crate::log::Log;
use crate::model::host::certificate::{self, Certificate};
use crate::model::output::{Cause, Error};
use crate::ports::{Answer, Fault};

/// An API server whose etcd has stopped hangs its callers.
const CALL_LIMIT: Duration = Duration::from_secs(10);
/// Watches end sooner than this, so silence for this long means a dead connection.
pub const READ_LIMIT: Duration = Duration::from_secs(30);

/// An exec plugin may be slow, and an API server that has just started refuses good credentials too.
const REFRESH_PAUSE: Duration = Duration::from_secs(3);

/// A credential plugin may be waiting for someone to log in.
const LOGIN_LIMIT: Duration = Duration::from_mins(5);

struct ApiSession {
    credentials: Credentials,
    config: Config,
    client: Client,
}

pub struct ApiClient {
    session: RefCell<ApiSession>,
    requests: Requests,
    /// When the credentials were last read again.
    refreshed: Cell<Option<Instant>>,
    /// The API's URL, at the far end of any tunnel.
    pub server: String,
    /// Set once the user is known to have every permission. From then on, a refusal for lack of
    /// one comes from an API server that has not loaded its roles yet.
    pub trusted: Cell<bool>,
}

impl ApiSession {
    async fn open(credentials: Credentials, requests: &Requests, patience: Duration) -> Result<Self, Error> {
        tls::accept_v1_client_certificates();
        let mut config = match &credentials.file {
            Some(file) => Config::from_custom_kubeconfig(file.clone(), &KubeConfigOptions::default())
                .await
                .map_err(|error| unusable(&error))?,
            None => Config::incluster().map_err(|error| unusable(&error))?,
        };
        tls::check_key_pair(&config.auth_info)?;
        if credentials.tunnelled_to.is_some() {
            config.proxy_url = None;
        }
        // kube would retry an eviction that a PodDisruptionBudget blocks for minutes, unseen.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        config.read_timeout = Some(READ_LIMIT);
        let client = new_client(config.clone(), requests.clone(), patience).await;
        let client = client.ok_or(Cause::SlowCredentialPlugin)?.map_err(|error| unusable(&error))?;
        Ok(Self { client, config, credentials })
    }
}

/// kube runs a credential plugin on the calling thread, where one that hangs would stop every deadline.
async fn new_client(config: Config, requests: Requests, patience: Duration) -> Option<kube::Result<Client>> {
    timeout(patience, spawn_blocking(|| requests.client(config))).await.ok()?.ok()
}

impl ApiClient {
    pub async fn open(credentials: Credentials, log: Log) -> Result<Self, Error> {
        let requests = Requests::new(log);
        let session = ApiSession::open(credentials, &requests, LOGIN_LIMIT).await?;
        let server = session.credentials.tunnelled_to.clone().unwrap_or_else(|| session.config.cluster_url.to_string());
        Ok(Self {
            session: RefCell::new(session),
            requests,
            refreshed: Cell::new(None),
            server: server.trim_end_matches('/').to_owned(),
            trusted: Cell::new(false),
        })
    }

    pub fn client(&self) -> Client {
        self.session.borrow().client.clone()
    }

    /// One that shares no connection with the others.
    pub async fn new_client(&self) -> Answer<Client> {
        let client = new_client(self.config(), self.requests.clone(), READ_LIMIT)
            .await
            .ok_or_else(|| Fault::Unknown(Cause::SlowCredentialPlugin.to_string()))?;
        client.map_err(|error| self.fault(&error))
    }

    pub fn config(&self) -> Config {
        self.session.borrow().config.clone()
    }

    pub fn kubeconfig(&self) -> Option<String> {
        self.session.borrow().credentials.kubeconfig()
    }

    pub fn own_certificate(&self) -> Option<Certificate> {
        certificate::longest_lived(&tls::own_certificate(&self.config().auth_info)?)
    }

    pub async fn use_user_of(&self, kubeconfig: &str) -> Result<(), Error> {
        let credentials = self.session.borrow().credentials.with_user_of(kubeconfig)?;
        self.session.replace(ApiSession::open(credentials, &self.requests, READ_LIMIT).await?);
        Ok(())
    }

    /// After a 401, reads the user's credentials again and says so: they may have expired, and been renewed.
    pub async fn refresh_after(&self, error: &kube::Error) -> bool {
        if !matches!(error, kube::Error::Api(status) if status.code == 401) {
            return false;
        }
        if self.refreshed.get().is_none_or(|last| last.elapsed() >= REFRESH_PAUSE) {
            self.refreshed.set(Some(Instant::now()));
            let credentials = self.session.borrow().credentials.renewed();
            if let Ok(session) = ApiSession::open(credentials, &self.requests, READ_LIMIT).await {
                self.session.replace(session);
            }
        }
        true
    }

    /// A call with a deadline, whose reply is still the caller's to read.
    pub async fn send<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Answer<kube::Result<T>> {
        let silent = |_| Fault::Unknown(format!("the API did not answer within {}s", CALL_LIMIT.as_secs()));
        let reply = timeout(CALL_LIMIT, call).await.map_err(silent)?;
        if let Err(error) = &reply {
            self.refresh_after(error).await;
        }
        Ok(reply)
    }

    pub async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Answer<T> {
        self.send(call).await?.map_err(|error| self.fault(&error))
    }

    pub async fn text(&self, client: Client, path: &str) -> Answer<String> {
        let request = http::Request::get(path).body(Vec::new()).map_err(|error| Fault::Refused(error.to_string()))?;
        self.call(client.request_text(request)).await
    }

    /// `None` when the API server says that the object is not there. A proxy's 404 says nothing.
    pub async fn find<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Answer<Option<T>> {
        match self.send(call).await? {
            Err(error) if is_gone(&error) => Ok(None),
            reply => reply.map(Some).map_err(|error| self.fault(&error)),
        }
    }

    pub fn fault(&self, error: &kube::Error) -> Fault {
        let kube::Error::Api(status) = error else {
            // rustls counts the seconds since a certificate has expired, which would make each attempt news.
            let said = chain(error);
            let said = said.split(": verification time").next().unwrap_or_default();
            return Fault::Unknown(format!("the API does not answer: {said}"));
        };
        let lacks_access = status.code == 401 || (status.code == 403 && status.message.contains(" cannot "));
        match status.code {
            404 | 408 | 409 | 429 | 500.. => Fault::Unknown(status.message.clone()),
            _ if lacks_access && self.trusted.get() => Fault::Unknown(status.message.clone()),
            _ => Fault::Refused(status.message.clone()),
        }
    }
}

pub fn is_gone(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404 && status.reason == "NotFound" && status.details.as_ref().is_some_and(|details| !details.name.is_empty()))
}
