//! The words that the rest of the program shares. Nothing here does any I/O.

pub mod host;
pub mod k8s;
pub mod output;
pub mod upgrade;
