//! Begins a control plane's soak: the new components run, and store nothing that the old ones cannot read.

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::static_pods;
use crate::model::host::soak::Retag;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    let soak =
        |facts: &Facts| Some(Retag { version: cx.hop.to, soaks_from: facts.api_server_version.or(Some(cx.hop.from)) });
    static_pods::retag(cx, node, soak).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    static_pods::retag_commands(list, node);
}
