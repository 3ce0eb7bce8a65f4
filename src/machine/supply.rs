//! Reads the report of `supply.sh`: what installing will do on a machine, and what would stop it.

use super::script::Report;
use crate::model::host::{ImageSearch, Supply};
use crate::model::upgrade::Version;

pub fn read(report: &Report, to: Version) -> Result<Supply, String> {
    let named = |name: &str| report.lines("images").find(|image| image.contains(name));
    let image = |name: &str| named(name).and_then(Version::of_image);
    let note = |name, text: &'static str| report.lines(name).map(move |file| text.replace("FILE", file));
    let edited = note("edited", "FILE has been edited, and is kept in place of the new package's.");
    let removed = note("removed", "FILE has been removed, and stays so although the new package has it.");
    let keys = note(
        "renewed-keys",
        "The signing key in FILE is out of date, and is renewed from the repository, with the same fingerprint.",
    );
    let keys = keys.chain(note("added-keys", "The key that `packages.signingKey` names is added to FILE."));
    let closed =
        note("closed-repositories", "FILE names a repository of Kubernetes that has closed, which is commented out.");
    Ok(Supply {
        source: report.get("source").map(str::to_owned),
        missing: report.lines("registry").filter_map(why_no_image).collect(),
        refused: report.lines("refused").map(str::to_owned).collect(),
        notes: edited.chain(removed).chain(component_notes(report, to)?).chain(keys).chain(closed).collect(),
        etcd: image("/etcd:"),
        core_dns: image("/coredns:"),
        pause: named("/pause:").map(str::to_owned),
        sandbox_image: report
            .text("sandbox-image")
            .rsplit_once(' ')
            .map(|(file, image)| (file.to_owned(), image.to_owned())),
    })
}

/// From the report of `newest.sh`.
pub fn newest(report: &Report, minor: Version) -> Result<Version, String> {
    let series = minor.series();
    let offered = report.text(&format!("offered:{series}")).lines().filter_map(|line| line.parse::<Version>().ok());
    let failure = || report.get(&format!("failure:{series}")).unwrap_or("its package source has none").to_owned();
    offered.filter(|version| version.minors_above(minor) == 0).max().ok_or_else(failure)
}

/// From the report of `find-image.sh`.
pub fn image_search(report: &Report) -> ImageSearch {
    let mut answers = report.lines("registry");
    let served = answers.clone().find_map(|line| line.strip_suffix(" 0:200"));
    match report.get("present").or(served) {
        Some(image) => ImageSearch::Found(image.to_owned()),
        None if report.has("registry") && answers.all(|line| why_no_image(line).is_some()) => ImageSearch::Absent,
        None => ImageSearch::Unknown,
    }
}

/// From `IMAGE CURL_STATUS:HTTP_CODE`, and only where a pull is sure to fail.
fn why_no_image(line: &str) -> Option<String> {
    let (image, answer) = line.split_once(' ')?;
    match answer.split_once(':')? {
        ("0", "404") => Some(format!("the registry has no image {image}")),
        ("6" | "7", _) => Some(format!("the registry of {image} cannot be reached")),
        _ => None,
    }
}

fn component_notes(report: &Report, to: Version) -> Result<Vec<String>, String> {
    let (source, mut notes) = (report.text("source"), Vec::new());
    let (is_binary, has_packages) = (source == "binary", matches!(source, "apt" | "dnf"));
    let is_packaged = |name: &str, path: &str| has_packages && path.strip_prefix("/usr/bin/") == Some(name);
    if has_packages && report.has("read-only-usr") {
        return Err(format!("/usr is read-only, so {source} cannot install there; set packages.source to binary"));
    }
    for name in ["kubeadm", "kubelet", "kubectl"] {
        let nowhere = format!("{name} cannot be installed: /usr/local/bin and /opt/bin are both read-only");
        let directory = report.get("bin-directory").ok_or(&nowhere);
        if is_binary && report.has(&format!("absent:{name}")) && directory? != "/usr/local/bin" {
            notes.push(format!("{name} is installed in {}, since /usr/local/bin is read-only.", directory?));
        }
        if let Some(first) = report.get(&format!("untraced:{name}")).filter(|_| is_binary && name != "kubectl") {
            return Err(format!("{first} runs a {name} that kupgrade cannot find; make it a link to that one"));
        }
        for copy in report.lines(&format!("copies:{name}")) {
            let words: Vec<&str> = copy.split_whitespace().collect();
            match words[..] {
                [path, ..] if is_packaged(name, path) || !is_binary && words.contains(&"target") => {}
                [path, .., "read-only", unit] => notes.push(format!(
                    "{path} is read-only, so {name} {to} goes in {}, and the unit {unit} mounts it over that file until you disable it.",
                    directory?
                )),
                [path, ..] if !is_binary || !words.contains(&"first") => {
                    notes.push(format!("{path} is another copy of {name}, and is replaced with {to} too."))
                }
                _ => {}
            }
        }
    }
    if let Some(path) = report.get("absent-unit-kubelet").filter(|path| !is_packaged("kubelet", path)) {
        let starts = format!("kubelet.service starts {path}, which");
        if report.has("read-only-unit-kubelet") {
            notes.push(format!(
                "{starts} cannot be made, so the drop-in zz-kupgrade.conf has it start the new kubelet."
            ));
        } else if !is_binary || path.strip_suffix("/kubelet") != report.get("bin-directory") {
            notes.push(format!("{starts} is not there, and is made a link to the new kubelet."));
        }
    }
    Ok(notes)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn said(values: &[(&str, &str)], to: &str) -> Vec<String> {
        match read(&Report::of(values), to.parse().unwrap()) {
            Ok(supply) => [supply.notes, supply.missing].concat(),
            Err(refusal) => vec![format!("error: {refusal}")],
        }
    }

    /// In that file, `>` marks a note. The scenario `hosts` holds the other lines against what real machines report.
    #[test]
    fn each_report_from_the_lab_gives_its_notes() {
        for case in include_str!("../../tests/lab/scenarios/hosts-reports.txt").split("== ").skip(1) {
            let (heading, lines) = case.split_once('\n').unwrap();
            let mut values = BTreeMap::<&str, Vec<&str>>::new();
            for (name, value) in lines.lines().filter_map(|line| line.split_once(' ')) {
                values.entry(name).or_default().push(value);
            }
            let expected = values.remove(">").unwrap_or_default();
            let values: Vec<(&str, String)> = values.iter().map(|(name, lines)| (*name, lines.join("\n"))).collect();
            let values: Vec<(&str, &str)> = values.iter().map(|(name, text)| (*name, &**text)).collect();
            assert_eq!(said(&values, heading.split(' ').next().unwrap()), expected, "{heading}");
        }
    }

    #[test]
    fn a_registry_that_wants_a_login_or_is_slow_may_have_the_image() {
        let answers = "a.io/login:1 0:401\na.io/slow:1 28:000\nb.io/away:1 7:000";
        assert_eq!(said(&[("registry", answers)], "1.33.4"), ["the registry of b.io/away:1 cannot be reached"]);
    }

    #[test]
    fn a_binary_that_cannot_be_found_cannot_be_replaced() {
        let untraced = |source, name| said(&[("source", source), (name, "/snap/bin/x")], "1.33.4");
        assert!(untraced("binary", "untraced:kubeadm")[0].starts_with("error: /snap/bin/x runs a kubeadm that"));
        assert!(untraced("binary", "untraced:kubectl").is_empty() && untraced("apt", "untraced:kubeadm").is_empty());
    }
}
