//! Where logs are kept: a directory for each plan, with one or more files for each command.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy)]
pub struct Limits {
    pub file: u64,
    /// For the logs of all plans together. The oldest files go first.
    pub total: u64,
}

pub const LIMITS: Limits = Limits { file: 8 << 20, total: 256 << 20 };

/// The same for a plan however its path is spelt, and after it has been deleted.
pub fn directory(state: &Path, plan: &Path) -> PathBuf {
    let plan = path::absolute(plan).unwrap_or_else(|_| plan.to_owned());
    let parent = plan.parent().and_then(|parent| parent.canonicalize().ok()).unwrap_or_default();
    let name = plan.file_name().unwrap_or_default();
    let key = hex::encode(&Sha256::digest(parent.join(name).as_os_str().as_encoded_bytes())[..8]);
    state.join("logs").join(format!("{:.40}-{key}", name.to_string_lossy()))
}

/// Oldest first.
pub fn list(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = entries.filter(|path| path.extension().is_some_and(|own| own == "jsonl")).collect();
    files.sort();
    files
}

/// A command holds the lock of the file that it is writing.
pub fn is_being_written(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub struct Writer {
    directory: PathBuf,
    limits: Limits,
    began: Timestamp,
    file: Option<File>,
    files: usize,
    written: u64,
}

impl Writer {
    pub fn new(directory: PathBuf, limits: Limits) -> Self {
        Self { directory, limits, began: Timestamp::now(), file: None, files: 0, written: 0 }
    }

    /// Each file begins with `header`, so that it can be read once the earlier ones are gone.
    pub fn write(&mut self, header: impl FnOnce() -> Vec<u8>, line: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) if self.written < self.limits.file => file,
            _ => {
                let (mut file, header) = (self.next_file()?, header());
                file.write_all(&header)?;
                self.written = header.len() as u64;
                self.file.insert(file)
            }
        };
        self.written += line.len() as u64;
        file.write_all(line)
    }

    fn next_file(&mut self) -> io::Result<File> {
        self.prune();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let name =
            format!("{}-{}-{:05}.jsonl", self.began.strftime("%Y%m%d-%H%M%S-%6f"), std::process::id(), self.files);
        self.files += 1;
        let file = File::options().append(true).create_new(true).mode(0o600).open(self.directory.join(name))?;
        // Without it, only `logs --follow` ends early.
        file.lock().ok();
        Ok(file)
    }

    fn prune(&self) {
        let plans = self.directory.parent().and_then(|logs| fs::read_dir(logs).ok()).into_iter().flatten().flatten();
        let mut files: Vec<PathBuf> = plans.flat_map(|plan| list(&plan.path())).collect();
        files.sort_by(|one, other| other.file_name().cmp(&one.file_name()));
        let mut total = self.limits.file;
        for path in files {
            // An empty file takes room too.
            total += fs::metadata(&path).map_or(0, |metadata| metadata.len().max(4096));
            if total > self.limits.total && !is_being_written(&path) && fs::remove_file(&path).is_ok() {
                path.parent().map(fs::remove_dir);
            }
        }
    }

    pub fn has_begun(&self) -> bool {
        self.file.is_some()
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }
}
