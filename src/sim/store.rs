//! The simulated Lease, and the pages of the cluster's copy of the journal.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::simulator::Sim;
use crate::model::claim::{Claim, Holder};
use crate::world::{Answer, Fault, Page, Store, StoreView};

#[async_trait(?Send)]
impl StoreView for Sim {
    async fn claim(&self) -> Answer<Option<Claim>> {
        self.api_read(|universe| Ok(universe.api()?.claim.clone())).await
    }

    async fn pages(&self) -> Answer<BTreeMap<usize, Page>> {
        self.api_read(|universe| Ok(universe.api()?.pages.clone())).await
    }
}

#[async_trait(?Send)]
impl Store for Sim {
    async fn write_claim(&self, holder: &Holder, stamp: Option<&str>) -> Answer<String> {
        self.api_write(|universe| {
            unchanged(universe.api()?.claim.as_ref().map(|claim| &claim.stamp), stamp)?;
            let stamp = universe.serial().to_string();
            universe.claim = Some(Claim { holder: holder.clone(), stamp: stamp.clone() });
            Ok(stamp)
        })
        .await
    }

    async fn delete_claim(&self, stamp: &str) -> Answer {
        self.api_write(|universe| {
            unchanged(universe.api()?.claim.as_ref().map(|claim| &claim.stamp), Some(stamp))?;
            universe.claim = None;
            Ok(())
        })
        .await
    }

    async fn write_page(&self, number: usize, bytes: &[u8], stamp: Option<&str>) -> Answer<String> {
        self.api_write(|universe| {
            unchanged(universe.api()?.pages.get(&number).map(|page| &page.stamp), stamp)?;
            let stamp = universe.serial().to_string();
            universe.pages.insert(number, Page { bytes: bytes.to_vec(), stamp: stamp.clone() });
            Ok(stamp)
        })
        .await
    }

    async fn erase_pages(&self) -> Answer {
        self.api_write(|universe| universe.api().map(|universe| drop(universe.pages.remove(&0)))).await?;
        self.api_write(|universe| universe.api().map(|universe| universe.pages.clear())).await
    }
}

fn unchanged(live: Option<&String>, expected: Option<&str>) -> Answer {
    if live.map(String::as_str) == expected { Ok(()) } else { Err(Fault::Unknown("it has changed".to_owned())) }
}
