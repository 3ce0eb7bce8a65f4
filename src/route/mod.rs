//! What is left to do, and in which order: a pure function of the plan, the cluster and the journal.

pub mod commands;
mod itinerary;
mod target;
mod width;

use std::collections::{BTreeMap, BTreeSet};

pub use self::target::{Login, Standing, Target, control_plane_logins, targets};
pub use self::width::Width;
use crate::model::hook::Moment;
use crate::model::inventory::Inventory;
use crate::model::pod::WorkloadId;
use crate::model::progress::Progress;
use crate::model::step::{BURIAL, Step, Way};
use crate::model::version::Version;
use crate::plan::Plan;

#[derive(Clone, Debug)]
pub enum Leg {
    Stage(Vec<Target>),
    Cluster(Step),
    Node(Box<Visit>),
}

impl Leg {
    pub fn visit(&self) -> Option<&Visit> {
        if let Self::Node(visit) = self { Some(visit) } else { None }
    }
}

/// Steps of one node's turn that are taken together.
#[derive(Clone, Debug)]
pub struct Visit {
    pub target: Target,
    pub steps: Vec<Step>,
    /// Whether an earlier command left this visit in the middle.
    pub resumed: bool,
    /// Whether nothing else can safely go before it.
    pub urgent: bool,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub from: Version,
    pub to: Version,
    pub targets: Vec<Target>,
    pub legs: Vec<Leg>,
    pub notes: Vec<String>,
    widths: BTreeMap<Option<String>, Width>,
}

impl Route {
    /// The whole order of work.
    pub fn new(plan: &Plan, targets: Vec<Target>, inventory: &Inventory, progress: &Progress) -> Self {
        let to = plan.version;
        let owns_cluster = targets.iter().any(|target| target.is_control_plane() && target.is_included());
        let moves_control_plane = targets.iter().any(|target| target.is_control_plane() && target.is_due());
        let is_behind =
            inventory.config.version() != Some(to) || (moves_control_plane && inventory.starting_version() != to);
        let advances = owns_cluster && (is_behind || progress.cluster.begun.contains(&Step::Advance));
        let addons = owns_cluster
            && left_behind(&targets, inventory, to).next().is_none()
            && (advances || proxy_is_behind(inventory, to));
        let has_yet_to_advance = advances && !progress.cluster.done.contains(&Step::Advance);

        let (urgent, others): (Vec<Visit>, Vec<Visit>) =
            visits(&targets, progress).into_iter().partition(|visit| visit.urgent);
        let (mut control_planes, workers): (Vec<Visit>, Vec<Visit>) =
            others.into_iter().partition(|visit| visit.target.is_control_plane());
        let lender = if has_yet_to_advance && plan.is_preinstalled() { lender(&mut control_planes) } else { None };
        let to_stage = to_stage(plan, &targets, progress, has_yet_to_advance);
        let has_work = targets.iter().any(Target::is_due) || advances || addons || progress.hop.is_some();

        let mut legs = Legs { plan, progress, legs: Vec::new(), ungated: ungated(plan, progress) };
        legs.visits(urgent);
        legs.once(Step::Before, has_work && plan.has_hook(Moment::Before, None));
        legs.legs.extend((!to_stage.is_empty()).then_some(Leg::Stage(to_stage)));
        legs.once(Step::Snapshot, advances || moves_control_plane);
        legs.visits(lender);
        legs.once(Step::Advance, advances);
        legs.visits(control_planes);
        legs.once(Step::Addons, addons);
        legs.visits(workers);
        if has_work {
            legs.close_pool(None);
            legs.legs.push(Leg::Cluster(Step::Verify));
            legs.once(Step::After, plan.has_hook(Moment::After, None));
            legs.legs.push(Leg::Cluster(Step::CleanUp));
        }
        let from = progress.hop.as_ref().map_or_else(|| starting_point(&targets, inventory, to), |hop| hop.from);
        Self {
            from,
            to,
            widths: width::widths(plan, &targets),
            notes: itinerary::notes(plan, &targets, inventory, from),
            legs: legs.legs,
            targets,
        }
    }

