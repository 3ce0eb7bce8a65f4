//! The commands that an execution plan will run.

use super::shared::command_list::CommandList;
use super::{cluster, node};
use crate::engine::prelude::*;
use crate::model::output::Command;
use crate::planner::Phase;

/// `run` is the run's ID, or what stands for it before there is one.
pub fn commands(execution: &ExecutionPlan, plan: &Plan, inventory: &Inventory, run: &str) -> Vec<Command> {
    let mut list = CommandList::new(execution, plan, inventory, run);
    let of_node = |list: &mut CommandList<'_>, target: &Target, step: NodeStep| {
        list.at = (Some(target.name.clone()), step.into());
        node::commands(list, target, step);
    };
    for phase in &execution.phases {
        match phase {
            Phase::Stage(targets) => targets.iter().for_each(|target| of_node(&mut list, target, NodeStep::Stage)),
            Phase::Node(task) => task.steps.iter().for_each(|step| of_node(&mut list, &task.target, *step)),
            Phase::Cluster(step) => {
                list.at = (None, (*step).into());
                cluster::commands(&mut list, *step);
            }
        }
    }
    list.commands
}
