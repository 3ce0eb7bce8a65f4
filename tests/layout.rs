//! The rules of the source's layout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Imports point down this list. What it leaves out of a directory comes after what it names there.
#[rustfmt::skip]
const ORDER: [&str; 20] = [
    "cli", "ui", "sim", "cluster", "machine",
    "engine::commands", "engine::session", "engine::rollout", "engine::steps", "engine::assessment",
    "engine::prelude", "engine::context", "engine",
    "checkpoint", "log", "ports", "preflight", "planner", "plan", "model"
];

/// Each file's text, by its module's path.
type Sources = BTreeMap<String, String>;

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|own| *own == "rs").map(|_| path.to_owned()).into_iter().collect(),
    }
}

fn sources() -> Sources {
    let module = |file: &Path| {
        let path = file.strip_prefix("src").unwrap().with_extension("");
        path.to_str().unwrap().trim_end_matches("/mod").replace('/', "::")
    };
    let all = files(Path::new("src")).into_iter().map(|file| (module(&file), fs::read_to_string(file).unwrap()));
    all.filter(|(module, _)| module != "main").collect()
}

/// Every path in the text, with each `{…}` list of a `use` spelt out.
fn paths(text: &str) -> Vec<Vec<&str>> {
    let tokens = Regex::new(r##"(?s)//[^\n]*|r#".*?"#|'(?:\\.|[^'\\])'|"(?:\\.|[^"\\])*"|::\{|::|\w+|\S"##).unwrap();
    let (mut paths, mut prefixes, mut path, mut goes_on) = (Vec::new(), Vec::<Vec<&str>>::new(), Vec::new(), false);
    for token in tokens.find_iter(text).map(|token| token.as_str()) {
        match token {
            "::" => {}
            "::{" => prefixes.push(path.clone()),
            _ if goes_on => path.push(token),
            _ => {
                paths.push(path);
                if token == "}" {
                    prefixes.pop();
                }
                path = [prefixes.last().map_or(&[][..], Vec::as_slice), &[token]].concat();
            }
        }
        goes_on = token == "::";
    }
    paths.push(path);
    // What follows a list's prefix is a name, or else punctuation.
    paths.retain(|path| path.len() > 1 && !matches!(path[path.len() - 1], "," | "}"));
    paths
}

/// The other files that one names. A name that a `mod.rs` passes on counts as that file's.
fn imports<'s>(module: &str, sources: &'s Sources) -> BTreeSet<&'s str> {
    let (product, tests) = sources[module].split_once("\nmod tests {").unwrap_or((&sources[module], ""));
    // A file that is made from the table of steps calls each file beside it.
    let steps =
        sources.keys().filter(|own| product.contains("\nstep_table!(") && own.starts_with(&format!("{module}::")));
    let mut imports: BTreeSet<&str> = steps.map(String::as_str).collect();
    for (text, inner) in [(product, None), (tests, Some("tests"))] {
        for path in paths(text) {
            let mut place: Vec<&str> = module.split("::").chain(inner).collect();
            for name in path {
                match name {
                    "crate" => place.clear(),
                    "super" => drop(place.pop()),
                    "self" => {}
                    _ => place.push(name),
                }
            }
            let file = (1..=place.len()).rev().find_map(|length| sources.get_key_value(&place[..length].join("::")));
            imports.extend(file.map(|(name, _)| name.as_str()).filter(|name| *name != module));
        }
    }
    imports
}

fn imports_that_point_up(sources: &Sources) -> Vec<String> {
    let rank =
        |module: &str| ORDER.iter().position(|own| format!("{module}::").starts_with(&format!("{own}::"))).unwrap();
    let pairs =
        sources.keys().flat_map(|module| imports(module, sources).into_iter().map(move |other| (module, other)));
    // `engine/mod.rs` passes on what its parts offer.
    let wrong =
        pairs.filter(|(module, other)| rank(other) < rank(module) && !other.starts_with(&format!("{module}::")));
    wrong.map(|(module, other)| format!("{module} imports {other}")).collect()
}

/// The files that are on a circle of imports, or between two.
fn circles(sources: &Sources) -> Vec<&str> {
    let mut left: BTreeMap<&str, BTreeSet<&str>> =
        sources.keys().map(|own| (own.as_str(), imports(own, sources))).collect();
    loop {
        let before = left.clone();
        left.retain(|own, imports| {
            imports.iter().any(|other| before.contains_key(other)) && before.values().any(|others| others.contains(own))
        });
        if left.len() == before.len() {
            return left.into_keys().collect();
        }
    }
}

fn made_up(files: &[(&str, &str)]) -> Sources {
    files.iter().map(|(module, text)| (module.to_string(), text.to_string())).collect()
}

#[test]
fn imports_point_down() {
    assert_eq!(imports_that_point_up(&sources()), [""; 0]);
}

#[test]
fn no_files_import_each_other() {
    assert_eq!(circles(&sources()), [""; 0]);
}

#[test]
fn an_import_that_points_up_is_seen_however_it_is_written() {
    for text in ["use crate::ui::print;", "use crate::{model::{a, b}, ui};", "super::super::ui::print()"] {
        assert_eq!(imports_that_point_up(&made_up(&[("engine::wait", text), ("ui", "")])), ["engine::wait imports ui"]);
    }
}

#[test]
fn a_circle_is_seen_however_it_is_written() {
    for back in
        ["use super::a::A;", "use super::{a, d};", "crate::plan::a::f()", "use crate::plan::{d::D, a::{self, A}};"]
    {
        let files =
            [("plan::a", "use super::b::B;"), ("plan::b", "use super::c::*;"), ("plan::c", back), ("plan::d", "")];
        assert_eq!(circles(&made_up(&files)), ["plan::a", "plan::b", "plan::c"], "{back}");
    }
    assert_eq!(circles(&made_up(&[("plan", "mod a; a::f()"), ("plan::a", "use super::Plan;")])), ["plan", "plan::a"]);
    let table = [
        ("node", "\nstep_table!(node_steps);"),
        ("node::drain", "crate::runner::take()"),
        ("runner", "crate::node::run()"),
    ];
    assert_eq!(circles(&made_up(&table)), ["node", "node::drain", "runner"]);
    assert_eq!(circles(&made_up(&[("plan", "mod a; // a::f()"), ("plan::a", "use super::Plan;")])), [""; 0]);
}

#[test]
fn each_heavy_dependency_has_one_user() {
    let owners = [
        ("kube", "cluster"),
        ("k8s_openapi", "cluster"),
        ("openssh", "machine"),
        ("indicatif", "ui"),
        ("anyhow", "cli"),
    ];
    for (module, text) in sources() {
        for path in paths(&text) {
            let owner = owners.iter().find(|(dependency, _)| *dependency == path[0]);
            assert!(owner.is_none_or(|(_, owner)| module.starts_with(owner)), "{module} uses {}", path[0]);
        }
    }
}
