//! What the commands that change a cluster share: the checkpoint's lock, the connections, and asking first.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::time::timeout;

use super::connect::{Connected, connect, connect_with};
use super::options::ClusterArgs;
use super::signals::Signals;
use crate::checkpoint::{self, Checkpoint, CheckpointFile};
use crate::engine::Caller;
use crate::log::{Log, LoggedEvents};
use crate::machine::HookRunner;
use crate::model::output::{Allowance, Cause, Ending, Error, Outcome, Summary};
use crate::model::upgrade::Progress;
use crate::plan::Plan;
use crate::ports::{Clock, Events, Operator, StoreView, View, World};

#[derive(clap::Args)]
pub struct Authority {
    /// Do not ask before starting; required with no terminal
    #[arg(short, long)]
    pub yes: bool,
    /// Take the cluster from a run that is alive but stuck; that one stops
    #[arg(long)]
    take_over: bool,
    /// These machines are off for good: remove their Nodes and etcd members without logging in
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub dead: Vec<String>,
}

/// The arguments of every command that checks a cluster, and then acts on it.
#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub authority: Authority,
    /// Accept a finding, as the plan's `allow` does
    #[arg(long, value_name = "ID[:OBJECT]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl RunArgs {
    pub fn plan(&self) -> Result<Plan, Error> {
        let mut plan = self.cluster.plan()?;
        plan.allow.extend(self.allow.iter().cloned());
        plan.selection.dead.clone_from(&self.authority.dead);
        Ok(plan)
    }
}

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// Gives `command` the real cluster, its machines and the checkpoint.
pub async fn in_the_world(
    args: &ClusterArgs,
    authority: &Authority,
    plan: &Plan,
    (events, signals): (&dyn Events, &Signals),
    command: impl AsyncFnOnce(World<'_>, &Caller) -> Ending,
) -> Ending {
    let path = args.checkpoint();
    let file = CheckpointFile::open(&path)?;
    let progress = checkpoint::read(&path)?.progress;
    if file.is_anothers() && !authority.take_over {
        return signals.unless_received(async { Err(in_use(args, plan, &progress).await) }).await;
    }
    let caller = Caller { identity: identity(), command: command_line(), takes_over: authority.take_over };
    let log = Log::new(args.log_directory(), &format!("{} ran: {}", caller.identity, caller.command));
    let work = async {
        let connected =
            signals.unless_received(connect_with(log.clone(), args.ask_sudo_password, plan, &progress)).await?;
        let Connected { cluster, fleet, .. } = &connected;
        let hooks = &HookRunner { fleet, kubeconfig: &|| cluster.kubeconfig() };
        let (events, clock) = (&LoggedEvents { log: &log, events }, &SystemClock);
        command(
            World { cluster, machines: fleet, etcd: fleet, hooks, disk: &file, clock, operator: authority, events },
            &caller,
        )
        .await
    };
    let ending = work.await;
    // Bad input leaves no file.
    let summary = &Summary::of(ending.clone());
    if summary.outcome != Outcome::Invalid || log.has_begun() {
        log.summary(summary);
    }
    ending
}

/// Gives a dry run the real cluster and its machines, to look at, and what the checkpoint says.
pub async fn in_view(
    args: &ClusterArgs,
    plan: &Plan,
    (events, signals): (&dyn Events, &Signals),
    command: impl AsyncFnOnce(View<'_>, Checkpoint) -> Ending,
) -> Ending {
    let own = checkpoint::read(&args.checkpoint())?;
    let look = async {
        let connected = connect(args.ask_sudo_password, plan, &own.progress).await?;
        command(connected.view(events), own).await
    };
    signals.unless_received(look).await
}

fn command_line() -> String {
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    format!("kupgrade {}", shell_words::join(arguments))
}

#[async_trait(?Send)]
impl Operator for Authority {
    async fn confirm(&self, question: &str) -> Result<(), Error> {
        if self.yes { Ok(()) } else { ask(question).await }
    }

    async fn choose(&self, question: &str) -> Option<bool> {
        if self.yes || !io::stdin().is_terminal() { None } else { Some(ask(question).await.is_ok()) }
    }
}

async fn in_use(args: &ClusterArgs, plan: &Plan, progress: &Progress) -> Error {
    let lease = async { connect(false, plan, progress).await.ok()?.cluster.lease().await.ok()? };
    match timeout(Duration::from_secs(10), lease).await {
        Ok(Some(lease)) => Cause::Locked { holder: lease.holder }.into(),
        _ => Cause::CheckpointInUse { path: args.checkpoint().display().to_string() }.into(),
    }
}

/// Containers share host names and process IDs, so it ends in a random number.
fn identity() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| format!("uid{}", rustix::process::getuid().as_raw()));
    let salt = getrandom::u32().unwrap_or_else(|_| Timestamp::now().subsec_nanosecond().unsigned_abs());
    let uname = rustix::system::uname();
    format!("{user}@{} (process {}, {salt:08x})", uname.nodename().to_string_lossy(), std::process::id())
}

pub async fn ask(question: &str) -> Result<(), Error> {
    if !io::stdin().is_terminal() {
        return Err(Cause::NoTerminal.into());
    }
    loop {
        write!(io::stderr(), "{} [y/N] ", crate::ui::clean(question)).ok();
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
        match line.ok().flatten().and_then(Result::ok).unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(()),
            "" | "n" | "no" => return Err(Cause::NotConfirmed.into()),
            _ => {}
        }
    }
}
