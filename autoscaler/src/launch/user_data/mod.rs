//! User data that makes an instance join the cluster, in the format of its image family and merged with the
//! user's own. Where both set a value, the generated one wins, since the plan counts on it.

mod bottlerocket;
mod flags;
mod mime;
mod nodeadm;
mod scripts;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use keelson_api::karpenter::names::{label, taint};
use keelson_api::karpenter::{AmiFamily, EC2NodeClassSpec};

use crate::fault::Fault;
use crate::node_class::{ClusterAccess, family};

/// EC2's limit, before base64.
pub const LIMIT: usize = 16_384;
/// More is not parsed. It is above the limit because comments in TOML are dropped.
const LONGEST_OWN: usize = 8 * LIMIT;
const SHELL_SCRIPT: &str = r#"text/x-shellscript; charset="us-ascii""#;

/// What differs between the nodes of one class.
#[derive(Clone, Debug, Default)]
pub struct Registration {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub max_pods: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UserDataError {
    #[error("spec.userData starts like MIME, but {0}")]
    Malformed(&'static str),
    #[error("spec.userData looks like a NodeConfig, but is none: {0}")]
    NotNodeConfig(String),
    #[error("spec.userData must be TOML for Bottlerocket: {0}")]
    NotToml(String),
    #[error("spec.userData would be {0} bytes with the part that joins the cluster, and EC2 takes {LIMIT}")]
    TooLarge(usize),
    #[error("{0:?} cannot be given to the kubelet: it has a character that its flags cannot carry")]
    BadFlag(String),
    #[error("spec.userData would end early, because its line {0} has the tag </powershell>")]
    EndsEarly(usize),
    #[error(
        "the user data would end early, because an option of the bootstrap script has the tag </powershell>"
    )]
    OptionEndsEarly,
}

impl From<UserDataError> for Fault {
    fn from(error: UserDataError) -> Self {
        let too_large = matches!(error, UserDataError::TooLarge(_));
        Self::new(if too_large { "UserDataSizeLimitExceeded" } else { "InvalidSpec" }, error.to_string())
    }
}

pub fn render(
    class: &EC2NodeClassSpec,
    cluster: &ClusterAccess,
    node: &Registration,
) -> Result<String, UserDataError> {
    let own = class.user_data.as_deref().unwrap_or_default();
    if own.len() > LONGEST_OWN {
        return Err(UserDataError::TooLarge(own.len()));
    }
    let unix = own.replace('\r', "");
    let text = match family(class) {
        Some(AmiFamily::Custom) => own.to_owned(),
        Some(AmiFamily::AL2023) | None => nodeadm::render(&unix, class, cluster, node)?,
        Some(AmiFamily::AL2) => scripts::bash(&unix, class, cluster, node)?,
        Some(AmiFamily::Bottlerocket) => bottlerocket::render(own, class, cluster, node)?,
        Some(AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025) => {
            scripts::powershell(own, class, cluster, node)?
        }
    };
    if text.len() > LIMIT { Err(UserDataError::TooLarge(text.len())) } else { Ok(text) }
}

impl Registration {
    /// The last taint keeps pods off until registration has given the node the rest of its labels.
    fn all_taints(&self) -> Vec<Taint> {
        let unregistered =
            Taint { key: taint::UNREGISTERED.into(), effect: "NoExecute".into(), ..Taint::default() };
        self.taints
            .iter()
            .chain([&unregistered])
            .map(|taint| Taint { time_added: None, ..taint.clone() })
            .collect()
    }

    /// A kubelet refuses to start with most labels in Kubernetes' own domains. Registration adds them.
    fn kubelet_labels(&self) -> BTreeMap<&str, &str> {
        let may_set = |key: &str| {
            let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
            !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
        };
        let own = self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        own.filter(|(key, _)| may_set(key)).chain([(label::DO_NOT_SYNC_TAINTS, "true")]).collect()
    }
}

/// The class's own choice, else the cluster's.
fn dns_addresses<'a>(class: &'a EC2NodeClassSpec, cluster: &'a ClusterAccess) -> Vec<&'a str> {
    let own =
        class.kubelet.get("clusterDNS").and_then(|list| list.as_array()).filter(|list| !list.is_empty());
    match own {
        Some(own) => own.iter().filter_map(|address| address.as_str()).collect(),
        None => cluster.dns_address.as_deref().into_iter().collect(),
    }
}

#[cfg(test)]
mod tests;
