//! The machines, over SSH.

mod archive;
mod etcd;
mod facts;
mod failure;
mod fleet;
mod hooks;
mod jobs;
mod kubeadm;
mod link;
mod parcels;
mod pool;
mod script;
mod settings;
mod ssh;
mod supply;
mod tail;
mod tunnel;

pub use self::fleet::Fleet;
pub use self::hooks::{HookRunner, SUDO_PASSWORD};
pub use self::tunnel::Opening;
