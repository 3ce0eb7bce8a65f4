//! Each command and each kind of failure, as the events that it gives. `ui` takes snapshots of them.

use super::sweep::{actions, bench, in_virtual_time, patch};
use super::*;
use crate::model::output::History;
use crate::model::output::checkup::Checkup;
use crate::model::upgrade::Step;

pub struct Story {
    pub name: String,
    /// The last one is the summary.
    pub events: Vec<Event>,
}

const HOOKS: &str = "drift: keep
hooks: {before: ok, gate: ok, beforeDrain: ok, detach: ok, attach: ok, afterNode: ok, after: ok}";
const NEW_MACHINES: &str = "version: 1.33.4\ncontrolPlane: [{name: cp1, replacement: cp2}]\nworkers: [w1]
hooks: {provision: make, destroy: destroy, beforeDrain: ok, afterNode: ok}";

/// Makes a cluster, with a plan for it.
type Make = fn() -> Bench;

const STRATEGIES: [(&str, Make); 4] = [
    ("replace", || bench(3, 2, HOOKS).lived_in()),
    ("in place", || bench(1, 2, "drift: keep\nstrategy: in-place\nreboot: true\nhooks: {maintain: ok}").lived_in()),
    ("new machines", || Bench::new(1, 1).new_machine("cp1", "cp2").with_plan(NEW_MACHINES)),
    ("a dead control plane", || bench(3, 0, "").kill("cp3")),
];

impl Bench {
    fn story(&self, name: &str, summary: Summary) -> Story {
        let mut events = self.log.0.take();
        events.push(Event::Summary(summary));
        Story { name: name.to_owned(), events }
    }

    /// With none of the events that have led up to it.
    fn ending(&self, name: &str, summary: Summary) -> Story {
        self.log.0.take();
        self.story(name, summary)
    }

    async fn dry_run(&self) -> Summary {
        self.dry_run_with(true).await
    }

    pub(super) async fn dry_run_with(&self, commands: bool) -> Summary {
        let runner = self.sim.runner(0);
        Summary::of(engine::dry_run(runner.world(&self.log).view(), &self.plan, self.saved(), commands).await)
    }

    pub(super) async fn status_story(&self, name: &str) -> Story {
        let runner = self.sim.runner(0);
        self.log.0.take();
        let (status, summary) =
            engine::status(Ok(runner.world(&self.log).view()), &self.plan, self.saved()).await.unwrap();
        self.log.emit(status);
        self.story(name, summary)
    }
}

fn told(tell: impl AsyncFnOnce(&mut Vec<Story>)) -> Vec<Story> {
    let mut stories = Vec::new();
    in_virtual_time(tell(&mut stories));
    stories
}

pub fn dry_runs() -> Vec<Story> {
    told(async |stories| {
        for (name, make) in STRATEGIES {
            let bench = make();
            stories.push(bench.story(name, bench.dry_run().await));
        }
        let bench = Bench::on_a_path(3, 3, [24, 37], "");
        stories.push(bench.story("from 1.24 to 1.37", bench.dry_run_with(false).await));
        for (name, plan) in [
            ("an unknown node", "version: 1.33.4\ncontrolPlane: [cp1, cp2, cp3]\nworkers: [w9]"),
            ("a minor is skipped", "version: 1.34.1\ncontrolPlane: [cp1, cp2, cp3]"),
            ("nothing to do", "version: 1.32.3\ncontrolPlane: [cp1, cp2, cp3]"),
        ] {
            let bench = Bench::new(3, 2).with_plan(plan);
            stories.push(bench.story(name, bench.dry_run().await));
        }
        let bench = Bench::new(1, 2).lived_in();
        stories.push(bench.story("hand edits", bench.dry_run().await));
        let mut spec = ClusterSpec::demo();
        spec.apps[2].budget = Some(0);
        let bench = Bench::of(&spec, "");
        stories.push(bench.story("a PodDisruptionBudget with no room", bench.dry_run().await));
    })
}

pub fn upgrades() -> Vec<Story> {
    told(async |stories| {
        for (name, make) in STRATEGIES {
            let bench = make();
            stories.push(bench.story(name, bench.apply().await));
        }
        let bench = Bench::on_a_path(1, 1, [32, 34], "strategy: in-place");
        stories.push(bench.story("two minors", bench.apply().await));
        let bench = Bench::on_a_path(1, 0, [33, 34], "");
        stories.push(bench.story("etcd first", bench.apply().await));
    })
}

