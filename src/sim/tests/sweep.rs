//! Every fault, at every action and every write to the journal.

use super::*;
use crate::model::k8s::Role;
use crate::model::output::Id;
use crate::sim::faults::OUTAGE_MILLIS;
use crate::sim::jobs::HANG_MILLIS;
use crate::sim::state::Hang;

/// The sweeps would spend a quarter of their time in the C library's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub const FAULTS: [InjectedFault; 10] = [
    InjectedFault::CrashBefore,
    InjectedFault::CrashAfter,
    InjectedFault::Fail,
    InjectedFault::LoseRunner,
    InjectedFault::LoseRequest,
    InjectedFault::LoseReply,
    InjectedFault::CutBystander,
    InjectedFault::CutMachine,
    InjectedFault::LoseLoadBalancer,
    InjectedFault::ThrottleApi,
];

pub const HANGS: [Hang; 2] = [Hang::EndsLate, Hang::LostInReboot];

impl Bench {
    pub async fn outlast_outages(&self) {
        sleep(Duration::from_millis(OUTAGE_MILLIS + 1000)).await;
    }

    /// The job of this number will outlast `timeouts.kubeadm`, but not twice that.
    pub fn with_hang(mut self, job: usize, hang: Hang) -> Self {
        self.plan.timeouts.kubeadm = Duration::from_millis(HANG_MILLIS) * 9 / 10;
        self.sim.now().hangs.insert(job, hang);
        self
    }

    /// Each one that a command has reported, with its object.
    pub fn blockers(&self) -> Vec<(Id, String)> {
        let blocker = |event: &Event| match event {
            Event::Finding(finding) if finding.blocks() => Some((finding.id, finding.object.clone())),
            _ => None,
        };
        self.log.0.borrow().iter().filter_map(blocker).collect()
    }

    /// Once a run has closed, only its checkpoint knows what `provision` has put in a named node's
    /// place. Gives the nodes that the plan names in vain, now that the runner is lost.
    fn forgotten_nodes(&self) -> Vec<String> {
        let (progress, sim) = (self.progress(), self.sim.now());
        if self.runner.get() == 0 || !progress.lineage.departed.is_empty() || sim.pages.contains_key(&0) {
            return Vec::new();
        }
        let was_provisioned = |name: &&String| sim.replacements.get(*name) == Some(&format!("{name}n"));
        let named = self.plan.named().map(|node| &node.name);
        named.filter(was_provisioned).filter(|name| !sim.state.nodes.contains_key(*name)).cloned().collect()
    }

