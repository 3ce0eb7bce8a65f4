//! The rules of the source's layout.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().filter(|extension| *extension == "rs").map(|_| path.to_owned()).into_iter().collect()
        }
    }
}

fn module_of(file: &Path) -> &str {
    file.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs")
}

/// The word after each `prefix`, where that is no part of a longer word.
fn words_after<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let starts = text.match_indices(prefix).filter(move |(at, _)| !text[..*at].ends_with(is_word));
    starts.map(move |(at, _)| text[at + prefix.len()..].split(|c| !is_word(c)).next().unwrap())
}

const ORDER: [&str; 13] = [
    "cli",
    "ui",
    "sim",
    "cluster",
    "machine",
    "engine",
    "checkpoint",
    "log",
    "world",
    "preflight",
    "route",
    "plan",
    "model",
];

fn wrong_imports(file: &Path, text: &str) -> Vec<String> {
    let rank = |module: &str| ORDER.iter().position(|own| *own == module);
    // So many `super`s lead to the crate's root.
    let depth = file.iter().count() - 1 - usize::from(file.ends_with("mod.rs"));
    let (root, product) = ("super::".repeat(depth), text.split("#[cfg(test)]\nmod tests {").next().unwrap());
    let mut imported: Vec<&str> = words_after(text, "crate::").chain(words_after(product, &root)).collect();
    for list in text.split("crate::{").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        imported.extend(list.split([',', '}']).map(|item| item.trim().split("::").next().unwrap()));
    }
    let is_above = |module: &&str| rank(module).is_some_and(|own| own < rank(module_of(file)).unwrap());
    imported.into_iter().filter(is_above).map(|module| format!("{} imports {module}", file.display())).collect()
}

#[test]
fn imports_point_down() {
    let files = sources(Path::new("src")).into_iter().filter(|file| module_of(file) != "main");
    let wrong: Vec<String> = files.flat_map(|file| wrong_imports(&file, &fs::read_to_string(&file).unwrap())).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn an_import_that_points_up_is_seen_however_it_is_written() {
    for text in ["use crate::ui::print;", "use crate::{model::{a, b}, ui};", "super::super::ui::print()"] {
        assert_eq!(wrong_imports(Path::new("src/engine/run.rs"), text), ["src/engine/run.rs imports ui"]);
    }
}

#[test]
fn each_heavy_dependency_has_one_user() {
    let owners = [
        ("kube::", "cluster"),
        ("k8s_openapi::", "cluster"),
        ("openssh::", "machine"),
        ("indicatif::", "ui"),
        ("anyhow::", "cli"),
    ];
    for file in sources(Path::new("src")) {
        let text = fs::read_to_string(&file).unwrap();
        for (dependency, owner) in owners {
            assert!(
                module_of(&file) == owner || words_after(&text, dependency).count() == 0,
                "{} uses {dependency}",
                file.display()
            );
        }
    }
}
