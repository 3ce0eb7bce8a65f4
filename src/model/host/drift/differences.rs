//! Compares the settings from before an upgrade with those after, and accounts for each difference.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::addons::{self, Addons};
use super::document::flatten;
use super::edit::{Edit, Kind, short, shown};
use super::node::NodeSettings;
use crate::model::k8s::node::MASTER_TAINT;
use crate::model::output::words;
use crate::model::upgrade::minors::{Trait, is_kubeadms_flag};
use crate::model::upgrade::saved_node::OWN_FLAGS;
use crate::model::upgrade::version::Version;

const CONFIGURATION: &str = "kubelet configuration";
const FLAGS: &str = "kubelet flags";
const SERVER: &str = "kubelet server";
const LONGEST_VALUE: usize = 300;
pub const LOST: &str = "lost: it was to be kept";
pub const OVERWRITTEN: &str = "a hand edit, overwritten as the plan says";
pub const BY_OTHERS: &str = "changed during the run, and not by kupgrade";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Difference {
    pub setting: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub reason: String,
    /// None, for an object in the cluster.
    pub nodes: Vec<String>,
}

/// How the node has been upgraded.
pub struct Circumstances {
    pub to: Version,
    pub overwrite: bool,
    /// Who else has had the machine in hand.
    pub handled_by: Option<&'static str>,
}

type Settings = BTreeMap<(String, String), String>;

