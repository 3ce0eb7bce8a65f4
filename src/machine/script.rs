//! The scripts that run on nodes, and what they report.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use include_dir::{Dir, DirEntry, include_dir};

static SCRIPTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/machine/scripts");

pub const QUICK: Duration = Duration::from_secs(30);

/// `script!("name", arguments…)` is `scripts/name.sh` with those arguments.
macro_rules! script {
    ($name:literal $(, $argument:expr)* $(,)?) => {
        $crate::machine::script::Script::new($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/machine/scripts/", $name, ".sh")))$(.arg($argument))*
    };
}
pub(super) use script;

pub struct Script {
    name: &'static str,
    source: &'static str,
    arguments: Vec<String>,
    variables: Vec<(&'static str, String)>,
    /// Whether it runs in a mount namespace of its own.
    pub unseen: bool,
    pub limit: Duration,
    /// For one that only renews a lock, or starts a job or asks after it: the job is what the log shows.
    pub is_unlogged: bool,
}

impl Script {
    pub fn new(name: &'static str, source: &'static str) -> Self {
        Self {
            name,
            source,
            arguments: Vec::new(),
            variables: Vec::new(),
            unseen: false,
            limit: QUICK,
            is_unlogged: false,
        }
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// For what only some calls have. The script takes a variable that is not set to be empty.
    pub fn set(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.variables.extend(value.map(|value| (name, value.to_string())));
        self
    }

    pub fn set_if(self, name: &'static str, holds: bool) -> Self {
        self.set(name, holds.then_some("yes"))
    }

    pub fn unseen(self) -> Self {
        Self { unseen: true, ..self }
    }

    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// For the log. An argument that is a whole document may hold a secret.
    pub fn headline(&self) -> String {
        let is_document = |text: &str| text.len() > 100 || text.contains(['\n', '{']);
        let shown =
            self.arguments.iter().map(|text| if is_document(text) { "…".into() } else { shell_words::quote(text) });
        shown.fold(format!("{}.sh", self.name), |line, argument| format!("{line} {argument}"))
    }

    /// The whole of it, for `sh` to read.
    pub fn text(&self) -> String {
        let variables: String =
            self.variables.iter().map(|(name, value)| format!("{name}={}\n", shell_words::quote(value))).collect();
        format!("{variables}set -- {}\n{}", shell_words::join(&self.arguments), with_libraries(self.source))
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
            let bytes = BASE64_STANDARD.decode(encoded).ok()?;
            Some((name.to_owned(), String::from_utf8_lossy(&bytes).trim_end().to_owned()))
        };
        Self(output.lines().filter_map(value).collect())
    }

    #[cfg(test)]
    pub fn of(values: &[(&str, &str)]) -> Self {
        Self(values.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn lines(&self, name: &str) -> std::str::Lines<'_> {
        self.text(name).lines()
    }

    /// Those whose names begin with `prefix`, by the rest of the name.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn arguments_reach_a_script_as_they_are() {
        let arguments = ["", "a b", "it's", "$(id) `id` \\", "line\nbreak;*", "-n", "~"];
        let script = Script::new(
            "test",
            ". ./lib.sh\nn=0\nfor a; do printf '<%s>' \"$a\" | emit $((n += 1)); n=$((n + 1)); done",
        )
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
    fn a_command_runs_even_if_it_cannot_be_logged() {
        let script = Script::new("test", ". ./lib.sh\nexec 2>&-\nrun echo ran");
        assert_eq!(Command::new("sh").args(["-c", &script.text()]).output().unwrap().stdout, b"ran\n");
    }

    #[test]
    fn every_library_that_a_script_names_is_pasted_in() {
        for file in SCRIPTS.files() {
            let text = with_libraries(file.contents_utf8().unwrap());
            assert!(!text.lines().any(|line| line.trim_start().starts_with(". ")), "{}", file.path().display());
        }
        assert!(script!("install").text().contains("dnf_install() {"));
    }
}
