use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::files::{Limits, list};
use super::*;
use crate::model::output::Event;
use crate::ports::Events;

#[derive(Default)]
struct Told(std::cell::RefCell<Vec<Event>>);

impl Events for Told {
    fn emit(&self, event: Event) {
        self.0.borrow_mut().push(event);
    }
}

fn texts(reader: &mut Reader) -> Vec<String> {
    std::iter::from_fn(|| reader.next_entries().unwrap()).flatten().map(|entry| entry.text).collect()
}

fn read(directory: &Path) -> Vec<String> {
    texts(&mut Reader::open(directory, false).unwrap().unwrap())
}

#[test]
fn a_log_is_private_and_holds_no_secret() {
    let state = tempfile::tempdir().unwrap();
    let directory = directory(state.path(), "plan.yaml".as_ref());
    let log = Log::new(Some(directory.clone()), "apply");
    log.hide(Some("open sesame"));
    let mut command = Transcript::new(&log, Kind::Command, Some("w1"), "curl https://me:pw@mirror/");
    command.lines("it is open sesame\r\nabcdef.0123456789abcdef");
    command.lines("-----BEGIN EC PRIVATE KEY-----\nsesame12\n-----END EC PRIVATE KEY-----");
    command.end("open sesame");
    let file = &list(&directory)[0];
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), mode(file)), (0o700, 0o600));
    assert_eq!(read(&directory)[1..4], ["curl https://(hidden)@mirror/", "it is (hidden)", "abcdef.(hidden)"]);
    assert!(!fs::read_to_string(file).unwrap().contains("sesame"));
}

#[test]
fn a_flood_keeps_its_first_lines_and_its_last_and_old_files_make_room() {
    let state = tempfile::tempdir().unwrap();
    let directory = directory(state.path(), "plan.yaml".as_ref());
    let limits = Limits { file: 100_000, total: 600_000 };
    let log = Log::with_limits(Some(directory.clone()), "apply", limits);
    LoggedEvents { log: &log, events: &Told::default() }.begin_run("one");
    for _ in 0..8 {
        let mut command = Transcript::new(&log, Kind::Command, None, "seq");
        (1..=5000).for_each(|number| drop(command.line(&number.to_string())));
    }
    let size: u64 = list(&directory).iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    assert!(size <= limits.total + 1000 && size > limits.total / 2, "{size}");
    assert!(read(&directory).join(" ").contains("1999 2000 (2800 lines are left out) 4801 4802"));
}

#[test]
fn the_last_run_is_read_with_all_its_commands_and_followed_to_its_end() {
    let state = tempfile::tempdir().unwrap();
    let directory = directory(state.path(), "plan.yaml".as_ref());
    assert!(Reader::open(&directory, false).unwrap().is_none());
    let command = |name: &str, run: Option<&str>| {
        let log = Log::new(Some(directory.clone()), name);
        run.iter().for_each(|run| LoggedEvents { log: &log, events: &Told::default() }.begin_run(run));
        log.write(Entry::new(Kind::Message, "."));
        log
    };
    for (name, run) in [("earlier", Some("1")), ("first", Some("2")), ("blocked", None)] {
        command(name, run);
    }
    let (running, mut reader) = (command("resumed", Some("2")), Reader::open(&directory, false).unwrap().unwrap());
    assert_eq!(texts(&mut reader).join(" "), "first 2 . blocked . resumed 2 .");
    running.write(Entry::new(Kind::Message, "more"));
    assert_eq!((texts(&mut reader), reader.is_being_written()), (vec!["more".to_owned()], true));
}

#[test]
fn a_log_that_cannot_be_written_is_told_of_once() {
    let (log, told) = (Log::new(Some("/dev/null/logs".into()), "apply"), Told::default());
    for _ in 0..2 {
        LoggedEvents { log: &log, events: &told }.emit(Event::Vanished { node: "w1".into() });
    }
    let told = told.0.take();
    assert!(told.len() == 3 && matches!(&told[0], Event::Notice { message, .. } if message.contains("with no log")));
}
