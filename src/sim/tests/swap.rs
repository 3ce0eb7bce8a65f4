//! The control plane's swap in place: its roll-back, and a power cut in each of its stages.

use super::sweep::bench;
use super::*;
use crate::model::host::{JobName, JobState};
use crate::sim::state::{Machine, SwapStage};

impl Bench {
    fn cp1(&self) -> Machine {
        self.sim.now().machines["cp1"].clone()
    }

    /// The version at which cp1's API server answers, if it does.
    fn cp1_serves(&self) -> Option<Version> {
        let machine = self.cp1();
        machine.control_plane.filter(|_| self.sim.now().serves_api(&machine))
    }

    /// Whether cp1's control plane fails to come up on what this job puts in place.
    fn set_broken(&self, job: JobName, is_broken: bool) {
        self.sim.now().edit("cp1", |machine| match job {
            JobName::Upgrade => machine.control_plane_breaks_at = is_broken.then_some(TARGET),
            _ => machine.kubelet_breaks_at = is_broken.then_some(TARGET),
        });
    }

    async fn cut_power_in(&self, job: JobName, stage: SwapStage) {
        let is_there =
            |cp1: Machine| cp1.swap_stage == Some(stage) && cp1.jobs.get(&job).is_some_and(JobState::is_running);
        while !is_there(self.cp1()) {
            sleep(Duration::from_millis(50)).await;
        }
        self.sim.now().cut_power("cp1");
    }
}

fn in_place(control_planes: usize) -> Bench {
    bench(control_planes, 1, "strategy: in-place")
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_does_not_come_up_is_rolled_back_and_the_run_stops_there() {
    let old = ClusterSpec::demo().version;
    for control_planes in [1, 3] {
        for (job, serves) in [(JobName::Upgrade, old), (JobName::Restart, TARGET)] {
            let bench = in_place(control_planes);
            bench.set_broken(job, true);
            let summary = bench.apply().await;
            assert!(summary.outcome == Outcome::Failed && bench.log.mentions("the old one is back"), "{summary:?}");
            assert_eq!((bench.cp1_serves(), bench.cp1().kubelet_stopped), (Some(serves), job == JobName::Restart));
            assert!(bench.log.steps().last().unwrap().starts_with("cp1:"));
            sleep(Duration::from_mins(1)).await;
            bench.set_broken(job, false);
            bench.assert_finishes().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_power_cut_in_each_stage_leaves_what_is_on_the_disk_and_the_next_command_finishes() {
    use {JobName::*, SwapStage::*};
    let old = ClusterSpec::demo().version;
    // The job, the stage and whether the new control plane is broken. Then, after the boot: the
    // version of the manifests, whether they are set aside, and whether the API server answers.
    let cases = [
        (Upgrade, StoppingOld, false, (old, true, false)),
        (Upgrade, StartingNew, false, (TARGET, false, true)),
        (Upgrade, StartingNew, true, (TARGET, false, false)),
        (Upgrade, StoppingNew, true, (TARGET, true, false)),
        (Upgrade, StartingOld, true, (old, false, true)),
        (Restart, StoppingOld, false, (TARGET, true, false)),
        (Restart, StartingNew, false, (TARGET, false, true)),
        (Restart, StartingOld, true, (TARGET, false, false)),
    ];
    for control_planes in [1, 2, 3] {
        for (job, stage, is_broken, left) in cases {
            let (bench, story) = (in_place(control_planes), format!("{job:?} cut in {stage:?}, of {control_planes}"));
            bench.set_broken(job, is_broken);
            tokio::select! {
                () = bench.cut_power_in(job, stage) => {}
                summary = bench.apply() => panic!("{story}: {summary:?}"),
            }
            bench.outlast_outages().await;
            let cp1 = bench.cp1();
            assert_eq!((cp1.control_plane.unwrap(), cp1.stopped, bench.cp1_serves().is_some()), left, "{story}");
            if is_broken {
                let summary = bench.apply().await;
                assert_eq!(summary.outcome, Outcome::Failed, "{story}: {summary:?}");
                // Only the job puts the old manifests back, and it cannot be started without the API.
                let needs_repair = job == Upgrade && stage != StartingOld && control_planes < 3;
                assert_eq!(bench.cp1_serves().is_none(), needs_repair, "{story}: {summary:?}");
                bench.set_broken(job, false);
                bench.sim.now().edit("cp1", |machine| machine.restarting = false);
            }
            let summary = bench.apply().await;
            assert_eq!((summary.outcome, bench.faults()), (Outcome::Upgraded, Vec::new()), "{story}: {summary:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_lives_through_the_power_cut_starts_the_job_again() {
    for control_planes in [1, 3] {
        for job in [JobName::Upgrade, JobName::Restart] {
            for stage in [SwapStage::StoppingOld, SwapStage::StartingNew] {
                let bench = in_place(control_planes);
                tokio::join!(bench.assert_finishes(), bench.cut_power_in(job, stage));
            }
        }
    }
}
