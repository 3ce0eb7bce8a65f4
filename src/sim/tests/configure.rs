//! `configure`.

use serde_json::json;

use super::rollback::HOOKS;
use super::sweep::{actions_of, bench, in_virtual_time, sweep_command};
use super::*;
use crate::model::k8s::{API_SERVER, Pod};
use crate::model::output::Id;

const TTL: &str = "--event-ttl=2h";

impl Bench {
    /// Sets the API server's `extraArgs` in kubeadm-config.
    pub fn with_flags(self, flags: &[&str]) -> Self {
        let arguments = flags.iter().map(|flag| flag.trim_start_matches('-').split_once('=').unwrap());
        let arguments: Vec<_> = arguments.map(|(name, value)| json!({ "name": name, "value": value })).collect();
        self.sim.now().config.kubeadm["apiServer"]["extraArgs"] = json!(arguments);
        self
    }

    pub fn with_kubelet_setting(self, key: &str, value: impl serde::Serialize) -> Self {
        self.sim.now().config.kubelet[key] = json!(value);
        self
    }

    pub fn with_proxy_setting(self, key: &str, value: &str) -> Self {
        self.sim.now().set_proxy(json!({ key: value }));
        self
    }

    /// As a `configure` with nothing to do leaves it.
    pub async fn recorded(self) -> Self {
        let bench = self.with_proxy_setting("mode", "iptables");
        assert_eq!(bench.configure().await.outcome, Outcome::Configured);
        bench.log.0.take();
        sleep(Duration::from_secs(2)).await;
        bench
    }

    fn flags(&self, node: &str) -> String {
        let mut flags = self.sim.now().machines[node].edits.flags.clone();
        flags.sort();
        flags.join(" ")
    }

    pub fn restarts(&self) -> Vec<usize> {
        self.sim.now().machines.values().filter(|own| own.control_plane.is_some()).map(|own| own.restarts).collect()
    }

    fn show_api_server(&self, node: &str, ready: bool) {
        let pod = self.sim.now().state.component(API_SERVER, node).cloned().unwrap();
        self.sim.now().state().pods.insert(Pod { ready, ..pod });
    }

    async fn assert_configures(&self) {
        let summary = self.configure().await;
        assert_eq!((summary.outcome, self.faults_at(OLD)), (Outcome::Configured, Vec::new()), "{summary:?}");
        let summary = self.configure().await;
        assert_eq!((summary.outcome, summary.details), (Outcome::NothingToDo, Vec::new()));
    }

