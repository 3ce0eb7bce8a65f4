use crate::model::output::Error;

/// Print the plan's JSON Schema, for an editor to check and complete plans by
#[derive(clap::Args)]
#[command(after_help = "Example:
  kupgrade schema > plan.schema.json
  and start the plan with: # yaml-language-server: $schema=plan.schema.json")]
pub struct Args {}

pub fn run() -> Result<(), Error> {
    crate::ui::deliver(&format!("{:#}\n", crate::plan::schema()))
}
