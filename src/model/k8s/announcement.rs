//! What a run tells the cluster about itself, as Kubernetes Events.

#[derive(Clone, Debug)]
pub struct Announcement {
    /// With none, it is about the run.
    pub node: Option<String>,
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Started,
    Resumed,
    Finished,
    Stopped,
    Failed,
    Aborted,
}
