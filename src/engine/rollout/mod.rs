//! Which node goes next: the rolling update, stop conditions and staging ahead.

pub mod executor;
pub mod node_task;
pub mod queue;
pub mod recorder;
pub mod removed;
pub mod return_to_service;
pub mod rolling_update;
pub mod staging;
pub mod stop_conditions;
