//! Whether a CertificateSigningRequest is a kubelet's own, for a serving certificate that names no other machine.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::extensions::ParsedExtension;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::FromDer;

use crate::model::host::certificate;
use crate::model::host::drift::document::list;

pub const SIGNER: &str = "kubernetes.io/kubelet-serving";
const USAGES: [&str; 3] = ["digital signature", "key encipherment", "server auth"];

/// Whether that node's kubelet has made it, and nobody has answered it.
pub fn is_pending_from(request: &Value, node: &str) -> bool {
    request["spec"]["signerName"] == SIGNER
        && request["spec"]["username"] == format!("system:node:{node}")
        && list(&request["status"]["conditions"]).is_empty()
}

/// `own` are the node's names and addresses.
pub fn check(request: &Value, node: &str, own: &BTreeSet<String>) -> Result<(), String> {
    let unreadable = || "it cannot be read".to_owned();
    let encoded = request["spec"]["request"].as_str();
    let pem = encoded.and_then(|text| BASE64_STANDARD.decode(text).ok()).ok_or_else(unreadable)?;
    let (_, pem) = parse_x509_pem(&pem).map_err(|_| unreadable())?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).map_err(|_| unreadable())?;
    let subject = &parsed.certification_request_info.subject;
    let named = subject.iter_common_name().chain(subject.iter_organization()).filter_map(|part| part.as_str().ok());
    if !named.eq([&*format!("system:node:{node}"), "system:nodes"]) {
        return Err(format!("its subject is {subject}"));
    }
    if let Some(usage) = list(&request["spec"]["usages"]).iter().find(|usage| !USAGES.iter().any(|own| usage == own)) {
        return Err(format!("it asks for the usage {usage}"));
    }
    let names = parsed.requested_extensions().into_iter().flatten().filter_map(|extension| match extension {
        ParsedExtension::SubjectAlternativeName(names) => Some(&names.general_names),
        _ => None,
    });
    match names.flatten().map(certificate::name).find(|name| !own.contains(name)) {
        Some(name) => Err(format!("it names {name}, which is not {node}'s")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// For system:node:w1, with the names w1 and 10.0.0.5.
    const REQUEST: &str = "-----BEGIN CERTIFICATE REQUEST-----
MIIBEjCBuAIBADAwMRUwEwYDVQQKDAxzeXN0ZW06bm9kZXMxFzAVBgNVBAMMDnN5
c3RlbTpub2RlOncxMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEohzdDqrzR+0t
ubUgRlVV+SwSm3zMNpbsZnZc++aa5771fxvS3qXIMxBucDfGyR/REu30iEDDMSDW
a2WRBM6F86AmMCQGCSqGSIb3DQEJDjEXMBUwEwYDVR0RBAwwCoICdzGHBAoAAAUw
CgYIKoZIzj0EAwIDSQAwRgIhAMlqojvyhh5+cMzt4DVZn/qeurRrmseUn1pdL0WI
+zfdAiEA4Byu+srr7oe10+DzZzOGK8uVVGwRR7DDCg+AZDzghhQ=
-----END CERTIFICATE REQUEST-----";

    #[test]
    fn only_a_request_for_the_nodes_own_names_passes() {
        let request = |usage: &str| json!({"spec": {"request": BASE64_STANDARD.encode(REQUEST), "usages": [usage]}});
        let own = |address: &str| ["w1", address].map(str::to_owned).into();
        assert_eq!(check(&request("server auth"), "w1", &own("10.0.0.5")), Ok(()));
        assert_eq!(
            check(&request("server auth"), "w1", &own("10.0.0.6")),
            Err("it names 10.0.0.5, which is not w1's".into())
        );
        assert!(check(&request("server auth"), "w2", &own("10.0.0.5")).unwrap_err().contains("subject"));
        assert!(check(&request("client auth"), "w1", &own("10.0.0.5")).unwrap_err().contains("usage"));
    }
}
