//! etcd's members, as etcd itself lists them. The list of Nodes says nothing about a quorum.

use super::config::host_and_port;
use crate::model::upgrade::version::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub id: u64,
    /// Empty until the member has started.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub learner: bool,
    pub leader: bool,
    /// Why it is not healthy.
    pub trouble: Option<String>,
    pub version: Option<Version>,
}

impl Member {
    pub fn label(&self) -> String {
        match self.peer_urls.first() {
            Some(url) if self.name.is_empty() => url.clone(),
            _ => self.name.clone(),
        }
    }

    pub fn peer_hosts(&self) -> impl Iterator<Item = &str> {
        self.peer_urls.iter().map(|url| host_and_port(url).0)
    }

    /// Why it cannot be counted on to vote.
    pub fn weakness(&self) -> Option<String> {
        match &self.trouble {
            _ if self.learner => Some(format!("etcd member {} is a learner", self.label())),
            Some(trouble) => Some(format!("etcd member {} is unhealthy: {trouble}", self.label())),
            None => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Members(pub Vec<Member>);

impl Members {
    /// The member whose peers reach it at `host`. Names are no guide: an unstarted member has none.
    pub fn at(&self, host: &str) -> Option<&Member> {
        self.0.iter().find(|member| member.peer_hosts().any(|own| own == host))
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().filter(|member| !member.learner)
    }

    pub fn check_healthy(&self) -> Result<(), String> {
        self.0.iter().find_map(Member::weakness).map_or(Ok(()), Err)
    }

    /// The voter that is unhealthy, if all other members can be counted on.
    pub fn only_unhealthy(&self) -> Option<&Member> {
        let mut weak = self.0.iter().filter(|member| member.weakness().is_some());
        weak.next().filter(|member| !member.learner && weak.next().is_none())
    }

    /// Whether `leaving` may go. A bare majority is not enough: kubeadm joins no control plane
    /// while any member is unhealthy, so the node could not come back.
    pub fn check_quorum_without(&self, leaving: &Member) -> Result<(), String> {
        let others = Self(self.0.iter().filter(|member| member.id != leaving.id).cloned().collect());
        others.check_healthy()?;
        if others.0.is_empty() {
            return Err(format!("{} is etcd's only member", leaving.label()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(hosts: &[&str]) -> Members {
        let member = |(id, host): (u64, &&str)| Member {
            id,
            peer_urls: vec![format!("https://{host}:2380")],
            ..Member::default()
        };
        Members((1..).zip(hosts).map(member).collect())
    }

    #[test]
    fn an_address_does_not_match_the_longer_ones_that_begin_with_it() {
        let members = members(&["10.0.0.21", "10.0.0.22", "10.0.0.2"]);
        assert_eq!(members.at("10.0.0.2").map(|member| member.id), Some(3));
    }

    #[test]
    fn a_member_may_leave_only_while_all_the_others_vote() {
        let mut members = members(&["a", "b", "c"]);
        assert_eq!(members.check_quorum_without(&members.0[0]), Ok(()));
        members.0[1].trouble = Some("no answer".into());
        assert!(members.check_quorum_without(&members.0[0]).is_err());
        assert_eq!(members.check_quorum_without(&members.0[1]), Ok(()));
    }

    #[test]
    fn the_last_member_never_leaves() {
        let members = members(&["a"]);
        assert!(members.check_quorum_without(&members.0[0]).is_err());
    }
}
