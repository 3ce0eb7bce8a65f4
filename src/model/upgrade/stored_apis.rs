//! The removed APIs that manifests stored in the cluster are written in.

use serde::Deserialize;
use serde_json::Value;

use super::minors::RemovedApi;
use super::version::Version;

#[derive(Clone, Debug, Default)]
pub struct StoredApis {
    pub uses: Vec<StoredApi>,
    /// What has not been checked, and why.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredApi {
    pub place: Place,
    pub api: RemovedApi,
    /// Of the object that the manifest describes.
    pub name: String,
}

/// With a `namespace/name`, or a name alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    HelmRelease(String),
    LastApplied(String),
    /// An object that has no later version.
    Object(String),
}

impl StoredApi {
    /// Those of a text's manifests that `to` no longer serves. One that is not YAML hides no other.
    pub fn all_in(manifests: &str, place: &Place, to: Version) -> Vec<Self> {
        let may_have_one = |text: &&str| to.removed_apis().any(|api| text.contains(api.api_version));
        let read = |text: &str| Value::deserialize(serde_yaml::Deserializer::from_str(text).next()?).ok();
        let documents: Vec<Value> = manifests.split("\n---").filter(may_have_one).filter_map(read).collect();
        let objects = documents.iter().flat_map(|own| own["items"].as_array().into_iter().flatten().chain([own]));
        let of = |object: &Value| {
            let api =
                to.removed_apis().find(|api| object["apiVersion"] == api.api_version && object["kind"] == api.kind)?;
            Some(Self {
                place: place.clone(),
                api,
                name: object["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
            })
        };
        objects.filter_map(of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_s_own_api_counts() {
        let manifests = "---
# Source: chart/templates/job.yaml
apiVersion: \"batch/v1beta1\"
kind: CronJob
metadata: {name: nightly}
---
apiVersion: v1
kind: ConfigMap
data:
  example: |
    ---
    apiVersion: policy/v1beta1
    kind: PodDisruptionBudget
--- # not YAML
{apiVersion: batch/v1beta1
---
{apiVersion: v1, kind: List, items: [{apiVersion: autoscaling/v2beta2, kind: HorizontalPodAutoscaler, metadata: {name: web}}]}";
        let names = |minor| {
            let found = StoredApi::all_in(manifests, &Place::HelmRelease("shop/web".into()), Version::new(1, minor, 3));
            found.into_iter().map(|own| format!("{} {}", own.name, own.api.removed_in)).collect::<Vec<_>>()
        };
        assert_eq!(names(25), ["nightly 1.25.0"]);
        assert_eq!(names(26), ["nightly 1.25.0", "web 1.26.0"]);
    }
}
