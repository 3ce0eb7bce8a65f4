//! The Kubernetes API.

mod access;
mod announce;
mod client;
mod config;
mod convert;
mod credentials;
mod health;
mod kubernetes;
mod releases;
mod requests;
mod requirements;
mod selector;
mod store;
mod stored_apis;
mod surroundings;
#[cfg(test)]
mod tests;
mod tls;
mod tokens;
mod watch;

pub use self::credentials::Credentials;
pub use self::kubernetes::Kubernetes;
pub use self::releases::newest_patch;
