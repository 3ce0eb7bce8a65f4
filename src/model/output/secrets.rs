//! Takes secrets out of text that programs have printed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Each has one group that matches, which is what to hide.
const PATTERNS: &[&str] = &[
    // A bootstrap token's second half.
    r"(?-u:\b)[a-z0-9]{6}\.([a-z0-9]{16})(?-u:\b)",
    // The login in a URL, and the URL of a chat's webhook.
    r#"://([^/ "]+)@"#,
    r#"(?:hooks\.slack\.com/services|/api/webhooks|/webhookb2)/([^ "']+)"#,
    // A setting whose name says what it is. A key may be the path of one.
    r#"(?i-u:password|passwd|secret|token|[-_]key(?:-data)?)["']?=(?:'([^']+)|"([^"]+))"#,
    r#"(?i-u:password|passwd|secret|token)=([^ "']+)|(?i-u:[-_]key(?:-data)?)=([^ "'/][^ "']*)"#,
    r#"(?i-u:password|passwd|secret|token|certificateKey|key-data|api-?key)["']?: *["']?([^ "',]+)(?:["',]|$)"#,
    r#"(?:--password|--token|--certificate-key|Bearer|(?i-u:authorization: [a-z]+)) +([^ "'-][^ "']*)"#,
    r#" (?:-u|--user)[ =]["']?[^ :]+:([^ "']+)"#,
    // A token with a prefix of its own, and a key in base64: on one line, or as a line of a PEM file.
    r"(eyJ[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_.-]+|(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-)[A-Za-z0-9_-]{16,}|[A-Za-z0-9+/]{200,}=*)",
    r"^ *([A-Za-z0-9+/]{64,76}|[A-Za-z0-9+/]{16,}==?) *$",
];

static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&PATTERNS.join("|")).ok());

pub const HIDDEN: &str = "(hidden)";

pub fn redact(line: &str) -> String {
    let hide = |found: &Captures<'_>| {
        let (whole, secret) = (found.get_match(), found.iter().skip(1).flatten().next().unwrap_or(found.get_match()));
        format!("{}{HIDDEN}{}", &line[whole.start()..secret.start()], &line[secret.end()..whole.end()])
    };
    SECRET.as_ref().map_or(HIDDEN.into(), |secret| secret.replace_all(line, hide)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_of_the_line_stays() {
        let (pem, data) = ("MIIEow+/".repeat(8), "LS0tLS1C".repeat(40));
        for (line, left) in [
            ("token abcdef.0123456789abcdef.", "token abcdef.(hidden)."),
            ("Get https://me:p@w@mirror/x", "Get https://(hidden)@mirror/x"),
            ("--oidc-client-secret=hunter2 --v=2", "--oidc-client-secret=(hidden) --v=2"),
            ("AWS_SECRET_ACCESS_KEY='a/b'", "AWS_SECRET_ACCESS_KEY='(hidden)'"),
            (r#"{"token":"hunter2hunter2","user":"me"}"#, r#"{"token":"(hidden)","user":"me"}"#),
            ("join --certificate-key 0a1b2c --v 2", "join --certificate-key (hidden) --v 2"),
            ("Authorization: Bearer abc", "Authorization: Bearer (hidden)"),
            ("got eyJhbGciOiJSUzI1NiIsImtp.eyJh.c2ln now", "got (hidden) now"),
            ("PASSWORD='a b c' SECRET=/abc run", "PASSWORD='(hidden)' SECRET=(hidden) run"),
            (
                "curl -u me:pw -H 'X-Api-Key: k1' -H 'Authorization: token k2'",
                "curl -u me:(hidden) -H 'X-Api-Key: (hidden)' -H 'Authorization: token (hidden)'",
            ),
            ("curl https://hooks.slack.com/services/T0/B0/x", "curl https://hooks.slack.com/services/(hidden)"),
            (&pem, "(hidden)"),
            (&format!("key {data} end"), "key (hidden) end"),
        ] {
            assert_eq!(redact(line), left);
        }
    }

    #[test]
    fn what_only_speaks_of_a_secret_stays() {
        for line in [
            "[bootstrap-token] Configuring bootstrap tokens",
            "cannot get the secret: connection refused",
            "--kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key",
            "pulled registry.k8s.io/kube-proxy@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
        ] {
            assert_eq!(redact(line), line);
        }
    }
}
