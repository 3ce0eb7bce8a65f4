//! Runs scripts as root with one shared connection to each machine.
//!
//! The command line is fixed text that any login shell can read. The script and its arguments go
//! through standard input, and markers set its output apart from banners and start-up files.

use std::rc::Rc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::connection::{Child, SshConnection, lost};
use super::pool::Pool;
use crate::log::{Kind, Log, Transcript};
use crate::machine::failure::account;
use crate::machine::script::{QUICK, Report, Script};
use crate::model::host::NoAccess;
use crate::planner::Login;
use crate::ports::{Answer, Fault};

const BEGIN: &str = "\n--kupgrade-begin--\n";
const END: &str = "\n--kupgrade-end-- ";

const DISKS: &str = include_str!("../scripts/disks.sh");
pub const UPLOAD: &str = "umask 077 && exec dd of=/var/lib/kupgrade-incoming bs=65536";
/// The parts of a report that are a command's answer, and never a secret.
const SHOWN: [&str; 3] = ["reply", "registry", "refused"];

/// Each is an ssh process here.
const MOST_CONNECTIONS: usize = 128;

#[derive(Default)]
struct Output {
    /// Absent if the shell did not get as far as the script.
    status: Option<String>,
    report: Report,
    printed: String,
    /// After a failure, the directories whose disks are full.
    full: String,
}

impl Output {
    fn report(self) -> Answer<Report> {
        match self.status.as_deref() {
            Some("0") => Ok(self.report),
            _ => Err(Fault::Refused(account(&self.printed, Some(&*self.full).filter(|full| !full.is_empty())))),
        }
    }
}

pub fn logged<T>(transcript: Transcript, answer: Answer<T>) -> Answer<T> {
    transcript.end(answer.as_ref().map_or_else(ToString::to_string, |_| "exit status 0".to_owned()));
    answer
}

pub struct Connections {
    connections: Pool<Login, SshConnection>,
    sudo_password: Option<String>,
    pub log: Log,
}

impl Connections {
    pub fn new(sudo_password: Option<String>, log: Log) -> Self {
        log.hide(sudo_password.as_deref());
        Self { connections: Pool::new(MOST_CONNECTIONS), sudo_password, log }
    }

    pub fn transcript(&self, login: &Login, command: &str) -> Transcript {
        Transcript::new(&self.log, Kind::Command, Some(&login.address.host), command)
    }

    /// Closes the connection, with whatever goes through it.
    pub fn hang_up(&self, login: &Login) {
        self.connections.close(|own| own.address == login.address);
    }

    pub fn is_crowded(&self) -> bool {
        self.connections.is_crowded()
    }

    /// What a script reports is data, which may hold a secret. What it prints goes in the log.
    pub async fn run(&self, login: &Login, script: Script) -> Answer<Report> {
        if script.is_unlogged {
            return self.execute(login, &script).await?.report();
        }
        let mut transcript = self.transcript(login, &script.headline());
        if script.limit > QUICK {
            transcript.begin();
        }
        let output = self.execute(login, &script).await;
        match &output {
            Ok(output) => {
                transcript.lines(&output.printed);
                SHOWN.iter().for_each(|name| transcript.lines(output.report.text(name)));
                let status = output.status.as_ref().map(|status| format!("exit status {status}"));
                transcript.end(status.as_deref().unwrap_or("not started"));
            }
            Err(fault) => transcript.end(fault),
        }
        output?.report()
    }

