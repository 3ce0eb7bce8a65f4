//! Runs scripts as root over the system's OpenSSH, with one shared connection to each machine.
//!
//! The command line is fixed text that any login shell can read. The script and its arguments go
//! through standard input, and markers set its output apart from banners and start-up files.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;

use openssh::{ControlPersist, KnownHosts, Session, SessionBuilder, Stdio};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::script::{Report, Script, account};
use crate::model::host::NoAccess;
use crate::plan::HostKeys;
use crate::route::Login;
use crate::world::{Answer, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// Also covers a jump host, which ConnectTimeout does not reach.
const LOGIN_LIMIT: Duration = Duration::from_secs(25);
/// ssh gives up after three of these go unanswered.
const KEEPALIVE: Duration = Duration::from_secs(4);
/// How long a connection outlives its last use, and so a killed kupgrade.
const IDLE_SECONDS: usize = 120;
const BEGIN: &str = "\n--kupgrade-begin--\n";
const END: &str = "\n--kupgrade-end-- ";

type Slot = Rc<Mutex<Option<Rc<Link>>>>;

#[derive(Default)]
pub struct Connections {
    links: RefCell<BTreeMap<Login, Slot>>,
}

struct Link {
    session: Session,
    /// What goes before a command to run it as root.
    elevate: &'static str,
}

impl Connections {
    /// Makes sure that there is a connection, and says why if there cannot be.
    pub async fn reach(&self, login: &Login) -> Result<(), NoAccess> {
        self.link(login).await.map(drop)
    }

    pub async fn run(&self, login: &Login, script: Script) -> Answer<Report> {
        let link = self.link(login).await?;
        let output = async {
            let output = link.start(&script).await?.wait_with_output().await.map_err(lost)?;
            Ok((
                String::from_utf8_lossy(&output.stdout).into_owned(),
                String::from_utf8_lossy(&output.stderr).into_owned(),
            ))
        };
        let (stdout, stderr) = match script.limit {
            Some(limit) => timeout(limit, output).await.unwrap_or_else(|_| {
                Err(Fault::Unknown(format!("{} did not answer within {}s", login.address, limit.as_secs())))
            }),
            None => output.await,
        }?;
        let stderr = stderr.split_once(BEGIN).map_or(&*stderr, |(_, own)| own);
        match stdout.split_once(BEGIN).and_then(|(_, rest)| rest.rsplit_once(END)) {
            Some((output, status)) if status.lines().next() == Some("0") => Ok(Report::parse(output)),
            Some(_) => Err(Fault::Refused(account(stderr))),
            None if stdout.contains(BEGIN) || stderr.trim().is_empty() => {
                Err(Fault::Unknown(format!("the connection to {} was lost", login.address)))
            }
            None => Err(Fault::Refused(account(stderr))),
        }
    }

    /// Runs a script that prints a size and then that many bytes, and streams them into `sink`.
    pub async fn receive(&self, login: &Login, script: Script, sink: &mut (impl AsyncWrite + Unpin)) -> Answer {
        let link = self.link(login).await?;
        let mut child = link.start(&script).await?;
        let mut stdout =
            BufReader::new(child.stdout().take().ok_or_else(|| Fault::Unknown("ssh gave no output".to_owned()))?);
        let mut head = Vec::new();
        while !head.ends_with(BEGIN.as_bytes()) && stdout.read_until(b'\n', &mut head).await.map_err(lost)? > 0 {}
        let mut size = String::new();
        stdout.read_line(&mut size).await.map_err(lost)?;
        let Ok(size) = size.trim().parse::<u64>() else {
            let output = child.wait_with_output().await.map_err(lost)?;
            return Err(Fault::Refused(account(&String::from_utf8_lossy(&output.stderr).replace(BEGIN, ""))));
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

    async fn link(&self, login: &Login) -> Result<Rc<Link>, NoAccess> {
        let slot = self.links.borrow_mut().entry(login.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(link) = slot.as_ref()
            && link.session.check().await.is_ok()
        {
            return Ok(link.clone());
        }
        let link = timeout(LOGIN_LIMIT, Link::open(login))
            .await
            .map_err(|_| NoAccess::Unreachable("the login timed out".to_owned()))??;
        Ok(slot.insert(Rc::new(link)).clone())
    }
}

impl Link {
    async fn open(login: &Login) -> Result<Self, NoAccess> {
        let session = builder(login).connect_mux(&login.address.host).await.map_err(|error| refusal(&error))?;
        let output = async |command: &str| session.raw_command(command).stdin(Stdio::null()).output().await;
        let id = output("sh -c 'echo uid=$(id -u)'").await.map_err(|error| NoAccess::Unreachable(causes(&error)))?;
        if String::from_utf8_lossy(&id.stdout).lines().any(|line| line.ends_with("uid=0")) {
            return Ok(Self { session, elevate: "" });
        }
        match output("sh -c 'sudo -n sh -c : || exit 1'")
            .await
            .map_err(|error| NoAccess::Unreachable(causes(&error)))?
        {
            sudo if sudo.status.success() => Ok(Self { session, elevate: "sudo -n" }),
            sudo => Err(NoAccess::NotRoot(
                String::from_utf8_lossy(&sudo.stderr).lines().last().unwrap_or("sudo failed").to_owned(),
            )),
        }
    }

    async fn start(&self, script: &Script) -> Answer<openssh::Child<&Session>> {
        let shell = if script.unseen { "unshare -m sh" } else { "sh" };
        let mut command = self.session.raw_command(format!("{} sh -c 'exec {shell}'", self.elevate));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().await.map_err(lost)?;
        // One compound command: the shell runs none of it unless all of it has arrived.
        let input = format!(
            "{{ printf '{BEGIN}'; printf '{BEGIN}' >&2; (\n{}\n) </dev/null; printf '{END}%s\\n' $?; }}\n",
            script.text()
        );
        if let Some(mut stdin) = child.stdin().take() {
            stdin.write_all(input.as_bytes()).await.map_err(lost)?;
        }
        Ok(child)
    }
}

fn builder(Login { address, ssh }: &Login) -> SessionBuilder {
    let mut builder = SessionBuilder::default();
    builder
        .known_hosts_check(if ssh.host_keys == Some(HostKeys::AcceptNew) {
            KnownHosts::Add
        } else {
            KnownHosts::Strict
        })
        .connect_timeout(CONNECT_TIMEOUT)
        .server_alive_interval(KEEPALIVE)
        .control_persist(NonZeroUsize::new(IDLE_SECONDS).map_or(ControlPersist::Forever, ControlPersist::IdleFor))
        // A socket's path is limited to about 100 bytes, which a TMPDIR or a home may use up.
        .control_directory("/tmp")
        .jump_hosts(ssh.jump_host.iter().map(ToString::to_string));
    if let Some(user) = address.user.clone().or_else(|| ssh.user.clone().map(|user| user.0)) {
        builder.user(user);
    }
    if let Some(port) = address.port.or(ssh.port) {
        builder.port(port);
    }
    if let Some(file) = &ssh.identity_file {
        builder.keyfile(file);
    }
    if let Some(file) = &ssh.config_file {
        builder.config_file(file);
    }
    builder
}

fn refusal(error: &openssh::Error) -> NoAccess {
    let text = causes(error);
    let last_line = text.lines().last().unwrap_or_default().trim().to_owned();
    if text.contains("HAS CHANGED") {
        NoAccess::Untrusted("its host key has changed".to_owned())
    } else if text.contains("Host key verification failed") {
        NoAccess::Untrusted("its host key is not known".to_owned())
    } else if text.contains("Permission denied") {
        NoAccess::Untrusted(last_line)
    } else if text.starts_with("No such file") {
        NoAccess::Unreachable("there is no `ssh` on the PATH".to_owned())
    } else {
        NoAccess::Unreachable(last_line)
    }
}

/// The innermost cause: the outer ones only say that ssh failed.
fn causes(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), causes)
}

fn lost(error: impl Error) -> Fault {
    Fault::Unknown(format!("the SSH connection was lost: {}", causes(&error)))
}
