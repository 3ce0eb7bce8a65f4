//! Writes to standard output.

use std::io::{self, Write};

use crate::model::output::{Cause, Error};

/// For a command's product, which is worthless if it is cut short.
pub fn deliver(text: &str) -> Result<(), Error> {
    is_taken(text).map(drop)
}

/// Delivers it, and says whether anyone is still reading.
pub fn is_taken(text: &str) -> Result<bool, Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Cause::OutputUnwritable { reason: error.to_string() }.into())
        }
        written => Ok(written.is_ok()),
    }
}

/// A reader that has gone away is no reason to stop in the middle of a node.
pub fn print(text: &str) {
    deliver(text).ok();
}
