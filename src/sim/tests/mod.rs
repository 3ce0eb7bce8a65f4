//! The engine and the findings, on the simulator.

mod awkward;
mod check;
mod configure;
mod deletion;
mod edits;
mod findings;
mod hints;
mod longhorn;
mod node_deletion;
mod path;
mod person;
mod reboot;
mod recovery;
mod rehearsal;
mod renew;
mod restore;
mod rollback;
mod rolling_update;
mod runs;
mod seeds;
mod showing;
mod soak;
mod stepping_in;
pub mod stories;
mod strategies;
mod swap;
mod sweep;
mod window;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::app::App;
use super::faults::InjectedFault;
use super::simulator::Sim;
use super::spec::ClusterSpec;
use super::state::SimState;
use crate::checkpoint::Checkpoint;
use crate::engine::{self, Assessment, Caller, Consent, StopConditions};
use crate::model::output::{Event, Outcome, StepState, Summary};
use crate::model::upgrade::{Progress, Step, Version, Wanted};
use crate::plan::Plan;
use crate::ports::{Disk, Events};

const OLD: Version = Version::new(1, 32, 3);
const TARGET: Version = Version::new(1, 33, 4);
/// Where a patch release to `TARGET` starts.
const OLD_PATCH: Version = Version::new(1, 33, 1);

#[derive(Default)]
struct Log(RefCell<Vec<Event>>, Notify);

impl Events for Log {
    fn emit(&self, event: Event) {
        self.0.borrow_mut().push(event);
        self.1.notify_one();
    }
}

impl Log {
    /// `node:step`, or `step`, for each step that began.
    fn steps(&self) -> Vec<String> {
        let events = self.0.borrow();
        let started = events.iter().filter_map(|event| match event {
            Event::Step { node: Some(node), step, state: StepState::Started, .. } => Some(format!("{node}:{step}")),
            Event::Step { node: None, step, state: StepState::Started, .. } => Some(step.to_string()),
            _ => None,
        });
        started.collect()
    }

    fn tells_of_files_on(&self, host: &str) -> bool {
        let tells = |event: &Event| matches!(event, Event::Notice { node: Some(node), message } if (host == node || message.contains(&format!("on {host},"))) && message.contains("/var/lib/kupgrade"));
        self.0.borrow().iter().any(tells)
    }

    fn mentions(&self, text: &str) -> bool {
        self.0.borrow().iter().any(|event| serde_json::to_string(event).unwrap().contains(text))
    }
}

/// A simulated cluster with a plan for all of it.
struct Bench {
    sim: Sim,
    plan: Plan,
    /// What the cluster is to run in the end.
    target: Version,
    log: Log,
    /// The one that the next command runs on.
    runner: Cell<usize>,
    commands: Cell<usize>,
    stop_after: Option<usize>,
    deadline: Option<Duration>,
}

impl Bench {
    fn new(control_planes: usize, workers: usize) -> Self {
        Self::of(&ClusterSpec { control_planes, workers, ..ClusterSpec::demo() }, "")
    }

    fn of(spec: &ClusterSpec, more: &str) -> Self {
        let names =
            |prefix: &str, count: usize| (1..=count).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
        let text = format!(
            "version: {TARGET}\ncontrolPlane: [{}]\nworkers: [{}]\n{more}",
            names("cp", spec.control_planes),
            names("w", spec.workers)
        );
        Self {
            sim: Sim::new(spec),
            plan: Plan::of(&text),
            target: TARGET,
            log: Log::default(),
            runner: Cell::new(0),
            commands: Cell::new(0),
            stop_after: None,
            deadline: None,
        }
    }

    /// With `via: auto`, from the first release of one minor to the newest of another.
    fn on_a_path(control_planes: usize, workers: usize, [from, to]: [u64; 2], more: &str) -> Self {
        let mut spec =
            ClusterSpec { version: Version::new(1, from, 0), control_planes, workers, ..ClusterSpec::demo() };
        spec.apps.truncate(if workers > 1 { 3 } else { 1 });
        let bench = Self::of(&spec, more);
        let target = Version::new(1, to, bench.sim.now().newest_patch);
        Self { plan: bench.plan.aimed_at(Wanted::Minor(Version::new(1, to, 0))), target, ..bench }
    }

    fn with_plan(self, text: &str) -> Self {
        Self { plan: Plan::of(text), ..self }
    }

    fn saved(&self) -> Checkpoint {
        Checkpoint::parse("test", self.sim.runner(self.runner.get()).read().unwrap()).unwrap()
    }

    fn progress(&self) -> Progress {
        self.saved().progress
    }

    fn lose_runner(&self) {
        self.runner.set(self.runner.get() + 1);
        self.sim.backups.borrow_mut().clear();
    }

    fn caller(&self, takes_over: bool) -> Caller {
        self.commands.set(self.commands.get() + 1);
        Caller { identity: format!("command {}", self.commands.get()), command: "kupgrade apply".into(), takes_over }
    }

    async fn assessment(&self) -> Assessment {
        Assessment::of_plan(self.sim.runner(0).world(&self.log).view(), &self.plan, &self.progress()).await.unwrap()
    }

    async fn apply(&self) -> Summary {
        self.apply_until(pending()).await
    }

    async fn apply_until(&self, interrupt: impl Future<Output = ()>) -> Summary {
        self.apply_on(self.runner.get(), false, interrupt).await
    }

