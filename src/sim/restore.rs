//! A snapshot of the simulated cluster, and what the jobs of a restore do with it.

use super::state::{Files, Machine, SimState, Snapshot};
use crate::model::host::drift::pod;
use crate::model::k8s::{API_SERVER, Member};
use crate::model::upgrade::{Hop, Version};
use crate::ports::Job;

impl Machine {
    pub fn files(&self) -> Files {
        let Self { member_of, control_plane, edits, kubelet_flags, .. } = self.clone();
        Files { member_of, control_plane, edits, kubelet_flags }
    }
}

impl SimState {
    /// Each of these jobs has its whole effect as it begins.
    pub fn back_up_or_restore(&mut self, host: &str, job: Job<'_>, hop: &Hop) -> Result<(), &'static str> {
        let (serial, is_up) = (self.serial(), self.is_up());
        let machine = self.machines.get_mut(host).ok_or("there is no such machine")?;
        match job {
            Job::Snapshot { info, .. } => {
                machine.backup.snapshots.insert(hop.run.clone());
                let Self { state, config, members, lease, pages, .. } = self;
                let (state, config, members, lease, pages) =
                    (state.clone(), config.clone(), members.clone(), lease.clone(), pages.clone());
                self.snapshots
                    .insert(hop.run.clone(), Snapshot { state, config, members, lease, pages, info: info.cloned() });
            }
            Job::Prepare { manifests, .. } => {
                let api_server = manifests.and_then(|manifests| manifests.get(API_SERVER));
                let made = api_server
                    .map(|own| Files { control_plane: Version::of_image(pod::image(own)), ..machine.files() });
                let otherwise =
                    machine.backup.prepared.take().unwrap_or(Files { control_plane: None, ..machine.files() });
                machine.backup.prepared = made.or(machine.backup.uploaded.clone()).or(Some(otherwise));
            }
            Job::Stop => {
                (machine.backup.stopped_at, machine.backup.restored_with) = (serial, None);
                (machine.control_plane, machine.soaks_at, machine.swap_stage) = (None, None, None);
                (machine.stopped, machine.etcd_stopped, machine.restarting) = (false, false, false);
                self.invariants.is_restoring = true;
            }
            Job::Restore(etcd) => {
                let Files { member_of, edits, kubelet_flags, .. } =
                    machine.backup.prepared.clone().ok_or("nothing is prepared")?;
                machine.member_of = Some(machine.member_of.take().or(member_of).ok_or("it has been reset")?);
                (machine.edits, machine.kubelet_flags, machine.kubeadm) = (edits, kubelet_flags, hop.to);
                (machine.reset_for, machine.kubelet_stopped) = (None, false);
                if let Some(etcd) = etcd {
                    machine.backup.restored_with =
                        Some(etcd.arguments.clone()).filter(|_| machine.backup.has_uploaded_snapshot);
                    if self.machines.values().any(|own| own.powered && own.control_plane.is_some()) {
                        self.broken("etcd was restored beside a control plane that had not been stopped".to_owned());
                    }
                }
            }
            Job::Start if machine.control_plane.is_none() => {
                let arguments = machine.backup.restored_with.take().ok_or("etcd has no data")?;
                machine.control_plane = machine.backup.prepared.as_ref().and_then(|files| files.control_plane);
                self.start_member(hop, &arguments, is_up)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The first makes the new cluster, and the others must have been restored alike.
    fn start_member(&mut self, hop: &Hop, arguments: &[String], is_up: bool) -> Result<(), &'static str> {
        let value =
            |name: &str| arguments.iter().find_map(|word| word.strip_prefix(name)).unwrap_or_default().to_owned();
        let token =
            [value("--initial-cluster-token="), value("--bump-revision="), value("--initial-cluster=")].join(" ");
        if self.etcd_token.as_ref() == Some(&token) {
            return Ok(());
        }
        if is_up
            || self.machines.values().filter(|machine| machine.powered && machine.control_plane.is_some()).count() > 1
        {
            self.broken("two members were restored differently".to_owned());
        }
        let snapshot = self.snapshots.get(hop.backup_run()).cloned().ok_or("there is no such snapshot")?;
        (self.state, self.config, self.lease, self.pages) =
            (snapshot.state, snapshot.config, snapshot.lease, snapshot.pages);
        let (template, cluster) = (snapshot.members.0[0].clone(), value("--initial-cluster="));
        self.members.0.clear();
        for (id, (name, url)) in (1..).zip(cluster.split(',').filter_map(|member| member.split_once('='))) {
            self.members.0.push(Member {
                id,
                name: name.to_owned(),
                peer_urls: vec![url.to_owned()],
                leader: id == 1,
                ..template.clone()
            });
        }
        (self.etcd_token, self.tokens, self.detaching) = (Some(token), Default::default(), Default::default());
        self.state.clone().nodes.keys().for_each(|name| self.touch(name));
        Ok(())
    }

    /// The promises hold again.
    pub fn end_restore(&mut self) {
        if self.is_up() && std::mem::take(&mut self.invariants.is_restoring) {
            self.invariants.out.clear();
            self.excuse_outage();
        }
    }
}
