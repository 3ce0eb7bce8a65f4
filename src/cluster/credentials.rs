//! The one cluster and user that a command works with, pinned when it starts.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{ExecInteractiveMode, Kubeconfig, KubeconfigError};

use super::requests::chain;
use crate::model::k8s::config::host_and_port;
use crate::model::output::{Cause, Error};

#[derive(Clone)]
pub struct Credentials {
    /// The file that was named, if any.
    path: Option<PathBuf>,
    /// With a single context. Absent in a pod, which has its service account.
    pub(super) file: Option<Kubeconfig>,
    pub(super) tunnelled_to: Option<String>,
    /// Whether its user is another kubeconfig's.
    is_borrowed: bool,
}

impl Credentials {
    /// Finds the kubeconfig as kubectl does.
    pub fn find(path: Option<&Path>, context: Option<&str>) -> Result<Self, Error> {
        let file = match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(_) if path.is_none() && context.is_none() && Config::incluster().is_ok() => None,
            file => Some(pin(file, context).map_err(invalid)?),
        };
        Ok(Self { path: path.map(Path::to_owned), file, tunnelled_to: None, is_borrowed: false })
    }

    /// Its credential plugin may not ask anything.
    pub fn unattended(mut self) -> Self {
        let users =
            self.file.iter_mut().flat_map(|file| &mut file.auth_infos).filter_map(|user| user.auth_info.as_mut());
        users
            .filter_map(|user| user.exec.as_mut())
            .for_each(|exec| exec.interactive_mode = Some(ExecInteractiveMode::Never));
        self
    }

    pub fn contexts(path: Option<&Path>) -> Result<BTreeSet<String>, Error> {
        let file =
            path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(|error| invalid(unread(&error)))?;
        let names: BTreeSet<String> = file.contexts.into_iter().map(|context| context.name).collect();
        if names.is_empty() { Err(invalid("it has no contexts")) } else { Ok(names) }
    }

    /// The same cluster, with whatever the kubeconfig now holds for the same context's user.
    pub(super) fn renewed(&self) -> Self {
        let mut renewed = self.clone();
        let now = self.context().and_then(|context| Self::find(self.path.as_deref(), Some(&context)).ok()?.file);
        let server = |file: &Kubeconfig| file.clusters.first().and_then(|named| named.cluster.as_ref()?.server.clone());
        if let (Some(file), Some(now)) = (&mut renewed.file, now)
            && server(file) == server(&now)
            && !self.is_borrowed
        {
            *file = now;
        }
        renewed
    }

    /// The same server, as the user of a control plane's admin.conf.
    pub(super) fn with_user_of(&self, admin_conf: &str) -> Result<Self, Error> {
        let admin = pin(Kubeconfig::from_yaml(admin_conf), None).map_err(|reason| Cause::AdminConf { reason })?;
        let mut borrowed = Self { is_borrowed: true, ..self.clone() };
        for (own, admin) in borrowed.file.iter_mut().flat_map(|file| &mut file.auth_infos).zip(admin.auth_infos) {
            own.auth_info = admin.auth_info;
        }
        Ok(borrowed)
    }

    /// A control plane's admin.conf, whose server is to be reached at `entrance`.
    pub fn through_tunnel(admin_conf: &str, entrance: SocketAddr) -> Result<Self, Error> {
        let mut file = pin(Kubeconfig::from_yaml(admin_conf), None).map_err(|reason| Cause::AdminConf { reason })?;
        let cluster = file.clusters.first_mut().and_then(|named| named.cluster.as_mut());
        let tunnelled_to = cluster.and_then(|cluster| {
            let server = cluster.server.replace(format!("https://{entrance}"))?;
            cluster.tls_server_name.get_or_insert_with(|| host_and_port(&server).0.to_owned());
            Some(server)
        });
        Ok(Self { path: None, file: Some(file), tunnelled_to, is_borrowed: false })
    }

    /// The context, unless it is one that only the tunnel's admin.conf has.
    pub fn context(&self) -> Option<String> {
        self.file.as_ref().filter(|_| self.tunnelled_to.is_none())?.current_context.clone()
    }

    /// A kubeconfig for hooks, which knows no other cluster.
    pub(super) fn kubeconfig(&self) -> Option<String> {
        serde_json::to_string(self.file.as_ref()?).ok()
    }
}

fn unread(error: &KubeconfigError) -> String {
    match error {
        // A parser's message quotes the file, keys and all.
        KubeconfigError::Parse(_) => "it is not a valid kubeconfig".to_owned(),
        _ => chain(error),
    }
}

fn pin(file: Result<Kubeconfig, KubeconfigError>, context: Option<&str>) -> Result<Kubeconfig, String> {
    let mut file = file.map_err(|error| unread(&error))?;
    let name = context.map(str::to_owned).or(file.current_context.take());
    let name = name.ok_or("it has no current context")?;
    file.contexts.retain(|context| context.name == name);
    let context = file.contexts.first().and_then(|named| named.context.clone());
    let context = context.ok_or_else(|| format!("it has no context called {name}"))?;
    file.clusters.retain(|cluster| cluster.name == context.cluster);
    file.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
    file.current_context = Some(name);
    Ok(file)
}

pub(super) fn unusable(error: &dyn std::error::Error) -> Error {
    invalid(chain(error))
}

pub(super) fn invalid(reason: impl Into<String>) -> Error {
    Cause::Kubeconfig { reason: reason.into() }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_admin_conf_is_a_failure_and_is_not_quoted() {
        for text in ["users: secret", "clusters: []"] {
            let error = Credentials::through_tunnel(text, ([127, 0, 0, 1], 1).into()).err().unwrap();
            assert!(error.cause.outcome().exit_code() == 1 && !error.to_string().contains("secret"), "{error}");
        }
    }
}