    async fn apply_on(&self, runner: usize, takes_over: bool, interrupt: impl Future<Output = ()>) -> Summary {
        let (runner, stop) = (self.sim.runner(runner), StopConditions::new(self.stop_after, self.deadline));
        let (caller, world) = (self.caller(takes_over), runner.world(&self.log));
        let consent = async |_: &Assessment| world.operator.confirm("Upgrade?").await.map(|()| Consent::Beforehand);
        Summary::of(Box::pin(engine::apply(world, &self.plan, &caller, &stop, consent, interrupt)).await)
    }

    async fn abort(&self) -> Summary {
        let (runner, caller) = (self.sim.runner(self.runner.get()), self.caller(false));
        Summary::of(
            Box::pin(engine::abort(runner.world(&self.log), &self.plan, &caller, async |_, _| Ok(()), pending())).await,
        )
    }

    async fn rehearse(&self) -> Summary {
        let (runner, caller) = (self.sim.runner(self.runner.get()), self.caller(false));
        Summary::of(Box::pin(engine::rehearse(runner.world(&self.log), &self.plan, &caller, pending())).await)
    }

    async fn rollback(&self) -> Summary {
        let (runner, caller) = (self.sim.runner(self.runner.get()), self.caller(false));
        Summary::of(Box::pin(engine::rollback(runner.world(&self.log), &self.plan, &caller, pending())).await)
    }

    async fn configure(&self) -> Summary {
        let (runner, caller) = (self.sim.runner(self.runner.get()), self.caller(false));
        let stop = StopConditions::new(self.stop_after, self.deadline);
        Summary::of(Box::pin(engine::configure(runner.world(&self.log), &self.plan, &caller, &stop, pending())).await)
    }

    async fn renew(&self) -> Summary {
        let (runner, caller) = (self.sim.runner(self.runner.get()), self.caller(false));
        let stop = StopConditions::default();
        Summary::of(Box::pin(engine::renew(runner.world(&self.log), &self.plan, &caller, &stop, pending())).await)
    }

    async fn restore(&self) -> Summary {
        self.restore_on(self.runner.get(), None).await
    }

    async fn restore_on(&self, runner: usize, run: Option<&str>) -> Summary {
        let (runner, caller) = (self.sim.runner(runner), self.caller(false));
        Summary::of(Box::pin(engine::restore(runner.world(&self.log), &self.plan, run, &caller, pending())).await)
    }

    /// Stands for any write to the cluster.
    fn write(&self) {
        self.sim.now().config.proxy = "written".into();
    }

    fn has_write(&self) -> bool {
        self.sim.now().config.proxy == "written"
    }

    /// Each node's kubelet, in the order of their names.
    fn kubelets(&self) -> String {
        let sim = self.sim.now();
        sim.state.nodes.values().map(|node| node.kubelet.unwrap().to_string()).collect::<Vec<_>>().join(" ")
    }

    /// `None` if it crashed.
    async fn or_crash(&self, command: impl Future<Output = Summary>) -> Option<Summary> {
        let losses =
            || self.sim.injected.borrow().values().filter(|fault| **fault == InjectedFault::LoseRunner).count();
        let before = losses();
        let summary = tokio::select! {
            biased;
            () = self.sim.crash.notified() => None,
            summary = command => Some(summary),
        };
        if losses() < before {
            self.lose_runner();
        }
        let crashed = self.sim.crashed.replace(false);
        futures::FutureExt::now_or_never(self.sim.crash.notified());
        summary.filter(|_| !crashed)
    }

    /// Returns when the step has begun.
    async fn reaches(&self, step: &str) {
        while !self.log.steps().iter().any(|own| own == step) {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn kill_at(&self, step: &str) {
        tokio::select! {
            () = self.reaches(step) => {}
            summary = self.apply() => panic!("ended before {step}: {summary:?}"),
        }
    }

    async fn assert_finishes(&self) {
        let summary = self.apply().await;
        assert_eq!(summary.outcome, Outcome::Upgraded, "{summary:?}");
        assert_eq!(self.sim.faults(self.target), [""; 0]);
    }

    /// Files on a machine that could not be reached are no fault, so long as the operator is told of them.
    fn faults(&self) -> Vec<String> {
        self.faults_at(self.target)
    }

    fn faults_at(&self, version: Version) -> Vec<String> {
        let mut faults = self.sim.faults(version);
        faults.retain(|fault| {
            fault.strip_prefix("files are left on ").is_none_or(|host| !self.log.tells_of_files_on(host))
        });
        faults
    }

    fn is_cordoned(&self, node: &str) -> bool {
        self.sim.now().state.nodes[node].metadata.cordoned
    }

    fn cordon(&self, node: &str, cordoned: bool) {
        self.sim.now().node(node).unwrap().metadata.cordoned = cordoned;
    }

    fn hook_calls(&self) -> String {
        self.sim.now().hook_calls.join(" ")
    }

    /// The nodes whose upgrades began, in order.
    fn order(&self) -> String {
        self.log.steps().iter().filter_map(|step| step.strip_suffix(":remember")).collect::<Vec<_>>().join(" ")
    }

    fn new_machine(self, old: &str, new: &str) -> Self {
        let role = self.sim.now().machines[old].role;
        self.sim.now().add_machine(new, role, Version::default());
        self.sim.now().replacements.insert(old.into(), new.into());
        self
    }

    /// Powers a machine off for good, and says so on the command line.
    fn kill(mut self, node: &str) -> Self {
        self.power_off(node);
        self.sim.now().node(node).into_iter().for_each(|node| node.ready = false);
        self.sim.now().replacements.entry(node.into()).or_default();
        self.plan.selection.dead.push(node.into());
        self
    }

    fn power_off(&self, host: &str) {
        self.sim.now().machines.get_mut(host).unwrap().powered = false;
        self.sim.now().excuse_outage();
    }
}
