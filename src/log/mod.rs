//! The log that every `apply` and `abort` keeps: each command, hook and write to the API.

mod entry;
mod files;
mod reader;
#[cfg(test)]
mod tests;
mod transcript;
mod writer;

pub use self::entry::{Entry, Kind, Scope};
pub use self::files::directory;
pub use self::reader::Reader;
pub use self::transcript::Transcript;
pub use self::writer::{Log, LoggedEvents};
