//! Where SSH finds a machine.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// `[user@]host[:port]`. The host may be an alias in an ssh_config.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    /// For a name or an IP address that the API server has already validated.
    pub fn of_host(host: &str) -> Self {
        Self { user: None, host: host.to_owned(), port: None }
    }
}

/// ssh would read a leading `-` as an option, and may paste either word into a ProxyCommand.
pub fn check_ssh_word(what: &str, word: &str) -> Result<(), String> {
    match word.chars().find(|&c| !c.is_ascii_alphanumeric() && !"-._@+".contains(c)) {
        _ if word.is_empty() => Err(format!("the {what} is empty; write it as [user@]host[:port]")),
        _ if word.starts_with('-') => {
            Err(format!("the {what} `{word}` begins with `-`, which ssh would take for an option; correct it"))
        }
        Some(c) => {
            Err(format!("the {what} `{word}` holds {c:?}; correct it, or give the machine an alias in your ssh_config"))
        }
        None => Ok(()),
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (user, rest) = text.rsplit_once('@').map_or((None, text), |(user, rest)| (Some(user), rest));
        let (host, port) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, "")) => (host, None),
            Some((host, port)) => (host, Some(port.strip_prefix(':').unwrap_or("?"))),
            None if rest.parse::<Ipv6Addr>().is_ok() => (rest, None),
            None => rest.split_once(':').map_or((rest, None), |(host, port)| (host, Some(port))),
        };
        user.map_or(Ok(()), |user| check_ssh_word("user", user))?;
        if host.parse::<Ipv6Addr>().is_err() {
            check_ssh_word("host", host)?;
        }
        let port = port.map(|port| {
            port.parse().ok().filter(|&port| port != 0).ok_or_else(|| {
                format!("`{text}` has no valid port; write it as [user@]host[:port], with an IPv6 host in brackets")
            })
        });
        Ok(Self { user: user.map(str::to_owned), host: host.to_owned(), port: port.transpose()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reads_and_prints_back() {
        for text in ["w1", "ops@w1", "ops@10.0.0.1:2222", "fd00::1", "me@corp@[fd00::1]:22"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("[fd00::1]".parse(), Ok(Address::of_host("fd00::1")));
    }

    #[test]
    fn nothing_that_ssh_or_a_shell_would_interpret_gets_through() {
        for text in ["-oProxyCommand=x", "-l@w1", "w1;id", "$(id)", "w1 w2", "", "w1:ssh", "w1:0", "[w1]x"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
