//! Finds the cause of a failure in what a machine has printed.

use std::collections::BTreeSet;

use super::script::Report;
use crate::model::output::secrets::redact;
use crate::model::output::words;

const LINES_SHOWN: usize = 10;
const KUBELET_LINES_SHOWN: usize = 6;

pub fn shown(line: &str) -> String {
    words::shortened(&redact(line), 400)
}

/// Without the commands that a script has marked, and with each state of a progress bar as a line.
fn lines(output: &str) -> impl DoubleEndedIterator<Item = &str> {
    let noise = ["+ ", "To see the stack trace", r#"{"level":"warn""#];
    let lines = output.split(['\n', '\r']).map(str::trim);
    lines.filter(move |line| !line.is_empty() && !noise.iter().any(|start| line.starts_with(start)))
}

/// What a job that is running has said last or, if nothing yet, the command that it is at.
pub fn last_line(output: &str) -> Option<String> {
    let last = output.rsplit(['\n', '\r']).map(str::trim).find(|line| !line.is_empty())?;
    Some(shown(last.trim_start_matches("+ ")))
}

/// A failed script's output as its likeliest cause, followed by the lines that led up to it.
/// `full` lists the directories whose disks have no room, which commands seldom say themselves.
pub fn account(output: &str, full: Option<&str>) -> String {
    let lines: Vec<&str> = lines(output).collect();
    let last = |start: &str| lines.iter().rfind(|line| line.starts_with(start));
    let cause = last("[ERROR")
        .or_else(|| last("error"))
        .or_else(|| last("E: "))
        .or(lines.last())
        .copied()
        .unwrap_or("it failed, and printed nothing");
    let no_space = lines.iter().rfind(|line| line.to_lowercase().contains("no space left on device"));
    let no_room = full.map(|full| format!("there is no room in {}", words::some(full.lines())));
    let disk = no_room.or(no_space.map(|line| shown(line))).map(|how| format!("the disk is full: {how}"));
    let mut seen = BTreeSet::from_iter(no_space.copied().filter(|_| full.is_none()));
    let others = lines[lines.len().saturating_sub(LINES_SHOWN)..].iter().copied();
    let told = [cause].into_iter().chain(others).filter(|line| seen.insert(*line));
    let told = told.map(|line| shown(line.strip_prefix("error: ").unwrap_or(line)));
    disk.into_iter().chain(told).collect::<Vec<_>>().join("\n")
}

/// The line that the kubelet died of, then its other errors, each once; then the components' last lines.
pub fn complaints(report: &Report) -> Vec<String> {
    let is_fatal = |line: &&str| {
        let causes = ["command failed", "Failed to start", "failed to run Kubelet", "unknown flag"];
        (line.starts_with('F') && message(line) != *line)
            || ["panic: ", "Error: ", "error: "].iter().any(|start| line.starts_with(start))
            || causes.iter().any(|cause| line.contains(cause))
    };
    let is_error = |line: &&str| line.starts_with('E') && message(line) != *line;
    // The kubelet says why it cannot serve, and ends, with no word that this is fatal.
    let is_last_word = |line: &&str| line.contains("Failed to listen and serve");
    let log = || lines(report.text("kubelet")).rev();
    let fatal =
        log().find(is_last_word).or_else(|| log().filter(|line| !line.starts_with("kubelet.service")).find(is_fatal));
    let of_systemd = log().find(|line| line.starts_with("kubelet.service") && line.contains("status="));
    let mut seen = BTreeSet::new();
    let kubelet = fatal.into_iter().chain(log().filter(is_error)).chain(of_systemd);
    let kubelet = kubelet.map(message).filter(|message| seen.insert(*message)).take(KUBELET_LINES_SHOWN);
    let kubelet = kubelet.map(|message| format!("kubelet: {}", shown(message)));
    kubelet.chain(lines(report.text("components")).map(shown)).collect()
}

/// What a component has said of why it ended, from the end of its output.
pub fn last_words(output: &str) -> String {
    let is_cause = |line: &&str| {
        ["command failed", r#""level":"fatal""#, "flag provided but not defined"]
            .iter()
            .any(|cause| line.contains(cause))
            || ["panic: ", "Error: ", "error: ", "invalid "].iter().any(|start| line.starts_with(start))
            || (line.starts_with('F') && message(line) != *line)
    };
    let cause = lines(output).rfind(is_cause).or_else(|| lines(output).next_back());
    shown(cause.map_or("it printed nothing", message))
}

/// A klog line without its header: `E1227 10:15:00.123456     812 run.go:72] `.
fn message(line: &str) -> &str {
    let has_header = line.get(1..5).is_some_and(|date| date.bytes().all(|byte| byte.is_ascii_digit()));
    line.split_once("] ").filter(|_| has_header).map_or(line, |(_, message)| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_leads_with_the_cause_and_holds_no_secret_and_no_line_twice() {
        let log = "+ kubeadm join\ntoken abcdef.0123456789abcdef.\nGet https://me:pw@mirror/x\nGet https://me:pw@mirror/x\nerror execution phase preflight:\n\t[ERROR Port-6443]: in use\nTo see the stack trace\n";
        assert_eq!(
            account(log, None),
            "[ERROR Port-6443]: in use\ntoken abcdef.(hidden).\nGet https://(hidden)@mirror/x\nerror execution phase preflight:"
        );
    }

    #[test]
    fn a_full_disk_is_called_a_full_disk() {
        let of_echo = account("sh: 93: echo: echo: I/O error", Some("/var/lib/kupgrade\n/tmp"));
        assert_eq!(of_echo.lines().next(), Some("the disk is full: there is no room in /var/lib/kupgrade and /tmp"));
        assert_eq!(
            account("dpkg: cannot copy: No space left on device\nE: Sub-process returned 1", None),
            "the disk is full: dpkg: cannot copy: No space left on device\nE: Sub-process returned 1"
        );
    }

    #[test]
    fn the_last_line_of_a_job_may_be_one_that_keeps_being_overwritten() {
        let held = "Waiting for cache lock: It is held by process 812 (unattended-upgr)...";
        assert_eq!(last_line(&format!("Reading package lists...\n{held} 1s\r{held} 2s\r")), Some(format!("{held} 2s")));
        assert_eq!(last_line("done\n+ kubeadm reset --force\n"), Some("kubeadm reset --force".to_owned()));
    }

    #[test]
    fn the_kubelets_fatal_line_comes_first_and_no_error_twice() {
        let log = r#"E1227 10:15:00.000001     812 run.go:72] "command failed" err="running with swap on is not supported"
kubelet.service: Main process exited, code=exited, status=1/FAILURE
E1227 10:15:10.000001     845 reflector.go:166] "Unhandled Error" err="connection refused"
E1227 10:15:10.000002     845 reflector.go:166] "Unhandled Error" err="connection refused""#;
        assert_eq!(
            complaints(&Report::of(&[("kubelet", log), ("components", "etcd: bad flag")])),
            [
                r#"kubelet: "command failed" err="running with swap on is not supported""#,
                r#"kubelet: "Unhandled Error" err="connection refused""#,
                "kubelet: kubelet.service: Main process exited, code=exited, status=1/FAILURE",
                "etcd: bad flag"
            ]
        );
    }
}
