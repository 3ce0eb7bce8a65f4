//! A manifest during a soak: the new image, a flag that has it emulate the old minor, and a label that names the
//! old version. By that label, all that plans an upgrade takes the component for the old one.

use serde_json::{Value, json};

use super::drift::document::{remove, yaml};
use super::drift::pod;
use crate::model::k8s::cluster::COMPONENTS;
use crate::model::k8s::image::with_tag;
use crate::model::k8s::pod::SOAK_LABEL;
use crate::model::upgrade::version::Version;

pub const EMULATED_VERSION: &str = "--emulated-version";
/// An annotation, for an image that the old version alone does not name, such as one with a digest.
const OLD_IMAGE: &str = "kupgrade/soaking-from-image";

/// What a control plane's API server, controller manager and scheduler are to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retag {
    pub version: Version,
    pub soaks_from: Option<Version>,
}

pub fn soaks_from(pod: &Value) -> Option<Version> {
    pod["metadata"]["labels"][SOAK_LABEL].as_str()?.parse().ok()
}

/// The word of its command after which the component's flags begin.
pub fn program(pod: &Value) -> Option<&str> {
    pod::words(pod).find(|word| word.rsplit('/').next().is_some_and(|name| COMPONENTS.contains(&name)))
}

pub fn as_before(pod: Value) -> Value {
    soaks_from(&pod).map_or_else(|| pod.clone(), |version| Retag::back_to(version).pod(&pod))
}

impl Retag {
    pub fn back_to(version: Version) -> Self {
        Self { version, soaks_from: None }
    }

    pub fn image(self, pod: &Value) -> String {
        let old = pod["metadata"]["annotations"][OLD_IMAGE].as_str().filter(|_| self.soaks_from.is_none());
        old.map_or_else(|| with_tag(pod::image(pod), &format!("v{}", self.version)), str::to_owned)
    }

    /// A patch release has no other minor to emulate.
    fn flag(self) -> Option<String> {
        let from = self.soaks_from.filter(|from| self.version.minors_above(*from) > 0)?;
        Some(format!("{EMULATED_VERSION}={}", from.series()))
    }

    fn pod(self, live: &Value) -> Value {
        let mut pod = live.clone();
        remove(&mut pod, "/metadata/labels", SOAK_LABEL);
        if let Some(from) = self.soaks_from {
            json_patch::merge(&mut pod, &json!({ "metadata": { "labels": { SOAK_LABEL: from } } }));
            if soaks_from(live).is_none() && Self::back_to(from).image(live) != pod::image(live) {
                json_patch::merge(&mut pod, &json!({ "metadata": { "annotations": { OLD_IMAGE: pod::image(live) } } }));
            }
        } else {
            remove(&mut pod, "/metadata/annotations", OLD_IMAGE);
        }
        if let Some(Value::Object(container)) = pod.pointer_mut("/spec/containers/0") {
            container.insert("image".to_owned(), json!(self.image(live)));
            for key in ["command", "args"] {
                let Some(Value::Array(words)) = container.get_mut(key) else { continue };
                let is_soaks = |word: &Value| word.as_str().is_some_and(|word| word.starts_with(EMULATED_VERSION));
                words.retain(|word| soaks_from(live).is_none() || !is_soaks(word));
                if let Some(index) = words.iter().position(|word| word.as_str() == program(live)) {
                    words.splice(index + 1..index + 1, self.flag().map(Value::String));
                }
            }
        }
        pod
    }

