//! Reads user data as the image and its kubelet do, and refuses what they would refuse.

mod bottlerocket;
mod nodeadm;
mod scripts;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use k8s_openapi::api::core::v1::Taint;
use serde::Deserialize;
use serde_json::Value;

use crate::control_plane::Cluster;
use crate::gateway::Family;

/// The labels under `kubernetes.io` and `k8s.io` that a kubelet may give its own node.
const OWN_LABELS: [&str; 11] = [
    "kubernetes.io/hostname",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
    "node.kubernetes.io/instance-type",
];

/// The part of the kubelet's configuration that shapes its Node.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct KubeletConfig {
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    pub register_with_taints: Vec<Taint>,
    pub kube_reserved: BTreeMap<String, String>,
    pub system_reserved: BTreeMap<String, String>,
    pub eviction_hard: BTreeMap<String, String>,
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
    #[serde(skip)]
    pub named_by_instance_id: bool,
    #[serde(skip)]
    pub uses_instance_store: bool,
}

pub(super) fn read(family: Family, user_data: &[u8], cluster: &Cluster) -> Result<KubeletConfig> {
    ensure!(!user_data.is_empty(), "there is no user data");
    let config = match family {
        Family::Al2023 => nodeadm::read(user_data, cluster)?,
        Family::Al2 => scripts::bash(user_data, cluster)?,
        Family::Bottlerocket => bottlerocket::read(user_data, cluster)?,
        Family::Windows(_) => scripts::powershell(user_data, cluster)?,
    };
    if let Some(key) = config.labels.keys().find(|key| is_restricted(key)) {
        bail!("a kubelet may not set the label {key}");
    }
    Ok(config)
}

/// `keys` are those under which `given` has the name, the endpoint and the CA. Errors name them after `place`.
fn check_cluster(place: &str, given: &Value, keys: [&str; 3], cluster: &Cluster) -> Result<()> {
    let [name, endpoint, authority] = keys;
    for (key, wanted) in [(name, &*cluster.name), (endpoint, &cluster.endpoint)] {
        let value = &given[key];
        ensure!(
            value.as_str().map(|text| text.trim_end_matches('/')) == Some(wanted),
            "{place}{key} is {value}, not {wanted}"
        );
    }
    // PEM may be wrapped differently and still hold the same certificates.
    let unwrapped = |encoded: &str| {
        let pem = BASE64_STANDARD.decode(encoded.replace('\n', "")).unwrap_or_default();
        pem.into_iter().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>()
    };
    ensure!(
        unwrapped(given[authority].as_str().unwrap_or_default()) == unwrapped(&cluster.certificate_authority),
        "{place}{authority} is not the cluster's, in base64"
    );
    Ok(())
}

fn is_restricted(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let within = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    (within("kubernetes.io") || within("k8s.io"))
        && !(within("kubelet.kubernetes.io") || within("node.kubernetes.io") || OWN_LABELS.contains(&key))
}

impl KubeletConfig {
    fn apply_flag(&mut self, flag: &str) -> Result<()> {
        let (name, value) = flag.split_once(['=', ' ']).unwrap_or((flag, ""));
        let value = value.trim_matches(['"', '\'']);
        let items = value.split(',').filter(|item| !item.is_empty());
        let pairs = |between: char| -> Result<BTreeMap<String, String>> {
            let pairs = items.clone().map(|item| item.split_once(between).context("an item has no value"));
            pairs
                .map(|pair| pair.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())))
                .collect()
        };
        match name {
            "--max-pods" => self.max_pods = Some(value.parse()?),
            "--pods-per-core" => self.pods_per_core = Some(value.parse()?),
            "--node-labels" => self.labels.extend(pairs('=')?),
            "--kube-reserved" => self.kube_reserved = pairs('=')?,
            "--system-reserved" => self.system_reserved = pairs('=')?,
            "--eviction-hard" => self.eviction_hard = pairs('<')?,
            "--register-with-taints" => {
                self.register_with_taints = items.map(parse_taint).collect::<Result<_>>()?
            }
            _ => {}
        }
        Ok(())
    }
}

fn parse_taint(text: &str) -> Result<Taint> {
    let (pair, effect) = text.rsplit_once(':').context("a taint has no effect")?;
    let (key, value) =
        pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value.to_owned())));
    Ok(Taint { key: key.to_owned(), value, effect: effect.to_owned(), time_added: None })
}