    /// A plan that names such nodes is refused, for those nodes alone and with nothing changed. The
    /// operator then names the nodes that there are. Any other plan stays as it is.
    pub async fn with_current_plan(self) -> Self {
        let forgotten = self.forgotten_nodes();
        if forgotten.is_empty() {
            return self;
        }
        let (earlier, actions) = (self.blockers().len(), self.sim.actions.get());
        assert_eq!(self.apply().await.outcome, Outcome::Blocked);
        assert_eq!(
            self.blockers()[earlier..],
            forgotten.into_iter().map(|name| (Id::UnknownNode, name)).collect::<Vec<_>>()
        );
        assert_eq!(self.sim.actions.get(), actions);
        let state = self.sim.now().state.clone();
        assert!(state.nodes.values().all(|node| state.runs(node, TARGET)));
        let names = |role| {
            let nodes = state.nodes.values().filter(|node| node.role() == role);
            nodes.map(|node| node.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        let (control_planes, workers) = (names(Role::ControlPlane), names(Role::Worker));
        self.with_plan(&format!("version: {TARGET}\ncontrolPlane: [{control_planes}]\nworkers: [{workers}]"))
    }

    /// A crash may hide that a hook has run, but never that one is owed.
    pub fn owes_a_hook(&self) -> bool {
        let calls = &self.sim.now().hook_calls;
        let is_owed = |(index, call): (usize, &String)| {
            let closes = |node: &str, later: &String| later.split('>').next() == Some(&format!("afterNode:{node}"));
            let node = call.strip_prefix("beforeDrain:").and_then(|rest| rest.split('>').next());
            node.is_some_and(|node| !calls[index..].iter().any(|later| closes(node, later)))
        };
        calls.iter().enumerate().any(is_owed)
    }
}

/// Each action's number, with whether it is a write to the journal.
pub async fn actions(clean: Bench) -> Vec<(usize, bool)> {
    clean.assert_finishes().await;
    (0..clean.sim.actions.get()).map(|action| (action, clean.sim.writes.borrow().contains(&action))).collect()
}

/// Those of another command, but for its writes to the journal.
pub async fn actions_of(clean: Bench, command: impl AsyncFn(&Bench) -> Summary) -> Vec<usize> {
    assert!(command(&clean).await.outcome.is_success());
    (0..clean.sim.actions.get()).filter(|action| !clean.sim.writes.borrow().contains(action)).collect()
}

async fn sweep(bench: impl Fn() -> Bench) {
    for (action, is_write) in actions(bench()).await {
        // The others are about the cluster and the network, for which a write is no moment of its own.
        for fault in FAULTS.into_iter().take(if is_write { 3 } else { FAULTS.len() }) {
            let mut bench = bench();
            bench.sim.injected.borrow_mut().insert(action, fault);
            let mut summary = bench.or_crash(bench.apply()).await;
            let may_fail = !matches!(
                fault,
                InjectedFault::LoseRequest
                    | InjectedFault::LoseReply
                    | InjectedFault::LoseLoadBalancer
                    | InjectedFault::ThrottleApi
            );
            if may_fail && summary.as_ref().is_none_or(|summary| !summary.outcome.is_success()) {
                if matches!(fault, InjectedFault::CutBystander | InjectedFault::CutMachine) {
                    bench.outlast_outages().await;
                }
                bench = bench.with_current_plan().await;
                summary = Some(bench.apply().await);
            }
            bench.outlast_outages().await;
            let story = || format!("{fault:?} at {action}: {summary:?} after {:?}", bench.log.steps());
            assert!(summary.as_ref().is_some_and(|summary| summary.outcome.is_success()), "{}", story());
            assert!(!bench.owes_a_hook(), "{}", story());
            assert_eq!(bench.faults(), [""; 0], "{}", story());
        }
    }
}

/// Each job hangs until its command has given up. The next command finds it running, or lost.
async fn sweep_hangs(bench: impl Fn() -> Bench) {
    let clean = bench();
    clean.assert_finishes().await;
    let jobs = clean.sim.now().jobs_started;
    for (job, hang) in (0..jobs).flat_map(|job| HANGS.map(|hang| (job, hang))) {
        let bench = bench().with_hang(job, hang);
        let first = bench.apply().await;
        if hang == Hang::LostInReboot {
            sleep(Duration::from_millis(HANG_MILLIS + OUTAGE_MILLIS)).await;
        }
        let second = bench.apply().await;
        bench.outlast_outages().await;
        let story = || format!("job {job} {hang:?}: {first:?}, {second:?} after {:?}", bench.log.steps());
        assert!(first.outcome == Outcome::Failed && bench.log.mentions("job is still running"), "{}", story());
        assert!(second.outcome == Outcome::Upgraded && !bench.owes_a_hook(), "{}", story());
        assert_eq!(bench.faults(), [""; 0], "{}", story());
    }
}

/// The runner is lost after each action, and another aborts the run.
async fn sweep_aborts(bench: impl Fn() -> Bench) {
    for (action, _) in actions(bench()).await.into_iter().filter(|(_, is_write)| !is_write) {
        let bench = bench();
        let from_the_start = bench.sim.now().leftovers();
        bench.sim.injected.borrow_mut().insert(action, InjectedFault::LoseRunner);
        bench.or_crash(bench.apply()).await;
        // The first abort is cut short too, at some action of its own.
        bench.sim.injected.borrow_mut().insert(bench.sim.actions.get() + action % 23, InjectedFault::CrashAfter);
        let summary = match bench.or_crash(bench.abort()).await {
            Some(summary) => summary,
            None => bench.abort().await,
        };
        let story = || format!("at {action}: {summary:?} after {:?}", bench.log.steps());
        assert!(summary.outcome.is_success() && !bench.owes_a_hook(), "{}", story());
        bench.outlast_outages().await;
        let sim = bench.sim.now();
        let expected = if bench.log.steps().is_empty() && summary.outcome == Outcome::NothingToDo {
            from_the_start
        } else {
            Vec::new()
        };
        assert_eq!([sim.leftovers(), sim.littered()].concat(), expected, "{}", story());
    }
}

macro_rules! sweeps {
    ($($name:ident: $bench:expr;)*) => {$(
        #[test]
        fn $name() {
            in_virtual_time(async {
                sweep_hangs(|| $bench).await;
                sweep(|| $bench).await;
                sweep_aborts(|| $bench).await;
            });
        }
    )*};
}

/// With no I/O driver, which would cost a system call at each tick.
pub fn in_virtual_time(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test);
}

const REPLACEMENTS: &str = "version: 1.33.4\ncontrolPlane: [{name: cp1, replacement: cp2}]\nworkers: [w1]
drift: keep
hooks: {provision: make, destroy: destroy, beforeDrain: ok, afterNode: ok}";

const DEAD: &str = "version: 1.33.4\ncontrolPlane: [cp1, cp2, {name: cp3, replacement: cp4}]";

pub fn bench(control_planes: usize, workers: usize, more: &str) -> Bench {
    let mut spec = ClusterSpec { control_planes, workers, ..ClusterSpec::demo() };
    spec.apps.truncate(if workers > 1 { 3 } else { 1 });
    Bench::of(&spec, more)
}

pub fn patch(control_planes: usize, workers: usize, more: &str) -> Bench {
    let mut spec = ClusterSpec { version: OLD_PATCH, control_planes, workers, ..ClusterSpec::demo() };
    spec.apps.truncate(if workers > 1 { 3 } else { 1 });
    Bench::of(&spec, more)
}

/// Takes another command than `apply` through every fault at every action. If it does not end well, the same command must.
pub async fn sweep_command(
    start: impl AsyncFn() -> Bench,
    command: impl AsyncFn(&Bench) -> Summary,
    faults: impl Fn(&Bench) -> Vec<String>,
) {
    let clean = start().await;
    let first = clean.sim.actions.get();
    let summary = command(&clean).await;
    assert!(summary.outcome.is_success() && clean.sim.actions.get() > first, "{summary:?}");
    for action in first..clean.sim.actions.get() {
        let is_write = clean.sim.writes.borrow().contains(&action);
        for fault in FAULTS.into_iter().take(if is_write { 3 } else { FAULTS.len() }) {
            let bench = start().await;
            bench.log.0.take();
            bench.sim.injected.borrow_mut().insert(action, fault);
            let mut summaries = vec![bench.or_crash(command(&bench)).await];
            bench.sim.injected.borrow_mut().clear();
            bench.outlast_outages().await;
            if summaries[0].as_ref().is_none_or(|summary| !summary.outcome.is_success()) {
                summaries.push(Some(command(&bench).await));
                bench.outlast_outages().await;
            }
            let story =
                || format!("{fault:?} at {action}: {summaries:?} {:?} after {:?}", bench.blockers(), bench.log.steps());
            assert!(
                summaries.iter().flatten().next_back().is_some_and(|last| last.outcome.is_success()),
                "{}",
                story()
            );
            assert!(!bench.owes_a_hook(), "{}", story());
            assert_eq!(faults(&bench), [""; 0], "{}", story());
        }
    }
}

/// Kills `apply` after each of its actions, and has `then` take it from there.
pub async fn sweep_kills(bench: impl Fn() -> Bench, then: impl AsyncFn(&Bench) -> Result<(), String>) {
    for (action, _) in actions(bench()).await.into_iter().filter(|(_, is_write)| !is_write) {
        let bench = bench();
        bench.sim.injected.borrow_mut().insert(action, InjectedFault::CrashAfter);
        bench.or_crash(bench.apply()).await;
        if let Err(fault) = then(&bench).await {
            panic!("at {action}: {fault} {:?} after {:?}", bench.blockers(), bench.log.steps());
        }
    }
}

pub fn wide() -> Bench {
    let bench = bench(1, 3, "maxUnavailable: 2");
    bench.sim.now().invariants.more_workers_out = 1;
    bench
}

pub fn undrained() -> Bench {
    let mut spec =
        ClusterSpec { version: Version::new(1, 33, 1), control_planes: 1, workers: 1, ..ClusterSpec::demo() };
    spec.apps.truncate(3);
    let bench = Bench::of(&spec, "strategy: in-place\ndrain: minor-only");
    bench.sim.now().invariants.patches_undrained = true;
    bench
}

/// Each run has a fault every so many actions, and each starts them one action later than the last.
async fn sweep_in_strides(bench: impl Fn() -> Bench) {
    const STRIDE: usize = 131;
    let length = actions(bench()).await.len();
    for first in 0..STRIDE {
        let bench = bench();
        let planned = (first..length).step_by(STRIDE).zip(FAULTS.into_iter().cycle().skip(first));
        bench.sim.injected.borrow_mut().extend(planned);
        let (faults, mut summaries) = (bench.sim.injected.borrow().len(), Vec::new());
        while summaries
            .last()
            .is_none_or(|last: &Option<Summary>| !last.as_ref().is_some_and(|own| own.outcome.is_success()))
        {
            assert!(summaries.len() <= faults, "from {first}: {summaries:?} after {:?}", bench.log.steps());
            summaries.push(bench.or_crash(bench.apply()).await);
            bench.outlast_outages().await;
        }
        assert_eq!(bench.faults(), [""; 0], "from {first}: {summaries:?} after {:?}", bench.log.steps());
    }
}

#[test]
fn from_the_oldest_minor_to_the_newest() {
    in_virtual_time(sweep_in_strides(|| Bench::on_a_path(3, 1, [24, 37], "")));
}

#[test]
fn from_the_oldest_minor_to_the_newest_in_place() {
    in_virtual_time(sweep_in_strides(|| Bench::on_a_path(1, 1, [24, 37], "strategy: in-place")));
}

sweeps! {
    replacing: bench(3, 2, "drift: keep").lived_in();
    a_sole_control_plane: bench(1, 2, "drift: keep\nhooks: {beforeDrain: ok, afterNode: ok}").lived_in();
    replacements: Bench::new(1, 1).lived_in().new_machine("cp1", "cp2").with_plan(REPLACEMENTS);
    in_place_with_reboots: bench(3, 1, "strategy: in-place\nreboot: true\nrestartDaemonSets: true");
    reimaging: bench(2, 2, "hooks: {maintain: reimage}");
    lag_rejections_and_volumes: bench(1, 2, "").with_volumes(1500).with_lag(400, 900).rejecting_one_in(20);
    two_at_a_time: wide();
    etcd_first: Bench::on_a_path(1, 0, [33, 34], "");
    two_minors_and_etcd: Bench::on_a_path(1, 1, [32, 34], "strategy: in-place");
    rehearsed_and_soaked: bench(3, 0, "rehearse: true\nsoak: 10s");
    a_sole_soak: bench(1, 1, "soak: 10s\nstrategy: in-place");
    a_patch_with_no_drain: undrained();
    a_dead_control_plane: bench(3, 0, "").new_machine("cp3", "cp4").with_plan(DEAD).kill("cp3");
}
