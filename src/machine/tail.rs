//! Reads what a local hook prints, in bounded memory and without holding up the Lease's renewal.
//!
//! Output goes to a file: a pipe would stay open for as long as any daemon that the hook starts.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const CHUNK: usize = 8 << 10;
const LONGEST_LINE: usize = 16 << 10;
/// Of more than this at once, only the end is read.
const BACKLOG: u64 = 1 << 20;

pub struct Tail {
    pub writer: File,
    offset: u64,
    line: Vec<u8>,
    pub last_line: String,
}

impl Tail {
    pub fn new() -> io::Result<Self> {
        Ok(Self { writer: tempfile::tempfile()?, offset: 0, line: Vec::new(), last_line: String::new() })
    }

    /// With `all`, even a line that has no end.
    pub async fn pass_on(&mut self, output: &dyn Fn(&str), all: bool) -> io::Result<()> {
        let end = self.writer.metadata()?.len();
        // A hook that writes to /dev/stdout opens the file anew, and empties it.
        self.offset = if end < self.offset { 0 } else { self.offset };
        let skipped = end.saturating_sub(self.offset + BACKLOG);
        // What is left of the line that was cut might be the end of a secret.
        let mut is_cut = skipped > 0;
        if is_cut {
            output(&format!("({skipped} bytes are left out)"));
            self.offset += skipped;
            self.free();
        }
        let mut chunk = vec![0; CHUNK];
        while self.offset < end {
            let length = self.writer.read_at(&mut chunk, self.offset)?;
            self.offset = if length == 0 { end } else { self.offset + length as u64 };
            for piece in chunk[..length].split_inclusive(|byte| *byte == b'\n') {
                self.line.extend(&piece[..piece.len().min(LONGEST_LINE - self.line.len())]);
                match piece.last() {
                    Some(b'\n') if std::mem::take(&mut is_cut) => self.line.clear(),
                    Some(b'\n') => self.end_line(output),
                    _ => {}
                }
            }
            tokio::task::yield_now().await;
        }
        if all {
            self.end_line(output);
        }
        Ok(())
    }

    fn end_line(&mut self, output: &dyn Fn(&str)) {
        let line = String::from_utf8_lossy(&self.line);
        if !line.trim().is_empty() {
            line.trim_end_matches(['\n', '\r']).clone_into(&mut self.last_line);
            output(&self.last_line);
        }
        self.line.clear();
    }

    /// Gives the disk back what has been read. /tmp may be memory.
    fn free(&self) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            fallocate(&self.writer, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.offset).ok();
        }
    }
}
