//! The journal's file: opening it, locking it, and writing to it durably.

use std::cell::RefCell;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::loaded::Checkpoint;
use crate::model::output::{Cause, Error};
use crate::ports::Disk;

/// Reads a checkpoint without locking or creating anything.
pub fn read(path: &Path) -> Result<Checkpoint, Error> {
    Checkpoint::parse(&path.display().to_string(), contents(path)?)
}

pub struct CheckpointFile {
    path: PathBuf,
    /// Absent while another process has the lock.
    locked: RefCell<Option<File>>,
}

impl CheckpointFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let locked = lock(path).map_err(|error| unreadable("open", path, error))?;
        Ok(Self { path: path.to_owned(), locked: RefCell::new(locked) })
    }

    /// If so, only a run that has taken the cluster over may write.
    pub fn is_anothers(&self) -> bool {
        self.locked.borrow().is_none()
    }

    /// A process that is stuck keeps its lock, so it is left with a file that has no name.
    fn displace(&self) -> io::Result<File> {
        let new = self.path.with_added_extension("new");
        fs::copy(&self.path, &new).or_else(|error| if self.path.exists() { Err(error) } else { Ok(0) })?;
        let file = lock(&new)?.ok_or(io::ErrorKind::ResourceBusy)?;
        file.sync_all()?;
        fs::rename(new, &self.path)?;
        self.sync_directory().map(|()| file)
    }

    /// The file's name must be as durable as its contents.
    fn sync_directory(&self) -> io::Result<()> {
        File::open(self.path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))?.sync_all()
    }

    fn write_from(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let mut locked = self.locked.borrow_mut();
        let file = match &mut *locked {
            Some(file) => file,
            none => none.insert(self.displace()?),
        };
        if offset == 0 {
            self.sync_directory()?;
        }
        // This drops a torn line, whether a crash left it or a full disk.
        file.set_len(offset as u64)?;
        file.write_all(bytes)?;
        file.sync_data()
    }
}

impl Disk for CheckpointFile {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn fingerprint(&self) -> Option<String> {
        let metadata = self.locked.borrow().as_ref()?.metadata().ok()?;
        // Clones of one image share a host name and their inodes, but not a boot.
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let uname = rustix::system::uname();
        let place = (uname.nodename(), boot, metadata.dev(), metadata.ino(), metadata.created().ok());
        Some(hex::encode(&Sha256::digest(format!("{place:?}"))[..16]))
    }

    fn read(&self) -> Result<Vec<u8>, Error> {
        contents(&self.path)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.write_from(offset, bytes).map_err(|error| unwritable(&self.path, error))
    }

    fn set_aside(&self) -> Result<(), Error> {
        let previous = self.path.with_added_extension("previous");
        fs::copy(&self.path, &previous).map(drop).map_err(|error| unwritable(&previous, error))
    }
}

impl Drop for CheckpointFile {
    /// A command that changed nothing leaves no file. An empty one would do no harm.
    fn drop(&mut self) {
        let Some(file) = self.locked.take() else { return };
        if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0 && metadata.nlink() > 0) {
            fs::remove_file(&self.path).ok();
        }
        // Closing would not be enough while a child that has just been forked shares the file.
        file.unlock().ok();
    }
}

fn lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    match file.try_lock() {
        Err(TryLockError::Error(error)) => Err(error),
        // With no link left, its last holder has just removed it.
        Ok(()) if file.metadata()?.nlink() > 0 => Ok(Some(file)),
        _ => Ok(None),
    }
}

fn contents(path: &Path) -> Result<Vec<u8>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(|error| unreadable("read", path, error)),
    }
}

fn unreadable(verb: &'static str, path: &Path, error: io::Error) -> Error {
    Cause::CheckpointUnreadable { verb, path: path.display().to_string(), error: error.into() }.into()
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Cause::CheckpointUnwritable { path: path.display().to_string(), error: error.into() }.into()
}
