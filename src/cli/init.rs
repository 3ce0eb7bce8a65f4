use std::path::{self, PathBuf};
use std::time::Duration;

use clap::ValueHint;
use futures::future::join_all;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::connect::connect;
use super::signals::Signals;
use crate::model::host::Address;
use crate::model::output::{Cause, Ending, Event, Outcome, Summary};
use crate::model::upgrade::Progress;
use crate::plan::{Draft, Plan, Release};
use crate::ports::{Events, MachineView};
use crate::preflight::versions;
use crate::ui::{self, Display};
use crate::{engine, planner};

/// Print a commented plan for the live cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kupgrade init --to 1.34 > plan.yaml\n  kupgrade init --to 1.33.4 --ssh ops@10.0.0.11 > plan.yaml"
)]
pub struct Args {
    /// The version to upgrade to; a minor alone means its newest patch
    #[arg(long, value_name = "VERSION")]
    to: Option<Release>,
    /// Reach the API through this control plane, with no kubeconfig
    #[arg(long, value_name = "[USER@]HOST[:PORT]", conflicts_with_all = ["kubeconfig", "context"])]
    ssh: Option<Address>,
    /// The kubeconfig to use [default: as kubectl]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// Its context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Ask for the sudo password that --ssh needs
    #[arg(short = 'K', long)]
    ask_sudo_password: bool,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let plan = Plan::to_look_at(args.kubeconfig.clone(), args.context.clone(), args.ssh.as_ref())?;
    let draft = async {
        let connected = connect(args.ask_sudo_password, &plan, &Progress::default()).await?;
        let inventory = engine::gather_cluster_facts(connected.view(display), &plan).await?;
        let from = inventory.starting_version();
        if let Some(finding) = args.to.and_then(|to| versions::jump(from, plan.aimed_at(to.0).first_stop(from))) {
            display.emit(Event::Finding(finding));
            return Err(Cause::VersionJump.into());
        }
        let mut through = None;
        if let Some(login) = planner::control_plane_logins(&plan, &Progress::default()).first() {
            let facts = connected
                .fleet
                .facts(login, &inventory.config)
                .await
                .map_err(|no_access| Cause::Refused { reason: no_access.to_string() })?;
            through = Some((login.address.clone(), facts.node_name));
        }
        let resolves = async |name: &String| {
            timeout(Duration::from_secs(2), lookup_host((name.as_str(), 22))).await.is_ok_and(|found| found.is_ok())
        };
        let names_resolve =
            join_all(inventory.state.nodes.keys().take(8).map(resolves)).await.into_iter().all(|found| found);
        let kubeconfig =
            args.kubeconfig.as_ref().and_then(|file| path::absolute(file).ok()).map(|file| file.display().to_string());
        Ok(Draft {
            inventory: &inventory,
            from,
            to: args.to.map(|to| to.0),
            kubeconfig,
            context: connected.context.clone(),
            names_resolve,
            through,
        }
        .write())
    };
    ui::deliver(&signals.unless_received(draft).await?)?;
    Ok(Summary::new(Outcome::Clear, "this is a plan for the live cluster; read it before you apply it"))
}
