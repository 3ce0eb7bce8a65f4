//! Who holds a cluster. One run at a time may change it.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A Lease that nobody has renewed for this long is anyone's to take.
pub const LEASE_DURATION: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// Names the user, the machine and the process, and is no other command's.
    pub identity: String,
    /// Tells the checkpoint file whose lock it has from any other, a copy included.
    pub checkpoint: Option<String>,
    pub since: Timestamp,
    /// The nodes that it is working on, in words.
    pub nodes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseRecord {
    pub holder: Holder,
    /// Changes with every renewal.
    pub stamp: String,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, since {:.0}", self.identity, self.since)?;
        self.nodes.iter().try_for_each(|nodes| write!(f, ", at {nodes}"))
    }
}
