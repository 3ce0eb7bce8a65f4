//! What `check` has found, in Prometheus' text format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::text::clean;
use crate::model::output::checkup::{Checkup, Expiry};

/// By name and help, and then by labels: a series must not be there twice.
#[derive(Default)]
struct Gauges(BTreeMap<(&'static str, &'static str), BTreeMap<String, i64>>);

pub fn text(checkups: &[Checkup], now: Timestamp) -> String {
    let mut gauges = Gauges::default();
    checkups.iter().for_each(|checkup| gauges.add(checkup, now));
    let mut text = String::new();
    for ((name, help), series) in gauges.0 {
        text += &format!("# HELP kupgrade_{name} {help}\n# TYPE kupgrade_{name} gauge\n");
        text.extend(series.iter().map(|(labels, value)| format!("kupgrade_{name}{{{labels}}} {value}\n")));
    }
    text
}

impl Gauges {
    fn add(&mut self, checkup: &Checkup, now: Timestamp) {
        let mut set = |name, help, labels: &[(&str, &str)], value: i64| {
            let label = |(key, value): &(&str, &str)| {
                format!("{key}=\"{}\"", clean(value).replace('\\', "\\\\").replace('"', "\\\""))
            };
            let labels: Vec<String> = [("context", &*checkup.context)].iter().chain(labels).map(label).collect();
            self.0.entry((name, help)).or_default().entry(labels.join(",")).or_insert(value);
        };
        set("check_timestamp_seconds", "When the cluster was checked.", &[], now.as_second());
        set("up", "Whether the cluster could be read.", &[], checkup.version.is_some().into());
        set("needs_attention", "Findings that need attention.", &[], checkup.needing_attention().count() as i64);
        set("unseen", "Things that could not be seen.", &[], checkup.unseen.len() as i64);
        let mut counts: BTreeMap<_, i64> = BTreeMap::new();
        checkup.all_findings().for_each(|own| *counts.entry((own.id, own.blocks())).or_default() += 1);
        for ((id, blocks), count) in counts {
            let labels = [("id", id.name()), ("severity", if blocks { "blocker" } else { "warning" })];
            set("findings", "Findings with this id.", &labels, count);
        }
        for (component, version) in
            checkup.versions.iter().flat_map(|(name, all)| all.iter().map(move |own| (name, own)))
        {
            set(
                "version_info",
                "A version that a component runs.",
                &[("component", component), ("version", &version.to_string())],
                1,
            );
        }
        if let Some((newest, own)) = checkup.newest_patch.zip(checkup.version) {
            let behind = newest.patch.saturating_sub(own.patch) as i64;
            set("patches_behind", "How far the oldest API server is from its minor's newest patch.", &[], behind);
        }
        if let Some(end) = checkup.end_of_life.and_then(|end| end.to_zoned(TimeZone::UTC).ok()) {
            set("end_of_life_timestamp_seconds", "The end of the minor's life.", &[], end.timestamp().as_second());
        }
        for (kind, count) in [("node", checkup.nodes), ("control-plane", checkup.control_plane), ("etcd", checkup.etcd)]
        {
            let Some(count) = count else { continue };
            set("expected", "Nodes, control plane components or etcd members.", &[("kind", kind)], count.total as i64);
            set("ready", "Those of them that are ready.", &[("kind", kind)], count.ready as i64);
        }
        for (name, all) in [
            ("certificate_expiry_timestamp_seconds", &checkup.certificates),
            ("repository_key_expiry_timestamp_seconds", &checkup.repository_keys),
        ] {
            for Expiry { expiry, node, name: own, self_signed } in all {
                set(
                    name,
                    "When it expires.",
                    &[
                        ("node", node.as_deref().unwrap_or_default()),
                        ("name", own),
                        ("self_signed", &self_signed.to_string()),
                    ],
                    expiry.as_second(),
                );
            }
        }
        let counts = [
            ("hand_edits", "Hand edits on the nodes.", checkup.edits.as_ref().map(Vec::len)),
            ("reboots_due", "Nodes that ask for a reboot.", checkup.reboots.as_ref().map(BTreeMap::len)),
            (
                "next_minor_blockers",
                "Findings that would block the next minor.",
                checkup.next_minor.as_ref().map(|next| next.blockers()),
            ),
        ];
        for (name, help, count) in counts {
            count.into_iter().for_each(|count| set(name, help, &[], count as i64));
        }
    }
}
