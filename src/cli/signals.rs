//! Ctrl-C, SIGTERM and SIGHUP. The first asks the command to stop; a second Ctrl-C or SIGTERM ends the process at once.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::engine::unless_interrupted;
use crate::model::output::Error;

/// As under `nohup`. Listening for the signal would undo that.
fn is_ignored(signal: libc::c_int) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only fills in `action`, for which all zeros is valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

pub struct Signals(watch::Receiver<Option<u8>>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (sender, receiver) = watch::channel(None);
        if !is_ignored(libc::SIGHUP) {
            let (mut hangup, sender) = (signal(SignalKind::hangup())?, sender.clone());
            // A terminal that goes sends more than one, and nobody is left to be in a hurry.
            tokio::task::spawn_local(async move {
                hangup.recv().await;
                sender.send_modify(|code| *code = code.or(Some(143)));
            });
        }
        tokio::task::spawn_local(async move {
            for is_second in [false, true] {
                let code = tokio::select! {
                    _ = interrupt.recv() => 130,
                    _ = terminate.recv() => 143,
                };
                if is_second {
                    std::process::exit(code.into());
                }
                sender.send_replace(Some(code));
            }
        });
        Ok(Self(receiver))
    }

    pub async fn received(&self) {
        self.0.clone().wait_for(Option::is_some).await.ok();
    }

    pub fn exit_code(&self) -> u8 {
        self.0.borrow().unwrap_or(130)
    }

    /// For work that changes nothing, and so can simply be dropped.
    pub async fn unless_received<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        unless_interrupted(self.received(), work).await
    }
}
