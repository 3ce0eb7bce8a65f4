//! All of a cluster's pods, indexed so that no question takes a walk through them.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::rc::Rc;

use super::pod::{Pod, WorkloadId};

#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// By `namespace/name`.
    all: HashMap<Rc<str>, Rc<Pod>>,
    by_namespace: Index<String>,
    by_node: Index<String>,
    by_workload: Index<WorkloadId>,
    dns_servers: usize,
}

impl Pods {
    pub fn insert(&mut self, mut pod: Pod) {
        let object: Rc<str> = pod.object().into();
        // Replicas share what they have in common, which is most of their size.
        if let Some(sibling) = pod.workload.as_ref().and_then(|id| self.by_workload.pods(id).next()) {
            share(&mut pod.labels, &sibling.labels);
            share(&mut pod.requirements, &sibling.requirements);
        }
        self.take(&object);
        let pod = Rc::new(pod);
        self.dns_servers += usize::from(pod.serves_dns());
        self.by_namespace.add(Some(&pod.namespace), &object, &pod);
        self.by_node.add(pod.node.as_ref(), &object, &pod);
        self.by_workload.add(pod.workload.as_ref(), &object, &pod);
        self.all.insert(object, pod);
    }

    pub fn remove(&mut self, object: &str) -> Option<Pod> {
        self.take(object).map(Rc::unwrap_or_clone)
    }

    fn take(&mut self, object: &str) -> Option<Rc<Pod>> {
        let pod = self.all.remove(object)?;
        self.dns_servers -= usize::from(pod.serves_dns());
        self.by_namespace.strike(Some(&pod.namespace), object);
        self.by_node.strike(pod.node.as_ref(), object);
        self.by_workload.strike(pod.workload.as_ref(), object);
        Some(pod)
    }

    pub fn get(&self, object: &str) -> Option<&Pod> {
        self.all.get(object).map(Rc::as_ref)
    }

    /// That very pod as it is now, and not another by its name.
    pub fn live(&self, pod: &Pod) -> Option<&Pod> {
        self.get(&pod.object()).filter(|live| live.uid == pod.uid)
    }

    pub fn count_on(&self, node: &str) -> usize {
        self.by_node.0.get(node).map_or(0, |group| group.pods.len())
    }

    pub fn serving(&self, workload: &WorkloadId) -> usize {
        self.by_workload.0.get(workload).map_or(0, |group| group.serving)
    }

    pub fn serve_dns(&self) -> bool {
        self.dns_servers > 0
    }

    pub fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.by_namespace.pods(namespace)
    }

    pub fn on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.by_node.pods(node)
    }

    pub fn of<'a>(&'a self, workload: &WorkloadId) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.by_workload.pods(workload)
    }

    /// Every controller that has a pod, whether or not kupgrade knows its kind, in no order.
    pub fn workloads(&self) -> impl Iterator<Item = &WorkloadId> {
        self.by_workload.0.keys()
    }
}

fn share<T: Eq>(own: &mut Rc<T>, other: &Rc<T>) {
    if own == other {
        own.clone_from(other);
    }
}

#[derive(Clone, Debug)]
struct Index<K>(HashMap<K, Group>);

#[derive(Clone, Debug, Default)]
struct Group {
    pods: BTreeMap<Rc<str>, Rc<Pod>>,
    serving: usize,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash> Index<K> {
    fn add(&mut self, key: Option<&K>, object: &Rc<str>, pod: &Rc<Pod>) {
        let Some(key) = key else { return };
        let group = self.0.entry(key.clone()).or_default();
        group.serving += usize::from(pod.serves());
        group.pods.insert(object.clone(), pod.clone());
    }

    fn strike(&mut self, key: Option<&K>, object: &str) {
        let Some((key, group)) = key.and_then(|key| Some((key, self.0.get_mut(key)?))) else { return };
        group.serving -= usize::from(group.pods.remove(object).is_some_and(|pod| pod.serves()));
        if group.pods.is_empty() {
            self.0.remove(key);
        }
    }

    fn pods<'a, Q>(&'a self, key: &Q) -> impl Iterator<Item = &'a Pod> + use<'a, K, Q>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ?Sized,
    {
        self.0.get(key).into_iter().flat_map(|group| group.pods.values().map(Rc::as_ref))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_ready_pod_behind_the_dns_service_serves_dns() {
        let labels = Rc::new([("k8s-app".to_owned(), "kube-dns".to_owned())].into());
        let dns = Pod { namespace: "kube-system".into(), name: "dns".into(), labels, ready: true, ..Pod::default() };
        let mut pods = Pods::default();
        pods.insert(Pod { namespace: "shop".into(), ..dns.clone() });
        pods.insert(Pod { name: "other".into(), labels: Rc::default(), ..dns.clone() });
        assert!(!pods.serve_dns());
        for (pod, serves) in [
            (dns.clone(), true),
            (Pod { ready: false, ..dns.clone() }, false),
            (dns.clone(), true),
            (Pod { terminating: true, ..dns.clone() }, false),
            (dns.clone(), true),
        ] {
            pods.insert(pod);
            assert_eq!(pods.serve_dns(), serves);
        }
        pods.remove(&dns.object());
        assert!(!pods.serve_dns());
    }
}
