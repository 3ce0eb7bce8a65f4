//! A node's steps, as the table in `model/upgrade/step.rs` lists them.

use super::prelude::*;
use crate::model::upgrade::step::step_table;

macro_rules! node_steps {
    ($($step:ident $name:literal $summary:literal $traits:tt $(cluster $other:ident)? $(node $file:ident)?;)*) => {
        $($(pub mod $file;)?)*

        pub async fn run(cx: &Context<'_>, node: &Target, step: NodeStep) -> Result<(), Error> {
            match step { $($(NodeStep::$step => $file::run(cx, node).await,)?)* }
        }

        pub fn commands(list: &mut CommandList<'_>, node: &Target, step: NodeStep) {
            match step { $($(NodeStep::$step => $file::commands(list, node),)?)* }
        }
    };
}

step_table!(node_steps);
