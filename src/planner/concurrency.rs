//! How many of a pool's nodes may be upgraded together.

use std::collections::BTreeMap;

use super::target::Target;
use crate::model::upgrade::Strategy;
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concurrency {
    pub unavailable: usize,
    pub surge: usize,
}

impl Concurrency {
    pub const ONE: Self = Self { unavailable: 1, surge: 1 };

    pub fn of(self, strategy: Strategy) -> usize {
        if strategy == Strategy::NewMachine { self.surge } else { self.unavailable }
    }
}

/// By pool. A percentage is of all the pool's workers, whether or not they are due.
pub fn by_pool(plan: &Plan, targets: &[Target]) -> BTreeMap<Option<String>, Concurrency> {
    let mut sizes: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    let workers = targets.iter().filter(|target| !target.is_control_plane());
    workers.for_each(|target| *sizes.entry(target.pool()).or_default() += 1);
    let concurrency = |(pool, size): (Option<&str>, usize)| {
        let settings = plan.settings_of(pool);
        let concurrency = Concurrency {
            unavailable: settings.max_unavailable.of(size).min(size),
            surge: settings.max_surge.of(size).min(size),
        };
        (pool.map(str::to_owned), concurrency)
    };
    sizes.into_iter().map(concurrency).collect()
}
