//! The machines, over SSH.

mod archive;
mod backups;
mod etcd;
mod facts;
mod failure;
mod fleet;
mod hooks;
mod kubeadm;
mod locks;
mod maintenance;
mod rehearsal;
mod script;
mod settings;
mod ssh;
mod supply;
mod tail;
mod transfer;

pub use self::fleet::Fleet;
pub use self::hooks::{HookRunner, SUDO_PASSWORD};
pub use self::ssh::tunnel::Opening;
