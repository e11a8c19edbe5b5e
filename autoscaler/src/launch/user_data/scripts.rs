//! AL2 and Windows: the user's own script, then a call of the image's bootstrap script.

use keelson_api::karpenter::EC2NodeClassSpec;

use super::mime::{self, Part};
use super::{Registration, SHELL_SCRIPT, UserDataError, dns_addresses, flags};
use crate::node_class::ClusterAccess;

const BASH_START: &str =
    "#!/bin/bash -xe\nexec > >(tee /var/log/user-data.log | logger -t user-data -s 2>/dev/console) 2>&1\n";
const POWERSHELL_END: &str = "</powershell>";

pub fn bash(
    own: &str,
    class: &EC2NodeClassSpec,
    cluster: &ClusterAccess,
    node: &Registration,
) -> Result<String, UserDataError> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let (flags, dns) = (flags::all(class, node)?, dns_addresses(class, cluster).join(","));
    let options = [
        ("apiserver-endpoint", Some(cluster.endpoint.as_str())),
        ("b64-cluster-ca", Some(cluster.certificate_authority.as_str())),
        ("ip-family", cluster.is_ipv6().then_some("ipv6")),
        ("dns-cluster-ip", Some(dns.as_str()).filter(|dns| !dns.is_empty())),
        ("use-max-pods", Some("false")),
        ("kubelet-extra-args", Some(flags.as_str())),
        ("local-disks", class.instance_store_policy.map(|_| "raid0")),
    ];
    let options: String = options
        .into_iter()
        .filter_map(|(name, value)| Some(format!(" --{name} {}", quoted(value?))))
        .collect();
    let mut parts = mime::parts(own, SHELL_SCRIPT).map_err(UserDataError::Malformed)?;
    let script = format!("{BASH_START}/etc/eks/bootstrap.sh {}{options}", quoted(&cluster.name));
    parts.push(Part::new(SHELL_SCRIPT, &script));
    Ok(mime::join(&parts))
}

pub fn powershell(
    own: &str,
    class: &EC2NodeClassSpec,
    cluster: &ClusterAccess,
    node: &Registration,
) -> Result<String, UserDataError> {
    let flags = flags::all(class, node)?;
    let options = [
        ("EKSClusterName", Some(cluster.name.as_str())),
        ("APIServerEndpoint", Some(cluster.endpoint.as_str())),
        ("Base64ClusterCA", Some(cluster.certificate_authority.as_str())),
        ("KubeletExtraArgs", Some(flags.as_str())),
        ("DNSClusterIP", dns_addresses(class, cluster).first().copied()),
    ];
    let options: String = options
        .into_iter()
        .filter_map(|(name, value)| Some(format!(" -{name} {}", literal(value?))))
        .collect();
    // A script that was written for EC2 itself has the tags already.
    let bare = own.trim().strip_prefix("<powershell>").and_then(|rest| rest.strip_suffix(POWERSHELL_END));
    let (script, ends) =
        (bare.unwrap_or(own), |text: &str| text.to_ascii_lowercase().contains(POWERSHELL_END));
    if ends(script) {
        // The line itself may hold a secret, and errors are logged.
        return Err(UserDataError::EndsEarly(own.lines().take_while(|line| !ends(line)).count() + 1));
    }
    if ends(&options) {
        return Err(UserDataError::OptionEndsEarly);
    }
    Ok(format!(
        "<powershell>\n{script}\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\"{options}\n{POWERSHELL_END}"
    ))
}

/// PowerShell ends a literal at typographic quotes too.
fn literal(text: &str) -> String {
    let times = |character| if matches!(character, '\'' | '\u{2018}'..='\u{201b}') { 2 } else { 1 };
    format!("'{}'", text.chars().flat_map(|it| std::iter::repeat_n(it, times(it))).collect::<String>())
}