    /// A manifest's text, with its comments and its layout. One that kubeadm would not have laid out so is written anew.
    pub fn text(self, text: &str) -> String {
        let live = yaml(text);
        let (wanted, program) = (self.pod(&live), program(&live).unwrap_or_default());
        let is_soaks = |line: &str| {
            soaks_from(&live).is_some()
                && (line.contains(SOAK_LABEL) || line.contains(&format!("- {EMULATED_VERSION}=")))
        };
        let mut edited = String::new();
        for line in text.lines().filter(|line| !is_soaks(line)) {
            let (indent, content) = line.split_at(line.len() - line.trim_start().len());
            let added = match content.trim_end() {
                label if label.starts_with("component:") => self.soaks_from.map(|from| format!("{SOAK_LABEL}: {from}")),
                word if word.strip_prefix("- ") == Some(program) => self.flag().map(|flag| format!("- {flag}")),
                _ => None,
            };
            let is_comment = content.starts_with('#');
            edited += &if is_comment { line.to_owned() } else { line.replace(pod::image(&live), &self.image(&live)) };
            edited.extend(added.map(|added| format!("\n{indent}{added}")));
            edited.push('\n');
        }
        if yaml(&edited) == wanted { edited } else { serde_yaml::to_string(&wanted).unwrap_or(edited) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "# was mirror:5000/kube-scheduler:v1.33.4
metadata:
  labels:
    component: kube-scheduler
spec:
  containers:
  - command:
    - kube-scheduler
    - --v=2 # for now
    env:
    - {name: DEBUG, value: 'yes'}
    image: mirror:5000/kube-scheduler:v1.33.4
";
    const OLD: Version = Version::new(1, 33, 4);

    fn soak(version: Version) -> Retag {
        Retag { version, soaks_from: Some(OLD) }
    }

    #[test]
    fn a_soak_that_is_rolled_back_leaves_the_very_same_file() {
        let soaking = soak(Version::new(1, 34, 3)).text(MANIFEST);
        let pod = yaml(&soaking);
        assert_eq!(pod::image(&pod), "mirror:5000/kube-scheduler:v1.34.3");
        assert_eq!((pod::flag(&pod, EMULATED_VERSION), soaks_from(&pod)), (Some("1.33"), Some(OLD)));
        assert_eq!(soak(Version::new(1, 34, 3)).text(&soaking), soaking);
        assert_eq!(as_before(pod), yaml(MANIFEST));
        assert_eq!(Retag::back_to(OLD).text(&soaking), MANIFEST);
    }

    #[test]
    fn an_edit_that_is_made_during_a_soak_outlasts_it() {
        let soaking = soak(Version::new(1, 34, 3)).text(MANIFEST).replace("--v=2", "--v=4");
        assert_eq!(Retag::back_to(OLD).text(&soaking), MANIFEST.replace("--v=2", "--v=4"));
    }

    #[test]
    fn the_flag_goes_to_the_component_however_that_is_started() {
        for start in
            ["command: [/go-runner, /usr/local/bin/kube-scheduler]", "command: [/go-runner], args: [kube-scheduler]"]
        {
            let text = format!("{{spec: {{containers: [{{image: 'kube-scheduler:v1.33.4', {start}}}]}}}}");
            let pod = yaml(&soak(Version::new(1, 34, 3)).text(&text));
            assert_eq!(pod::words(&pod).nth(2), Some("--emulated-version=1.33"));
        }
    }

    #[test]
    fn an_image_with_a_digest_comes_back() {
        let pinned =
            MANIFEST.replace("image: mirror:5000/kube-scheduler:v1.33.4", "image: kube-scheduler:v1.33.4@sha256:ab");
        let soaking = soak(Version::new(1, 34, 3)).text(&soak(Version::new(1, 34, 3)).text(&pinned));
        assert_eq!(pod::image(&yaml(&soaking)), "kube-scheduler:v1.34.3");
        let back = Retag::back_to(OLD).text(&soaking);
        assert_eq!((&yaml(&back)["spec"], back.contains("kupgrade")), (&yaml(&pinned)["spec"], false));
    }

    #[test]
    fn a_patch_release_emulates_nothing() {
        let pod = yaml(&soak(Version::new(1, 33, 9)).text(MANIFEST));
        assert_eq!((pod::flag(&pod, EMULATED_VERSION), soaks_from(&pod)), (None, Some(OLD)));
    }

    #[test]
    fn a_manifest_in_any_layout_soaks_and_comes_back() {
        for text in [yaml(MANIFEST).to_string(), format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"))] {
            let soaking = soak(Version::new(1, 34, 3)).text(&text);
            assert_eq!(pod::flag(&yaml(&soaking), EMULATED_VERSION), Some("1.33"));
            assert_eq!(yaml(&Retag::back_to(OLD).text(&soaking)), yaml(MANIFEST));
        }
    }
}