    pub fn due(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|target| target.is_due())
    }

    pub fn has_step(&self, step: Step) -> bool {
        self.legs.iter().any(|leg| matches!(leg, Leg::Cluster(own) if *own == step))
    }

    pub fn width_at(&self, target: &Target) -> Width {
        self.widths.get(&target.course.pool).filter(|_| !target.is_control_plane()).copied().unwrap_or(Width::ONE)
    }

    /// Whether it takes no node that `agreed` did not.
    pub fn is_within(&self, agreed: &Self) -> bool {
        let agreed: BTreeSet<&String> = agreed.due().map(|target| &target.name).collect();
        self.due().all(|target| agreed.contains(&target.name))
    }

    pub fn visits(&self) -> impl Iterator<Item = &Visit> {
        self.legs.iter().filter_map(Leg::visit)
    }

    pub fn urgent(&self) -> impl Iterator<Item = &Visit> {
        self.visits().filter(|visit| visit.urgent)
    }

    /// Every machine that gets packages or images.
    pub fn staged(&self) -> impl Iterator<Item = &Target> {
        self.legs.iter().flat_map(|leg| if let Leg::Stage(targets) = leg { &targets[..] } else { &[] })
    }
}

struct Legs<'a> {
    plan: &'a Plan,
    progress: &'a Progress,
    legs: Vec<Leg>,
    /// The last node so far, while its pool has not had its closing gate.
    ungated: Option<Target>,
}

impl Legs<'_> {
    fn once(&mut self, step: Step, needed: bool) {
        self.legs.extend((needed && !self.progress.cluster.done.contains(&step)).then_some(Leg::Cluster(step)));
    }

    fn visits(&mut self, visits: impl IntoIterator<Item = Visit>) {
        for visit in visits {
            if !visit.target.course.dead {
                if !visit.urgent {
                    self.close_pool(Some(&visit.target));
                }
                self.ungated = Some(visit.target.clone());
            }
            self.legs.push(Leg::Node(Box::new(visit)));
        }
    }

    /// The plan's own gate runs before the next node anyway, so only a pool's, or the last, needs a leg.
    fn close_pool(&mut self, next: Option<&Target>) {
        let Some(last) = self.ungated.take_if(|last| next.is_none_or(|next| next.pool() != last.pool())) else {
            return;
        };
        if self.plan.hooks_at(Moment::Gate, last.pool()).iter().any(|hook| hook.pool.is_some() || next.is_none()) {
            self.legs.push(Leg::Cluster(Step::Gate));
        }
    }
}

pub fn ungated(plan: &Plan, progress: &Progress) -> Option<Target> {
    let (name, turn) = progress.turns.get_key_value(progress.ungated.last()?)?;
    Some(Target::of(name, turn.course.clone(), plan, progress))
}

