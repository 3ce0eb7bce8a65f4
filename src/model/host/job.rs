//! The long commands that run detached on a machine.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobName {
    Stage,
    Snapshot,
    Retag,
    Etcd,
    Advance,
    Upgrade,
    Addons,
    Reset,
    Clear,
    Install,
    Restart,
    Join,
    Prepare,
    Stop,
    Restore,
    Start,
    Configure,
    Renew,
    Credentials,
    Reload,
}

impl JobName {
    /// Those that change what the machine is to the cluster.
    pub const CHANGING: [Self; 10] = [
        Self::Retag,
        Self::Etcd,
        Self::Upgrade,
        Self::Reset,
        Self::Clear,
        Self::Install,
        Self::Restart,
        Self::Join,
        Self::Configure,
        Self::Reload,
    ];

    /// Whether a second run would do harm. Asked for again, such a job only repeats its success.
    pub fn runs_once(self) -> bool {
        matches!(self, Self::Reset | Self::Join)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    NotStarted,
    /// With the last line that it has printed.
    Running(String),
    Succeeded,
    /// With the end of its log. A job that a power cut ended has failed too.
    Failed(String),
}

impl JobState {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running(_))
    }
}
