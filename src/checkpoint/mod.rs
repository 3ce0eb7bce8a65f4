//! The journal's file: opening it, locking it, and appending to it durably.

mod format;

use std::cell::RefCell;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use self::format::{Contents, FormatError};
use crate::model::problem::Problem;
use crate::model::progress::{Progress, Record, Subject};
use crate::world::Journal;

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("another kupgrade is using the checkpoint {}", .0.display())]
    InUse(PathBuf),
    #[error(transparent)]
    Unusable(#[from] Problem),
}

/// A checkpoint as it stood when it was opened.
pub struct Saved {
    path: PathBuf,
    contents: Contents,
}

impl Saved {
    /// Reads without locking or creating anything.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        match fs::read(path) {
            Ok(bytes) => Self::parse(path, &bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::parse(path, &[]),
            Err(error) => Err(io_problem("read", path, &error)),
        }
    }

    fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        let contents = format::parse(bytes).map_err(|error| {
            let hint = match error {
                FormatError::Newer(_) => "Use the kupgrade that wrote it, or a later one.",
                _ => "Restore the file, or name the right one with --checkpoint. It has been left as it is.",
            };
            Problem::new(format!("cannot use the checkpoint {}: {error}", path.display())).hint(hint)
        })?;
        Ok(Self { path: path.to_owned(), contents })
    }

    /// What the file says, before it is known which cluster this is.
    pub fn unverified(&self) -> &Progress {
        &self.contents.progress
    }

    /// The unfinished run, which must be about this cluster and these versions.
    pub fn progress_of(&self, subject: &Subject) -> Result<Progress, Problem> {
        let Contents { subject: Some(own), progress, .. } = &self.contents else { return Ok(Progress::default()) };
        let Some(hop) = &progress.hop else {
            return Ok(if own == subject { progress.clone() } else { Progress::default() });
        };
        let path = self.path.display();
        if own.cluster != subject.cluster {
            let hint = "Check the kubeconfig's context, or give this cluster a file of its own with --checkpoint.";
            return Err(
                Problem::new(format!("the checkpoint {path} holds an unfinished run on another cluster")).hint(hint)
            );
        }
        if own.targets != subject.targets {
            let hint = format!(
                "Finish it first, with the plan's versions as they were: {}.",
                own.targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(", then ")
            );
            return Err(Problem::new(format!("the checkpoint {path} holds an unfinished run to {}", hop.to)).hint(hint));
        }
        Ok(progress.clone())
    }
}

/// A checkpoint that this process alone may write to.
pub struct Checkpoint {
    pub saved: Saved,
    file: File,
    /// The subject in the file's header, and the length of its whole lines.
    end: RefCell<(Option<Subject>, u64)>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self, CheckpointError> {
        let fail = |error: io::Error| io_problem("open", path, &error);
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(path).map_err(fail)?;
        match file.try_lock() {
            Err(TryLockError::Error(error)) => return Err(fail(error).into()),
            // With no link left, its last holder has just removed it.
            Ok(()) if file.metadata().map_err(fail)?.nlink() > 0 => {}
            _ => return Err(CheckpointError::InUse(path.to_owned())),
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(fail)?;
        let saved = Saved::parse(path, &bytes)?;
        Ok(Self { end: RefCell::new((saved.contents.subject.clone(), saved.contents.length)), saved, file })
    }

    fn write(&self, subject: &Subject, record: &Record) -> io::Result<()> {
        let (header, length) = &mut *self.end.borrow_mut();
        let path = &self.saved.path;
        let mut lines = Vec::new();
        if header.as_ref() != Some(subject) {
            if header.is_some() {
                fs::copy(path, path.with_added_extension("previous"))?;
            }
            (*header, *length) = (None, 0);
            lines = format::header(subject)?;
            // The file's name must be as durable as its contents.
            File::open(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))?
                .sync_all()?;
        }
        lines.extend(format::line(record)?);
        // This drops a torn line, whether a crash left it or a full disk.
        self.file.set_len(*length)?;
        (&self.file).write_all(&lines)?;
        self.file.sync_data()?;
        (*header, *length) = (Some(subject.clone()), *length + lines.len() as u64);
        Ok(())
    }
}

impl Journal for Checkpoint {
    fn append(&self, subject: &Subject, record: &Record) -> Result<(), Problem> {
        self.write(subject, record).map_err(|error| io_problem("write", &self.saved.path, &error))
    }
}

impl Drop for Checkpoint {
    /// A command that changed nothing leaves no file. An empty one would do no harm.
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) {
            fs::remove_file(&self.saved.path).ok();
        }
        // Closing would not be enough while a child that has just been forked shares the file.
        self.file.unlock().ok();
    }
}

fn io_problem(verb: &str, path: &Path, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space on that disk, and run the same command again."
        }
        _ => "Name a file that you can read and write with --checkpoint.",
    };
    Problem::new(format!("cannot {verb} the checkpoint {}: {error}", path.display())).hint(hint)
}

#[cfg(test)]
mod tests;