    async fn assert_refuses(&self, id: Id, words: &str) {
        let actions = self.sim.actions.get();
        self.log.0.take();
        assert_eq!(self.configure().await.outcome, Outcome::Blocked, "{words}");
        assert!(self.blockers().iter().all(|own| own.0 == id) && self.log.mentions(words), "{:?}", self.log.0);
        assert_eq!(self.sim.actions.get(), actions);
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_has_changed_restarts_and_no_pod_is_evicted() {
    let bench = bench(3, 2, "").with_flags(&[TTL]);
    bench.assert_configures().await;
    assert_eq!((bench.flags("cp3"), bench.restarts()), (TTL.into(), vec![1; 3]));
    assert!(!bench.log.steps().iter().any(|step| step.starts_with('w')));

    let bench = bench.with_kubelet_setting("maxPods", 90).with_proxy_setting("mode", "ipvs");
    bench.assert_configures().await;
    let sim = bench.sim.now().machines["w2"].clone();
    assert_eq!(sim.configured.kubelet.unwrap()["maxPods"], 90);
    assert_eq!((bench.restarts(), bench.sim.now().invariants.evictions), (vec![1; 3], 0));
    assert!(bench.log.steps().contains(&"w2:kube-proxy".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn an_api_server_whose_pod_is_not_ready_goes_first_and_through_the_gate() {
    let bench = bench(3, 0, "hooks: {gate: ok}").with_flags(&[TTL]);
    bench.show_api_server("cp3", false);
    let recovers = async {
        bench.reaches("cp3:configure").await;
        bench.show_api_server("cp3", true);
    };
    tokio::join!(bench.assert_configures(), recovers);
    assert_eq!(bench.hook_calls(), "gate:cp3 gate:cp1 gate:cp2 gate:cp2");
}

#[tokio::test(start_paused = true)]
async fn the_run_ends_only_once_the_pods_of_its_api_servers_are_ready() {
    let bench = bench(3, 0, "").with_flags(&[TTL]);
    let lags = async {
        bench.reaches("cp3:configure").await;
        bench.show_api_server("cp1", false);
        sleep(Duration::from_secs(120)).await;
        assert!(bench.log.mentions("the pod of cp1's API server is not ready"));
        bench.show_api_server("cp1", true);
    };
    let (summary, ()) = tokio::join!(bench.configure(), lags);
    assert_eq!(summary.outcome, Outcome::Configured, "{summary:?}");
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_running_pods_would_not_survive_drains() {
    for (key, value) in [("cpuManagerPolicy", json!("static")), ("maxPods", json!(2))] {
        let bench = bench(1, 2, HOOKS).with_kubelet_setting(key, value);
        bench.assert_configures().await;
        assert!(bench.hook_calls().contains("beforeDrain:w2") && bench.sim.now().invariants.evictions > 0, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_record_tells_a_flag_that_is_taken_out_from_a_hand_edit() {
    let mut bench = bench(3, 0, "").with_flags(&[TTL]);
    bench.assert_configures().await;
    bench.sim.now().edit("cp2", |machine| machine.edits.flags.push("--v=2".into()));
    bench = bench.with_flags(&[]);
    bench.assert_refuses(Id::ManifestDrift, "--v=2").await;
    bench.plan.drift = Some(crate::plan::Drift::Keep);
    bench.assert_configures().await;
    assert_eq!([bench.flags("cp1"), bench.flags("cp2")], ["", "--v=2"]);
    bench.plan.drift = Some(crate::plan::Drift::Overwrite);
    bench.assert_configures().await;
    assert_eq!((bench.flags("cp2"), bench.restarts()), (String::new(), vec![2, 3, 2]));
}

#[tokio::test(start_paused = true)]
async fn with_no_record_it_asks_about_each_difference() {
    let bench = bench(3, 0, "");
    bench.sim.now().edit("cp2", |machine| machine.edits.flags = vec![TTL.into(), "--v=2".into()]);
    bench.assert_refuses(Id::ManifestDrift, "on a terminal").await;
    bench.sim.undoes.set(Some("event-ttl"));
    bench.assert_configures().await;
    assert_eq!((bench.flags("cp2"), bench.restarts()), ("--v=2".into(), vec![0, 1, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_all_nodes_share_is_asked_about_and_the_answer_outlasts_a_stop() {
    let mut bench = bench(3, 0, "").with_flags(&[TTL, "--v=1"]);
    ["cp1", "cp2", "cp3"]
        .iter()
        .for_each(|node| bench.sim.now().edit(node, |own| own.edits.flags = vec!["--v=2".into()]));
    bench.sim.undoes.set(Some("nothing"));
    bench.stop_after = Some(1);
    assert_eq!(bench.configure().await.outcome, Outcome::Stopped);
    bench.stop_after = None;
    bench.assert_configures().await;
    assert_eq!(bench.flags("cp3"), format!("{TTL} --v=2"));
    assert!(bench.configure().await.message.ends_with("but for its hand edits"));
}

#[tokio::test(start_paused = true)]
async fn a_shorter_kubelet_config_takes_away_none_of_kubeadms_defaults() {
    let bench = bench(1, 0, "").with_kubelet_setting("staticPodPath", "/etc/kubernetes/manifests");
    let own = bench.sim.now().config.kubelet.clone();
    bench.sim.now().edit("cp1", |machine| machine.configured.kubelet = Some(own));
    let bench = bench.recorded().await;
    bench.sim.now().config.kubelet.as_object_mut().unwrap().remove("staticPodPath");
    assert_eq!(bench.configure().await.outcome, Outcome::NothingToDo);
    bench.with_kubelet_setting("staticPodPath", "/srv").assert_refuses(Id::CannotConfigure, "staticPodPath").await;
}

#[tokio::test(start_paused = true)]
async fn a_drained_node_whose_pods_lose_their_network_gets_its_old_files() {
    let bench = bench(1, 2, "").with_kubelet_setting("cpuManagerPolicy", "static");
    let breaks = async {
        bench.reaches("w1:configure").await;
        bench.sim.now().edit("w1", |machine| machine.network_breaks_at = Some(OLD));
        pending().await
    };
    let summary = tokio::select! { summary = bench.configure() => summary, never = breaks => never };
    assert!(summary.details.contains(&"w1 has its old files again".to_owned()), "{summary:?}");
    assert_eq!(bench.sim.now().machines["w1"].configured.kubelet, None);
}

#[tokio::test(start_paused = true)]
async fn a_flag_that_does_not_exist_stops_at_the_first_node_which_serves_again() {
    for control_planes in [1, 3] {
        let bench = bench(control_planes, 1, HOOKS).with_flags(&["--no-such-flag=x", TTL]);
        let summary = bench.configure().await;
        assert!(summary.outcome == Outcome::Failed && summary.message.contains("unknown flag"), "{summary:?}");
        assert_eq!((bench.flags("cp1"), bench.restarts()[1..].iter().sum::<usize>()), (String::new(), 0));
        let calls = bench.hook_calls();
        assert_eq!(calls.matches("detach").count(), calls.matches("attach").count());
        let bench = bench.with_flags(&[TTL]);
        bench.assert_configures().await;
        assert_eq!(bench.flags("cp1"), TTL);
    }
}

#[tokio::test(start_paused = true)]
async fn what_no_restart_can_carry_out_is_refused() {
    for (flag, words) in [
        ("--service-cluster-ip-range=10.0.0.0/8", "a subnet"),
        ("--etcd-servers=https://127.0.0.1:3379", "where etcd runs"),
    ] {
        bench(3, 0, "").with_flags(&[flag]).assert_refuses(Id::CannotConfigure, words).await;
    }
    let issuing = bench(3, 0, "").with_flags(&["--service-account-issuer=a"]);
    issuing.assert_configures().await;
    let issuing = issuing.with_flags(&["--service-account-issuer=b"]);
    issuing.assert_refuses(Id::CannotConfigure, "issuer").await;
    issuing.with_flags(&["--service-account-issuer=b", "--service-account-issuer=a"]).assert_configures().await;
    let moved = bench(3, 0, "");
    moved.sim.now().config.kubeadm["controlPlaneEndpoint"] = json!("other.example:6443");
    moved.assert_refuses(Id::CannotConfigure, "controlPlaneEndpoint").await;
    let encrypted = bench(3, 0, "").with_flags(&["--encryption-provider-config=/etc/keys.yaml"]);
    encrypted.assert_configures().await;
    encrypted.with_flags(&[]).assert_refuses(Id::SettingLost, "encryption keys").await;
    bench(1, 1, "").with_proxy_setting("mode", "no-such").assert_refuses(Id::DoesNotStart, "no such mode").await;
}

#[tokio::test(start_paused = true)]
async fn a_kube_proxy_that_keeps_ending_gets_its_old_config_map() {
    let bench = bench(1, 2, "").recorded().await.with_proxy_setting("failure", "no-such");
    let summary = bench.configure().await;
    assert!(summary.outcome == Outcome::Failed && !bench.log.mentions("\"w1\",\"step"), "{summary:?}");
    assert_eq!(bench.sim.now().config.proxy, json!({ "mode": "iptables" }));
    bench.assert_configures().await;
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_goes_on_from_what_it_has_rolled_out_and_leaves_it_nothing_to_do() {
    for strategy in ["strategy: replace", "strategy: in-place"] {
        let mut bench = bench(3, 1, strategy).with_flags(&[TTL]);
        bench.stop_after = Some(1);
        assert_eq!(bench.configure().await.outcome, Outcome::Stopped);
        let summary = bench.apply().await;
        assert!(summary.hint.as_ref().is_some_and(|hint| hint.contains("kupgrade configure")), "{summary:?}");
        bench.stop_after = None;
        bench.assert_configures().await;
        bench.assert_finishes().await;
        assert_eq!(bench.configure().await.outcome, Outcome::NothingToDo);
    }
}

async fn changed(control_planes: usize, drains: bool) -> Bench {
    let bench = bench(control_planes, 2, HOOKS).with_flags(&[TTL]).with_proxy_setting("mode", "ipvs");
    bench.with_kubelet_setting("cpuManagerPolicy", drains.then_some("static"))
}

fn sweep(control_planes: usize, drains: bool) {
    let faults = |bench: &Bench| {
        let is_left = (1..=control_planes).any(|n| bench.flags(&format!("cp{n}")) != TTL);
        bench.faults_at(OLD).into_iter().chain(is_left.then(|| "the flag is missing".to_owned())).collect()
    };
    in_virtual_time(sweep_command(async || changed(control_planes, drains).await, Bench::configure, faults));
}

#[test]
fn sweep_three_control_planes() {
    sweep(3, false);
}

#[test]
fn sweep_a_sole_control_plane_with_drains() {
    sweep(1, true);
}

#[test]
fn sweep_aborts() {
    in_virtual_time(async {
        for drains in [false, true] {
            for action in actions_of(changed(2, drains).await, Bench::configure).await {
                let bench = changed(2, drains).await;
                bench.sim.injected.borrow_mut().insert(action, InjectedFault::CrashAfter);
                bench.or_crash(bench.configure()).await;
                let summary = bench.abort().await;
                bench.outlast_outages().await;
                assert!(summary.outcome.is_success() && !bench.owes_a_hook(), "at {action}: {summary:?}");
                assert_eq!(bench.faults_at(OLD), [""; 0], "at {action}: {:?}", bench.log.steps());
            }
        }
    });
}