/// Within each role: what is under way, then in-place control planes' static pods, the turns
/// that bring a new API server, and last the kubelets that must wait for all of those.
fn visits(targets: &[Target], progress: &Progress) -> Vec<Visit> {
    let pool_under_way = progress.ungated.last().and_then(|node| progress.turns.get(node)?.course.pool.as_deref());
    let mut visits = Vec::new();
    for target in targets.iter().filter(|target| target.is_due()) {
        let turn = progress.turns.get(&target.name).filter(|turn| !turn.is_over());
        let half_done = turn.filter(|turn| turn.is_half_done());
        let mut add = |steps: Vec<Step>, resumed: bool, urgent: bool| {
            visits.extend((!steps.is_empty()).then(|| Visit { target: target.clone(), steps, resumed, urgent }))
        };
        if target.is_control_plane()
            && target.way() == Way::InPlace
            && !turn.is_some_and(|turn| turn.steps.done.contains(&Step::Upgrade))
        {
            let open = turn.is_some_and(|turn| turn.steps.is_open(Step::Upgrade));
            add(if open { vec![Step::Upgrade] } else { vec![Step::Gate, Step::Upgrade] }, open, open);
        }
        let mut steps = match half_done {
            Some(turn) if turn.course.dead == target.course.dead => turn.steps_left(),
            Some(turn) => turn.after_death(target.course.clone()).steps_left(),
            None => target.course.steps.clone(),
        };
        // A successor that has not begun to join must wait its turn, and can: nothing is out of service.
        let can_wait = target.way() == Way::Successor
            && !half_done
                .is_some_and(|turn| turn.has_begun(Step::Install) || (turn.is_committed() && !target.course.dead));
        if target.course.dead && can_wait {
            add(steps.extract_if(.., |step| BURIAL.contains(step)).collect(), half_done.is_some(), true);
        }
        add(steps, half_done.is_some(), !can_wait && (half_done.is_some() || target.course.dead));
    }
    visits.sort_by_key(|Visit { target, steps, resumed, .. }| {
        let rank = match target.way() {
            _ if !target.is_control_plane() => 3,
            Way::InPlace if steps.last() == Some(&Step::Upgrade) => 0,
            Way::InPlace => 2,
            _ => 1,
        };
        let burial = target.course.dead && steps.contains(&Step::Delete);
        (!burial, rank, !(*resumed || target.course.dead), pool_under_way.is_none() || target.pool() != pool_under_way)
    });
    visits
}

/// With preinstalled packages, the first successor is made early, to lend the target's kubeadm.
fn lender(control_planes: &mut [Visit]) -> Option<Visit> {
    let visit = control_planes.iter_mut().find(|visit| visit.target.way() == Way::Successor)?;
    let end = visit.steps.iter().position(|step| *step == Step::Provision)?;
    Some(Visit { steps: visit.steps.drain(..=end).collect(), ..visit.clone() })
}

/// A machine that gives way needs nothing, unless it is the one that advances the cluster.
fn to_stage(plan: &Plan, targets: &[Target], progress: &Progress, advances: bool) -> Vec<Target> {
    let first = targets.iter().find(|target| target.is_due() && target.is_control_plane() && !target.course.dead);
    let mut machines = Vec::new();
    for target in targets.iter().filter(|target| target.is_due()) {
        let advances = advances && !plan.is_preinstalled() && first.is_some_and(|first| first.name == target.name);
        let comes_later = plan.is_preinstalled() && plan.has_hook(Moment::Maintain, target.pool());
        if !progress.is_half_done(&target.name) && !comes_later && (!target.course.departs() || advances) {
            machines.push(target.clone());
        }
        machines.extend(
            target
                .course
                .spare
                .as_ref()
                .filter(|spare| {
                    !progress.has_begun(&target.name, Step::Install) && !plan.selection.dead.contains(&spare.name)
                })
                .map(|spare| target.successor(spare, progress)),
        );
    }
    machines
}

/// The oldest API server or, where those have all moved, the oldest kubelet that is due.
fn starting_point(targets: &[Target], inventory: &Inventory, to: Version) -> Version {
    let kubelets = targets
        .iter()
        .filter(|target| target.is_due())
        .filter_map(|target| inventory.state.nodes.get(&target.name)?.kubelet);
    Some(inventory.starting_version()).filter(|&from| from != to).or(kubelets.min()).unwrap_or(to)
}

/// The control planes whose API servers are older than `to`, and will stay so.
pub fn left_behind<'a>(
    targets: &'a [Target],
    inventory: &'a Inventory,
    to: Version,
) -> impl Iterator<Item = (&'a Target, Version)> {
    let older = inventory.state.api_servers().filter(move |(_, version)| *version < to);
    older.filter_map(|(name, version)| {
        Some((targets.iter().find(|target| target.name == name && !target.is_due())?, version))
    })
}

fn proxy_is_behind(inventory: &Inventory, to: Version) -> bool {
    let proxy =
        inventory.state.workloads.get(&WorkloadId::kube_proxy()).filter(|_| !inventory.config.disables("proxy"));
    proxy.and_then(|proxy| Version::of_image(&proxy.image)).is_some_and(|version| version != to)
}
