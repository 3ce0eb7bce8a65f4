use super::Ending;
use super::connect::connect;
use super::options::{Output, Site};
use super::signals::Signals;
use crate::model::event::Summary;
use crate::ui::Display;
use crate::world::Events;
use crate::{checkpoint, engine};

/// Show where the run stands, node by node, beside the live versions
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kupgrade status plan.yaml\n  kupgrade status plan.yaml -o json")]
pub struct Args {
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let plan = args.site.plan()?;
    let own = checkpoint::read(&args.site.checkpoint()).map_err(Summary::invalid)?;
    let look = async {
        let connected = connect(args.site.ask_sudo_password, &plan, &own.progress).await;
        let view = connected.as_ref().map(|connected| connected.view(display)).map_err(Summary::clone);
        engine::status(view, &plan, own).await
    };
    let (status, summary) = signals.unless_received(look).await?;
    display.emit(status);
    Ok(summary)
}
