//! Simulated hooks. A hook's command names what it does.

use async_trait::async_trait;

use super::simulator::Sim;
use super::state::SimState;
use crate::model::output::LOCAL;
use crate::model::upgrade::{Hop, Version};
use crate::planner::Login;
use crate::ports::{Answer, Fault, HookCall, Hooks};

#[async_trait(?Send)]
impl Hooks for Sim {
    async fn stop(&self, login: &Login) -> Answer {
        self.act(|sim| sim.on(login, |_| ())).await
    }

    async fn call(&self, hop: &Hop, call: HookCall<'_>) -> Answer<String> {
        let variable = |name: &str| call.variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone());
        let node = variable("KUPGRADE_NODE").unwrap_or_default();
        self.ran(call.on.map_or(LOCAL, |login| &login.address.host), &call.hook.command);
        self.act(|sim| {
            let told = ["KUPGRADE_OUTCOME", "KUPGRADE_STEP", "KUPGRADE_ERROR"].map(variable).into_iter().flatten();
            let told = told.chain(variable("KUPGRADE_REBOOTED").filter(|own| own == "true").map(|_| "rebooted".into()));
            sim.hooks_told.push(told.fold(format!("{}:{node}", call.hook.moment), |line, value| line + " " + &value));
            let pool = call.hook.pool.as_ref().map(|pool| format!("{pool}.")).unwrap_or_default();
            let replacement = variable("KUPGRADE_NEW_NODE").map(|new| format!(">{new}")).unwrap_or_default();
            let entry = format!("{pool}{}:{node}{replacement}", call.hook.moment);
            sim.hook_calls.push(entry.clone());
            let tries = sim.hook_calls.iter().filter(|own| **own == entry).count();
            match call.hook.command.split_once(' ').unwrap_or((&call.hook.command, "")) {
                ("ok", _) => {}
                ("make", _) => return Ok(sim.make_replacement(&node, hop.to)),
                ("destroy", _) => drop(sim.machines.remove(&node)),
                ("reimage", _) => sim.reimage(&node),
                ("patch", own) if own == node => sim.edit(own, |own| own.patched_in_boot = Some(own.boots)),
                ("pass-on-try", first) if first.parse().is_ok_and(|first: usize| tries >= first) => {}
                ("fail-on" | "patch", own) if own != node => {}
                _ => {
                    (call.output)("not healthy");
                    return Err(Fault::Refused("exit status 1".to_owned()));
                }
            }
            Ok(String::new())
        })
        .await
    }
}

impl SimState {
    fn make_replacement(&mut self, old: &str, version: Version) -> String {
        let new = format!("{old}n");
        if let Some(role) =
            self.machines.get(old).map(|machine| machine.role).filter(|_| !self.machines.contains_key(&new))
        {
            self.add_machine(&new, role, version);
            self.edit(&new, |machine| machine.host_key = 1);
            self.replacements.insert(old.to_owned(), new.clone());
        }
        serde_json::json!({ "name": new, "host": new }).to_string()
    }

    fn reimage(&mut self, host: &str) {
        self.edit(host, |machine| {
            (machine.staged, machine.preserved, machine.has_snapshot, machine.jobs, machine.installed) =
                Default::default();
            (machine.edits, machine.saved_settings, machine.preserved_settings, machine.backup) = Default::default();
            machine.host_key += 1;
        });
        self.power_cycle(host, super::machines::REBOOT_MILLIS);
    }
}
