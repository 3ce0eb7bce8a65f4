//! etcd's membership, through its JSON gateway. IDs are decimal strings there, and false is left out.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::script::{Report, script};
use crate::model::host::drift::document::list;
use crate::model::k8s::{ClusterConfig, Member, Members};
use crate::model::upgrade::Version;
use crate::planner::Login;
use crate::ports::{Answer, Etcd, EtcdView, Fault};

#[async_trait(?Send)]
impl EtcdView for Fleet<'_> {
    async fn members(&self, through: &Login, config: &ClusterConfig) -> Answer<Members> {
        let report = self.ssh.run(through, script!("etcd-members", config.certificates_dir())).await?;
        let listed = reply(&report)?;
        let listed = listed["members"].as_array().ok_or_else(|| Fault::Unknown("etcd listed no members".to_owned()))?;
        listed.iter().map(|listed| member(listed, &report)).collect::<Answer<_>>().map(Members)
    }
}

#[async_trait(?Send)]
impl Etcd for Fleet<'_> {
    async fn transfer_leadership(&self, leader: &Login, to: u64, config: &ClusterConfig) -> Answer {
        call(self, leader, config, "/v3/maintenance/transfer-leadership", json!({ "targetID": to.to_string() })).await
    }

    async fn remove_member(&self, through: &Login, id: u64, config: &ClusterConfig) -> Answer {
        call(self, through, config, "/v3/cluster/member/remove", json!({ "ID": id.to_string() })).await
    }
}

async fn call(fleet: &Fleet<'_>, login: &Login, config: &ClusterConfig, path: &str, body: Value) -> Answer {
    reply(&fleet.ssh.run(login, script!("etcd-call", config.certificates_dir(), path, body)).await?).map(drop)
}

fn reply(report: &Report) -> Answer<Value> {
    let text = report.text("reply");
    let reply: Value = serde_json::from_str(text).map_err(|_| Fault::Unknown(format!("etcd answered: {text}")))?;
    match reply["message"].as_str() {
        Some(refusal) => Err(Fault::Refused(refusal.to_owned())),
        None => Ok(reply),
    }
}

fn member(listed: &Value, report: &Report) -> Answer<Member> {
    let id = listed["ID"].as_str().and_then(|id| id.parse().ok());
    let id = id.ok_or_else(|| Fault::Unknown("etcd listed a member with no ID".to_owned()))?;
    let said = listed["clientURLs"][0].as_str().map(|url| report.text(&format!("member:{url}")));
    let mut documents =
        serde_json::Deserializer::from_str(said.unwrap_or_default()).into_iter::<Value>().map_while(Result::ok);
    let (status, health) = (documents.next().unwrap_or_default(), documents.next().unwrap_or_default());
    let trouble = match (said, health["health"].as_str()) {
        (None, _) => Some("it has never started".to_owned()),
        // A new member may answer at the address of one that is gone.
        (_, Some("true")) => {
            (status["header"]["member_id"] != listed["ID"]).then(|| "another member answers at its address".to_owned())
        }
        (_, Some(_)) => Some(health["reason"].as_str().unwrap_or("it says so").to_owned()),
        (Some(said), None) => {
            Some(said.rsplit_once("curl: ").map_or("it does not answer", |(_, error)| error).to_owned())
        }
    };
    Ok(Member {
        id,
        name: listed["name"].as_str().unwrap_or_default().to_owned(),
        peer_urls: list(&listed["peerURLs"]).iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        learner: listed["isLearner"] == true,
        leader: status["leader"] == listed["ID"],
        version: status["version"].as_str().and_then(Version::reported),
        trouble,
    })
}
