//! The scripts that run on nodes, and what they report.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use include_dir::{Dir, DirEntry, include_dir};

static SCRIPTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/machine/scripts");

/// `script!("name", arguments…)` is `scripts/name.sh` with those arguments.
macro_rules! script {
    ($name:literal $(, $argument:expr)* $(,)?) => {
        $crate::machine::script::Script::new(include_str!(concat!("scripts/", $name, ".sh")))$(.arg($argument))*
    };
}
pub(super) use script;

pub struct Script {
    source: &'static str,
    arguments: Vec<String>,
    /// Whether it runs in a mount namespace of its own.
    pub unseen: bool,
    pub limit: Duration,
}

impl Script {
    pub fn new(source: &'static str) -> Self {
        Self { source, arguments: Vec::new(), unseen: false, limit: Duration::from_secs(30) }
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub fn unseen(self) -> Self {
        Self { unseen: true, ..self }
    }

    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// The whole of it, for `sh` to read.
    pub fn text(&self) -> String {
        format!("set -- {}\n{}", shell_words::join(&self.arguments), with_libraries(self.source))
    }
}

/// Pastes in the file that each `. ./NAME` names, or every file in that directory.
fn with_libraries(source: &str) -> String {
    let paste = |entry: &DirEntry<'_>| entry.as_file().and_then(|file| file.contents_utf8()).map(with_libraries);
    let expand = |line: &str| match line.strip_prefix(". ./").and_then(|name| SCRIPTS.get_entry(name)) {
        Some(DirEntry::Dir(directory)) => directory.entries().iter().filter_map(paste).collect(),
        entry => entry.and_then(paste).unwrap_or_else(|| format!("{line}\n")),
    };
    source.lines().map(expand).collect()
}

/// The values that a script gave to `emit`.
#[derive(Debug, Default)]
pub struct Report(BTreeMap<String, String>);

impl Report {
    pub fn parse(output: &str) -> Self {
        let value = |line: &str| {
            let (name, encoded) = line.split_once(' ')?;
            Some((
                name.to_owned(),
                String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).ok()?).trim_end().to_owned(),
            ))
        };
        Self(output.lines().filter_map(value).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Those whose names begin with `prefix`, by the rest of the name.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }
}

/// A failed script's output as its likeliest cause, followed by the lines that led up to it.
pub fn account(output: &str) -> String {
    const SHOWN: usize = 10;
    let noise = |line: &&str| {
        line.is_empty() || line.starts_with("To see the stack trace") || line.starts_with("{\"level\":\"warn\"")
    };
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !noise(line)).collect();
    let last = |start: &str| lines.iter().rfind(|line| line.starts_with(start));
    let cause = last("[ERROR")
        .or_else(|| last("error"))
        .or_else(|| last("E: "))
        .or(lines.last())
        .copied()
        .unwrap_or("it failed, and printed nothing");
    let others = lines[lines.len().saturating_sub(SHOWN)..].iter().filter(|line| **line != cause);
    let shown = [cause.trim_start_matches("error: ")].into_iter().chain(others.copied());
    shown.map(|line| without_secrets(&line.chars().take(400).collect::<String>())).collect::<Vec<_>>().join("\n")
}

/// Hides bootstrap tokens, and the logins in the URLs of mirrors and proxies.
pub fn without_secrets(line: &str) -> String {
    let mut hidden = line.to_owned();
    for word in line.split(|c: char| !c.is_ascii_alphanumeric() && c != '.') {
        if let Some((id, secret)) = word
            .trim_end_matches('.')
            .split_once('.')
            .filter(|(id, secret)| (id.len(), secret.len()) == (6, 16) && !secret.contains('.'))
        {
            hidden = hidden.replace(&format!("{id}.{secret}"), &format!("{id}.(hidden)"));
        }
    }
    for (login, _) in line.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ']).next()?.rsplit_once('@')) {
        hidden = hidden.replace(&format!("://{login}@"), "://(hidden)@");
    }
    hidden
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn arguments_reach_a_script_as_they_are() {
        let arguments = ["", "a b", "it's", "$(id) `id` \\", "line\nbreak;*", "-n", "~"];
        let script =
            Script::new(". ./lib.sh\nn=0\nfor a; do printf '<%s>' \"$a\" | emit $((n += 1)); n=$((n + 1)); done")
                .args(arguments);
        let mut sh = Command::new("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        sh.stdin.take().unwrap().write_all(script.text().as_bytes()).unwrap();
        let report = Report::parse(&String::from_utf8(sh.wait_with_output().unwrap().stdout).unwrap());
        assert_eq!(
            report.under("").map(|(_, value)| value).collect::<Vec<_>>(),
            arguments.map(|argument| format!("<{argument}>"))
        );
    }

    #[test]
    fn every_library_that_a_script_names_is_pasted_in() {
        for file in SCRIPTS.files() {
            let text = with_libraries(file.contents_utf8().unwrap());
            assert!(!text.lines().any(|line| line.trim_start().starts_with(". ")), "{}", file.path().display());
        }
        assert!(script!("install").text().contains("dnf_install() {"));
    }

    #[test]
    fn an_account_leads_with_the_cause_and_holds_no_secret() {
        let log = "token abcdef.0123456789abcdef.\nGet https://me:pw@mirror/x\nerror execution phase preflight:\n\t[ERROR Port-6443]: in use\nTo see the stack trace\n";
        assert_eq!(
            account(log),
            "[ERROR Port-6443]: in use\ntoken abcdef.(hidden).\nGet https://(hidden)@mirror/x\nerror execution phase preflight:"
        );
    }
}