    async fn execute(&self, login: &Login, script: &Script) -> Answer<Output> {
        let connection = self.for_call(login).await?;
        let output = async {
            let child = start(&connection, script).await?;
            tokio::join!(child.wait_with_output(), connection.start_next_shell()).0.map_err(lost)
        };
        let silent = |_| Fault::Unknown(format!("{} did not answer within {}s", login.address, script.limit.as_secs()));
        let output = timeout(script.limit, output).await.map_err(silent).flatten()?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let printed = stderr.split_once(BEGIN).map_or(&*stderr, |(_, own)| own).to_owned();
        match stdout.split_once(BEGIN).and_then(|(_, rest)| rest.rsplit_once(END)) {
            Some((output, end)) => {
                let (status, full) = end.split_once('\n').unwrap_or((end, ""));
                let full = full.lines().filter(|line| line.starts_with('/')).collect::<Vec<_>>().join("\n");
                Ok(Output { status: Some(status.to_owned()), report: Report::parse(output), printed, full })
            }
            None if stdout.contains(BEGIN) || printed.trim().is_empty() => {
                Err(Fault::Unknown(format!("the connection to {} was lost", login.address)))
            }
            None => Ok(Output { printed, ..Output::default() }),
        }
    }

    /// Runs a script that prints a size and then that many bytes, and streams them into `sink`.
    pub async fn receive(&self, login: &Login, script: Script, sink: &mut (impl AsyncWrite + Unpin)) -> Answer {
        let connection = self.for_call(login).await?;
        let mut child = start(&connection, &script).await?;
        let mut stdout =
            BufReader::new(child.stdout().take().ok_or_else(|| Fault::Unknown("ssh gave no output".to_owned()))?);
        let mut head = Vec::new();
        while !head.ends_with(BEGIN.as_bytes()) && stdout.read_until(b'\n', &mut head).await.map_err(lost)? > 0 {}
        let mut size = String::new();
        stdout.read_line(&mut size).await.map_err(lost)?;
        let Ok(size) = size.trim().parse::<u64>() else {
            let output = child.wait_with_output().await.map_err(lost)?;
            return Err(Fault::Refused(account(&String::from_utf8_lossy(&output.stderr).replace(BEGIN, ""), None)));
        };
        let copied = tokio::io::copy(&mut stdout.take(size), sink)
            .await
            .map_err(|error| Fault::Refused(format!("cannot save the download: {error}")))?;
        if copied == size {
            Ok(())
        } else {
            Err(Fault::Unknown(format!("the download from {} was cut short", login.address)))
        }
    }

    /// Streams `source` into the one file that `receive.sh` takes uploads from.
    pub async fn send(&self, login: &Login, source: &mut (impl AsyncRead + Unpin)) -> Answer {
        let connection = self.for_call(login).await?;
        let (child, mut stdin) = connection.as_root(UPLOAD).await?;
        // If dd has given up, as on a full disk, it is what can say why.
        let copied = tokio::io::copy(source, &mut stdin).await;
        drop(stdin);
        let output = child.wait_with_output().await.map_err(lost)?;
        if output.status.success() {
            copied.map(drop).map_err(lost)
        } else {
            Err(Fault::Refused(account(&String::from_utf8_lossy(&output.stderr), None)))
        }
    }

    async fn for_call(&self, login: &Login) -> Result<Rc<SshConnection>, NoAccess> {
        self.log.count(|calls| calls.to_machines += 1);
        self.connection(login).await
    }

    /// The machine's connection, made anew if the last has been lost.
    pub async fn connection(&self, login: &Login) -> Result<Rc<SshConnection>, NoAccess> {
        self.connections.get(login, SshConnection::open(login, self.sudo_password.as_deref())).await
    }
}

async fn start(connection: &SshConnection, script: &Script) -> Answer<Child> {
    let (child, mut stdin) = connection.as_root(if script.unseen { "exec unshare -m sh" } else { "exec sh" }).await?;
    // One compound command: the shell runs none of it unless all of it has arrived.
    let input = format!(
        "{{ printf '{BEGIN}'; printf '{BEGIN}' >&2; (\n{}\n) </dev/null; status=$?; printf '{END}%s\\n' $status\n{DISKS}\n[ $status = 0 ] || full_disks; }}\n",
        script.text()
    );
    stdin.write_all(input.as_bytes()).await.map_err(lost)?;
    Ok(child)
}
