//! Hand edits to what kubeadm writes, and how they are carried to the next version.
//!
//! Three documents go into each merge: `base`, which the old kubeadm writes; `live`, which is there;
//! and `new`, which the target's kubeadm writes. Null stands for what is absent.

pub mod addons;
pub mod applied;
pub mod differences;
pub mod document;
pub mod edit;
pub mod kubelet;
pub mod merge;
pub mod node;
pub mod origin;
pub mod pod;
pub mod rename;
#[cfg(test)]
mod tests;
