//! The journal's records, and what they add up to. Released records are never changed: add a
//! variant, or a field with a default.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::budget::Baseline;
use super::command::Invocation;
use super::config::ClusterConfig;
use super::drift::addons::{self, Addons, Objects};
use super::drift::differences::Difference;
use super::drift::document::remove;
use super::history::{Noted, Versions, Waited};
use super::memory::{MachineId, Memory};
use super::node::Identity;
use super::phase::Correction;
use super::step::Step;
use super::turn::{Course, Spare, Steps, Successor, Turn};
use super::version::Version;

/// What a journal belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub cluster: String,
    /// Each version that the plan stops at.
    pub targets: Vec<Version>,
}

/// One upgrade to one version, however many commands it takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hop {
    pub run: String,
    pub from: Version,
    pub to: Version,
}

/// The cluster-wide settings from before `advance`, with no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterSettings {
    /// The document in the kubelet-config ConfigMap.
    pub kubelet: Value,
    /// What the old kubeadm writes, which no control plane has by the time that the addons move.
    pub addons: Objects,
    pub addon_settings: BTreeMap<String, String>,
}

impl ClusterSettings {
    pub fn of(kubelet: &Value, addons: &Addons) -> Self {
        let mut saved = Self {
            kubelet: kubelet.clone(),
            addons: addons.base.clone(),
            addon_settings: addons::settings(&addons.live),
        };
        // One that is missing here passes for an edit, and so is kept.
        remove(&mut saved.kubelet, "", "staticPodURLHeader");
        let containers = saved
            .addons
            .values_mut()
            .filter_map(|object| object.pointer_mut("/spec/template/spec/containers")?.as_array_mut());
        for variables in containers.flatten().filter_map(|container| container.get_mut("env")?.as_array_mut()) {
            variables.retain(|variable| variable["value"].is_null());
        }
        saved
    }
}

/// A step with no `node` is the cluster's. A successor's steps are filed under the node that it replaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
pub enum Record {
    Opened(Hop),
    Baseline(Baseline),
    Settings(Box<ClusterSettings>),
    Began {
        node: String,
        course: Course,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        metadata: Option<Box<Memory>>,
    },
    Remembered {
        node: String,
        memory: Box<Memory>,
    },
    Intent {
        node: Option<String>,
        step: Step,
    },
    Done {
        node: Option<String>,
        step: Step,
    },
    Failed {
        node: Option<String>,
        step: Step,
        error: String,
    },
    Successor {
        node: String,
        successor: Box<Successor>,
    },
    /// The machine as `maintain` left it.
    Maintained {
        node: String,
        machine: MachineId,
    },
    /// A machine that `maintain` or `provision` gave a new SSH host key.
    HostKey {
        node: String,
        key: String,
    },
    /// The cluster has shown the node in another phase than the journal had it in.
    Corrected {
        node: String,
        #[serde(flatten)]
        correction: Correction,
    },
    /// The Node has been edited, or made anew, since it was saved.
    Metadata {
        node: String,
        uid: String,
        identity: Identity,
    },
    /// The Node that is in service now, in the old one's place.
    Registered {
        node: String,
        uid: String,
    },
    /// The successor is off for good, and has been taken out of the cluster.
    Abandoned {
        node: String,
    },
    /// The node is about to be put back.
    Retreating {
        node: String,
    },
    /// The node is in service again, as it was before its turn.
    PutBack {
        node: String,
    },
    /// Something else, such as an autoscaler, has removed the node.
    Vanished {
        node: String,
    },
    /// A command takes the run up. From here to `Differences`, only a report reads them.
    Surveyed {
        #[serde(default)]
        due: usize,
        findings: Vec<Noted>,
        #[serde(default)]
        invocation: Option<Invocation>,
    },
    Waited {
        node: Option<String>,
        step: Step,
        waits: Vec<Waited>,
    },
    /// What is running.
    Versions {
        versions: Versions,
    },
    /// How the settings differ from those before the run.
    Differences {
        differences: Vec<Difference>,
    },
    Closed,
    /// The run ends here, short of its target.
    Aborted,
    /// A command with another checkpoint has ended the run.
    Superseded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Finished,
    Aborted,
    Superseded,
}

