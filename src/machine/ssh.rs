//! Runs scripts as root with one shared connection to each machine.
//!
//! The command line is fixed text that any login shell can read. The script and its arguments go
//! through standard input, and markers set its output apart from banners and start-up files.

use std::rc::Rc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::link::{Child, Link, lost};
use super::pool::Pool;
use super::script::{Report, Script, account};
use crate::model::host::NoAccess;
use crate::route::Login;
use crate::world::{Answer, Fault};

const BEGIN: &str = "\n--kupgrade-begin--\n";
const END: &str = "\n--kupgrade-end-- ";

/// Each is an ssh process here.
const MOST_CONNECTIONS: usize = 128;

pub struct Connections {
    links: Pool<Login, Link>,
    sudo_password: Option<String>,
}

impl Connections {
    pub fn new(sudo_password: Option<String>) -> Self {
        Self { links: Pool::new(MOST_CONNECTIONS), sudo_password }
    }

    /// Closes the connection, with whatever goes through it.
    pub fn hang_up(&self, login: &Login) {
        self.links.close(|own| own.address == login.address);
    }

    pub fn is_crowded(&self) -> bool {
        self.links.is_crowded()
    }

    pub async fn run(&self, login: &Login, script: Script) -> Answer<Report> {
        let link = self.link(login).await?;
        let output = async {
            let output = start(&link, &script).await?.wait_with_output().await.map_err(lost)?;
            Ok((
                String::from_utf8_lossy(&output.stdout).into_owned(),
                String::from_utf8_lossy(&output.stderr).into_owned(),
            ))
        };
        let silent = |_| Fault::Unknown(format!("{} did not answer within {}s", login.address, script.limit.as_secs()));
        let (stdout, stderr) = timeout(script.limit, output).await.map_err(silent).flatten()?;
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
        let mut child = start(&link, &script).await?;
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

    /// Streams `source` into the one file that `receive.sh` takes uploads from.
    pub async fn send(&self, login: &Login, source: &mut (impl AsyncRead + Unpin)) -> Answer {
        let link = self.link(login).await?;
        let (child, mut stdin) = link.as_root("umask 077 && exec dd of=/var/lib/kupgrade-incoming bs=65536").await?;
        tokio::io::copy(source, &mut stdin).await.map_err(lost)?;
        drop(stdin);
        let output = child.wait_with_output().await.map_err(lost)?;
        if output.status.success() {
            Ok(())
        } else {
            Err(Fault::Refused(account(&String::from_utf8_lossy(&output.stderr))))
        }
    }

    /// The machine's connection, made anew if the last has been lost.
    pub async fn link(&self, login: &Login) -> Result<Rc<Link>, NoAccess> {
        self.links.get(login, Link::open(login, self.sudo_password.as_deref())).await
    }
}

async fn start<'l>(link: &'l Link, script: &Script) -> Answer<Child<'l>> {
    let (child, mut stdin) = link.as_root(if script.unseen { "exec unshare -m sh" } else { "exec sh" }).await?;
    // One compound command: the shell runs none of it unless all of it has arrived.
    let input = format!(
        "{{ printf '{BEGIN}'; printf '{BEGIN}' >&2; (\n{}\n) </dev/null; printf '{END}%s\\n' $?; }}\n",
        script.text()
    );
    stdin.write_all(input.as_bytes()).await.map_err(lost)?;
    Ok(child)
}
