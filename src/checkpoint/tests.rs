use super::*;
use crate::model::progress::Hop;
use crate::model::step::Step;
use crate::model::version::Version;

fn subject(cluster: &str, minor: u64) -> Subject {
    Subject { cluster: cluster.into(), targets: vec![Version::new(1, minor, 4)] }
}

fn opened() -> Record {
    Record::Opened(Hop { run: "r".into(), from: Version::new(1, 32, 3), to: Version::new(1, 33, 4) })
}

fn written(records: &[Record]) -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plan.yaml.checkpoint");
    let checkpoint = Checkpoint::open(&path).unwrap();
    for record in records {
        checkpoint.append(&subject("a", 33), record).unwrap();
    }
    (directory, path)
}

fn refusal(path: &Path, subject: &Subject) -> String {
    Saved::read(path).and_then(|saved| saved.progress_of(subject)).unwrap_err().message
}

#[test]
fn a_file_cut_anywhere_opens_and_can_be_added_to() {
    let (_directory, path) = written(&[opened(), Record::Intent { node: None, step: Step::Advance }]);
    let whole = fs::read(&path).unwrap();
    for length in 0..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let checkpoint = Checkpoint::open(&path).unwrap();
        let progress = checkpoint.saved.progress_of(&subject("a", 33)).unwrap();
        assert!(progress.cluster.begun.is_empty());
        let next = if progress.hop.is_some() { Record::Closed } else { opened() };
        checkpoint.append(&subject("a", 33), &next).unwrap();
        assert_eq!(Saved::read(&path).unwrap().contents.progress.hop.is_some(), progress.hop.is_none());
    }
}

#[test]
fn other_damage_is_refused_and_left_alone() {
    let (_directory, path) = written(&[opened(), Record::Closed]);
    let whole = fs::read_to_string(&path).unwrap();
    for (text, cause) in [
        (whole.replace("opened", "opned"), "line 2 is damaged"),
        (whole.replace(r#"Checkpoint":1"#, r#"Checkpoint":99"#), "format 99"),
        ("version: 1.33.4".to_owned(), "not a kupgrade checkpoint"),
    ] {
        fs::write(&path, &text).unwrap();
        assert!(Checkpoint::open(&path).err().unwrap().to_string().contains(cause), "{cause}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn an_unfinished_run_belongs_to_its_cluster_and_its_target() {
    let (_directory, path) = written(&[opened()]);
    assert!(refusal(&path, &subject("b", 33)).contains("another cluster"));
    assert!(refusal(&path, &subject("a", 34)).contains("unfinished run to 1.33.4"));
}

#[test]
fn a_finished_run_makes_way_for_the_next_and_is_kept() {
    let (_directory, path) = written(&[opened(), Record::Closed]);
    let finished = fs::read(&path).unwrap();
    let checkpoint = Checkpoint::open(&path).unwrap();
    assert_eq!(checkpoint.saved.progress_of(&subject("a", 34)).unwrap(), Progress::default());
    checkpoint.append(&subject("a", 34), &opened()).unwrap();
    assert!(Saved::read(&path).unwrap().progress_of(&subject("a", 34)).unwrap().hop.is_some());
    assert_eq!(fs::read(path.with_added_extension("previous")).unwrap(), finished);
}

#[test]
fn one_process_holds_it_and_an_unused_one_leaves_no_file() {
    let (_directory, path) = written(&[]);
    assert!(!path.exists());
    let _held = Checkpoint::open(&path).unwrap();
    assert!(matches!(Checkpoint::open(&path), Err(CheckpointError::InUse(_))));
}
