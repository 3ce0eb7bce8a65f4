//! What `apply` and `abort` share: the checkpoint's lock, the connections, and asking first.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::time::timeout;

use super::Ending;
use super::connect::{Connected, connect, connect_with};
use super::options::Site;
use super::signals::Signals;
use crate::checkpoint::{self, CheckpointFile};
use crate::engine::{self, Caller};
use crate::log::{Log, LoggedEvents};
use crate::machine::HookRunner;
use crate::model::event::{Outcome, Summary};
use crate::model::problem::Problem;
use crate::model::progress::Progress;
use crate::plan::Plan;
use crate::world::{Clock, Events, Operator, StoreView, World};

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

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// Gives `command` the real cluster, its machines and the checkpoint.
pub async fn in_the_world(
    site: &Site,
    authority: &Authority,
    plan: &Plan,
    (events, signals): (&dyn Events, &Signals),
    command: impl AsyncFnOnce(World<'_>, &Caller) -> Ending,
) -> Ending {
    let path = site.checkpoint();
    let file = CheckpointFile::open(&path).map_err(Summary::invalid)?;
    let progress = checkpoint::read(&path).map_err(Summary::invalid)?.progress;
    if file.is_anothers() && !authority.take_over {
        return signals.unless_received(async { Err(in_use(site, plan, &progress).await) }).await;
    }
    let caller = Caller { identity: identity(), command: command_line(), takes_over: authority.take_over };
    let log = Log::new(site.log_directory(), &format!("{} ran: {}", caller.identity, caller.command));
    let work = async {
        let connected =
            signals.unless_received(connect_with(log.clone(), site.ask_sudo_password, plan, &progress)).await?;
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
    let (Ok(summary) | Err(summary)) = &ending;
    if summary.outcome != Outcome::Invalid || log.has_begun() {
        log.summary(summary);
    }
    ending
}

fn command_line() -> String {
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    format!("kupgrade {}", shell_words::join(arguments))
}

#[async_trait(?Send)]
impl Operator for Authority {
    async fn confirm(&self, question: &str) -> Result<(), Summary> {
        if self.yes { Ok(()) } else { ask(question).await }
    }
}

async fn in_use(site: &Site, plan: &Plan, progress: &Progress) -> Summary {
    let claim = async { connect(false, plan, progress).await.ok()?.cluster.claim().await.ok()? };
    match timeout(Duration::from_secs(10), claim).await {
        Ok(Some(claim)) => engine::locked(&claim.holder),
        _ => {
            let problem =
                Problem::new(format!("another kupgrade is using the checkpoint {}", site.checkpoint().display()));
            Outcome::Locked.because(problem.hint("Wait for it to end, or stop it. If it is stuck, pass --take-over."))
        }
    }
}

/// Containers share host names and process IDs, so it ends in a random number.
fn identity() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| format!("uid{}", rustix::process::getuid().as_raw()));
    let salt = getrandom::u32().unwrap_or_else(|_| Timestamp::now().subsec_nanosecond().unsigned_abs());
    let uname = rustix::system::uname();
    format!("{user}@{} (process {}, {salt:08x})", uname.nodename().to_string_lossy(), std::process::id())
}

pub async fn ask(question: &str) -> Result<(), Summary> {
    if !io::stdin().is_terminal() {
        let problem = Problem::new("there is no terminal to ask on, and nothing has been changed");
        return Err(Summary::invalid(problem.hint("Pass --yes to go ahead.")));
    }
    loop {
        write!(io::stderr(), "{} [y/N] ", crate::ui::clean(question)).ok();
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
        match line.ok().flatten().and_then(Result::ok).unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(()),
            "" | "n" | "no" => return Err(Outcome::Stopped.saying("not confirmed, and nothing has been changed")),
            _ => {}
        }
    }
}
