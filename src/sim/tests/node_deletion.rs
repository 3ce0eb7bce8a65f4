//! No Node is deleted whose controller would destroy its volumes or its machine, unless the plan names it.

use super::hints::setup::Setup;
use crate::model::k8s::PodRequirements;
use crate::model::output::Outcome;

const TOPOLVM_W1: &str = "topology.topolvm.io/node=w1";
const LOCAL_W1: &str = "kubernetes.io/hostname=w1";

fn with_finalizer(finalizer: &str) -> Setup {
    let mut setup = Setup::new();
    setup.node("w1", |node| {
        node.finalizers = vec![finalizer.into()];
        node.metadata.labels.insert("topology.topolvm.io/node".into(), "w1".into());
    });
    setup
}

async fn said(setup: &Setup) -> String {
    let blockers = setup.blockers().await.into_iter();
    blockers.map(|blocker| [vec![blocker.message], blocker.details].concat().join("; ")).collect::<Vec<_>>().join("\n")
}

async fn ids(setup: &Setup) -> Vec<String> {
    setup.blockers().await.iter().map(|blocker| format!("{}:{}", blocker.id, blocker.object)).collect()
}

#[tokio::test(start_paused = true)]
async fn it_names_what_would_be_lost() {
    let (topolvm, karpenter) = ("topolvm.io/node", "karpenter.sh/termination");
    for (finalizer, volume, loss) in [
        (topolvm, TOPOLVM_W1, "TopoLVM destroy 1 local volume; claim shop/db, volume pv"),
        (topolvm, LOCAL_W1, "TopoLVM destroy any volume that it has made there by then"),
        (karpenter, LOCAL_W1, "Karpenter destroy its machine, with 1 local volume; claim shop/db, volume pv"),
        (karpenter, "kubernetes.io/hostname", "Karpenter destroy its machine"),
    ] {
        let mut setup = with_finalizer(finalizer);
        setup.volume(volume, false);
        assert_eq!(said(&setup).await, format!("deleting the Node w1 would make {loss}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_of_cluster_api_is_known_by_its_annotation() {
    let mut setup = Setup::new();
    setup.node("cp2", |node| drop(node.metadata.annotations.insert("cluster.x-k8s.io/machine".into(), "m".into())));
    assert_eq!(ids(&setup).await, ["node-deletion:cp2"]);
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_controller_counts_while_it_runs_and_where_there_is_a_local_volume() {
    for (nodes, is_local, expected) in
        [(&["w2"][..], true, &["node-deletion:w1"][..]), (&["w2"], false, &[]), (&[], true, &[])]
    {
        let mut setup = Setup::new();
        setup.deploy("Deployment", "local-volume-node-cleanup", nodes, PodRequirements::default());
        setup.volume(LOCAL_W1, is_local);
        assert_eq!(ids(&setup).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_allow_that_names_the_node_overrides_it() {
    for (allow, expected) in [
        ("node-prerequisite, node-prerequisite:w1, local-volume", &["node-deletion:w1"][..]),
        ("node-deletion:w2", &["node-deletion:w1"]),
        ("node-deletion:w1", &[]),
    ] {
        let mut setup = with_finalizer("topolvm.io/node");
        setup.add(&format!("allow: [{allow}]"));
        assert_eq!(ids(&setup).await, expected, "{allow}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_given_up_anyway_counts_only_for_its_volumes() {
    let replaced: fn(&mut Setup) = |setup| setup.add("hooks: {provision: make}\nallow: [local-volume]");
    for give_up in [replaced, |setup| setup.flags.dead.push("w1".into())] {
        let mut setup = with_finalizer("karpenter.sh/termination");
        give_up(&mut setup);
        assert_eq!(ids(&setup).await, [""; 0]);
        setup.volume(LOCAL_W1, true);
        assert_eq!(ids(&setup).await, ["node-deletion:w1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_refused_before_it_changes_anything() {
    let bench = with_finalizer("topolvm.io/node").bench;
    assert_eq!((bench.apply().await.outcome, bench.log.steps()), (Outcome::Blocked, Vec::new()));
}
