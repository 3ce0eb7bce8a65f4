//! The simulated Lease, and the pages of the cluster's copy of the journal.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::simulator::Sim;
use crate::model::k8s::{Holder, LeaseRecord};
use crate::ports::{Answer, Fault, Page, Store, StoreView};

#[async_trait(?Send)]
impl StoreView for Sim {
    async fn lease(&self) -> Answer<Option<LeaseRecord>> {
        self.api_read(|sim| Ok(sim.api()?.lease.clone())).await
    }

    async fn pages(&self) -> Answer<BTreeMap<usize, Page>> {
        self.api_read(|sim| Ok(sim.api()?.pages.clone())).await
    }
}

#[async_trait(?Send)]
impl Store for Sim {
    async fn write_lease(&self, holder: &Holder, stamp: Option<&str>) -> Answer<String> {
        self.api_write(|sim| {
            unchanged(sim.api()?.lease.as_ref().map(|lease| &lease.stamp), stamp)?;
            let stamp = sim.serial().to_string();
            sim.lease = Some(LeaseRecord { holder: holder.clone(), stamp: stamp.clone() });
            Ok(stamp)
        })
        .await
    }

    async fn delete_lease(&self, stamp: &str) -> Answer {
        self.api_write(|sim| {
            unchanged(sim.api()?.lease.as_ref().map(|lease| &lease.stamp), Some(stamp))?;
            sim.lease = None;
            Ok(())
        })
        .await
    }

    async fn write_page(&self, number: usize, bytes: &[u8], stamp: Option<&str>) -> Answer<String> {
        self.api_write(|sim| {
            unchanged(sim.api()?.pages.get(&number).map(|page| &page.stamp), stamp)?;
            let stamp = sim.serial().to_string();
            sim.pages.insert(number, Page { bytes: bytes.to_vec(), stamp: stamp.clone() });
            Ok(stamp)
        })
        .await
    }

    async fn erase_pages(&self) -> Answer {
        self.api_write(|sim| sim.api().map(|sim| drop(sim.pages.remove(&0)))).await?;
        self.api_write(|sim| sim.api().map(|sim| sim.pages.clear())).await
    }
}

fn unchanged(live: Option<&String>, expected: Option<&str>) -> Answer {
    if live.map(String::as_str) == expected { Ok(()) } else { Err(Fault::Unknown("it has changed".to_owned())) }
}
