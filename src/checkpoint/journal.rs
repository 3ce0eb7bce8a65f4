//! The journal of the run that holds the cluster.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::Mutex;

use super::copy::{ClusterCopy, Copyist};
use super::format;
use super::loaded::Checkpoint;
use crate::model::output::{Cause, Error};
use crate::model::upgrade::{Progress, Record, Subject};
use crate::ports::{Answer, Clock, Disk, Store};

pub struct Journal<'a> {
    disk: Option<&'a dyn Disk>,
    clock: &'a dyn Clock,
    pub subject: Subject,
    saved: RefCell<Checkpoint>,
    progress: RefCell<Rc<Progress>>,
    copyist: Mutex<Copyist>,
}

impl<'a> Journal<'a> {
    /// Brings the file up to date. A finished journal about anything else stays until there is a record to write.
    pub fn open(
        disk: &'a dyn Disk,
        clock: &'a dyn Clock,
        subject: Subject,
        mut saved: Checkpoint,
        copy: &ClusterCopy,
    ) -> Result<Self, Error> {
        let progress = RefCell::new(Rc::new(saved.progress_of(&subject)?));
        if let Some(record) = saved.unwritten.take() {
            saved.bytes.extend(format::line(clock.now(), &record).map_err(unwritable)?);
        }
        flush(disk, &mut saved)?;
        if saved.subject.as_ref() != Some(&subject) {
            (saved.displaces, saved.on_disk, saved.bytes) = (saved.on_disk > 0, 0, Vec::new());
        }
        let copyist = Mutex::new(Copyist::new(copy, &saved.bytes));
        Ok(Self { disk: Some(disk), clock, subject, saved: RefCell::new(saved), progress, copyist })
    }

    /// For a run that needs no record to be resumed.
    pub fn in_memory(clock: &'a dyn Clock, subject: Subject, progress: Progress) -> Self {
        let (saved, progress, copyist) =
            (RefCell::default(), RefCell::new(progress.into()), Mutex::new(Copyist::new(&ClusterCopy::default(), &[])));
        Self { disk: None, clock, subject, saved, progress, copyist }
    }

    /// As it is now: a later record does not show in it.
    pub fn progress(&self) -> Rc<Progress> {
        self.progress.borrow().clone()
    }

    /// Makes a record durable, and only then lets it count.
    pub fn record(&self, record: Record) -> Result<(), Error> {
        let saved = &mut *self.saved.borrow_mut();
        let length = saved.bytes.len();
        let line = format::line(self.clock.now(), &record).map_err(unwritable)?;
        if length == 0 {
            saved.bytes = format::header(&self.subject).map_err(unwritable)?;
        }
        saved.bytes.extend(line);
        let recorded = self.disk.map_or(Ok(()), |disk| flush(disk, saved)).and_then(|()| {
            let applied = Rc::make_mut(&mut self.progress.borrow_mut()).apply(record);
            applied.map_err(|error| Cause::RecordOutOfOrder { reason: error.to_string() }.into())
        });
        if recorded.is_err() {
            // The next record takes its place.
            saved.bytes.truncate(length);
            saved.on_disk = saved.on_disk.min(length);
        }
        recorded
    }

    /// Returns once the cluster has every record so far. Callers that wait together share one write.
    pub async fn share(&self, store: &dyn Store) -> Answer {
        let length = self.saved.borrow().bytes.len();
        let mut copyist = self.copyist.lock().await;
        if copyist.length() >= length || self.disk.is_none() {
            return Ok(());
        }
        copyist.catch_up(store, |start| self.saved.borrow().bytes.get(start..).unwrap_or_default().to_vec()).await
    }
}

fn flush(disk: &dyn Disk, saved: &mut Checkpoint) -> Result<(), Error> {
    if saved.displaces {
        disk.set_aside()?;
        saved.displaces = false;
    }
    if saved.on_disk < saved.bytes.len() {
        disk.write(saved.on_disk, &saved.bytes[saved.on_disk..])?;
        saved.on_disk = saved.bytes.len();
    }
    Ok(())
}

fn unwritable(error: serde_json::Error) -> Error {
    Cause::RecordUnwritable { reason: error.to_string() }.into()
}
