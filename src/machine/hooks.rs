//! Runs a hook's command, here or on a node. Nothing is pasted into it: it gets variables.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout};

use super::failure;
use super::fleet::Fleet;
use super::script::script;
use super::ssh::client::logged;
use super::ssh::jobs;
use super::tail::Tail;
use crate::log::{Kind, Transcript};
use crate::model::output::words;
use crate::model::upgrade::Hop;
use crate::planner::Login;
use crate::ports::{Answer, Fault, HookCall, Hooks};

pub const SUDO_PASSWORD: &str = "KUPGRADE_SUDO_PASSWORD";
const GRACE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(200);

pub struct HookRunner<'a> {
    pub fleet: &'a Fleet<'a>,
    /// The credentials in use by now. None in a pod, where a hook finds the cluster as kupgrade did.
    pub kubeconfig: &'a dyn Fn() -> Option<String>,
}

#[async_trait(?Send)]
impl Hooks for HookRunner<'_> {
    async fn stop(&self, login: &Login) -> Answer {
        self.fleet.act(login, script!("stop-hook")).await
    }

    async fn call(&self, hop: &Hop, call: HookCall<'_>) -> Answer<String> {
        let headline = format!("{} hook: {}", call.hook.moment, call.hook.command_line());
        let host = call.on.map(|login| &*login.address.host);
        let transcript = RefCell::new(Transcript::new(&self.fleet.ssh.log, Kind::Command, host, &headline));
        transcript.borrow_mut().begin();
        let shown = call.output;
        let output = |line: &str| shown(&transcript.borrow_mut().line(line));
        let call = HookCall { output: &output, ..call };
        let answer = match call.on {
            Some(login) => self.remote(login, hop, &call).await,
            None => self
                .local(&call)
                .await
                .unwrap_or_else(|error| Err(Fault::Refused(format!("it cannot be started: {error}")))),
        };
        logged(transcript.into_inner(), answer)
    }
}

impl HookRunner<'_> {
    /// As a job, so that a lost connection neither ends it nor starts it twice.
    async fn remote(&self, login: &Login, hop: &Hop, call: &HookCall<'_>) -> Answer<String> {
        let variables = call.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let body = script!("hook", call.limit.as_secs_f64().ceil().max(1.0), &call.hook.command).args(variables);
        let name = format!("{}-{}", call.hook.moment, if call.hook.pool.is_some() { "pool" } else { "plan" });
        let (id, deadline) = (jiff::Timestamp::now().as_nanosecond(), Instant::now() + call.limit);
        let report = loop {
            let polled = self.fleet.poll(login, hop, &name, true, &[&id.to_string(), &body.text()]).await;
            polled.iter().flat_map(|report| report.lines("new")).for_each(call.output);
            match polled {
                Err(Fault::Unknown(_)) if Instant::now() < deadline => tokio::time::sleep(5 * GLANCE).await,
                Ok(report) if report.text("state") == "running" => {
                    if Instant::now() > deadline + 4 * GRACE {
                        return Err(too_slow(call));
                    }
                    self.fleet.let_others_in().await;
                }
                report => break report?,
            }
        };
        match report.text("state") {
            "0" => Ok(String::new()),
            "124" | "137" => Err(too_slow(call)),
            _ if report.has("full") => {
                Err(Fault::Refused(failure::account(&jobs::status(&report), report.get("full")).replace('\n', "; ")))
            }
            status if status.parse::<u8>().is_ok() => Err(Fault::Refused(format!("exit status {status}"))),
            _ => Err(Fault::Refused("it was cut off, as by a reboot".to_owned())),
        }
    }

    async fn local(&self, call: &HookCall<'_>) -> io::Result<Answer<String>> {
        let (mut stdout, mut stderr) = (Tail::new()?, Tail::new()?);
        let mut command = Command::new("sh");
        command.arg("-c").arg(&call.hook.command).current_dir(&self.fleet.plan.directory).process_group(0);
        command.stdin(Stdio::null()).stdout(stdout.writer.try_clone()?).stderr(stderr.writer.try_clone()?);
        command.env_remove(SUDO_PASSWORD);
        for name in ["NEW_NODE", "NEW_HOST", "OUTCOME", "STEP", "ERROR"] {
            command.env_remove(format!("KUPGRADE_{name}"));
        }
        command.envs(call.variables.iter().cloned());
        // The file is its owner's alone, and lasts as long as the hook.
        let mut kubeconfig = NamedTempFile::with_prefix("kupgrade-kubeconfig-")?;
        if let Some(text) = (self.kubeconfig)() {
            kubeconfig.write_all(text.as_bytes())?;
            command.env("KUBECONFIG", kubeconfig.path());
        }
        let mut child = command.spawn()?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        let _watchdog = child.id().map(|id| watchdog(id, kubeconfig.path())).transpose()?;
        let deadline = Instant::now() + call.limit;
        loop {
            let status = timeout(GLANCE, child.wait()).await.ok().transpose()?;
            let over = status.is_some() || Instant::now() >= deadline;
            stdout.pass_on(call.output, over).await?;
            stderr.pass_on(call.output, over).await?;
            if let Some(status) = status {
                // What a hook that has ended left running is its own business.
                group.0 = None;
                return Ok(if status.success() {
                    Ok(stdout.last_line)
                } else {
                    Err(Fault::Refused(status.to_string().replace(": ", " ")))
                });
            }
            if over {
                group.signal(Signal::TERM);
                timeout(GRACE, child.wait()).await.ok();
                return Ok(Err(too_slow(call)));
            }
        }
    }
}

