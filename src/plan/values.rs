//! The small values in a plan, each of which checks itself as it is read.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::model::host::address::check_ssh_word;
use crate::model::k8s::{Selector, WorkloadId};
use crate::model::upgrade::Wanted;
use crate::model::upgrade::minors::OLDEST;
use crate::model::upgrade::window::Window;

/// Lets serde read a type through its `FromStr`.
macro_rules! from_text {
    ($($name:ty),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

from_text!(Release, Fingerprint, NodeName, Span, NodePath, SshUser, Word, Mirror, LabelQuery, Share, LabelKey, Soak);
from_text!(Reboot, Window, WorkloadName);

/// A version that kupgrade can upgrade to.
#[derive(Clone, Copy, Debug)]
pub struct Release(pub Wanted);

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<Wanted>().map_err(|error| error.to_string())? {
            wanted if wanted.least() < OLDEST => {
                Err(format!("kupgrade cannot upgrade to {wanted}; name {} or later", OLDEST.series()))
            }
            wanted => Ok(Self(wanted)),
        }
    }
}

/// An OpenPGP key's, as gpg shows it or without its spaces.
#[derive(Clone, Debug)]
pub struct Fingerprint(pub String);

impl FromStr for Fingerprint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_start_matches("0x").replace(' ', "").to_uppercase();
        if digits.len() == 40 && digits.chars().all(|c| c.is_ascii_hexdigit()) {
            return Ok(Self(digits));
        }
        Err(format!("`{text}` is not a key's fingerprint; write all of its 40 hexadecimal digits"))
    }
}

#[derive(Clone, Debug)]
pub struct NodeName(pub String);

impl FromStr for NodeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        if text.len() <= 253
            && text.starts_with(plain)
            && text.ends_with(plain)
            && text.chars().all(|c| plain(c) || c == '-' || c == '.')
        {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "`{text}` cannot be a Node's name; write it as `kubectl get nodes` shows it, and put an SSH address under `host`"
        ))
    }
}

/// A length of time with its unit.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_hours(24 * 365);
        match humantime::parse_duration(text) {
            Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Self(duration)),
            _ => Err(format!(
                "`{text}` is not a length of time above zero and within a year; write it with a unit, as in 90s, 15m or 1h30m"
            )),
        }
    }
}

/// How long the control planes emulate the old version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Soak {
    For(Duration),
    Manual,
}

impl FromStr for Soak {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "manual" => Ok(Self::Manual),
            _ => text
                .parse()
                .map(|Span(length)| Self::For(length))
                .map_err(|error| format!("{error}; or write `manual`")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reboot {
    #[default]
    Never,
    Always,
    /// When the machine's operating system asks for it.
    IfNeeded,
}

impl FromStr for Reboot {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self::Always),
            "false" | "no" | "off" => Ok(Self::Never),
            "if-needed" => Ok(Self::IfNeeded),
            _ => Err(format!("`{text}` does not say when to reboot; write true, false or if-needed")),
        }
    }
}

/// `shop/db`, or `StatefulSet shop/db`.
#[derive(Clone, Debug)]
pub struct WorkloadName(pub String);

impl WorkloadName {
    pub fn names(&self, workload: &WorkloadId) -> bool {
        self.0 == workload.object() || self.0.eq_ignore_ascii_case(&workload.to_string())
    }
}

impl FromStr for WorkloadName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        match words.last().and_then(|object| object.split_once('/')).filter(|_| words.len() <= 2) {
            Some(parts) if <[&str; 2]>::from(parts).iter().all(|part| part.parse::<NodeName>().is_ok()) => {
                Ok(Self(words.join(" ")))
            }
            _ => Err(format!("`{text}` does not name one workload; write its namespace and its name, as in shop/db")),
        }
    }
}

/// A path on the nodes.
#[derive(Clone, Debug)]
pub struct NodePath(pub String);

impl FromStr for NodePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = text.trim_end_matches('/');
        if path.starts_with('/') && !path.contains(char::is_control) && path.split('/').all(|part| part != "..") {
            return Ok(Self(path.to_owned()));
        }
        Err(format!("`{text}` is not the full path of something on the nodes; start it with `/`, and leave out `..`"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SshUser(pub String);

impl FromStr for SshUser {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        check_ssh_word("user", text).map(|()| Self(text.to_owned()))
    }
}

/// A pool's name, or a revision.
#[derive(Clone, Debug)]
pub struct Word(pub String);

impl FromStr for Word {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() || text.len() > 253 || text.contains(|c: char| c.is_control() || c == ',') {
            return Err(format!("`{text}` is empty or too long, or holds a comma or a line break; write a short name"));
        }
        Ok(Self(text.to_owned()))
    }
}

/// A base URL, with no slash at its end.
#[derive(Clone, Debug)]
pub struct Mirror(pub String);

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/%+[]".contains(c);
        match text.split_once("://") {
            _ if text.contains('@') => Err("a login in the mirror's URL would show in the nodes' process lists; keep it in apt's auth.conf or root's .netrc".to_owned()),
            Some(("http" | "https" | "file", rest)) if !rest.is_empty() && rest.chars().all(plain) => Ok(Self(text.trim_end_matches('/').to_owned())),
            _ => Err(format!("`{text}` is not a base URL; write it like https://mirror.example/k8s")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct LabelQuery(pub Selector);

impl FromStr for LabelQuery {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

/// How many of a pool's nodes: a count, or a percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Count(usize),
    Percent(usize),
}

impl Share {
    /// A percentage is rounded down, but never to none.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (nodes * percent / 100).max(1),
        }
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%').map_or_else(|| text.parse().map(Self::Count), |n| n.parse().map(Self::Percent)) {
            Ok(share @ (Self::Count(1..) | Self::Percent(1..=100))) => Ok(share),
            _ => Err(format!(
                "`{text}` is not a number of nodes; write a count of 1 or more, or a percentage up to 100%"
            )),
        }
    }
}

#[derive(Clone, Debug)]
pub struct LabelKey(pub String);

impl FromStr for LabelKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
            return Err(format!("`{text}` is not a label's key; write it like topology.kubernetes.io/zone"));
        }
        Ok(Self(text.to_owned()))
    }
}
