//! How many of a pool's nodes may have their turns together.

use std::collections::BTreeMap;

use super::Target;
use crate::model::step::Way;
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    pub unavailable: usize,
    pub surge: usize,
}

impl Width {
    pub const ONE: Self = Self { unavailable: 1, surge: 1 };

    pub fn of(self, way: Way) -> usize {
        if way == Way::Successor { self.surge } else { self.unavailable }
    }
}

/// By pool. A percentage is of all the pool's workers, whether or not they are due.
pub fn widths(plan: &Plan, targets: &[Target]) -> BTreeMap<Option<String>, Width> {
    let mut sizes: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    targets
        .iter()
        .filter(|target| !target.is_control_plane())
        .for_each(|target| *sizes.entry(target.pool()).or_default() += 1);
    let width = |(pool, size): (Option<&str>, usize)| {
        let settings = plan.settings_of(pool);
        let width = Width {
            unavailable: settings.max_unavailable.of(size).min(size),
            surge: settings.max_surge.of(size).min(size),
        };
        (pool.map(str::to_owned), width)
    };
    sizes.into_iter().map(width).collect()
}
