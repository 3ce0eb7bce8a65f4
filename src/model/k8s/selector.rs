//! Label selectors.

use std::collections::BTreeMap;
use std::str::FromStr;

pub type Labels = BTreeMap<String, String>;

/// Matches what meets every requirement, so an empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn equal_to(labels: &Labels) -> Self {
        let equal =
            |(key, value): (&String, &String)| Requirement { key: key.clone(), test: Test::In(vec![value.clone()]) };
        Self(labels.iter().map(equal).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_by(|key| labels.get(key).map(String::as_str))
    }

    pub fn matches_by<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| {
            let value = value_of(&requirement.key);
            let listed = |values: &[String]| values.iter().any(|own| Some(own.as_str()) == value);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match &requirement.test {
                Test::In(values) => listed(values),
                Test::NotIn(values) => !listed(values),
                Test::Exists => value.is_some(),
                Test::DoesNotExist => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    /// As `kubectl get -l` has it, except that an empty one is refused: empty never means all.
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the selector is empty; name a label, as in example.com/pool=gpu".to_owned());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let invalid = |part: &str| {
            format!(
                "`{}` is not a label selector; write key=value, key!=value, key in (a,b), key notin (a,b), key or !key",
                part.trim()
            )
        };
        parts.map(|part| requirement(part.trim()).ok_or_else(|| invalid(part))).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let word = |text: &str, more: &str| {
        Some(text.trim().to_owned())
            .filter(|word| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c) || more.contains(c)))
    };
    let one = |text: &str| word(text, "").map(|value| vec![value]);
    let set = |text: &str| {
        let list = text.trim().strip_prefix('(')?.strip_suffix(')')?;
        list.split(',').map(|value| word(value, "")).collect::<Option<Vec<_>>>()
    };
    let (key, test) = if let Some((key, value)) = text.split_once("!=") {
        (key, Test::NotIn(one(value)?))
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, Test::In(one(value)?))
    } else if let Some((key, values)) = text.split_once(" notin") {
        (key, Test::NotIn(set(values)?))
    } else if let Some((key, values)) = text.split_once(" in") {
        (key, Test::In(set(values)?))
    } else {
        text.strip_prefix('!').map_or((text, Test::Exists), |key| (key, Test::DoesNotExist))
    };
    Some(Requirement { key: word(key, "/").filter(|key| !key.is_empty())?, test })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_read_as_they_do_for_kubectl() {
        let labels = Labels::from([("a.io/pool".into(), "gpu".into()), ("role".into(), String::new())]);
        for (text, matches) in [
            ("a.io/pool=gpu", true),
            ("a.io/pool == gpu, role=", true),
            ("a.io/pool in (cpu, gpu),!spot", true),
            ("a.io/pool notin (gpu),role", false),
            ("zone!=a", true),
            ("zone", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), matches, "{text}");
        }
        for text in ["", " ", "a=b,", "pool: gpu", "a in gpu", "=x", "a=b c"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
