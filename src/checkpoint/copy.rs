//! The cluster's copy of the journal: the same bytes, in pages. Only the last page is ever
//! rewritten, so a write costs the same however long the journal grows.

use std::collections::BTreeMap;

use crate::ports::{Answer, Fault, Page, Store};

pub(super) const PAGE: usize = 64 << 10;

/// The copy as it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterCopy {
    lines: Vec<u8>,
    /// Whether a page is missing between others. No write leaves it so.
    pub(super) has_gap: bool,
    stamps: BTreeMap<usize, String>,
}

impl ClusterCopy {
    /// It ends at the first page that is missing or has room left, and there at the last whole line.
    pub fn of(pages: BTreeMap<usize, Page>) -> Self {
        let mut copy = Self::default();
        for (number, page) in pages {
            if copy.lines.len() == number.saturating_mul(PAGE) {
                copy.lines.extend(page.bytes);
            } else {
                copy.has_gap |= !copy.lines.is_empty();
            }
            copy.stamps.insert(number, page.stamp);
        }
        copy.lines.truncate(copy.lines.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        copy
    }

    pub fn lines(&self) -> &[u8] {
        &self.lines
    }

    pub fn has_pages(&self) -> bool {
        !self.stamps.is_empty()
    }
}

/// Keeps the copy up with the journal.
pub(super) struct Copyist {
    /// How much of the journal the cluster has. With none, whatever pages it has are in the way.
    length: usize,
    stamps: BTreeMap<usize, String>,
    /// Whether a write may or may not have happened.
    in_doubt: bool,
}

impl Copyist {
    pub fn new(copy: &ClusterCopy, journal: &[u8]) -> Self {
        let length = if journal.starts_with(&copy.lines) { copy.lines.len() } else { 0 };
        Self { length, stamps: copy.stamps.clone(), in_doubt: false }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// `journal(start)` gives the journal from there to its end.
    pub async fn catch_up(&mut self, store: &dyn Store, journal: impl Fn(usize) -> Vec<u8>) -> Answer {
        if self.in_doubt {
            let (copy, own) = (ClusterCopy::of(store.pages().await?), journal(0));
            if self.length > 0 && !own.starts_with(&copy.lines) {
                return Err(Fault::Refused("another run has written to the cluster's copy of the checkpoint".into()));
            }
            *self = Self::new(&copy, &own);
        }
        // The future may be dropped at any await from here on.
        self.in_doubt = true;
        let first = self.length / PAGE;
        let tail = journal(first * PAGE);
        let mut pages: Vec<(usize, &[u8])> = (first..).zip(tail.chunks(PAGE)).collect();
        if self.length == 0 {
            if !self.stamps.is_empty() {
                store.erase_pages().await?;
                self.stamps.clear();
            }
            // Half of a journal would pass for a run that had stopped there, so the first page goes last.
            pages.reverse();
        }
        for (number, bytes) in pages {
            let stamp = store.write_page(number, bytes, self.stamps.get(&number).map(String::as_str)).await?;
            self.stamps.insert(number, stamp);
        }
        (self.length, self.in_doubt) = (first * PAGE + tail.len(), false);
        Ok(())
    }
}
