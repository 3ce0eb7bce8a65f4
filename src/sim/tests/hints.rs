//! Each blocker's hint, followed to the letter, leaves a dry run with no blocker.

mod control_plane;
mod edits;
mod machines;
mod path;
mod plan;
pub(super) mod setup;
mod workloads;

use self::setup::{Fault, Setup};
use crate::model::output::{Id, Weight};

/// No dry run of `apply` raises these. They are tested with `verify`, `rehearse`, `rollback`, `restore`,
/// `configure`, `renew` and `check`.
const EXEMPT: &[Id] = &[
    Id::SettingLost,
    Id::DoesNotStart,
    Id::UnreadableObject,
    Id::CannotRollBack,
    Id::CannotRestore,
    Id::CannotConfigure,
    Id::CannotRenew,
    Id::ApiUnreachable,
    Id::EndOfLife,
    Id::NodeCordoned,
    Id::NodePressure,
    Id::ComponentNotReady,
    Id::CertificateExpiring,
    Id::KeyExpiring,
    Id::RebootDue,
];

fn faults() -> impl Iterator<Item = &'static Fault> {
    [plan::FAULTS, path::FAULTS, control_plane::FAULTS, edits::FAULTS, machines::FAULTS, workloads::FAULTS]
        .into_iter()
        .flatten()
}

impl Fault {
    fn planted(&self) -> Setup {
        let mut setup = Setup::new();
        (self.plant)(&mut setup);
        setup
    }
}

#[test]
fn every_blocker_has_a_fault_or_is_exempt() {
    for id in Id::ALL.iter().filter(|id| id.weight() != Weight::Warning) {
        assert_ne!(faults().any(|fault| fault.id == *id), EXEMPT.contains(id), "{id}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_way_out_that_a_hint_offers_leaves_no_blocker() {
    let mut wrong = Vec::new();
    for fault in faults() {
        let blockers = fault.planted().blockers().await;
        if !blockers.iter().any(|blocker| blocker.id == fault.id && blocker.hint.contains(fault.hint)) {
            wrong.push(format!("no {} says {:?}: {blockers:#?}", fault.id, fault.hint));
        }
        assert!(!fault.fixes.is_empty(), "{}", fault.hint);
        for (n, fix) in (1..).zip(fault.fixes) {
            let mut setup = fault.planted();
            fix(&mut setup);
            let left = setup.blockers().await;
            wrong.extend((!left.is_empty()).then(|| format!("fix {n} of {:?} leaves {left:#?}", fault.hint)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn the_allow_that_a_hint_quotes_leaves_no_blocker() {
    for fault in faults().filter(|fault| fault.id.weight() != Weight::Fixed && fault.id != Id::ManifestDrift) {
        let mut setup = fault.planted();
        let blockers = setup.blockers().await;
        let quoted = blockers.iter().filter_map(|blocker| blocker.hint.rsplit_once("`allow: [")?.1.split("]`").next());
        setup.add(&format!("allow: [{}]", quoted.collect::<Vec<_>>().join(", ")));
        assert_eq!(setup.blockers().await, [], "{}", fault.hint);
    }
}
