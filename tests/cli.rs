//! The program as a user meets it, with no cluster.

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

fn kupgrade(directory: impl AsRef<Path>, args: &[&str]) -> Ran {
    let output = cargo_bin_cmd!("kupgrade")
        .args(args)
        .current_dir(directory)
        .env_clear()
        .env("HOME", "/nonexistent")
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn with_plan(plan: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("plan.yaml"), plan).unwrap();
    directory
}

fn files(directory: &str, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(path.to_str().unwrap(), extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found
}

fn events(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_example_plan_is_valid() {
    let plans = files("plans", "yaml");
    assert!(!plans.is_empty());
    for plan in plans {
        let text = fs::read_to_string(&plan).unwrap();
        let schema = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        assert!(plan.with_file_name(schema).is_file());
        let ran = kupgrade(".", &["validate", plan.to_str().unwrap()]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    }
}

#[test]
fn every_plan_in_the_manual_is_valid() {
    let mut checked = 0;
    for page in files("docs", "md").into_iter().chain(["README.md".into()]) {
        for block in fs::read_to_string(&page).unwrap().split("```yaml\n").skip(1) {
            let block = block.split("```").next().unwrap();
            let version = if block.lines().any(|line| line.starts_with("version:")) { "" } else { "version: 1.33.4\n" };
            let ran = kupgrade(with_plan(&format!("{version}{block}")).path(), &["validate", "plan.yaml"]);
            assert_eq!(ran.code, 0, "{}: {}", page.display(), ran.stderr);
            checked += 1;
        }
    }
    assert!(checked > 1);
}

#[test]
fn generated_files_are_up_to_date() {
    let stale = |file: &Path, fresh: &str| {
        assert!(
            fs::read_to_string(file).is_ok_and(|text| text == fresh),
            "{} is stale: run .ci/generate",
            file.display()
        )
    };
    for (shell, file) in [("bash", "kupgrade.bash"), ("zsh", "_kupgrade"), ("fish", "kupgrade.fish")] {
        stale(&Path::new("completions").join(file), &kupgrade(".", &["completions", shell]).stdout);
    }
    stale(Path::new("plans/plan.schema.json"), &kupgrade(".", &["schema"]).stdout);
    let directory = tempfile::tempdir().unwrap();
    kupgrade(&directory, &["man", "."]);
    let pages = files(directory.path().to_str().unwrap(), "1");
    assert!(pages.len() > 1 && pages.len() == files("man", "1").len(), "run .ci/generate");
    for page in pages {
        stale(&Path::new("man").join(page.file_name().unwrap()), &fs::read_to_string(&page).unwrap());
    }
}

fn plan_keys(schema: &Value) -> Vec<String> {
    let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned());
    let inner = schema
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(schema.as_array().into_iter().flatten());
    own.chain(inner.flat_map(plan_keys)).collect()
}

#[test]
fn every_key_and_flag_is_in_the_manual() {
    let read = |files: Vec<PathBuf>| files.iter().map(|file| fs::read_to_string(file).unwrap()).collect::<String>();
    let manual = read(files("docs", "md"));
    let keys = plan_keys(&serde_json::from_str(&kupgrade(".", &["schema"]).stdout).unwrap());
    let help = ["apply", "status", "abort", "logs", "report", "validate", "init", "demo"]
        .map(|command| kupgrade(".", &[command, "--help"]).stdout)
        .concat();
    let flags: Vec<&str> = help.split([' ', '\n']).filter(|word| word.starts_with("--") && *word != "--help").collect();
    assert!(keys.len() > 40 && flags.len() > 20);
    let mut missing: Vec<String> = keys.into_iter().filter(|key| !manual.contains(key)).collect();
    let has = |text: &str, flag: &str| text.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == flag);
    missing.extend(flags.into_iter().filter(|flag| !has(&manual, flag)).map(str::to_owned));
    assert_eq!(missing, [""; 0]);
}

#[test]
fn a_simulated_run_has_a_report() {
    let directory = with_plan("version: 1.33.4");
    let report = |format: &str| kupgrade(&directory, &["report", "plan.yaml", "--format", format]);
    assert_eq!(report("html").code, 2);
    let demo = || {
        kupgrade(
            &directory,
            &["demo", "--workers", "20", "--checkpoint", "plan.yaml.checkpoint", "--output", "json", "--verbose"],
        )
    };
    assert!(events(&demo().stdout).iter().any(|event| event["type"] == "timing"));
    assert_eq!(demo().code, 2);
    let text = report("markdown").stdout;
    for part in [
        "**Finished.** 23 nodes done",
        "| kubelet | 1.32.3 | 1.33.4 |",
        "| single-replica |",
        "### Longest waits",
        "| the demo | kupgrade demo | nothing |",
        "https://api.example:6443",
        "kubeadm reset --force",
        "| w20 | worker | replaced |",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert_eq!(report("html").stdout.matches(r#"class="lane""#).count(), 24);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let mut schema = std::process::Command::new(env!("CARGO_BIN_EXE_kupgrade"));
    let output =
        schema.arg("schema").stdout(fs::File::options().write(true).open("/dev/full").unwrap()).output().unwrap();
    assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("No space left"));
}

#[test]
fn a_closed_pipe_is_no_panic() {
    for args in [
        &["--help"][..],
        &["schema"],
        &["completions", "zsh"],
        &["demo", "--workers", "2"],
        &["validate", "missing.yaml"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kupgrade"));
        let status = command.args(args).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(if args[0] == "validate" { 2 } else { 0 }), "{args:?}");
    }
}

#[test]
fn validate_checks_the_jump() {
    let directory = with_plan("version: 1.33.4\nworkers: [w1]");
    for (from, code, says) in [
        ("v1.32.3", 0, "0 control planes and 1 worker from 1.32.3 to 1.33.4"),
        ("1.31.9", 3, "version-skip"),
        ("1.33.5", 3, "version-downgrade"),
    ] {
        let ran = kupgrade(&directory, &["validate", "plan.yaml", "--from", from]);
        assert_eq!(ran.code, code);
        assert!(ran.stdout.contains(says), "{}", ran.stdout);
    }
}

#[test]
fn bad_input_exits_2_with_its_cause_and_leaves_no_file() {
    let directory = with_plan("version: 1.33.4\nworkers: [w1]");
    fs::write(directory.path().join("bad.yaml"), "version: 1.33.4\nwrokers: []").unwrap();
    fs::write(directory.path().join("kubeconfig"), "users: [{user: {token: hunter2}}]\nclusters: 7").unwrap();
    for (args, says) in [
        (&["apply", "missing.yaml"][..], "cannot read the plan missing.yaml"),
        (&["apply", "bad.yaml"], "bad.yaml:2:1: unknown key `wrokers`"),
        (&["apply", "plan.yaml"], "cannot use the kubeconfig"),
        (&["apply", "plan.yaml", "--kubeconfig", "kubeconfig"], "not a valid kubeconfig"),
        (&["apply", "plan.yaml", "--allow", "version-skip"], "nothing overrides `version-skip`"),
    ] {
        let ran = kupgrade(&directory, args);
        assert_eq!(ran.code, 2, "{args:?}");
        assert!(ran.stderr.contains(says) && !ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 3);
}

#[test]
fn a_checkpoint_that_cannot_be_used_is_refused_and_left_as_it_is() {
    let directory = with_plan("version: 1.33.4\nworkers: [w1]");
    let (path, whole) = (
        directory.path().join("plan.yaml.checkpoint"),
        fs::read_to_string("tests/fixtures/format-1-replace.jsonl").unwrap(),
    );
    for (text, says) in [
        (whole.replace("began", "begun"), "is damaged"),
        (whole.replace(r#"Checkpoint":1"#, r#"Checkpoint":2"#), "Use the kupgrade that wrote it"),
    ] {
        fs::write(&path, &text).unwrap();
        for command in ["apply", "status", "abort"] {
            let ran = kupgrade(&directory, &[command, "plan.yaml"]);
            assert!(ran.code == 2 && ran.stderr.contains(says), "{command}: {}", ran.stderr);
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
    }
}

#[test]
fn with_json_even_a_bad_plan_ends_in_a_summary() {
    let ran = kupgrade(with_plan("version: 1.33").path(), &["apply", "plan.yaml", "-o", "json"]);
    assert_eq!((ran.code, &events(&ran.stdout)[0]["outcome"]), (2, &"invalid".into()));
}

#[test]
fn the_demo_upgrades_a_cluster_and_its_json_is_nothing_but_events() {
    let ran = kupgrade(".", &["demo", "-o", "json"]);
    let events = events(&ran.stdout);
    assert_eq!((ran.code, &*ran.stderr), (0, ""));
    assert!(events.iter().all(|event| event["type"].is_string() && event["time"].is_string()));
    assert_eq!(events.last().unwrap()["outcome"], "upgraded");
    let steps = |state: &str| events.iter().filter(|event| event["type"] == "step" && event["state"] == state).count();
    assert_eq!(steps("started"), steps("finished"));
    assert_eq!(events.iter().filter(|event| event["step"] == "reset" && event["state"] == "finished").count(), 6);
}

#[test]
fn a_signal_stops_a_run_with_its_own_exit_code() {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    for (signal, code) in [("INT", 130), ("TERM", 143), ("HUP", 143)] {
        let mut demo = Command::new(env!("CARGO_BIN_EXE_kupgrade"));
        // SAFETY: `signal` may be called between fork and exec. The tests themselves may be under nohup.
        unsafe { demo.pre_exec(|| Ok(_ = libc::signal(libc::SIGHUP, libc::SIG_DFL))) };
        let mut demo = demo.arg("demo").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The reader goes away too, which must not end the run by itself.
        BufReader::new(demo.stdout.take().unwrap())
            .lines()
            .find(|line| line.as_ref().unwrap().contains("Z cp1"))
            .unwrap()
            .unwrap();
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", demo.id())]).status().unwrap().success());
        let output = demo.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(String::from_utf8_lossy(&output.stderr).contains("Run the same command to resume"));
    }
}

#[test]
fn under_nohup_a_hangup_stops_nothing() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let mut demo = Command::new("nohup");
    demo.args([env!("CARGO_BIN_EXE_kupgrade"), "demo"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut demo = demo.spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("Z cp1")).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -HUP {}", demo.id())]).status().unwrap().success());
    assert!(lines.any(|line| line.contains("Z cp1") && line.contains(" reset ")));
    demo.kill().unwrap();
    demo.wait().unwrap();
}

#[test]
fn a_command_that_fails_has_a_log_under_xdg_state_home() {
    let directory = with_plan("version: 1.33.4\nssh: {tunnel: true}\ncontrolPlane: [cp1]");
    let run = |args: &[&str]| {
        let mut command = cargo_bin_cmd!("kupgrade");
        // With no `ssh` on the PATH, nothing is dialled.
        command.args(args).current_dir(&directory).env_clear().env("PATH", directory.path());
        let output = command.env("XDG_STATE_HOME", directory.path().join("state")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (code, said) = run(&["logs", "plan.yaml"]);
    assert!(code == 2 && said.contains("there is no log of plan.yaml"), "{said}");
    assert_eq!(run(&["apply", "plan.yaml", "--yes"]).0, 1);
    let (code, said) = run(&["logs", "./plan.yaml", "--follow", "--all"]);
    assert!(code == 0 && said.contains("ran: kupgrade apply plan.yaml --yes"), "{said}");
    assert!(said.contains("failed: no control plane can carry the tunnel"), "{said}");
    assert!(run(&["logs", "plan.yaml", "--node", "cp1"]).1.contains("cp1 $ admin-conf.sh → there is no `ssh`"));
    assert_eq!(run(&["logs", "plan.yaml", "--step", "join"]).0, 2);
    assert!(run(&["logs", "plan.yaml", "--step", "jion"]).1.contains("a similar value exists: 'join'"));
}

/// What each command prints, with its exit status, where that takes no cluster.
#[test]
fn output_and_exit_status() {
    let directory = with_plan("version: 1.33.4\ncontrolPlane: [cp1]\nworkers: [w1]");
    let fixture = fs::read_to_string("tests/fixtures/format-1-replace.jsonl").unwrap();
    for (name, text) in [("bad.yaml", "version: 1.33.4\nworker: [w1]"), ("foreign", "notes"), ("finished", &fixture)] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let help =
        ["", "apply", "status", "abort", "logs", "report", "validate", "init", "demo"].map(|own| format!("{own} -h"));
    let commands = [
        "validate plan.yaml --from 1.32.3",
        "validate plan.yaml --from 1.30.0",
        "validate bad.yaml",
        "validate missing.yaml",
        "apply plan.yaml --yes",
        "apply plan.yaml --dry-run --kubeconfig missing",
        "apply plan.yaml --context other --kubeconfig foreign",
        "apply plan.yaml --checkpoint foreign",
        "apply plan.yaml --checkpoint missing/file",
        "apply plan.yaml --ask-sudo-password",
        "apply plan.yaml --allow etcd-quorum",
        "apply plan.yaml --deadline soon",
        "apply plan.yaml --stop-after none",
        "status plan.yaml",
        "abort plan.yaml --yes",
        "init --to 1.33.4",
        "logs plan.yaml --step nothing",
        "report plan.yaml",
        "report --checkpoint finished",
        "demo --checkpoint foreign",
        "man foreign",
    ];
    let ran = |command: &str| {
        let Ran { code, stdout, stderr } = kupgrade(&directory, &command.split_whitespace().collect::<Vec<_>>());
        let stderr: String = stderr.lines().map(|line| format!("stderr: {line}\n")).collect();
        format!("$ kupgrade {}\n{stdout}{stderr}exit status {code}\n\n", command.trim())
    };
    insta::assert_snapshot!(help.iter().map(String::as_str).chain(commands).map(ran).collect::<String>());
}

#[test]
fn check_gives_each_context_a_row_whatever_is_wrong_with_it() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let plugin = serde_json::json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "/nonexistent" });
    let kubeconfig = serde_json::json!({
        "contexts": [
            { "name": "closed", "context": { "cluster": "c", "user": "token" } },
            { "name": "no plugin", "context": { "cluster": "c", "user": "plugin" } },
            { "name": "no cluster\u{1b}[2J", "context": { "cluster": "other", "user": "token" } },
        ],
        "clusters": [{ "name": "c", "cluster": { "server": format!("http://{closed}") } }],
        "users": [{ "name": "token", "user": { "token": "hunter2" } }, { "name": "plugin", "user": { "exec": plugin } }],
    });
    let directory = with_plan(&kubeconfig.to_string());
    let ran = kupgrade(&directory, &["check", "--kubeconfig", "plan.yaml", "--all-contexts"]);
    assert_eq!((ran.code, ran.stdout.matches("api-unreachable").count()), (3, 3), "{}", ran.stdout);
    assert!(!ran.stdout.contains("hunter2") && !ran.stdout.contains('\u{1b}'));

    let ran =
        kupgrade(&directory, &["check", "--kubeconfig", "plan.yaml", "--context", "no plugin", "-o", "prometheus"]);
    assert!(ran.code == 3 && ran.stdout.contains("kupgrade_up{context=\"no plugin\"} 0\n") && ran.stderr.is_empty());
    let ran = kupgrade(&directory, &["check"]);
    assert!(ran.code == 2 && ran.stderr.contains("kubeconfig"), "{}", ran.stderr);
}

#[test]
fn each_command_with_a_deadline_by_the_clock_says_when_that_is() {
    let directory = with_plan("version: 1.33.4");
    for command in ["apply", "configure", "renew"] {
        let ran = kupgrade(&directory, &[command, "plan.yaml", "--dry-run", "--deadline", "04:00 UTC", "-o", "json"]);
        let said = events(&ran.stdout)[0]["message"].to_string();
        assert!(said.contains("The deadline is ") && said.contains(" 04:00 UTC, in "), "{command}: {said}");
    }
}
