//! What a restart of the kubelet does beside starting it.

use serde_json::Value;

use super::facts::Facts;
use crate::model::k8s::node::Role;
use crate::model::upgrade::version::Version;

const BOOTSTRAP_FLAG: &str = "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf";

#[derive(Clone, Debug)]
pub struct Restart {
    /// Another configuration for the kubelet, unless the present one will do.
    pub config: Option<Value>,
    /// If so, the old kubelet comes back unless the components do.
    pub is_control_plane: bool,
    pub renews_client_certificate: bool,
    /// Only one that the kubelet has signed itself.
    pub renews_serving_certificate: bool,
    /// The flags of kubeadm's that go from kubeadm-flags.env.
    pub dropped_flags: Vec<&'static str>,
}

impl Restart {
    pub fn of(role: Role, facts: &Facts, config: Option<Value>, to: Version) -> Self {
        // An earlier try may have left the manifests set aside.
        let is_control_plane = role == Role::ControlPlane || facts.control_plane.is_some();
        let mut units =
            facts.files.iter().filter(|(path, _)| path.ends_with(".service") || path.contains("service.d/"));
        // A kubelet that does not rotate its certificate starts no pod until it has one, not even its API server.
        let renews_client_certificate = units.any(|(_, text)| text.contains(BOOTSTRAP_FLAG))
            && !facts.external_ca
            && (!is_control_plane || facts.kubelet_config["rotateCertificates"] == true);
        let renews_serving_certificate = !facts.names_serving_certificate();
        let dropped_flags = facts.flags_dropped_by(to).collect();
        Self { config, is_control_plane, renews_client_certificate, renews_serving_certificate, dropped_flags }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::host::facts::Flag;

    const DROP_IN: &str = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf";

    #[test]
    fn a_client_certificate_is_renewed_only_where_the_kubelet_can_get_a_new_one() {
        let renews = |role, file: &str, rotates: bool| {
            let files = [(file.to_owned(), format!("ARGS={BOOTSTRAP_FLAG} --v=2"))].into();
            let facts = Facts { files, kubelet_config: json!({ "rotateCertificates": rotates }), ..Facts::default() };
            Restart::of(role, &facts, None, Version::default()).renews_client_certificate
        };
        assert!(renews(Role::Worker, DROP_IN, false));
        assert!(renews(Role::ControlPlane, "/etc/systemd/system/kubelet.service", true));
        assert!(!renews(Role::ControlPlane, DROP_IN, false));
        assert!(!renews(Role::Worker, "/etc/default/kubelet", true));
        let files = [(DROP_IN.to_owned(), BOOTSTRAP_FLAG.to_owned())].into();
        let unsigned = Facts { files, external_ca: true, ..Facts::default() };
        assert!(!Restart::of(Role::Worker, &unsigned, None, Version::default()).renews_client_certificate);
    }

    #[test]
    fn a_serving_certificate_that_the_operator_has_named_stays() {
        let renews =
            |facts: Facts| Restart::of(Role::Worker, &facts, None, Version::default()).renews_serving_certificate;
        let flag = Flag { name: "tls-cert-file".into(), value: "/var/lib/kubelet/pki/kubelet.crt".into() };
        assert!(renews(Facts::default()));
        assert!(!renews(Facts { kubelet_config: json!({ "tlsCertFile": flag.value }), ..Facts::default() }));
        assert!(!renews(Facts { running_flags: vec![flag], ..Facts::default() }));
    }

    #[test]
    fn a_control_plane_is_one_even_with_its_manifests_set_aside() {
        assert!(Restart::of(Role::ControlPlane, &Facts::default(), None, Version::default()).is_control_plane);
        assert!(!Restart::of(Role::Worker, &Facts::default(), None, Version::default()).is_control_plane);
    }
}