/// The state of the unfinished hop, if there is one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub hop: Option<Hop>,
    pub baseline: Baseline,
    pub settings: Option<Rc<ClusterSettings>>,
    pub cluster: Steps,
    pub turns: BTreeMap<String, Turn>,
    /// The nodes whose turns have begun since the last gate after a pool, in order.
    pub ungated: Vec<String>,
    /// The machines that have been staged. Only their disks say whether they still are.
    pub staged: BTreeSet<String>,
    /// Why each node's last step failed, or the cluster's.
    pub failures: BTreeMap<Option<String>, String>,
    pub lineage: Lineage,
    /// The hop before, if none is open.
    pub last: Option<(Hop, End)>,
    /// The node whose turn each successor was last named in.
    pub predecessors: BTreeMap<String, String>,
}

/// What outlasts a hop, so that a plan still makes sense once its machines have changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineage {
    /// Each node that has left the cluster, and which took its place.
    pub departed: BTreeMap<String, Option<Spare>>,
    pub host_keys: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutOfOrder {
    #[error("it belongs to no run")]
    NoRun,
    #[error("it opens a run while another is unfinished")]
    RunOpen,
    #[error("its run ID is not one that kupgrade makes")]
    RunId,
    #[error("it is about {0}, whose turn has not begun")]
    NoTurn(String),
    #[error("it would overwrite what is remembered of {0}")]
    Remembered(String),
    #[error("it ends the step {0}, which has not begun")]
    NoIntent(Step),
}

impl Progress {
    /// The one transition function, for live and reloaded records alike.
    pub fn apply(&mut self, record: Record) -> Result<(), OutOfOrder> {
        let from = self.hop.as_ref().map(|hop| hop.from);
        match record {
            Record::Opened(_) if self.hop.is_some() => return Err(OutOfOrder::RunOpen),
            // It becomes part of paths, here and on the nodes.
            Record::Opened(hop)
                if hop.run.is_empty() || !hop.run.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') =>
            {
                return Err(OutOfOrder::RunId);
            }
            Record::Opened(hop) => (self.hop, self.last) = (Some(hop), None),
            _ if self.hop.is_none() => return Err(OutOfOrder::NoRun),
            Record::Surveyed { .. } | Record::Waited { .. } | Record::Versions { .. } | Record::Differences { .. } => {}
            Record::Settings(settings) => self.settings = Some(settings.into()),
            Record::Closed => self.close(End::Finished),
            Record::Aborted => self.close(End::Aborted),
            Record::Superseded => self.close(End::Superseded),
            Record::Baseline(baseline) => self.baseline = baseline,
            Record::Began { node, course, metadata } => self.begin(node, course, metadata.map(|saved| *saved))?,
            Record::Corrected { node, correction } => self.turn_mut(&node)?.correct(correction),
            Record::Metadata { node, uid, identity } => {
                let turn = self.turn_mut(&node)?;
                if let Some(saved) = turn.memory.as_mut().or(turn.first_seen.as_mut()) {
                    (saved.uid, saved.identity) = (uid, identity);
                }
            }
            Record::Registered { node, uid } => self.turn_mut(&node)?.new_uid = Some(uid),
            Record::Remembered { node, mut memory } => match self.turn_mut(&node)? {
                Turn { memory: Some(_), .. } => return Err(OutOfOrder::Remembered(node)),
                turn => {
                    memory.kubelet = memory.kubelet.or(from);
                    (turn.memory, turn.first_seen) = (Some(*memory), None);
                }
            },
            Record::Successor { node, successor } => {
                let name = successor.spare.name.clone();
                self.turn_mut(&node)?.successor = Some(*successor);
                self.predecessors.insert(name, node);
            }
            Record::Maintained { node, machine } => {
                self.turn_mut(&node)?.memory.iter_mut().for_each(|memory| memory.machine.clone_from(&machine))
            }
            Record::HostKey { node, key } => drop(self.lineage.host_keys.insert(node, key)),
            Record::PutBack { node } => self.turn_mut(&node)?.put_back(),
            Record::Retreating { node } => self.turn_mut(&node)?.retreat(),
            Record::Abandoned { node } => {
                let name = self.turn_mut(&node)?.successor.as_ref().map(|successor| successor.spare.name.clone());
                name.map(|name| self.lineage.host_keys.remove(&name));
                self.turn_mut(&node)?.abandon_successor();
            }
            Record::Vanished { node } => {
                self.turns.remove(&node);
                self.ungated.retain(|own| *own != node);
            }
            Record::Failed { node, error, .. } => drop(self.failures.insert(node, error)),
            // Staging precedes a node's turn.
            Record::Intent { node, step: Step::Stage } => drop(self.failures.remove(&node)),
            Record::Done { node, step: Step::Stage } => self.staged.extend(node),
            Record::Intent { node, step } => {
                self.failures.remove(&node);
                let steps = self.steps_mut(node.as_deref())?;
                steps.begun.insert(step);
                steps.done.remove(&step);
            }
            Record::Done { node, step } => self.finish(node, step)?,
        }
        Ok(())
    }

