//! What `check`, `configure` and `renew` ask of a machine, beside its jobs.

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fleet::{Fleet, SLOW};
use super::script::script;
use super::{failure, kubeadm};
use crate::model::host::renewal::{Certificates, Installed, RepositoryKeys};
use crate::model::host::{APPLIED, Documents, certificate};
use crate::model::k8s::config::host_and_port;
use crate::model::k8s::{ClusterConfig, Pod};
use crate::model::upgrade::Hop;
use crate::planner::Login;
use crate::ports::{Answer, Credential, Host, Maintenance, MaintenanceView};

#[async_trait(?Send)]
impl MaintenanceView for Fleet<'_> {
    async fn reboot_due(&self, login: &Login) -> Answer<Option<String>> {
        Ok(self.ssh.run(login, script!("reboot-due").unseen()).await?.get("reason").map(str::to_owned))
    }

    async fn certificates(&self, login: &Login, config: &ClusterConfig) -> Answer<Certificates> {
        let report = self.ssh.run(login, script!("certificates", config.certificates_dir())).await?;
        let installed = |(name, pem): (&str, &str)| {
            let (file, certificate) =
                (report.text(&format!("file:{name}")).to_owned(), certificate::longest_lived(pem)?);
            Some(Installed { name: name.to_owned(), file, certificate })
        };
        Ok(Certificates(report.under("certificate:").filter_map(installed).collect()))
    }

    async fn repository_keys(&self, login: &Login) -> RepositoryKeys {
        let report =
            self.ssh.run(login, script!("repository-keys").unseen()).await.map_err(|fault| fault.to_string())?;
        let expiry = |(keyring, seconds): (&str, &str)| {
            Some((keyring.to_owned(), Timestamp::from_second(seconds.parse().ok()?).ok()?))
        };
        report
            .get("problem")
            .map_or_else(|| Ok(report.under("expiry:").filter_map(expiry).collect()), |why| Err(why.to_owned()))
    }

    async fn admin_conf(&self, login: &Login) -> Answer<Credential> {
        Ok(Credential(self.ssh.run(login, script!("admin-conf")).await?.text("kubeconfig").to_owned()))
    }

    async fn try_proxy(&self, login: &Login, config: &Value) -> Answer<Option<String>> {
        let text = serde_yaml::to_string(config).unwrap_or_default();
        Ok(self.ssh.run(login, script!("try-proxy", text).unseen()).await?.get("said").map(failure::last_words))
    }

    async fn proxy_trouble(&self, login: &Login, pod: &Pod, config: &Value) -> Answer<Option<String>> {
        let address = match host_and_port(config["healthzBindAddress"].as_str().unwrap_or_default()) {
            ("" | "0.0.0.0" | "::", port) => format!("localhost:{}", port.unwrap_or(10256)),
            (host, port) if host.contains(':') => format!("[{host}]:{}", port.unwrap_or(10256)),
            (host, port) => format!("{host}:{}", port.unwrap_or(10256)),
        };
        let report = self.ssh.run(login, script!("proxy-health", address, &pod.uid)).await?;
        Ok((!report.has("healthy")).then(|| failure::last_words(report.text("said"))))
    }
}

#[async_trait(?Send)]
impl Maintenance for Fleet<'_> {
    async fn record_applied(&self, login: &Login, applied: &Documents) -> Answer {
        self.act(login, script!("record", APPLIED, json!(applied))).await
    }

    async fn sign_kubelet(&self, login: &Login, hop: &Hop, on: Host<'_>, node: &str) -> Answer<Credential> {
        let script =
            script!("sign-kubelet", &hop.run, kubeadm::for_certificates(on, hop.to, &Default::default()), node);
        Ok(Credential(self.ssh.run(login, script.unseen().within(SLOW)).await?.text("pem").to_owned()))
    }
}
