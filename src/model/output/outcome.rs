//! The ways in which a command can end, and their exit codes.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Upgraded,
    NothingToDo,
    /// `abort` has ended a run.
    Aborted,
    RolledBack,
    Restored,
    Configured,
    Renewed,
    /// A dry run, a rehearsal, `check` or `validate` found nothing in the way.
    Clear,
    Failed,
    Invalid,
    Blocked,
    /// `check` has found something.
    NeedsAttention,
    Stopped,
    Locked,
    Interrupted,
}

impl Outcome {
    /// SIGTERM has its own code for `Interrupted`.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Upgraded
            | Self::NothingToDo
            | Self::Aborted
            | Self::RolledBack
            | Self::Restored
            | Self::Configured
            | Self::Renewed
            | Self::Clear => 0,
            Self::Failed => 1,
            Self::Invalid => 2,
            Self::Blocked | Self::NeedsAttention => 3,
            Self::Stopped => 4,
            Self::Locked => 5,
            Self::Interrupted => 130,
        }
    }

    pub fn is_success(self) -> bool {
        self.exit_code() == 0
    }
}

impl fmt::Display for Outcome {
    /// As the JSON has it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
