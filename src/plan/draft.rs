//! Writes a commented plan for a live cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::host::Address;
use crate::model::k8s::{Node, NodeDeletion, Role};
use crate::model::output::words;
use crate::model::upgrade::{Inventory, Version, Wanted};

/// What a label's key holds when it tells kinds of nodes apart, the most telling first.
const TELLING: &[&str] = &["pool", "group", "role", "instance-type", "zone"];

pub struct Draft<'a> {
    pub inventory: &'a Inventory,
    pub from: Version,
    pub to: Option<Wanted>,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    /// Whether ssh finds the machines under their Nodes' names.
    pub names_resolve: bool,
    /// The control plane that the API is reached through, and its Node's name.
    pub through: Option<(Address, Option<String>)>,
}

impl Draft<'_> {
    pub fn write(&self) -> String {
        let deletion = NodeDeletion::new(self.inventory);
        let of_role =
            |role: Role| self.inventory.state.nodes.values().filter(|node| node.role() == role).collect::<Vec<_>>();
        let (control_planes, workers) = (of_role(Role::ControlPlane), of_role(Role::Worker));
        let mut lines = vec![
            format!(
                "# A cluster of {} and {}, at {}.",
                words::count(control_planes.len(), "control plane"),
                words::count(workers.len(), "worker"),
                self.from
            ),
            "# See what it would do with: kupgrade apply THIS_FILE --dry-run".to_owned(),
            "# For an editor to complete its keys, see: kupgrade schema --help".to_owned(),
            "apiVersion: kupgrade/v1".to_owned(),
            match self.to {
                Some(to @ Wanted::Minor(_)) => format!("version: {to} # its newest patch"),
                Some(to) => format!("version: {to}"),
                None => format!("version: {} # what runs now: put the version to upgrade to here", self.from),
            },
        ];
        if self.to.is_some_and(|to| to.least().minors_above(self.from) > 1) {
            lines.push(
                "via: auto # through each minor, with as few drains as the version skew policy allows".to_owned(),
            );
        }
        lines.extend(self.kubeconfig.iter().map(|path| format!("kubeconfig: {}", scalar(path))));
        lines.extend(self.context.iter().map(|context| format!("context: {}", scalar(context))));
        lines.push("\n# Each node is drained, reset and joined again; a sole control plane goes in place.\n# strategy: in-place\n# reboot: true\n".to_owned());
        lines.push("drift: keep # hand edits to manifests, kubelets and addons go on to the new version".to_owned());
        if self.inventory.config.bootstraps_serving_certificates() {
            lines.push(
                "approveServingCertificates: true # with serverTLSBootstrap, a kubelet that joins waits for that"
                    .to_owned(),
            );
        }
        lines.push(String::new());
        lines.extend(self.ssh());
        lines.push("\ncontrolPlane:".to_owned());
        lines.extend(control_planes.iter().map(|node| {
            let through = self.through.as_ref().filter(|(_, name)| name.as_ref() == Some(&node.name));
            entry(node, through.map(|(host, _)| host), &deletion)
        }));
        lines.push("\nworkers: # in this order".to_owned());
        let flat = || workers.iter().map(|node| entry(node, None, &deletion)).collect();
        lines.extend(pools(&workers, &deletion).unwrap_or_else(flat));
        lines.push("\n# hooks:\n#   gate: ./healthy.sh # before each node, until it passes\n".to_owned());
        lines.join("\n")
    }

    fn ssh(&self) -> Vec<String> {
        let through = self.through.as_ref().map(|(host, _)| host);
        let mut lines = vec!["ssh: # what is not set here is left to ~/.ssh/config and the agent".to_owned()];
        let user = through.and_then(|host| host.user.as_deref());
        lines.push(user.map_or("  # user: ops".to_owned(), |user| format!("  user: {}", scalar(user))));
        lines.push(match self.names_resolve {
            true => "  address: name".to_owned(),
            false => "  address: internal-ip # the Nodes' names do not resolve here; use `name` if your ssh_config knows them".to_owned(),
        });
        lines.extend(through.map(|host| {
            format!(
                "  tunnel: true # reach the API through a control plane\n  # jumpHost: {}",
                scalar(&host.to_string())
            )
        }));
        lines
    }
}

fn entry<'a>(node: &'a Node, host: Option<&Address>, deletion: &NodeDeletion<'a>) -> String {
    let (name, host) = (scalar(&node.name), host.map(|host| format!(", host: {}", scalar(&host.to_string()))));
    match (host, why_in_place(&[node], deletion)) {
        (None, None) => format!("  - {name}"),
        (Some(host), None) => format!("  - {{ name: {name}{host} }}"),
        (host, Some(why)) => format!("  - {{ name: {name}{}, strategy: in-place }} # {why}", host.unwrap_or_default()),
    }
}

fn why_in_place<'a>(nodes: &[&'a Node], deletion: &NodeDeletion<'a>) -> Option<String> {
    nodes.iter().find_map(|node| {
        let loss = deletion.losses(node).into_iter().max_by_key(|loss| loss.machine)?;
        let what = if loss.machine { "machine" } else { "volumes" };
        Some(format!("deleting the Node {} would make {} destroy its {what}", node.name, loss.controller))
    })
}

