//! What a step's file needs.

pub use super::shared::command_list::{CommandList, TOKENS, machine_after};
pub use super::shared::{hooks, hosts, jobs, nodes, preserved_files, reconcile, settings};
pub use crate::engine::prelude::*;
pub use crate::model::output::API;
