//! Wires a plan to its real cluster and machines.

use std::time::Duration;

use console::Term;
use tokio::time::timeout;

use crate::cluster::{Credentials, Kubernetes};
use crate::log::Log;
use crate::machine::{Fleet, Opening, SUDO_PASSWORD};
use crate::model::output::{Cause, Error};
use crate::model::upgrade::Progress;
use crate::plan::Plan;
use crate::planner;
use crate::ports::{Events, View};

const PLUGIN_LIMIT: Duration = Duration::from_secs(20);

pub struct Connected<'a> {
    pub cluster: Kubernetes,
    pub fleet: Fleet<'a>,

    pub context: Option<String>,
}

impl Connected<'_> {
    pub fn view<'v>(&'v self, events: &'v dyn Events) -> View<'v> {
        View { cluster: &self.cluster, machines: &self.fleet, etcd: &self.fleet, events }
    }
}

pub async fn connect<'a>(ask_password: bool, plan: &'a Plan, progress: &Progress) -> Result<Connected<'a>, Error> {
    connect_with(Log::default(), ask_password, plan, progress).await
}

pub async fn connect_with<'a>(
    log: Log,
    ask_password: bool,
    plan: &'a Plan,
    progress: &Progress,
) -> Result<Connected<'a>, Error> {
    let mut fleet = Fleet::new(plan, sudo_password(ask_password)?, log.clone());
    let credentials = if plan.settings.ssh.tunnel == Some(true) {
        let Opening { admin_conf, entrance } = fleet.open_tunnel(planner::control_plane_logins(plan, progress)).await?;
        Credentials::through_tunnel(&admin_conf, entrance)?
    } else {
        Credentials::find(plan.kubeconfig.as_deref(), plan.context.as_deref())?
    };
    Ok(Connected { context: credentials.context(), cluster: Kubernetes::open(credentials, log).await?, fleet })
}

/// For a command that nobody watches, or that reaches many clusters at once.
pub async fn connect_unattended(plan: &Plan) -> Result<Connected<'_>, Error> {
    let credentials = Credentials::find(plan.kubeconfig.as_deref(), plan.context.as_deref())?.unattended();
    let (context, fleet) = (credentials.context(), Fleet::new(plan, sudo_password(false)?, Log::default()));
    let cluster = timeout(PLUGIN_LIMIT, Kubernetes::open(credentials, Log::default())).await;
    Ok(Connected { context, cluster: cluster.map_err(|_| Cause::SlowCredentialPlugin)??, fleet })
}

fn sudo_password(ask: bool) -> Result<Option<String>, Error> {
    let terminal = Term::stderr();
    let password = match ask {
        false => std::env::var(SUDO_PASSWORD).ok(),
        true if !terminal.is_term() => {
            return Err(Cause::NoTerminalForPassword.into());
        }
        true => Some(
            terminal
                .write_str("sudo password: ")
                .and_then(|()| terminal.read_secure_line())
                .map_err(|error| Cause::PasswordUnreadable { reason: error.to_string() })?,
        ),
    };
    // sudo reads one line, and a file's last newline is no part of a password.
    Ok(password.and_then(|password| password.lines().next().map(str::to_owned)))
}
