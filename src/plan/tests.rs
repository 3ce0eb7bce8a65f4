use std::path::{Path, PathBuf};
use std::time::Duration;

use super::*;
use crate::model::output::Error;
use crate::model::upgrade::{Moment, Version};

fn environment(name: &str) -> Option<String> {
    [("HOME", "/home/ops"), ("TARGET", "1.34.3")]
        .iter()
        .find(|(own, _)| *own == name)
        .map(|(_, value)| value.to_string())
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Plan, Error> {
    Plan::read(Path::new("site/plan.yaml"), bytes.as_ref(), &environment)
}

impl Plan {
    pub fn of(text: &str) -> Self {
        read(text).unwrap()
    }
}

fn names(plan: &Plan) -> Vec<&str> {
    plan.named().map(|node| node.name.as_str()).collect()
}

#[test]
fn control_planes_come_first_whatever_the_order_of_the_keys() {
    let plan = Plan::of("workers: [w2, w1]\ncontrolPlane: [cp1]\nversion: v1.33.4-1.1");
    assert_eq!(names(&plan), ["cp1", "w2", "w1"]);
    assert_eq!(plan.version, Version::new(1, 33, 4));
}

#[test]
fn an_empty_key_means_none_or_the_default() {
    let plan = Plan::of("version: 1.33.4\nworkers:\ncontrolPlane: []\nssh:\ncontext:\ntimeouts: {drain: }");
    assert!(plan.members.is_empty());
    assert_eq!(plan.timeouts.drain, Duration::from_mins(15));
}

#[test]
fn names_that_look_like_other_things_stay_as_written() {
    assert_eq!(
        names(&Plan::of("version: 1.33.4\nworkers: [007, 1e3, 1.10, no, {name: 0x1f}]")),
        ["007", "1e3", "1.10", "no", "0x1f"]
    );
}

#[test]
fn paths_start_at_the_plan_or_at_home() {
    let plan = Plan::of("version: ${TARGET}\nkubeconfig: admin.conf\nssh: {identityFile: ~/.ssh/id}");
    assert_eq!(plan.version, Version::new(1, 34, 3));
    assert_eq!(plan.kubeconfig.unwrap(), Path::new("site/admin.conf"));
    assert_eq!(plan.settings.ssh.identity_file.unwrap(), Path::new("/home/ops/.ssh/id"));
    assert_eq!(plan.backup_dir, Path::new("/home/ops/.local/state/kupgrade"));
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let text =
        "---\nversion: 1.33.4\nworkers:\n  - &first {name: w1, host: a}\n  - {<<: *first, name: w2, host: b}\n...\n";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let json = "{\n\t\"version\": \"1.33.4\",\n\t\"workers\": [\"w1\", \"w2\"]\n}";
    for bytes in
        [marked.clone().into_bytes(), utf16(&marked, u16::to_le_bytes), utf16(text, u16::to_be_bytes), json.into()]
    {
        assert_eq!(names(&read(bytes).unwrap()), ["w1", "w2"]);
    }
}

#[test]
fn each_error_shows_its_place_its_cause_and_its_fix() {
    let mut report = String::new();
    for text in [
        "",
        "workers: [w1]",
        "version:\nworkers: [w1]",
        "version: 1.40-1.1",
        "version: 1.24.17",
        "version: 1.34\nvia: automatic",
        "version: 1.34.3\nvia: [1.34]",
        "version: 1.34\ndrain: never",
        "version: 1.34\npackages: {signingKey: 234654DA9A296436}",
        "version: ${NEXT}",
        "version: 1.33.4\nversion: 1.34.3",
        "version: 1.33.4\ncontrolplanes: [cp1]",
        "version: 1.33.4\nworkers: w1",
        "version: 1.33.4\nworkers:\n\t- w1",
        "version: 1.33.4\nworkers: [w1",
        "version: 1.33.4\nworkers: [W1]",
        "version: 1.33.4\ncontrolPlane: [a]\nworkers:\n  - w1\n  - a",
        "version: 1.33.4\nworkers:\n  - {name: w1, host: h}\n  - {name: w2, host: ops@h}",
        "version: 1.33.4\nworkers:\n  - name: w1\n    host: -oProxyCommand=id",
        "version: 1.33.4\nstrategy: replaec",
        "version: 1.33.4\nallow: [etcd-quorum]",
        "version: 1.33.4\nallow: [unmanaged-pods]",
        "version: 1.33.4\ntimeouts: {drain: 15}",
        "version: 1.33.4\nssh: {port: 70000}",
        "version: 1.33.4\nkeep: [audit.yaml]",
        "version: 1.35.0\nvia: [1.33.4]",
        "version: 1.34.3\nvia: [1.33.4]\nworkers: [{name: w1, replacement: w2}]",
        "version: 1.33.4\nworkers: [w2, {name: w1, replacement: w2}]",
        "version: 1.33.4\nworkers:\n  - pool: gpu\n    selector:",
        "version: 1.33.4\nworkers:\n  - pool: gpu\n    selector: ''",
        "version: 1.33.4\nworkers: [{name: w1, reboot: true}]",
        "version: 1.33.4\nreboot: sometimes",
        "version: 1.33.4\nwindow: Sat 22:00-04:00 Berlin",
        "version: 1.33.4\ndeletePods: [{workload: 'shop/*', after: 1m}]",
        "version: 1.33.4\ndeletePods: [{workload: shop/db}]",
        "version: 1.33.4\ndeletePods: [{workload: shop/db, after: 1h}]",
        "version: 1.33.4\nhooks: {beforedrain: x}",
        "version: 1.33.4\nhooks: {before: {run: x, remote: yes}}",
        "version: 1.33.4\nssh: {tunnel: true}\nworkers: [w1]",
        "version: 1.33.4\npackages: {mirror: mirror.example}",
        "version: 1.33.4\nworkers:\n  - pool: rest\n    selector: !gpu",
        "```yaml\nversion: 1.33.4\n```",
        "version:\u{a0}1.33.4\nworkers: []",
        "version: 1.33.4\n---\nversion: 1.34.3",
    ] {
        let problem = read(text).unwrap_err();
        report += &format!(
            "{}\n{}hint: {}\n\n",
            problem,
            problem.details.iter().map(|line| format!("  {line}\n")).collect::<String>(),
            problem.hint().unwrap()
        );
    }
    insta::assert_snapshot!(report);
}

#[test]
fn a_plan_that_would_exhaust_memory_is_refused() {
    let aliases: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    assert!(read(format!("a0: &a0 x\n{aliases}")).unwrap_err().to_string().contains("aliases expanded"));
    assert!(read(format!("[[{}]]", "a,".repeat(500_000))).unwrap_err().to_string().contains("more than 400000 values"));
    assert!(
        read(format!("version: 1.33.4\ncontext: {}", "a".repeat(5000)))
            .unwrap_err()
            .to_string()
            .contains("longer than")
    );
    assert!(read("- ".repeat(100_000)).unwrap_err().to_string().contains("nests deeper"));
    assert!(read(vec![b' '; MAX_BYTES + 1]).unwrap_err().to_string().contains("larger than"));
}

#[test]
fn a_pool_adds_to_the_plans_settings_and_hooks() {
    let plan = Plan::of(
        "version: 1.33.4
ssh: {user: ops, port: 2222}
hooks: {beforeDrain: 'a ${NOT_EXPANDED}', afterNode: b, provision: c}
workers:
  - {pool: gpu, nodes: , reboot: yes, ssh: {port: 22}, hooks: {beforeDrain: A, afterNode: B, provision: C}}",
    );
    let commands =
        |moment, pool| plan.hooks_at(moment, pool).iter().map(|hook| hook.command.as_str()).collect::<Vec<_>>();
    assert_eq!(commands(Moment::BeforeDrain, Some("gpu")), ["a ${NOT_EXPANDED}", "A"]);
    assert_eq!(commands(Moment::AfterNode, Some("gpu")), ["B", "b"]);
    assert_eq!(commands(Moment::Provision, Some("gpu")), ["C"]);
    assert_eq!(commands(Moment::AfterNode, None), ["b"]);
    let gpu = plan.settings_of(Some("gpu"));
    assert_eq!((gpu.reboot, gpu.ssh.port, gpu.ssh.user.is_some()), (super::Reboot::Always, Some(22), true));
}

/// Pieces of plans and of YAML, thrown together; and any bytes at all, spliced into a good plan.
#[test]
fn no_input_makes_the_reader_panic() {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    let pieces: Vec<&str> = "version|via|workers|controlPlane|hooks|gate|ssh|port|pool|nodes|selector|name|host|replacement|allow|timeouts|drain|1.33.4|1.18446744073709551615.0|\
        99999999999y|w1|a in (|: |: |\n|\n|\n  |- |, |[|]|{|}|&a |*a|<<|? |!!x |'|\"|#|>|\t|\r|---|...|%|${|~|é|\u{2028}|\u{feff}|@|[::1]"
        .split('|')
        .collect();
    let good = std::fs::read("plans/opensearch/plan.yaml").unwrap();
    let soup =
        prop::collection::vec(prop::sample::select(pieces), 0..40).prop_map(|pieces| pieces.concat().into_bytes());
    let splice = prop_oneof![soup.clone(), prop::collection::vec(any::<u8>(), 0..8)];
    let spliced = (0..good.len(), 0..12_usize, splice)
        .prop_map(move |(at, cut, splice)| [&good[..at], &splice, &good[good.len().min(at + cut)..]].concat());
    let mut runner = TestRunner::new(Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let explains = |bytes: Vec<u8>| {
        prop_assert!(
            read(bytes)
                .err()
                .is_none_or(|problem| problem.to_string().starts_with("site/plan.yaml") && problem.hint().is_some())
        );
        Ok(())
    };
    runner.run(&prop_oneof![soup, spliced], explains).unwrap();
}

#[test]
fn a_plan_of_five_thousand_nodes_is_well_within_the_limits() {
    let nodes: String = (0..5000)
        .map(|n| {
            format!(
                "  - {{<<: *node, name: worker-{n}.rack-{}.example.com, host: 'ops@[fd00::{n}]:22'}} # {n}\n",
                n / 40
            )
        })
        .collect();
    let text = format!("version: 1.33.4\nworkers:\n  - &node {{name: first, strategy: in-place}}\n{nodes}");
    assert!(text.len() < MAX_BYTES / 8);
    assert_eq!(Plan::of(&text).members.len(), 5001);
}

#[test]
fn backups_go_under_xdg_state_home_unless_the_plan_names_a_place() {
    let directories = |text: &str, state: &'static str| {
        let environment = |name: &str| Some(if name == "HOME" { "/home/me" } else { state }.to_owned());
        let plan = Plan::read("plan.yaml".as_ref(), text.as_bytes(), &environment).unwrap();
        (plan.backup_dir, plan.former_backup_dir)
    };
    let home = PathBuf::from("/home/me/.local/state/kupgrade");
    assert_eq!(directories("version: 1.33.4", "/state"), ("/state/kupgrade".into(), Some(home.clone())));
    assert_eq!(directories("version: 1.33.4", "").0, home);
    assert_eq!(directories("version: 1.33.4\nbackupDir: /mine", "/state"), ("/mine".into(), None));
}