    fn close(&mut self, end: End) {
        *self = Self {
            lineage: std::mem::take(&mut self.lineage),
            last: self.hop.take().map(|hop| (hop, end)),
            ..Self::default()
        };
    }

    /// A half-done turn takes a new course only when its machine has died.
    fn begin(&mut self, node: String, course: Course, metadata: Option<Memory>) -> Result<(), OutOfOrder> {
        if !course.dead {
            self.ungated.push(node.clone());
        }
        let mut turn = Turn::new(course.clone());
        turn.first_seen = metadata;
        match self.turns.get(&node) {
            Some(earlier) if earlier.is_half_done() && !course.dead => return Err(OutOfOrder::Remembered(node)),
            Some(earlier) if earlier.is_half_done() => turn = earlier.after_death(course),
            Some(earlier) if !earlier.is_over() => {
                turn.steps = earlier.steps.clone();
                turn.steps.retain(|step| *step == Step::Upgrade && !course.dead);
                // A Node that has been deleted since, or made anew, has less to tell.
                let is_outdated = |saved: &&Memory| turn.first_seen.as_ref().is_some_and(|new| new.uid == saved.uid);
                if let Some(saved) = earlier.first_seen.as_ref().filter(|saved| !is_outdated(saved)) {
                    turn.first_seen = Some(saved.clone());
                }
            }
            _ => {}
        }
        self.turns.insert(node, turn);
        Ok(())
    }

    fn finish(&mut self, node: Option<String>, step: Step) -> Result<(), OutOfOrder> {
        match self.steps_mut(node.as_deref())? {
            steps if steps.begun.contains(&step) => steps.done.insert(step),
            _ => return Err(OutOfOrder::NoIntent(step)),
        };
        match node.and_then(|node| self.turns.get_key_value(&node)) {
            Some((node, turn)) if turn.course.departs() && turn.is_over() => {
                self.lineage.departed.insert(node.clone(), turn.heir().cloned());
                turn.heir().map(|heir| self.lineage.departed.remove(&heir.name));
            }
            None if step == Step::Gate => self.ungated.clear(),
            _ => {}
        }
        Ok(())
    }

    pub fn has_staged(&self, machine: &str, version: Version) -> bool {
        self.staged.contains(machine) && self.hop.as_ref().is_some_and(|hop| hop.to == version)
    }

