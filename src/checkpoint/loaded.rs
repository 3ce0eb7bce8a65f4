//! A journal as a command finds it, and which of the file and the cluster's copy to believe.

use super::copy::ClusterCopy;
use super::format::{self, FormatError};
use crate::model::output::{Cause, Error, History, words};
use crate::model::upgrade::{Progress, Record, RunKind, Subject, Version};

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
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

impl Checkpoint {
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::of(format!("the checkpoint {name}"), bytes, |place, reason| Cause::CheckpointDamaged { place, reason })
    }

    fn of(place: String, mut bytes: Vec<u8>, damaged: fn(String, String) -> Cause) -> Result<Self, Error> {
        let contents = format::parse(&bytes).map_err(|error| match error {
            FormatError::Newer(_) => Cause::CheckpointTooNew { place: place.clone(), reason: error.to_string() },
            _ => damaged(place.clone(), error.to_string()),
        })?;
        bytes.truncate(contents.length);
        let (subject, progress) = (contents.subject, contents.progress);
        Ok(Self { place, on_disk: bytes.len(), bytes, subject, progress, ..Self::default() })
    }

    /// The file stands if it holds all that the cluster does. Otherwise a command with another
    /// file has gone on from it, or has begun afresh, and the cluster's copy outranks it.
    pub fn or_copy(self, copy: &ClusterCopy, cluster: &str) -> Result<Self, Error> {
        let is_foreign = |saved: &Self| saved.subject.as_ref().is_some_and(|subject| subject.cluster != cluster);
        if is_foreign(&self) && self.progress.hop.is_some() {
            return Err(Cause::OtherCluster { place: self.place }.into());
        }
        if copy.has_gap {
            return Err(Cause::CopyIncomplete.into());
        }
        if self.bytes.starts_with(copy.lines()) {
            return Ok(self);
        }
        let damaged = |place, reason| Cause::CopyDamaged { place, reason };
        let theirs = Self::of("the cluster's copy of the checkpoint".to_owned(), copy.lines().to_vec(), damaged)?;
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

    /// The versions that its runs on that cluster stop at.
    pub fn stops_on(&self, cluster: &str) -> Option<&[Version]> {
        self.subject.as_ref().filter(|subject| subject.cluster == cluster).map(|subject| &*subject.targets)
    }

    /// Its own, if it is about that cluster.
    pub fn subject_or(&self, cluster: &str, version: Version) -> Subject {
        Subject {
            cluster: cluster.to_owned(),
            targets: self.stops_on(cluster).map_or(vec![version], <[Version]>::to_vec),
        }
    }

    /// An unfinished run of another kind is in the way.
    pub fn check_kind(&self, kind: RunKind) -> Result<(), Error> {
        match self.progress.hop.as_ref().filter(|hop| hop.kind != kind) {
            Some(hop) if self.progress.awaits_start() => Err(Cause::RestoreUnfinished { to: hop.to }.into()),
            Some(hop) => Err(Cause::OtherKind { kind: hop.kind, aim: hop.aim() }.into()),
            None => Ok(()),
        }
    }

    pub fn is_superseded(&self) -> bool {
        self.unwritten.is_some()
    }

    /// What it says of a run to `subject`. An unfinished run to anything else is in the way.
    pub fn progress_of(&self, subject: &Subject) -> Result<Progress, Error> {
        match (&self.subject, &self.progress.hop) {
            (Some(own), _) if own == subject => Ok(self.progress.clone()),
            (Some(own), Some(hop)) => {
                Err(Cause::OtherVersion { place: self.place.clone(), to: hop.to, versions: words::some(&own.targets) }
                    .into())
            }
            _ => Ok(Progress::default()),
        }
    }
}
