//! One connection to one machine, through the system's OpenSSH, and the way to root there.

use std::error::Error;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openssh::{ChildStdin, ControlPersist, ForwardType, KnownHosts, Session, SessionBuilder, Socket, Stdio};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, timeout};

use super::pool::Connection;
use crate::model::host::{Address, NoAccess};
use crate::plan::HostKeys;
use crate::planner::Login;
use crate::ports::{Answer, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// Also covers a jump host, which ConnectTimeout does not reach.
const LOGIN_LIMIT: Duration = Duration::from_secs(25);
/// ssh gives up after three of these go unanswered.
const KEEPALIVE: Duration = Duration::from_secs(4);
/// How long a connection outlives a killed kupgrade.
const IDLE_SECONDS: usize = 90;

/// What is sent into a link that has been cut may arrive after ssh has given up. By then the shell refuses it.
const SHELL_LIFE: Duration = KEEPALIVE.saturating_mul(3);

pub type Child = openssh::Child<Arc<Session>>;

pub struct SshConnection {
    session: Arc<Session>,
    way_to_root: WayToRoot,
    /// A shell for the next command, and when it was started.
    next_shell: Mutex<Option<(Instant, (Child, ChildStdin))>>,
    forward: OnceCell<PathBuf>,
}

enum WayToRoot {
    Already,
    Sudo,
    Password(String),
}

impl Connection for SshConnection {
    fn is_pinned(&self) -> bool {
        self.forward.initialized()
    }

    async fn is_alive(&self) -> bool {
        matches!(timeout(CONNECT_TIMEOUT, self.session.check()).await, Ok(Ok(())))
    }
}

impl SshConnection {
    pub async fn open(login: &Login, sudo_password: Option<&str>) -> Result<Self, NoAccess> {
        let open = async {
            let mut connection = Self {
                session: connect(login).await?.into(),
                way_to_root: WayToRoot::Already,
                next_shell: Mutex::default(),
                forward: OnceCell::new(),
            };
            let mut refusal = String::new();
            let password = sudo_password.map(|password| WayToRoot::Password(password.to_owned()));
            for way in [WayToRoot::Already, WayToRoot::Sudo].into_iter().chain(password) {
                connection.way_to_root = way;
                match connection.try_root().await.map_err(|fault| NoAccess::Unreachable(fault.to_string()))? {
                    Ok(()) => return Ok(connection),
                    Err(said) => refusal = said,
                }
            }
            Err(NoAccess::NotRoot(refusal))
        };
        timeout(LOGIN_LIMIT, open).await.map_err(|_| NoAccess::Unreachable("the login timed out".to_owned()))?
    }

    /// Nothing follows the password here, so a wrong one costs a single attempt.
    async fn try_root(&self) -> Answer<Result<(), String>> {
        let (child, stdin) = self.spawn("echo uid=`id -u`").await?;
        drop(stdin);
        let output = child.wait_with_output().await;
        let output = match output {
            // The shell's own "not found", which the crate reports as an error.
            Err(openssh::Error::Remote(_)) => return Ok(Err("there is no sudo".to_owned())),
            output => output.map_err(lost)?,
        };
        let is_root = String::from_utf8_lossy(&output.stdout).lines().any(|line| line.ends_with("uid=0"));
        let said = String::from_utf8_lossy(&output.stderr);
        Ok(if is_root { Ok(()) } else { Err(said.lines().last().unwrap_or("sudo failed").to_owned()) })
    }

    /// Starts a fixed command of one line as root, with the rest of standard input left for it.
    pub async fn as_root(&self, command: &'static str) -> Answer<(Child, ChildStdin)> {
        let waiting = self.next_shell.try_lock().ok().and_then(|mut next| next.take());
        let go = format!("--kupgrade-go--\n{command}\n");
        if let Some((_, (child, mut stdin))) = waiting.filter(|(since, _)| since.elapsed() < SHELL_LIFE / 2)
            && stdin.write_all(go.as_bytes()).await.is_ok()
        {
            return Ok((child, stdin));
        }
        let (child, mut stdin) = self.spawn(&shell(SHELL_LIFE)).await?;
        stdin.write_all(go.as_bytes()).await.map_err(lost)?;
        Ok((child, stdin))
    }

    /// For while a command runs. It saves the next one a round trip, and the time that sudo takes.
    pub async fn start_next_shell(&self) {
        if let Some(mut next) = self.next_shell.try_lock().ok().filter(|next| next.is_none()) {
            *next = self.spawn(&shell(SHELL_LIFE)).await.ok().map(|shell| (Instant::now(), shell));
        }
    }

    /// The login shell sees only words and single quotes, which csh and fish read as sh does.
    async fn spawn(&self, command: &str) -> Answer<(Child, ChildStdin)> {
        let sudo = match self.way_to_root {
            WayToRoot::Already => "",
            WayToRoot::Sudo => "sudo -n",
            WayToRoot::Password(_) => "sudo -k -S -p ''",
        };
        let mut command = self.session.clone().arc_raw_command(format!("{sudo} sh -c '{command}'"));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().await.map_err(lost)?;
        let mut stdin = child.stdin().take().ok_or_else(|| Fault::Unknown("ssh takes no input".to_owned()))?;
        if let WayToRoot::Password(password) = &self.way_to_root {
            stdin.write_all(format!("{password}\n").as_bytes()).await.map_err(lost)?;
        }
        Ok((child, stdin))
    }

    /// A socket here that leads to `host` and `port` as the machine sees them. A connection has one.
    pub async fn forward(&self, host: &str, port: u16) -> Answer<&Path> {
        let open = async || {
            let path = self.session.control_socket().with_file_name("api");
            self.session
                .request_port_forward(ForwardType::Local, path.as_path(), Socket::new(host, port))
                .await
                .map_err(lost)?;
            Ok(path)
        };
        self.forward.get_or_try_init(open).await.map(PathBuf::as_path)
    }
}

/// Runs the line that follows the marker, if it comes in time. The loop swallows a password that sudo turns out not to want.
fn shell(life: Duration) -> String {
    [
        "read -r since rest </proc/uptime",
        r#"while read -r line; do [ "$line" = --kupgrade-go-- ] && break; done"#,
        "read -r line && read -r now rest </proc/uptime || exit",
        &format!(r#"[ $((${{now%.*}} - ${{since%.*}})) -lt {} ] && eval "$line""#, life.as_secs()),
    ]
    .join("; ")
}

/// A key that the run has learnt is tried first; the operator may since have put a newer one in known_hosts.
async fn connect(login: &Login) -> Result<Session, NoAccess> {
    let mut policy =
        if login.ssh.host_keys == Some(HostKeys::AcceptNew) { KnownHosts::Add } else { KnownHosts::Strict };
    if let Some(key) = &login.host_key {
        let file = known_hosts(&format!("* {key}\n"))?;
        match dial(login, KnownHosts::Strict, Some(file.path())).await {
            Err(NoAccess::HostKeyMismatch(_)) => policy = KnownHosts::Strict,
            result => return result,
        }
    }
    dial(login, policy, None).await
}

/// Logs in with an empty known_hosts, and reads what ssh has put there.
pub async fn host_key(login: &Login) -> Answer<String> {
    let file = known_hosts("")?;
    match dial(login, KnownHosts::Add, Some(file.path())).await {
        Err(NoAccess::Denied(reason)) => return Err(Fault::Unknown(reason)),
        other => drop(other?),
    }
    let written = std::fs::read_to_string(file.path()).unwrap_or_default();
    match written.split_whitespace().collect::<Vec<_>>()[..] {
        [_, kind, blob, ..] => Ok(format!("{kind} {blob}")),
        _ => Err(Fault::Unknown("ssh recorded no host key".to_owned())),
    }
}

fn known_hosts(text: &str) -> Result<NamedTempFile, NoAccess> {
    let file = NamedTempFile::new_in("/tmp").and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
    file.map_err(|error| NoAccess::Unreachable(format!("cannot write to /tmp: {error}")))
}

async fn dial(
    Login { address, ssh, .. }: &Login,
    policy: KnownHosts,
    known: Option<&Path>,
) -> Result<Session, NoAccess> {
    // In a jump, ssh wants an IPv6 address in brackets even with no port.
    let jump = |jump: &Address| {
        if jump.host.contains(':') { Address { port: jump.port.or(Some(22)), ..jump.clone() } } else { jump.clone() }
            .to_string()
    };
    let mut builder = SessionBuilder::default();
    builder
        .known_hosts_check(policy)
        .connect_timeout(CONNECT_TIMEOUT)
        .server_alive_interval(KEEPALIVE)
        .control_persist(NonZeroUsize::new(IDLE_SECONDS).map_or(ControlPersist::Forever, ControlPersist::IdleFor))
        // A socket's path is limited to about 100 bytes, which a TMPDIR or a home may use up.
        .control_directory("/tmp")
        .jump_hosts(ssh.jump_host.iter().map(jump));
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
    if let Some(file) = known {
        builder.user_known_hosts_file(file);
    }
    builder.connect_mux(&address.host).await.map_err(|error| refusal(&error))
}

fn refusal(error: &openssh::Error) -> NoAccess {
    let text = root_cause(error);
    let last_line = text.lines().last().unwrap_or_default().trim().to_owned();
    if text.contains("HAS CHANGED") {
        NoAccess::HostKeyMismatch("its host key has changed".to_owned())
    } else if text.contains("Host key verification failed") {
        NoAccess::HostKeyMismatch("its host key is not known".to_owned())
    } else if text.contains("Permission denied") {
        NoAccess::Denied(last_line)
    } else if text.starts_with("No such file") {
        NoAccess::Unreachable("there is no `ssh` on the PATH".to_owned())
    } else {
        NoAccess::Unreachable(last_line)
    }
}

/// The outer errors only say that ssh failed.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub fn lost(error: impl Error) -> Fault {
    Fault::Unknown(format!("the SSH connection was lost: {}", root_cause(&error)))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_refuses_a_command_that_comes_too_late() {
        let printed = |life| {
            let input = r#"(echo password; echo --kupgrade-go--; echo exec cat; echo ran) | sh -c "$0""#;
            let shell = shell(Duration::from_secs(life));
            std::process::Command::new("sh").args(["-c", input, &shell]).output().unwrap().stdout
        };
        assert_eq!(printed(3600), b"ran\n");
        assert_eq!(printed(0), b"");
    }
}
