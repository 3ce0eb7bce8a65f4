use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::copy::PAGE;
use super::*;
use crate::model::k8s::{Holder, LeaseRecord};
use crate::model::upgrade::{ClusterStep, Hop, Progress, Record, Step, Subject, Version};
use crate::ports::{Answer, Clock, Disk, Fault, Page, Store, StoreView};

struct Epoch;

impl Clock for Epoch {
    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }
}

/// Pages, of which only so many may be written.
#[derive(Default)]
struct Shelf {
    pages: RefCell<BTreeMap<usize, Page>>,
    writes: Cell<usize>,
    last_write: Cell<Option<usize>>,
}

#[async_trait(?Send)]
impl StoreView for Shelf {
    async fn lease(&self) -> Answer<Option<LeaseRecord>> {
        unreachable!()
    }

    async fn pages(&self) -> Answer<BTreeMap<usize, Page>> {
        Ok(self.pages.borrow().clone())
    }
}

#[async_trait(?Send)]
impl Store for Shelf {
    async fn write_lease(&self, _: &Holder, _: Option<&str>) -> Answer<String> {
        unreachable!()
    }

    async fn delete_lease(&self, _: &str) -> Answer {
        unreachable!()
    }

    async fn write_page(&self, number: usize, bytes: &[u8], stamp: Option<&str>) -> Answer<String> {
        assert!(bytes.len() <= PAGE);
        let mut pages = self.pages.borrow_mut();
        if pages.get(&number).map(|page| page.stamp.as_str()) != stamp {
            return Err(Fault::Unknown("conflict".into()));
        }
        let write = self.writes.replace(self.writes.get() + 1);
        pages.insert(number, Page { bytes: bytes.to_vec(), stamp: write.to_string() });
        if self.last_write.get() == Some(write) { Err(Fault::Unknown("lost".into())) } else { Ok(write.to_string()) }
    }

    async fn erase_pages(&self) -> Answer {
        self.pages.borrow_mut().clear();
        Ok(())
    }
}

impl Shelf {
    fn copy(&self) -> ClusterCopy {
        ClusterCopy::of(self.pages.borrow().clone())
    }
}

fn subject(cluster: &str, minor: u64) -> Subject {
    Subject { cluster: cluster.into(), targets: vec![Version::new(1, minor, 4)] }
}

fn opened() -> Record {
    Record::Opened(Hop { run: "r".into(), from: Version::new(1, 32, 3), to: Version::new(1, 33, 4), ..Hop::default() })
}

fn intent(step: Step) -> Record {
    Record::Intent { node: None, step }
}

fn long(length: usize) -> Record {
    Record::Failed { node: None, step: Step::Advance, error: "x".repeat(length) }
}

fn journal<'a>(file: &'a CheckpointFile, minor: u64, copy: &ClusterCopy) -> Journal<'a> {
    let saved = Checkpoint::parse("test", file.read().unwrap()).unwrap().or_copy(copy, "a").unwrap();
    Journal::open(file, &Epoch, subject("a", minor), saved, copy).unwrap()
}

fn written(records: &[Record]) -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plan.yaml.checkpoint");
    append(&path, 33, records);
    (directory, path)
}

fn append(path: &Path, minor: u64, records: &[Record]) {
    let file = CheckpointFile::open(path).unwrap();
    let journal = journal(&file, minor, &ClusterCopy::default());
    records.iter().for_each(|record| journal.record(record.clone()).unwrap());
}

async fn shared(records: &[Record]) -> (Shelf, Vec<u8>) {
    let (shelf, (_directory, path)) = (Shelf::default(), written(records));
    journal(&CheckpointFile::open(&path).unwrap(), 33, &shelf.copy()).share(&shelf).await.unwrap();
    (shelf, fs::read(path).unwrap())
}

#[test]
fn a_file_cut_anywhere_opens_and_can_be_added_to() {
    let (_directory, path) = written(&[opened(), intent(Step::Advance)]);
    let whole = fs::read(&path).unwrap();
    for length in 0..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let progress = read(&path).unwrap().progress;
        assert!(progress.cluster.begun.is_empty());
        append(&path, 33, &[if progress.hop.is_some() { Record::Closed } else { opened() }]);
        assert_eq!(read(&path).unwrap().progress.hop.is_some(), progress.hop.is_none());
    }
}