    /// The kubelet-config ConfigMap's document from before `advance`.
    pub fn kubelet_config<'a>(&'a self, config: &'a ClusterConfig) -> &'a Value {
        self.settings.as_ref().map_or(&config.kubelet, |settings| &settings.kubelet)
    }

    pub fn has_begun(&self, node: &str, step: Step) -> bool {
        self.turns.get(node).is_some_and(|turn| turn.has_begun(step))
    }

    pub fn corrections(&self, node: &str) -> usize {
        self.turns.get(node).map_or(0, |turn| turn.corrections)
    }

    pub fn half_done(&self, node: &str) -> Option<&Turn> {
        self.turns.get(node).filter(|turn| turn.is_half_done())
    }

    pub fn is_half_done(&self, node: &str) -> bool {
        self.half_done(node).is_some()
    }

    /// Whether the node may show traces of this run, in its own turn or as a successor.
    pub fn is_unsettled(&self, node: &str) -> bool {
        self.turns.get(node).is_some_and(Turn::is_unsettled) || self.successor_named(node).is_some()
    }

    pub fn unsettled(&self) -> impl Iterator<Item = (&String, &Turn)> {
        self.turns.iter().filter(|(_, turn)| turn.is_unsettled())
    }

    /// The nodes that are half-done, or in the middle of a step.
    pub fn under_way(&self) -> impl Iterator<Item = &String> {
        self.turns.iter().filter(|(_, turn)| turn.is_half_done() || turn.steps.open().is_some()).map(|(name, _)| name)
    }

    fn successor_named(&self, node: &str) -> Option<&Successor> {
        let turn = self.turns.get(self.predecessors.get(node)?).filter(|turn| !turn.is_over())?;
        turn.successor.as_ref().filter(|successor| successor.spare.name == node)
    }

    /// What a half-done node was, or what a successor is to be.
    pub fn memory(&self, node: &str) -> Option<&Memory> {
        match self.half_done(node) {
            Some(turn) => turn.memory.as_ref(),
            None => self.successor_named(node)?.memory.as_ref(),
        }
    }

    fn turn_mut(&mut self, node: &str) -> Result<&mut Turn, OutOfOrder> {
        self.turns.get_mut(node).ok_or_else(|| OutOfOrder::NoTurn(node.to_owned()))
    }

    fn steps_mut(&mut self, node: Option<&str>) -> Result<&mut Steps, OutOfOrder> {
        match node {
            Some(node) => Ok(&mut self.turn_mut(node)?.steps),
            None => Ok(&mut self.cluster),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::address::Address;
    use crate::model::node::Role;
    use crate::model::step::Way;

    fn remembered() -> Progress {
        let mut progress = Progress::default();
        let course = Course {
            role: Role::Worker,
            way: Way::Replace,
            host: Address::of_host("w1"),
            pool: None,
            dead: false,
            spare: None,
            steps: Way::Replace.steps(false),
        };
        let hop = Hop { run: "r".into(), from: Version::new(1, 32, 3), to: Version::new(1, 33, 4) };
        for record in [Record::Opened(hop), Record::Began { node: "w1".into(), course, metadata: None }, remember()] {
            progress.apply(record).unwrap();
        }
        progress
    }

    fn remember() -> Record {
        Record::Remembered { node: "w1".into(), memory: Box::default() }
    }

    #[test]
    fn a_memory_stands_until_the_node_is_back_in_service() {
        let mut progress = remembered();
        assert_eq!(progress.apply(remember()), Err(OutOfOrder::Remembered("w1".into())));
        progress.apply(Record::PutBack { node: "w1".into() }).unwrap();
        assert!(!progress.is_half_done("w1"));
        assert_eq!(progress.apply(remember()), Ok(()));
    }

    #[test]
    fn no_result_stands_without_its_intent() {
        let done = Record::Done { node: Some("w1".into()), step: Step::Reset };
        assert_eq!(remembered().apply(done), Err(OutOfOrder::NoIntent(Step::Reset)));
    }
}
