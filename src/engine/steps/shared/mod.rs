//! What several steps have in common.

pub mod backup;
pub mod command_list;
pub mod compare;
pub mod deletion;
pub mod hooks;
pub mod hosts;
pub mod jobs;
pub mod kubelet_certificates;
pub mod nodes;
pub mod pending_taints;
pub mod pod_network;
pub mod preserved_files;
pub mod reconcile;
pub mod restoring;
pub mod serving_certificate;
pub mod settings;
pub mod static_pods;