/// Trying an upgrade first, and taking it back.
pub fn ways_back() -> Vec<Story> {
    told(async |stories| {
        let mut bench = bench(3, 2, "soak: manual\nrehearse: true");
        stories.push(bench.story("a rehearsal", bench.rehearse().await));
        bench.sim.now().edit("cp2", |machine| machine.control_plane_breaks_at = Some(TARGET));
        stories.push(bench.story("a rehearsal that fails", bench.rehearse().await));
        bench.sim.now().edit("cp2", |machine| machine.control_plane_breaks_at = None);
        stories.push(bench.story("rollback before a run", bench.rollback().await));
        stories.push(bench.story("restore before a run", bench.restore().await));
        stories.push(bench.story("a soak", bench.apply().await));
        stories.push(bench.status_story("status in a soak").await);
        stories.push(bench.story("its rollback", bench.rollback().await));
        stories.push(bench.status_story("status after a rollback").await);
        bench.apply().await;
        (bench.plan.finalizes, bench.stop_after, bench.plan.selection.stop_after) = (true, Some(4), Some(4));
        bench.log.0.take();
        stories.push(bench.story("the dry run of a canary", bench.dry_run_with(false).await));
        stories.push(bench.ending("the canary", bench.apply().await));
        stories.push(bench.story("its rollback", bench.rollback().await));
        bench.sim.now().etcd_token = None;
        let dry_run = async {
            engine::restore_dry_run(
                bench.sim.runner(0).world(&bench.log).view(),
                &bench.plan,
                bench.saved(),
                None,
                true,
            )
            .await
        };
        stories.push(bench.story("the dry run of a restore", Summary::of(dry_run.await)));
        stories.push(bench.story("the restore", bench.restore().await));
        let bench = patch(1, 1, "soak: 1m");
        stories.push(bench.story("a patch release that soaks for a time", bench.apply().await));
        stories.push(bench.story("the rollback of a patch release", bench.rollback().await));
    })
}

/// The commands that change no version.
pub fn between_upgrades() -> Vec<Story> {
    told(async |stories| {
        let changed = bench(3, 2, "drift: keep").lived_in().with_flags(&["--event-ttl=2h"]);
        let changed = changed.with_kubelet_setting("podPidsLimit", 5000).with_proxy_setting("mode", "ipvs");
        let runner = changed.sim.runner(0);
        let dry_run =
            engine::configure_dry_run(runner.world(&changed.log).view(), &changed.plan, changed.saved(), true);
        stories.push(changed.story("the dry run of configure", Summary::of(dry_run.await)));
        stories.push(changed.story("configure", changed.configure().await));
        stories.push(changed.story("configure again", changed.configure().await));
        let changed = changed.with_flags(&["--no-such-flag=x"]);
        stories.push(changed.ending("a flag that does not exist", changed.configure().await));
        stories.push(changed.status_story("status after that").await);
        stories.push(changed.story("abort after that", changed.abort().await));
        for (name, bench) in [("renew", bench(3, 0, "")), ("renew when all has expired", bench(1, 1, "").expired())] {
            stories.push(bench.story(name, bench.renew().await));
        }
    })
}

/// Of a cluster with no plan, of the same with one, and of one that is down.
pub fn checkups() -> Vec<Checkup> {
    let mut checkups = Vec::new();
    in_virtual_time(async {
        let neglected = || bench(3, 3, "").neglected();
        for (context, bench) in
            [("no plan", neglected().with_no_plan()), ("a \"plan\"", neglected()), ("down", bench(1, 0, "").expired())]
        {
            checkups.push(Checkup { context: context.to_owned(), ..bench.check_at(super::check::TODAY).await });
        }
    });
    checkups
}

/// The checkpoint of each strategy's run, and the run as `report` reads it.
pub fn checkpoints() -> Vec<(String, Vec<History>)> {
    let mut checkpoints = Vec::new();
    in_virtual_time(async {
        for (_, make) in STRATEGIES {
            let bench = make();
            bench.assert_finishes().await;
            checkpoints
                .push((String::from_utf8(bench.sim.runner(0).read().unwrap()).unwrap(), bench.saved().history()));
        }
    });
    checkpoints
}

