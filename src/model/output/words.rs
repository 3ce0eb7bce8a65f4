//! Small pieces of English for messages.

use std::fmt::Display;
use std::time::Duration;

/// `1 pod`, `3 pods`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `a, b, c and 2 more`: a list that stays short on a large cluster.
pub fn some(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    let more = match items.size_hint() {
        (least, Some(most)) if least == most => least,
        _ => items.count(),
    };
    match (shown.split_last(), more) {
        (None, _) => "none".to_owned(),
        (Some((only, [])), _) => only.clone(),
        (Some((last, rest)), 0) => format!("{} and {last}", rest.join(", ")),
        (_, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `42s`, `3m05s`, `1h02m`.
pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        s @ 0..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s => format!("{}h{:02}m", s / 3600, s % 3600 / 60),
    }
}

/// At most so many characters of `text`, and a mark if there were more.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = fold(word);
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &fold(candidate)), candidate))
        .filter(|(distance, _)| *distance <= (word.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_stay_short() {
        assert_eq!(some(["a"]), "a");
        assert_eq!(some(["a", "b", "c"]), "a, b and c");
        assert_eq!(some(1..=9), "1, 2, 3 and 6 more");
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        assert_eq!(closest("control_planes", ["workers", "controlPlane"]), Some("controlPlane"));
        assert_eq!(closest("banana", ["workers", "controlPlane"]), None);
    }
}
