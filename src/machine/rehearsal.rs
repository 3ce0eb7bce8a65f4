//! Runs a copy of a control plane, or a kubelet that starts nothing, and reads what they have said.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::failure;
use super::fleet::{Fleet, SLOW};
use super::script::{Report, script};
use super::ssh::jobs;
use crate::model::host::Flag;
use crate::model::host::drift::document::yaml;
use crate::model::host::rehearsal::{Rehearsal, Rehearsed, Unreadable};
use crate::model::upgrade::Version;
use crate::planner::Login;
use crate::ports::{Answer, Host, Rehearsals};

/// The status of a process that the kernel has killed.
const KILLED: &str = "137";

#[async_trait(?Send)]
impl Rehearsals for Fleet<'_> {
    async fn read_document(&self, login: &Login, path: &Path) -> Answer<Value> {
        Ok(yaml(self.ssh.run(login, script!("read", path.display())).await?.text("text")))
    }

    async fn rehearse(&self, login: &Login, on: Host<'_>, rehearsal: &Rehearsal, limit: Duration) -> Answer<Rehearsed> {
        let commands = rehearsal.commands.iter().map(|(name, words)| format!("{name} {}", shell_words::join(words)));
        let copy = script!(
            "copy",
            on.config.certificates_dir(),
            &rehearsal.etcd_prefix,
            shell_words::join(&rehearsal.restore)
        )
        .arg(Vec::from_iter(rehearsal.needs_kms.clone()).join("\n"))
        .args(commands)
        .set("encryption", rehearsal.encryption.as_ref());
        let script =
            script!("rehearse", on.facts.cri_socket.as_deref().unwrap_or_default(), on.config.certificates_dir())
                .args([limit.as_secs().to_string(), rehearsal.pod.manifest().to_string(), copy.text()])
                .args(rehearsal.pod.images())
                .set("megabytes", rehearsal.memory_limit);
        Ok(read(&self.ssh.run(login, script.within(limit + SLOW)).await?))
    }

    async fn try_kubelet(&self, login: &Login, to: Version, flags: &[Flag], config: &Value) -> Answer<Option<String>> {
        let script = jobs::with_source(script!("try-kubelet", to), self.plan)
            .arg(config)
            .args(flags.iter().map(|Flag { name, value }| format!("--{name}={value}")));
        Ok(self.ssh.run(login, script.unseen().within(SLOW)).await?.get("said").map(failure::last_words))
    }
}

fn read(report: &Report) -> Rehearsed {
    let failure = |(component, log): (&str, &str)| {
        let error = match (report.text(&format!("status:{component}")), report.get(&format!("health:{component}"))) {
            (KILLED, _) => "it was killed for using more memory than the copy may".to_owned(),
            (_, Some(health)) => format!("it does not become healthy: {}", failure::shown(&health.replace('\n', ", "))),
            _ => failure::last_words(log),
        };
        (component.to_owned(), error)
    };
    let unreadable = |(key, body): (&str, &str)| {
        let (resource, object) = key.split_once(':')?.1.split_once(':')?;
        let status: Value = serde_json::from_str(body).unwrap_or_default();
        // The API server quotes an object whose kind it cannot find, which may be a Secret.
        let error = status["message"].as_str().unwrap_or(body).split(" in '").next().unwrap_or_default();
        let object = Some(object.to_owned()).filter(|object| !object.is_empty());
        Some(Unreadable { resource: resource.to_owned(), object, error: failure::shown(error) })
    };
    Rehearsed {
        failures: report.under("log:").map(failure).collect(),
        served: report
            .under("served:")
            .map(|(api, names)| (api.to_owned(), names.lines().map(str::to_owned).collect()))
            .collect(),
        aggregated: report.under("aggregated:").map(|(api, _)| api.to_owned()).collect(),
        objects: report.text("objects").parse().unwrap_or(0),
        unreadable: report.under("unreadable:").filter_map(unreadable).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_is_in_the_components_own_words_and_quotes_no_object() {
        let rehearsed = read(&Report::of(&[
            (
                "log:kube-scheduler",
                "Usage:\n  --v\nError: invalid argument \"A=true\": unrecognized feature gate: A\n  --version",
            ),
            ("log:etcd", "started"),
            ("status:etcd", KILLED),
            ("unreadable:1:secrets:shop/system:db", r#"{"message":"Object 'Kind' is missing in '{\"password\":1}'"}"#),
            ("unreadable:2:things.example.com:", "no answer came"),
        ]));
        assert_eq!(
            rehearsed.failures["kube-scheduler"],
            "Error: invalid argument \"A=true\": unrecognized feature gate: A"
        );
        assert!(rehearsed.failures["etcd"].contains("memory"));
        let [secret, things] = &rehearsed.unreadable[..] else { panic!() };
        assert_eq!((secret.object.as_deref(), &*secret.error), (Some("shop/system:db"), "Object 'Kind' is missing"));
        assert_eq!((&*things.resource, &things.object), ("things.example.com", &None));
    }
}