/// Each action of each strategy is refused in turn.
pub fn refusals() -> Vec<Story> {
    told(async |stories| {
        for (name, make) in STRATEGIES {
            for (action, _) in actions(make()).await.into_iter().filter(|(_, is_write)| !is_write) {
                let bench = make();
                bench.sim.injected.borrow_mut().insert(action, InjectedFault::Fail);
                stories.push(bench.ending(name, bench.apply().await));
            }
        }
    })
}

pub fn stops() -> Vec<Story> {
    told(async |stories| {
        for (name, more) in [
            ("a hook fails", "hooks: {beforeDrain: fail-on w1, onFailure: fail}"),
            ("a gate never passes", "hooks: {gate: fail-on w1}"),
            ("provision prints no machine", "hooks: {provision: ok}"),
        ] {
            let bench = bench(3, 2, more);
            stories.push(bench.ending(name, bench.apply().await));
        }
        let bench = Bench { stop_after: Some(1), ..Bench::new(3, 2) };
        stories.push(bench.ending("--stop-after", bench.apply().await));
        let bench = Bench { deadline: Some(Duration::from_secs(1)), ..Bench::new(3, 2) };
        stories.push(bench.ending("--deadline", bench.apply().await));
        let mut bench = Bench::new(3, 2);
        bench.plan.selection.limit.push("w9".into());
        stories.push(bench.ending("--limit names no node", bench.apply().await));
        let mut bench = Bench::new(3, 2);
        bench.plan.selection.dead.push("w1".into());
        stories.push(bench.ending("--dead names a living node", bench.apply().await));

        let bench = Bench::new(3, 2);
        stories.push(bench.ending("interrupted at once", bench.apply_until(async {}).await));
        for step in ["w1:drain", "w1:join"] {
            stories.push(bench.ending(&format!("interrupted at {step}"), bench.apply_until(bench.reaches(step)).await));
        }
        let bench = bench.with_plan("version: 1.33.5\ncontrolPlane: [cp1, cp2, cp3]");
        stories.push(bench.ending("another version is unfinished", bench.apply().await));

        let bench = Bench::new(3, 2);
        bench.sim.now().load_balancer_outages = 1;
        stories.push(bench.ending("the API is down", bench.apply().await));

        for takes_over in [false, true] {
            let bench = Bench::new(3, 2);
            let second = async {
                bench.reaches("cp2:join").await;
                bench.apply_on(1, takes_over, pending()).await
            };
            let (first, second) = tokio::join!(bench.apply(), second);
            stories.push(if takes_over { bench.ending("taken over", first) } else { bench.ending("locked", second) });
        }

        let bench = Bench::new(3, 2);
        let tightens = async {
            bench.reaches("w1:remember").await;
            bench.sim.now().apps.values_mut().for_each(|app| app.budget = app.budget.map(|_| 0));
        };
        let (summary, ()) = tokio::join!(bench.apply(), tightens);
        stories.push(bench.ending("a drain times out", summary));

        let bench = Bench::new(3, 2);
        bench.sim.now().edit("w1", |machine| machine.network_breaks_at = Some(TARGET));
        stories.push(bench.ending("the pod network breaks", bench.apply().await));
    })
}

pub fn recoveries() -> Vec<Story> {
    told(async |stories| {
        let bench = Bench::new(3, 2);
        stories.push(bench.status_story("status before a run").await);
        stories.push(bench.story("abort before a run", bench.abort().await));
        for step in ["w1:drain", "w1:join"] {
            bench.kill_at(step).await;
            stories.push(bench.status_story(&format!("status after a crash at {step}")).await);
            stories.push(bench.story(&format!("abort after a crash at {step}"), bench.abort().await));
        }
        bench.kill_at("w2:reset").await;
        bench.cordon("w2", false);
        bench.log.0.take();
        stories.push(bench.story("a resume after an uncordon", bench.apply().await));
        stories.push(bench.status_story("status after a run").await);
    })
}

#[test]
fn every_step_has_a_place_in_some_upgrade() {
    let events: Vec<Event> =
        [upgrades(), ways_back(), between_upgrades()].into_iter().flatten().flat_map(|story| story.events).collect();
    for step in Step::ALL {
        assert!(events.iter().any(|event| matches!(event, Event::Step { step: own, .. } if own == step)), "{step}");
    }
}
