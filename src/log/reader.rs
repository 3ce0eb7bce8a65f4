//! Reads a plan's log, as far as it has been written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::entry::{Entry, Kind};
use super::files;

pub struct Reader {
    directory: PathBuf,
    /// How much of each file has been read, or is of no interest.
    offsets: BTreeMap<PathBuf, u64>,
}

impl Reader {
    /// None if the plan has no log.
    pub fn open(directory: &Path, all: bool) -> io::Result<Option<Self>> {
        let files = files::list(directory);
        let earlier = if all { 0 } else { start_of_last_run(&files)? };
        let offsets = files[..earlier].iter().map(|path| (path.clone(), u64::MAX)).collect();
        Ok((!files.is_empty()).then(|| Self { directory: directory.to_owned(), offsets }))
    }

    /// Some of what has been written since the last call, unless that is nothing.
    pub fn next_entries(&mut self) -> io::Result<Option<Vec<Entry>>> {
        for path in files::list(&self.directory) {
            let offset = self.offsets.entry(path.clone()).or_default();
            let entries = if *offset == u64::MAX { Vec::new() } else { entries(&path, offset)? };
            if !entries.is_empty() {
                return Ok(Some(entries));
            }
        }
        Ok(None)
    }

    pub fn is_being_written(&self) -> bool {
        let is_wanted = |path: &&PathBuf| self.offsets.get(*path) != Some(&u64::MAX);
        files::list(&self.directory).iter().filter(is_wanted).any(|path| files::is_being_written(path))
    }
}

/// The index of the first file of the last run's first command; or, where no run has begun, of the last file.
fn start_of_last_run(files: &[PathBuf]) -> io::Result<usize> {
    let (mut start, mut runs) = (files.len().saturating_sub(1), BTreeSet::new());
    for (index, path) in files.iter().enumerate().rev() {
        let headers = entries(path, &mut 0)?.into_iter().filter(|entry| entry.kind == Kind::Run);
        let own: BTreeSet<String> = headers.map(|entry| entry.text).collect();
        if own.is_empty() {
            continue;
        }
        if !runs.is_empty() && runs.is_disjoint(&own) {
            break;
        }
        start = index;
        runs.extend(own);
    }
    Ok(start)
}

/// The whole lines from `offset` on. One that a crash has torn is passed over, as is a file that has been pruned.
fn entries(path: &Path, offset: &mut u64) -> io::Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => {
            file.and_then(|mut file| file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes)))?
        }
    };
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    *offset += bytes.len() as u64;
    Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
