//! The route as it is shown, with what the operator may not expect of it.

use std::collections::BTreeMap;

use super::Width;
use super::target::must_go_in_place;
use super::{Leg, Route, Standing, Target, Visit, left_behind};
use crate::model::event::{Itinerary, Move, NodeStop, Stop};
use crate::model::inventory::Inventory;
use crate::model::step::{Step, Way};
use crate::model::version::Version;
use crate::model::words;
use crate::plan::Plan;

impl Route {
    /// `moves` is what each node's drain evicts.
    pub fn itinerary(&self, moves: &BTreeMap<String, Vec<Move>>) -> Itinerary {
        let stop = |leg: &Leg| match leg {
            Leg::Stage(targets) => Stop::Stage { nodes: targets.iter().map(|target| target.name.clone()).collect() },
            Leg::Cluster(step) => Stop::Cluster { step: *step },
            Leg::Node(visit) => Stop::Node(node_stop(visit, self.width_at(&visit.target), moves)),
        };
        Itinerary {
            from: self.from,
            to: self.to,
            legs: self.legs.iter().map(stop).collect(),
            notes: self.notes.clone(),
            versions: Vec::new(),
            outages: Vec::new(),
        }
    }
}

fn node_stop(
    Visit { target, steps, resumed, .. }: &Visit,
    width: Width,
    moves: &BTreeMap<String, Vec<Move>>,
) -> NodeStop {
    let course = target.course.clone();
    NodeStop {
        node: target.name.clone(),
        role: course.role,
        strategy: course.way,
        host: course.host,
        pool: course.pool,
        successor: course.spare.map(|spare| spare.name),
        dead: course.dead,
        steps: steps.clone(),
        resumed: *resumed,
        at_once: width.of(course.way),
        moves: moves.get(&target.name).filter(|_| steps.contains(&Step::Drain)).cloned().unwrap_or_default(),
    }
}

pub fn notes(plan: &Plan, targets: &[Target], inventory: &Inventory, from: Version) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(target) =
        targets.iter().find(|target| target.is_due() && target.is_control_plane() && target.way() == Way::InPlace)
    {
        if inventory.state.control_planes().count() == 1 {
            notes.push(format!(
                "{} is the only control plane, so it goes in place, and the API is down while it restarts.",
                target.name
            ));
        } else if must_go_in_place(plan.version, Some(from)) {
            notes.push(
                "Control planes go in place: before 1.33, a joining one's kubelet would talk to older API servers."
                    .to_owned(),
            );
        }
    }
    for (standing, lead) in [(Standing::UpToDate, "Up to date"), (Standing::HeldBack, "Left for later")] {
        let names: Vec<&String> = targets
            .iter()
            .filter(|target| target.standing == standing)
            .map(|target| &target.name)
            .filter(|name| inventory.state.nodes.contains_key(*name))
            .collect();
        notes.extend((!names.is_empty()).then(|| format!("{lead}: {}.", words::some(names))));
    }
    let empty = plan.pools.keys().filter(|pool| targets.iter().all(|target| target.pool() != Some(pool)));
    notes.extend(empty.map(|pool| format!("The pool {pool} has no node.")));
    if left_behind(targets, inventory, plan.version).next().is_some() {
        notes.push("CoreDNS and kube-proxy stay as they are until every control plane has moved.".to_owned());
    }
    let later: Vec<&Version> = plan.stops.iter().filter(|stop| **stop > plan.version).collect();
    notes.extend(
        (!later.is_empty()).then(|| format!("Then on to {}, each a whole run like this one.", words::some(later))),
    );
    notes
}