pub fn of_node(before: &NodeSettings, after: &NodeSettings, circumstances: &Circumstances) -> Vec<Difference> {
    let is_effective = !before.effective_kubelet.is_null() && !after.effective_kubelet.is_null();
    let (old, new) = (settings(before, is_effective), settings(after, is_effective));
    let (earlier, present) = (edits(before, after, circumstances.overwrite), edits(after, after, false));
    let (renames, to) = (before.renames_to(&after.name, &after.addresses), circumstances.to);
    let is_replaced = before.name != after.name;
    let lost = || circumstances.handled_by.map_or(LOST.to_owned(), |who| format!("changed by {who}"));
    let reason = |(part, path): &(String, String), was: Option<&String>, is: Option<&String>| {
        let covers = |(own, edit): &&(String, Edit)| {
            let [path, edited] = [path, &edit.change.path].map(|path| path.replace("--experimental-", "--"));
            own == part
                && path.strip_prefix(&edited).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let has_counterpart = match (was, is) {
            (Some(was), Some(is)) => renames.text(was) == *is,
            (Some(_), None) => renames.text(path) != *path,
            (None, _) => old.keys().any(|(own, earlier)| own == part && renames.text(earlier) == *path),
        };
        let (edited, is_edited) =
            (earlier.iter().find(covers).map(|(_, edit)| edit), present.iter().any(|edit| covers(&edit)));
        let flag = path.trim_start_matches('-');
        match (part.as_str(), edited) {
            _ if has_counterpart => "the new machine's own name or address".to_owned(),
            (FLAGS, _) if is_kubeadms_flag(flag) => format!("written by kubeadm {to}"),
            ("taint", _) if is.is_none() && path.starts_with(MASTER_TAINT) && to.has(Trait::NoMasterTaint) => {
                format!("kubeadm {to} no longer sets it")
            }
            (FLAGS, _) if is_replaced && OWN_FLAGS.contains(&flag) => "it describes one machine".to_owned(),
            (FLAGS, _) if is.is_none() || (was.is_some() && !is_replaced) => lost(),
            (FLAGS, _) if is_replaced => "the new machine's own systemd unit or packages".to_owned(),
            (SERVER, _) if before.has_own_server => lost(),
            (SERVER, _) if !after.has_own_server => format!("written by kubeadm {to}"),
            ("label", _) | (CONFIGURATION, _) if is_replaced && (part == "label" || path == "providerID") => {
                "it describes one machine".to_owned()
            }
            (FLAGS | SERVER | "label" | "taint", _) => BY_OTHERS.to_owned(),
            _ if part.ends_with(".crt") && is.is_some() => "in kubeadm's configuration".to_owned(),
            _ if part.ends_with(".crt") => lost(),
            (_, Some(edit)) if edit.kind == Kind::Pinned => "a pinned image, moved on as the plan allows".to_owned(),
            (_, Some(edit)) if !edit.is_kept => OVERWRITTEN.to_owned(),
            (_, Some(_)) if !is_edited && !path.contains("--experimental-") => lost(),
            (_, None) if is_edited => BY_OTHERS.to_owned(),
            (CONFIGURATION, _)
                if flatten("", &before.kubelet.live).get(path) == flatten("", &after.kubelet.live).get(path) =>
            {
                format!("a default of kubelet {to}")
            }
            _ => format!("written by kubeadm {to}"),
        }
    };
    let places: BTreeSet<&(String, String)> =
        old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
    let difference = |place @ (part, path): &(String, String)| {
        let (was, is) = (old.get(place), new.get(place));
        let show = |value: &String| words::shortened(&shown(path, value), LONGEST_VALUE);
        Difference {
            setting: format!("{part}: {}", short(path)),
            before: was.map(show),
            after: is.map(show),
            reason: reason(place, was, is),
            nodes: vec![after.name.clone()],
        }
    };
    places.into_iter().map(difference).collect()
}

/// The edits that `node` has, and what becomes of them on the way to what is written on `after`.
fn edits(node: &NodeSettings, after: &NodeSettings, overwrite: bool) -> Vec<(String, Edit)> {
    let kubelet = (CONFIGURATION.to_owned(), node.merge_kubelet(&node.kubelet.shared, overwrite));
    let merged = node.merge_manifests(&after.base, overwrite).into_iter().chain([kubelet]);
    merged.flat_map(|(part, merged)| merged.edits.into_iter().map(move |edit| (part.clone(), edit))).collect()
}

fn settings(node: &NodeSettings, is_effective: bool) -> Settings {
    let mut settings = Settings::new();
    let mut add = |part: &str, path: String, value: String| {
        let entry = settings.entry((part.to_owned(), path));
        entry.and_modify(|earlier| *earlier += &format!(" {value}")).or_insert(value);
    };
    let kubelet = if is_effective { &node.effective_kubelet } else { &node.kubelet.live };
    for (part, document) in node.manifests.iter().map(|(name, pod)| (&**name, pod)).chain([(CONFIGURATION, kubelet)]) {
        flatten("", document).into_iter().for_each(|(path, value)| add(part, path, value));
    }
    node.kubelet_flags.iter().for_each(|flag| add(FLAGS, format!("--{}", flag.name), flag.value.clone()));
    node.kubelet_server.iter().for_each(|server| add(SERVER, "address".to_owned(), server.clone()));
    for (certificate, names) in &node.certificate_names {
        names.iter().for_each(|name| add(&format!("{certificate}.crt"), name.clone(), "named".to_owned()));
    }
    let metadata = node.metadata.clone();
    metadata.labels.into_iter().for_each(|(key, value)| add("label", key, value));
    for taint in metadata.taints {
        add("taint", format!("{}:{}", taint.key, taint.effect), taint.value.unwrap_or_default());
    }
    settings
}

/// `overwrite` is for each of `Addon::ALL`.
pub fn of_addons(
    before: &BTreeMap<String, String>,
    now: &Addons,
    to: Version,
    overwrite: [bool; 2],
) -> Vec<Difference> {
    let [base, after, new] = [&now.base, &now.live, &now.new].map(addons::settings);
    let settings: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let difference = |setting: &String| {
        let (was, is) = (before.get(setting), after.get(setting));
        let is_core_dns = setting.split(": ").next().is_some_and(|object| object.contains("dns"));
        let reason = match (was != base.get(setting), is == new.get(setting)) {
            (_, true) if setting.ends_with("].image") => format!("written by kubeadm {to}"),
            _ if setting.ends_with("].image") => format!("the tag that kubeadm {to} writes"),
            (_, false) => BY_OTHERS.to_owned(),
            (false, true) => format!("written by kubeadm {to}"),
            (true, true) if overwrite[usize::from(!is_core_dns)] => OVERWRITTEN.to_owned(),
            (true, true) => LOST.to_owned(),
        };
        let show = |value: &String| words::shortened(value, LONGEST_VALUE);
        (was != is).then(|| Difference {
            setting: setting.clone(),
            before: was.map(show),
            after: is.map(show),
            reason,
            nodes: Vec::new(),
        })
    };
    settings.into_iter().filter_map(difference).collect()
}

/// Those that nodes share become one.
pub fn grouped(differences: impl IntoIterator<Item = Difference>) -> Vec<Difference> {
    let mut groups: BTreeMap<Difference, Vec<String>> = BTreeMap::new();
    for mut difference in differences {
        let nodes = std::mem::take(&mut difference.nodes);
        groups.entry(difference).or_default().extend(nodes);
    }
    groups.into_iter().map(|(difference, nodes)| Difference { nodes, ..difference }).collect()
}
