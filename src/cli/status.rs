use super::connect::connect;
use super::options::{ClusterArgs, Output};
use super::signals::Signals;
use crate::model::output::{Ending, Error};
use crate::ports::Events;
use crate::ui::Display;
use crate::{checkpoint, engine};

/// Show where the run stands, node by node, beside the live versions
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kupgrade status plan.yaml\n  kupgrade status plan.yaml -o json")]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    pub output: Output,
}

pub async fn run(args: &Args, display: &Display, signals: &Signals) -> Ending {
    let plan = args.cluster.plan()?;
    let own = checkpoint::read(&args.cluster.checkpoint())?;
    let look = async {
        let connected = connect(args.cluster.ask_sudo_password, &plan, &own.progress).await;
        let view = connected.as_ref().map(|connected| connected.view(display)).map_err(Error::clone);
        engine::status(view, &plan, own).await
    };
    let (status, summary) = signals.unless_received(look).await?;
    display.emit(status);
    Ok(summary)
}
