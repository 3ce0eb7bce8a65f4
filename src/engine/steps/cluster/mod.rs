//! The cluster's steps, as the table in `model/upgrade/step.rs` lists them.

use super::prelude::*;
use crate::model::upgrade::step::step_table;

macro_rules! cluster_steps {
    ($($step:ident $name:literal $summary:literal $traits:tt $(cluster $file:ident)? $(node $other:ident)?;)*) => {
        $($(pub mod $file;)?)*

        pub async fn run(cx: &Context<'_>, step: ClusterStep) -> Result<(), Error> {
            match step { $($(ClusterStep::$step => $file::run(cx).await,)?)* }
        }

        pub fn commands(list: &mut CommandList<'_>, step: ClusterStep) {
            match step { $($(ClusterStep::$step => $file::commands(list),)?)* }
        }
    };
}

step_table!(cluster_steps);