/// A pool for each value of the label that best tells the workers apart, if one does.
fn pools<'a>(workers: &[&'a Node], deletion: &NodeDeletion<'a>) -> Option<Vec<String>> {
    let keys: BTreeSet<&String> = workers.iter().flat_map(|node| node.metadata.labels.keys()).collect();
    let groups = |key: &str| {
        let mut groups: BTreeMap<Option<&String>, Vec<&Node>> = BTreeMap::new();
        workers.iter().for_each(|node| groups.entry(node.metadata.labels.get(key)).or_default().push(node));
        groups
    };
    let rank = |key: &str| TELLING.iter().position(|word| key.contains(word));
    let telling = keys.into_iter().filter(|key| rank(key).is_some() && groups(key).len() > 1);
    let key = telling.min_by_key(|key| (rank(key), key.starts_with("beta.") || key.contains(".beta.")))?;
    let short = key.rsplit('/').next().unwrap_or(key);
    let mut groups: Vec<_> = groups(key).into_iter().collect();
    groups.sort_by_key(|(value, _)| value.is_none());
    let mut taken = BTreeSet::new();
    let pool = |(value, nodes): (Option<&String>, Vec<&'a Node>)| {
        let (mut name, selector) = match value {
            Some(value) => (if value.is_empty() { short } else { value }.to_owned(), format!("{key}={value}")),
            None => ("rest".to_owned(), format!("!{key}")),
        };
        while !taken.insert(name.clone()) {
            name.push('+');
        }
        let names = words::some(nodes.iter().map(|node| &node.name));
        let mut text = format!("  - pool: {} # {names}\n    selector: {}", scalar(&name), scalar(&selector));
        text.extend(why_in_place(&nodes, deletion).map(|why| format!("\n    strategy: in-place # {why}")));
        text
    };
    Some(groups.into_iter().map(pool).collect())
}

/// Plain where any YAML reader takes it for text, and quoted otherwise.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._/=@".contains(c));
    let is_keyword =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::k8s::{CONTROL_PLANE_LABEL, ClusterState};
    use crate::plan::file::{Drift, StrategyKey};
    use crate::plan::resolved::{NodeEntry, Plan};

    fn cluster(labels: &[(&str, &[(&str, &str)])]) -> Inventory {
        let mut state = ClusterState::default();
        for (name, labels) in labels {
            let mut node = Node { name: name.to_string(), ..Node::default() };
            node.metadata.labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            state.nodes.insert(node.name.clone(), node);
        }
        Inventory { state: state.into(), ..Inventory::default() }
    }

    fn draft(labels: &[(&str, &[(&str, &str)])]) -> String {
        draft_of(&cluster(labels))
    }

    fn draft_of(inventory: &Inventory) -> String {
        let through = Some(("me@[fd00::1]:22".parse().unwrap(), Some("cp1".to_owned())));
        Draft {
            inventory,
            from: Version::new(1, 32, 3),
            to: "1.33.4".parse().ok(),
            kubeconfig: None,
            context: Some("a: b".into()),
            names_resolve: false,
            through,
        }
        .write()
    }

    #[test]
    fn pools_come_from_the_most_telling_label_and_cover_every_worker() {
        let text = draft(&[
            ("cp1", &[(CONTROL_PLANE_LABEL, "")]),
            ("w1", &[("example.com/pool", "gpu"), ("topology.kubernetes.io/zone", "a")]),
            ("w2", &[("example.com/pool", "rest"), ("topology.kubernetes.io/zone", "b")]),
            ("w3", &[("topology.kubernetes.io/zone", "b")]),
        ]);
        assert_eq!(
            Plan::of(&text).members.iter().filter(|member| matches!(member, NodeEntry::Selected { .. })).count(),
            3
        );
        insta::assert_snapshot!(text);
    }

    #[test]
    fn hand_edits_are_kept_and_serving_certificates_approved_where_kubelets_ask_for_them() {
        let mut inventory = cluster(&[("cp1", &[(CONTROL_PLANE_LABEL, "")])]);
        let plan = Plan::of(&draft_of(&inventory));
        assert_eq!((plan.drift, plan.approve_serving_certificates), (Some(Drift::Keep), false));
        inventory.config.kubelet = serde_json::json!({ "serverTLSBootstrap": true });
        assert!(Plan::of(&draft_of(&inventory)).approve_serving_certificates);
    }

    #[test]
    fn what_a_deletion_would_destroy_goes_in_place() {
        let with_pools = |pools: [&str; 3]| {
            let mut inventory = cluster(&[
                ("cp1", &[(CONTROL_PLANE_LABEL, "")]),
                ("w1", &[("pool", pools[0])]),
                ("w2", &[("pool", pools[1])]),
                ("w3", &[("pool", pools[2])]),
            ]);
            for name in ["cp1", "w2"] {
                let node = std::rc::Rc::make_mut(&mut inventory.state).nodes.get_mut(name).unwrap();
                node.finalizers = vec!["topolvm.io/node".into()];
            }
            let text = draft_of(&inventory);
            assert!(text.contains("# deleting the Node w2 would make TopoLVM destroy its volumes\n"), "{text}");
            Plan::of(&text)
        };
        let in_place = Some(StrategyKey::InPlace);
        let listed = with_pools(["a", "a", "a"]);
        assert_eq!(listed.named().map(|node| node.strategy).collect::<Vec<_>>(), [in_place, None, in_place, None]);
        assert!(listed.named().next().unwrap().host.is_some());
        let pooled = with_pools(["db", "db", "web"]);
        assert_eq!([pooled.pools["db"].strategy, pooled.pools["web"].strategy], [in_place, None]);
    }

    #[test]
    fn workers_that_are_alike_are_listed_whatever_their_names() {
        let plan = Plan::of(&draft(&[
            ("cp1", &[(CONTROL_PLANE_LABEL, "")]),
            ("null", &[("zone", "a")]),
            ("1.10", &[("zone", "a")]),
        ]));
        assert_eq!(plan.named().map(|node| &node.name).collect::<Vec<_>>(), ["cp1", "1.10", "null"]);
    }
}