#[test]
fn other_damage_is_refused() {
    let (_directory, path) = written(&[opened(), Record::Closed]);
    let whole = fs::read_to_string(&path).unwrap();
    for (text, cause) in [
        (whole.replace("opened", "opned"), "line 2 is damaged"),
        (whole.replace(r#""run":"r""#, r#""run":"../..""#), "its run ID"),
        (whole.replace(r#"Checkpoint":1"#, r#"Checkpoint":99"#), "format 99"),
        ("version: 1.33.4".to_owned(), "not a kupgrade checkpoint"),
    ] {
        fs::write(&path, &text).unwrap();
        assert!(read(&path).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn an_unfinished_run_belongs_to_its_cluster_and_its_target() {
    let (_directory, path) = written(&[opened()]);
    let elsewhere = read(&path).unwrap().or_copy(&ClusterCopy::default(), "b");
    assert!(elsewhere.unwrap_err().to_string().contains("another cluster"));
    let further = read(&path).unwrap().progress_of(&subject("a", 34));
    assert!(further.unwrap_err().to_string().contains("unfinished run to 1.33.4"));
}

#[test]
fn a_finished_run_makes_way_for_the_next_and_is_kept() {
    let (_directory, path) = written(&[opened(), Record::Closed]);
    let finished = fs::read(&path).unwrap();
    assert_eq!(read(&path).unwrap().progress_of(&subject("a", 34)).unwrap(), Progress::default());
    append(&path, 34, &[opened()]);
    assert!(read(&path).unwrap().progress_of(&subject("a", 34)).unwrap().hop.is_some());
    assert_eq!(fs::read(path.with_added_extension("previous")).unwrap(), finished);
}

#[test]
fn one_process_holds_it_and_an_unused_one_leaves_no_file() {
    let (_directory, path) = written(&[]);
    assert!(!path.exists());
    let held = CheckpointFile::open(&path).unwrap();
    assert_eq!((held.is_anothers(), CheckpointFile::open(&path).unwrap().is_anothers()), (false, true));
}

#[test]
fn a_copy_of_a_file_has_another_fingerprint() {
    let (directory, path) = written(&[opened()]);
    let fingerprint = |path: &Path| CheckpointFile::open(path).unwrap().fingerprint().unwrap();
    fs::copy(&path, directory.path().join("copy")).unwrap();
    assert_eq!(fingerprint(&path), fingerprint(&path));
    assert_ne!(fingerprint(&path), fingerprint(&directory.path().join("copy")));
}

#[test]
fn a_run_that_is_taken_over_no_longer_reaches_the_file() {
    let (_directory, path) = written(&[opened()]);
    let stuck = CheckpointFile::open(&path).unwrap();
    let stuck = journal(&stuck, 33, &ClusterCopy::default());
    append(&path, 33, &[intent(Step::Snapshot)]);
    stuck.record(intent(Step::Verify)).unwrap();
    assert_eq!(read(&path).unwrap().progress.cluster.begun, [ClusterStep::Snapshot].into());
}

#[test]
fn a_record_that_is_out_of_order_does_not_stay_in_the_file() {
    let (_directory, path) = written(&[opened()]);
    let file = CheckpointFile::open(&path).unwrap();
    let journal = journal(&file, 33, &ClusterCopy::default());
    journal.record(opened()).unwrap_err();
    journal.record(Record::Closed).unwrap();
    assert!(read(&path).unwrap().progress.last.is_some());
}

#[tokio::test]
async fn the_copy_outranks_any_file_that_does_not_hold_all_of_it() {
    let (shelf, theirs) = shared(&[opened(), intent(Step::Snapshot)]).await;
    for (own, wins, is_kept) in [
        (vec![], false, false),
        (vec![opened()], false, false),
        (vec![opened(), intent(Step::Verify)], false, true),
        (vec![opened(), intent(Step::Snapshot), intent(Step::Advance)], true, false),
    ] {
        let (_directory, path) = written(&own);
        let before = fs::read(&path).unwrap_or_default();
        journal(&CheckpointFile::open(&path).unwrap(), 33, &shelf.copy());
        assert_eq!(&fs::read(&path).unwrap(), if wins { &before } else { &theirs });
        assert_eq!(fs::read(path.with_added_extension("previous")).ok(), is_kept.then_some(before));
    }
}

#[tokio::test]
async fn a_copy_that_is_cut_short_is_a_journal_that_once_was_and_then_catches_up() {
    for last_write in 0..8 {
        let (shelf, (_directory, path)) = (Shelf::default(), written(&[opened(), long(PAGE), long(PAGE)]));
        shelf.last_write.set(Some(last_write));
        let file = CheckpointFile::open(&path).unwrap();
        let journal = journal(&file, 33, &shelf.copy());
        let mut before = Vec::new();
        for record in [long(1), long(3 * PAGE), intent(Step::Verify)] {
            journal.record(record).unwrap();
            let whole = fs::read(&path).unwrap();
            if journal.share(&shelf).await.is_err() {
                assert!([&before[..], &whole[..]].contains(&shelf.copy().lines()), "{last_write}");
                journal.share(&shelf).await.unwrap();
            }
            assert!(shelf.copy().lines() == whole);
            before = whole;
        }
    }
}

#[tokio::test]
async fn a_run_does_not_write_over_anothers_records() {
    let (shelf, _) = shared(&[opened()]).await;
    let (one, other) = (written(&[]), written(&[]));
    let (one, other) = (CheckpointFile::open(&one.1).unwrap(), CheckpointFile::open(&other.1).unwrap());
    let (old, new) = (journal(&one, 33, &shelf.copy()), journal(&other, 33, &shelf.copy()));
    new.record(intent(Step::Snapshot)).unwrap();
    new.share(&shelf).await.unwrap();
    old.record(intent(Step::Verify)).unwrap();
    old.share(&shelf).await.unwrap_err();
    assert!(matches!(old.share(&shelf).await, Err(Fault::Refused(_))));
    assert_eq!(shelf.copy().lines(), other.read().unwrap());
}

#[tokio::test]
async fn a_copy_that_has_lost_a_page_is_refused() {
    let (shelf, _) = shared(&[opened(), long(3 * PAGE)]).await;
    shelf.pages.borrow_mut().remove(&1);
    assert!(Checkpoint::default().or_copy(&shelf.copy(), "a").unwrap_err().to_string().contains("lost a page"));
}
