//! What a run shows of its work: its commands, the causes of its waits, its backup, and what hooks are told.

use super::sweep::bench;
use super::*;
use crate::log::Scope;
use crate::model::host::JobName;
use crate::model::output::Command;

const HOOKS: &str =
    "before: ok, after: ok, gate: ok, beforeDrain: {run: ok, remote: true}, afterNode: ok, detach: ok, attach: ok";

impl Bench {
    async fn dry_run_commands(&self) -> Vec<Command> {
        let log = Log::default();
        engine::dry_run(self.sim.runner(0).world(&log).view(), &self.plan, self.saved(), true).await.unwrap();
        let commands = |event| if let Event::Commands { commands } = event { commands } else { Vec::new() };
        log.0.take().into_iter().flat_map(commands).collect()
    }

    fn hooks_told(&self) -> Vec<String> {
        std::mem::take(&mut self.sim.now().hooks_told)
    }
}

#[tokio::test(start_paused = true)]
async fn the_commands_of_a_dry_run_are_those_that_then_run() {
    for bench in [
        bench(3, 2, &format!("reboot: true\nhooks: {{{HOOKS}, maintain: ok}}")),
        bench(3, 2, &format!("strategy: in-place\nrestartDaemonSets: true\nhooks: {{{HOOKS}}}")),
        bench(1, 2, ""),
        bench(3, 2, &format!("hooks: {{{HOOKS}, provision: make, destroy: destroy}}")),
    ] {
        let shown = bench.dry_run_commands().await;
        bench.sim.commands.replace(Some(Vec::new()));
        bench.assert_finishes().await;
        let ran = bench.sim.commands.take().unwrap();
        // A host in brackets, but for these two, is one whose name is not known beforehand.
        let is_at = |command: &Command, (scope, host, _): &(Scope, String, String)| {
            let is_unnamed = command.host.contains(' ') && !host.starts_with('(');
            (&command.node, Some(command.step)) == (&scope.node, scope.step) && (command.host == *host || is_unnamed)
        };
        // The taints that keep pods off pending nodes are set between steps.
        for action in ran.iter().filter(|(scope, _, command)| scope.step.is_some() || !command.starts_with("PATCH")) {
            assert!(
                shown.iter().any(|command| is_at(command, action) && command.command.contains(&action.2)),
                "{action:?}"
            );
        }
        for command in shown.iter().filter(|command| !command.if_needed) {
            assert!(ran.iter().any(|action| is_at(command, action)), "{command:?}");
        }
        assert!(shown.len() > 40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_slow_shows_its_last_line_and_ends_on_it() {
    let bench = bench(1, 2, "timeouts: {kubeadm: 1m}");
    let (summary, ()) = tokio::join!(bench.apply(), async {
        bench.reaches("w1:install").await;
        bench.sim.now().tempo = 200;
    });
    assert!(bench.log.mentions(r#""reason":"the install job: (simulated)""#));
    assert_eq!(summary.message, "w1: install failed: the install job is still running on w1: (simulated)");
}

#[tokio::test(start_paused = true)]
async fn hooks_are_told_how_each_node_and_the_command_have_ended() {
    let hooks = "afterNode: ok, onFailure: ok, onFinish: ok";
    let bench = bench(1, 2, &format!("hooks: {{{hooks}, detach: fail-on w2}}"));
    bench.apply_until(bench.reaches("cp1:drain")).await;
    assert_eq!(bench.hooks_told(), ["afterNode:cp1 interrupted", "onFinish: interrupted  "]);
    bench.apply().await;
    let failure = "w2 failed detach w2: detach failed: the detach hook failed: exit status 1";
    assert_eq!(
        bench.hooks_told()[3..],
        [
            "afterNode:w1 upgraded",
            "detach:w2",
            "afterNode:w2 failed",
            &format!("onFailure:{failure}"),
            &format!("onFinish:{failure}")
        ]
    );
    let bench = bench
        .with_plan("version: 1.33.4\ncontrolPlane: [cp1]\nworkers: [w1, w2]\nhooks: {onFailure: ok, onFinish: fail}");
    let summary = bench.apply().await;
    assert_eq!((summary.outcome, bench.hooks_told()), (Outcome::Upgraded, vec!["onFinish: upgraded  ".to_owned()]));
    assert_eq!(summary.details, ["the onFinish hook failed: exit status 1: not healthy"]);
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_whose_upgrade_in_place_fails_is_attached_again() {
    let bench = bench(3, 2, "strategy: in-place\nhooks: {detach: ok, attach: ok}");
    let (summary, ()) = tokio::join!(bench.apply(), async {
        bench.reaches("cp1:upgrade").await;
        bench.sim.now().edit("cp1", |machine| machine.staged = false);
    });
    assert_eq!(summary.outcome, Outcome::Failed);
    assert_eq!(bench.hooks_told(), ["detach:cp1", "attach:cp1 failed"]);
    bench.sim.now().edit("cp1", |machine| machine.staged = true);
    bench.assert_finishes().await;
    assert_eq!(bench.hooks_told()[..2], ["detach:cp1", "attach:cp1 upgraded"]);
}

#[tokio::test(start_paused = true)]
async fn manifests_that_a_run_has_written_are_no_hand_edits_to_the_next() {
    for aborts in [false, true] {
        let bench = bench(1, 2, "");
        bench.kill_at("cp1:upgrade").await;
        bench.kill_at("cp1:remember").await;
        assert!(bench.sim.now().machines["cp1"].jobs.contains_key(&JobName::Upgrade));
        if aborts {
            assert_eq!(bench.abort().await.outcome, Outcome::Aborted);
        }
        bench.assert_finishes().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_starts_nothing_that_it_has_no_time_for() {
    let mut bench = Bench { deadline: Some(Duration::from_secs(10)), ..bench(1, 2, "hooks: {gate: pass-on-try 30}") };
    assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
    assert!(bench.log.steps().iter().all(|step| step.ends_with(":stage")));
    // The gate uses up the time that there was.
    bench.deadline = Some(Duration::from_secs(90));
    assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
    assert_eq!(bench.log.steps().last().unwrap(), "cp1:gate");
    bench.deadline = None;
    bench.kill_at("w1:drain").await;
    bench.deadline = Some(Duration::from_secs(10));
    assert_eq!(bench.apply().await.outcome, Outcome::Stopped);
    assert!(!bench.is_cordoned("w1") && bench.log.steps().iter().filter(|step| *step == "w1:drain").count() == 1);
    bench.deadline = None;
    bench.assert_finishes().await;
}

#[tokio::test(start_paused = true)]
async fn each_nodes_files_are_backed_up_where_the_runs_backup_began() {
    let mut bench = bench(1, 2, "");
    (bench.plan.backup_dir, bench.plan.former_backup_dir) = ("/xdg".into(), Some("/home".into()));
    bench.kill_at("cp1:stage").await;
    let former = format!("/home/{}", bench.progress().hop.unwrap().run);
    bench.sim.backups.borrow_mut().insert(former.clone());
    bench.assert_finishes().await;
    assert!(bench.log.mentions(&format!("backed up in {former}")));
    assert_eq!(bench.sim.backups.borrow().iter().filter(|file| file.contains("NodeFiles")).count(), 3);
}
