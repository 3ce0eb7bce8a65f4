//! A journal as a command finds it, and which of the file and the cluster's copy to believe.

use super::ClusterCopy;
use super::format::{self, FormatError};
use crate::model::history::History;
use crate::model::problem::Problem;
use crate::model::progress::{Progress, Record, Subject};
use crate::model::words;

const NEWER: &str = "Use the kupgrade that wrote it, or a later one.";

#[derive(Debug, Default)]
pub struct Saved {
    /// Where it was found, for messages.
    place: String,
    /// Its whole lines.
    pub(super) bytes: Vec<u8>,
    /// How many of them the file has.
    pub(super) on_disk: usize,
    /// Whether the file says something else, which is to be kept beside it.
    pub(super) displaces: bool,
    /// What `progress` has heard, and the lines have not.
    pub(super) unwritten: Option<Record>,
    pub subject: Option<Subject>,
    pub progress: Progress,
}

impl Saved {
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, Problem> {
        let mend = "Name the right file with --checkpoint, or move this one away: the cluster has a copy of any \
                    unfinished run. It has been left as it is.";
        Self::of(format!("the checkpoint {name}"), bytes, mend)
    }

    fn of(place: String, mut bytes: Vec<u8>, mend: &str) -> Result<Self, Problem> {
        let contents = format::parse(&bytes).map_err(|error| {
            let hint = if matches!(error, FormatError::Newer(_)) { NEWER } else { mend };
            Problem::new(format!("cannot use {place}: {error}")).hint(hint)
        })?;
        bytes.truncate(contents.length);
        let (subject, progress) = (contents.subject, contents.progress);
        Ok(Self { place, on_disk: bytes.len(), bytes, subject, progress, ..Self::default() })
    }

    /// The file stands if it holds all that the cluster does. Otherwise a command with another
    /// file has gone on from it, or has begun afresh, and the cluster's copy outranks it.
    pub fn or_copy(self, copy: &ClusterCopy, cluster: &str) -> Result<Self, Problem> {
        let is_foreign = |saved: &Self| saved.subject.as_ref().is_some_and(|subject| subject.cluster != cluster);
        if is_foreign(&self) && self.progress.hop.is_some() {
            let hint = "Check the kubeconfig's context, or give this cluster a file of its own with --checkpoint.";
            return Err(Problem::new(format!("{} holds an unfinished run on another cluster", self.place)).hint(hint));
        }
        let mend = "If you have the checkpoint file, remove the copy with \
                    `kubectl -n kube-system delete configmap -l kupgrade/page`.";
        if copy.has_gap {
            return Err(Problem::new("the cluster's copy of the checkpoint has lost a page").hint(mend));
        }
        if self.bytes.starts_with(copy.lines()) {
            return Ok(self);
        }
        let theirs = Self::of("the cluster's copy of the checkpoint".to_owned(), copy.lines().to_vec(), mend)?;
        // A backup may have carried it here.
        if is_foreign(&theirs) {
            return Ok(self);
        }
        let is_behind = theirs.bytes.starts_with(&self.bytes);
        Ok(Self { on_disk: if is_behind { self.on_disk } else { 0 }, displaces: !is_behind, ..theirs })
    }

    /// Takes the unfinished run to have been ended from elsewhere.
    pub fn supersede(&mut self) {
        self.unwritten = self.progress.apply(Record::Superseded).ok().map(|()| Record::Superseded);
    }

    pub fn history(&self) -> Vec<History> {
        History::of(self.subject.as_ref().map_or("", |subject| &subject.cluster), format::records(&self.bytes))
    }

    pub fn is_superseded(&self) -> bool {
        self.unwritten.is_some()
    }

    /// What it says of a run to `subject`. An unfinished run to anything else is in the way.
    pub fn progress_of(&self, subject: &Subject) -> Result<Progress, Problem> {
        match (&self.subject, &self.progress.hop) {
            (Some(own), _) if own == subject => Ok(self.progress.clone()),
            (Some(own), Some(hop)) => {
                let hint = format!(
                    "Finish it, with the plan's versions as they were ({}), or end it with `kupgrade abort`.",
                    words::some(&own.targets)
                );
                Err(Problem::new(format!("{} holds an unfinished run to {}", self.place, hop.to)).hint(hint))
            }
            _ => Ok(Progress::default()),
        }
    }
}
