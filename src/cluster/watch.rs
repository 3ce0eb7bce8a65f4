//! One paged list and one watch for each kind, trimmed into a [`ClusterState`] as they arrive.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::mem;

use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::client::{ApiClient, READ_LIMIT};
use super::convert;
use crate::model::k8s::ClusterState;
use crate::ports::{Answer, Fault};

const RETRY_PAUSE: Duration = Duration::from_millis(300);
const STALE: Duration = Duration::from_secs(3);
/// Longer than a connection takes to time out.
const RECOVERED: Duration = Duration::from_secs(6);

/// How objects of one kind are kept.
trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {
    fn put(self, state: &mut ClusterState);
    fn forget(self, state: &mut ClusterState);
    /// Replaces all of this kind with those in `listed`.
    fn adopt(state: &mut ClusterState, listed: ClusterState);
}

#[derive(Default)]
struct Shared {
    state: Rc<ClusterState>,
    unlisted: usize,
    /// For each kind whose watch is failing: since when, when last, and how.
    failing: BTreeMap<String, (Instant, Instant, Fault)>,
}

pub struct Watches {
    shared: Rc<RefCell<Shared>>,
    tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(api: &Rc<ApiClient>) -> Self {
        let mut watches = Self { shared: Rc::default(), tasks: JoinSet::new() };
        watches.follow::<core::Node>(api);
        watches.follow::<core::Pod>(api);
        watches.follow::<PodDisruptionBudget>(api);
        watches.follow::<Deployment>(api);
        watches.follow::<StatefulSet>(api);
        watches.follow::<DaemonSet>(api);
        watches.follow::<ReplicaSet>(api);
        watches
    }

    pub fn state(&self) -> Answer<Rc<ClusterState>> {
        let shared = self.shared.borrow();
        // A watch that is back says nothing until something changes, so silence counts as health.
        let stale = shared
            .failing
            .values()
            .find(|(since, last, _)| last.elapsed() < RECOVERED && (shared.unlisted > 0 || *last - *since > STALE));
        match stale {
            Some((_, _, fault)) => Err(fault.clone()),
            None if shared.unlisted > 0 => Err(Fault::Unknown("still listing the cluster's objects".to_owned())),
            None => Ok(shared.state.clone()),
        }
    }

    fn follow<K: Kind>(&mut self, api: &Rc<ApiClient>) {
        self.shared.borrow_mut().unlisted += 1;
        self.tasks.spawn_local(follow::<K>(api.clone(), self.shared.clone()));
    }
}

async fn follow<K: Kind>(api: Rc<ApiClient>, shared: Rc<RefCell<Shared>>) {
    let config = watcher::Config::default().timeout(READ_LIMIT.as_secs() as u32 * 2 / 3);
    let watch = || watcher::watcher(Api::<K>::all(api.client()), config.clone()).boxed();
    let mut events = watch();
    let (mut listing, mut listed) = (ClusterState::default(), false);
    while let Some(event) = events.next().await {
        let failing = shared.borrow_mut().failing.remove(&*K::kind(&()));
        match event {
            Ok(Event::Init) => {
                listing = ClusterState::default();
                // A list that is about to be tried has shown nothing yet.
                shared.borrow_mut().failing.extend(failing.map(|failing| (K::kind(&()).into_owned(), failing)));
            }
            Ok(Event::InitApply(object)) => object.put(&mut listing),
            // A new list stands in for the old one whole: deletions in the gap are never reported.
            Ok(Event::InitDone) => {
                let mut shared = shared.borrow_mut();
                K::adopt(Rc::make_mut(&mut shared.state), mem::take(&mut listing));
                shared.unlisted -= usize::from(!mem::replace(&mut listed, true));
            }
            Ok(Event::Apply(object)) => object.put(Rc::make_mut(&mut shared.borrow_mut().state)),
            Ok(Event::Delete(object)) => object.forget(Rc::make_mut(&mut shared.borrow_mut().state)),
            Err(error) => {
                let fault = match &error {
                    watcher::Error::InitialListFailed(error) => api.fault(error),
                    _ => Fault::Unknown(format!("the watch of each {} is failing", K::kind(&()))),
                };
                let since = failing
                    .filter(|(_, last, _)| last.elapsed() < RECOVERED)
                    .map_or_else(Instant::now, |(since, ..)| since);
                shared.borrow_mut().failing.insert(K::kind(&()).into_owned(), (since, Instant::now(), fault));
                sleep(RETRY_PAUSE).await;
                if let watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) = &error
                    && api.refresh_after(error).await
                {
                    events = watch();
                }
            }
        }
    }
}

fn object(resource: &impl ResourceExt) -> String {
    format!("{}/{}", resource.namespace().unwrap_or_default(), resource.name_any())
}

impl Kind for core::Node {
    fn put(self, state: &mut ClusterState) {
        state.nodes.insert(self.name_any(), convert::node(self));
    }

    fn forget(self, state: &mut ClusterState) {
        state.nodes.remove(&self.name_any());
    }

    fn adopt(state: &mut ClusterState, listed: ClusterState) {
        state.nodes = listed.nodes;
    }
}

impl Kind for core::Pod {
    fn put(self, state: &mut ClusterState) {
        state.pods.insert(convert::pod(self));
    }

    fn forget(self, state: &mut ClusterState) {
        state.pods.remove(&object(&self));
    }

    fn adopt(state: &mut ClusterState, listed: ClusterState) {
        state.pods = listed.pods;
    }
}

impl Kind for PodDisruptionBudget {
    fn put(self, state: &mut ClusterState) {
        state.budgets.insert(object(&self), convert::budget(self));
    }

    fn forget(self, state: &mut ClusterState) {
        state.budgets.remove(&object(&self));
    }

    fn adopt(state: &mut ClusterState, listed: ClusterState) {
        state.budgets = listed.budgets;
    }
}

macro_rules! workload_kinds {
    ($($kind:ident $convert:ident),*) => {$(
        impl Kind for $kind {
            fn put(self, state: &mut ClusterState) {
                state.workloads.extend(convert::$convert(self).map(|workload| (workload.id.clone(), workload)));
            }

            fn forget(self, state: &mut ClusterState) {
                state.workloads.remove(&convert::workload_id(stringify!($kind), &self.metadata));
            }

            fn adopt(state: &mut ClusterState, listed: ClusterState) {
                state.workloads.retain(|id, _| id.kind() != stringify!($kind));
                state.workloads.extend(listed.workloads);
            }
        }
    )*};
}
workload_kinds!(Deployment deployment, StatefulSet stateful_set, DaemonSet daemon_set, ReplicaSet replica_set);
