//! Undoes a control plane's soak. Whatever else has been edited in its manifests meanwhile stays.

use crate::engine::steps::prelude::*;
use crate::engine::steps::shared::static_pods;
use crate::model::host::soak::Retag;

pub async fn run(cx: &Context<'_>, node: &Target) -> Result<(), Error> {
    static_pods::retag(cx, node, |facts| facts.soaks_from.map(Retag::back_to)).await
}

pub fn commands(list: &mut CommandList<'_>, node: &Target) {
    static_pods::retag_commands(list, node);
}