/// Ends the hook's group if kupgrade is killed, or the next run would start a second beside it.
fn watchdog(group: u32, kubeconfig: &Path) -> io::Result<Child> {
    let mut command = Command::new("sh");
    command.args(["-c", r#"read -r _; rm -f "$1"; kill -s KILL -- "-$0""#]).arg(group.to_string()).arg(kubeconfig);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command.process_group(0).kill_on_drop(true).spawn()
}

fn too_slow(call: &HookCall<'_>) -> Fault {
    Fault::Refused(format!("it was still running after {}", words::span(call.hook.timeout)))
}

/// Ends a hook with all that it has started.
struct Group(Option<Pid>);

impl Group {
    fn signal(&self, signal: Signal) {
        self.0.map(|pid| kill_process_group(pid, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::upgrade::Moment;
    use crate::plan::Plan;

    async fn run(directory: &Path, command: &str, timeout: &str) -> (Answer<String>, Vec<String>) {
        let plan = Plan {
            directory: directory.into(),
            ..Plan::of(
                &serde_json::json!({"version": "1.33.4", "hooks": {"gate": {"run": command, "timeout": timeout}}})
                    .to_string(),
            )
        };
        let (hook, lines) = (plan.hooks_at(Moment::Gate, None)[0], RefCell::new(Vec::new()));
        let variables = [("KUPGRADE_NODE", "$(touch x); w1".to_owned())];
        let call = HookCall {
            hook,
            on: None,
            variables: &variables,
            limit: hook.timeout,
            output: &|line| lines.borrow_mut().push(line.to_owned()),
        };
        let runner =
            HookRunner { fleet: &Fleet::new(&plan, None, Default::default()), kubeconfig: &|| Some("pinned".into()) };
        (runner.local(&call).await.unwrap(), lines.take())
    }

    #[tokio::test]
    async fn a_hook_runs_beside_the_plan_with_its_variables_and_its_kubeconfig() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("beside"), "here\n").unwrap();
        let (last, lines) =
            run(directory.path(), r#"cat beside; echo "$KUPGRADE_NODE"; cat "$KUBECONFIG"; echo noise >&2"#, "1m")
                .await;
        assert_eq!(last, Ok("pinned".into()));
        assert_eq!(
            lines.iter().filter(|line| *line != "noise").collect::<Vec<_>>(),
            ["here", "$(touch x); w1", "pinned"]
        );
        assert_eq!(run(directory.path(), "exit 7", "1m").await.0, Err(Fault::Refused("exit status 7".into())));
    }

    #[tokio::test]
    async fn a_flood_is_passed_over_and_its_last_line_is_not() {
        let directory = tempfile::tempdir().unwrap();
        let flood = "head -c 50000000 /dev/zero | tr '\\0' x; echo; yes 0123456789 | head -n 5000000; echo last";
        let (last, lines) = run(directory.path(), flood, "5m").await;
        assert_eq!(last, Ok("last".into()));
        assert!(lines.iter().any(|line| line.ends_with("bytes are left out)")));
        assert!(lines.iter().all(|line| line.len() < 100_000));
    }

    #[tokio::test]
    async fn a_timeout_ends_the_whole_process_group() {
        let directory = tempfile::tempdir().unwrap();
        let stubborn = "(trap '' TERM; exec sleep 600) & echo $!; wait";
        let (result, lines) = run(directory.path(), stubborn, "2s").await;
        assert_eq!(result, Err(Fault::Refused("it was still running after 2s".into())));
        let state = || std::process::Command::new("ps").args(["-o", "stat=", "-p", &lines[0]]).output().unwrap().stdout;
        let ended = async {
            while state().trim_ascii().first().is_some_and(|state| *state != b'Z') {
                tokio::time::sleep(GLANCE).await;
            }
        };
        timeout(Duration::from_secs(30), ended).await.unwrap();
    }
}
