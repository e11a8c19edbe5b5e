//! AL2023: the user's own parts, then a NodeConfig. nodeadm merges them in order, so the generated values win.

use keelson_api::karpenter::EC2NodeClassSpec;
use serde_json::{Map, Value, json};

use super::mime::{self, Part};
use super::{Registration, SHELL_SCRIPT, UserDataError, flags};
use crate::node_class::ClusterAccess;

pub const NODE_CONFIG: &str = "application/node.eks.aws";

pub fn render(
    own: &str,
    class: &EC2NodeClassSpec,
    cluster: &ClusterAccess,
    node: &Registration,
) -> Result<String, UserDataError> {
    let mut parts = mime::parts(own, content_type(own)?).map_err(UserDataError::Malformed)?;
    // JSON is YAML, and leaves no doubt about what is a string.
    parts.push(Part::new(NODE_CONFIG, &node_config(class, cluster, node)?.to_string()));
    Ok(mime::join(&parts))
}

/// nodeadm gives up on a part of its type that it cannot decode, and a broken NodeConfig would run as a script.
fn content_type(own: &str) -> Result<&'static str, UserDataError> {
    if own.trim_start().starts_with("#cloud-config") {
        return Ok("text/cloud-config");
    }
    if own.trim_start().starts_with("#!") || mime::is_mime(own) {
        return Ok(SHELL_SCRIPT);
    }
    let refuse = |why: &str| Err(UserDataError::NotNodeConfig(why.to_owned()));
    match serde_saphyr::from_str::<Map<String, Value>>(own).map(Value::from) {
        Ok(config) if config["kind"] == "NodeConfig" && config["apiVersion"].is_string() => Ok(NODE_CONFIG),
        Ok(config) if ["apiVersion", "kind", "spec"].iter().any(|key| !config[key].is_null()) => {
            refuse("it needs `apiVersion: node.eks.aws/v1alpha1` and `kind: NodeConfig`")
        }
        // The parser's own words quote the text, which may hold a secret.
        Err(error) if own.contains("kind: NodeConfig") => {
            refuse(&format!("line {} is not valid YAML", error.location().map_or(1, |at| at.line())))
        }
        _ => Ok(SHELL_SCRIPT),
    }
}

fn node_config(
    class: &EC2NodeClassSpec,
    cluster: &ClusterAccess,
    node: &Registration,
) -> Result<Value, UserDataError> {
    let mut kubelet: Map<String, Value> = class.kubelet.clone().into_iter().collect();
    kubelet.insert("maxPods".into(), node.max_pods.into());
    kubelet.insert("registerWithTaints".into(), json!(node.all_taints()));
    kubelet.remove("clusterDNS");
    let addresses = super::dns_addresses(class, cluster);
    kubelet.extend((!addresses.is_empty()).then(|| ("clusterDNS".to_owned(), json!(addresses))));
    // nodeadm sets both, and the kubelet does not start with either beside reserved cores.
    if kubelet.get("reservedSystemCPUs").is_some_and(|cores| cores != "") {
        kubelet
            .extend(["systemReservedCgroup", "kubeReservedCgroup"].map(|name| (name.to_owned(), json!(""))));
    }
    let mut config = json!({
        "apiVersion": "node.eks.aws/v1alpha1",
        "kind": "NodeConfig",
        "spec": {
            "cluster": {
                "name": cluster.name,
                "apiServerEndpoint": cluster.endpoint,
                "certificateAuthority": cluster.certificate_authority,
                "cidr": cluster.service_cidr,
            },
            "kubelet": {"config": kubelet, "flags": [flags::node_labels(node)?]},
        },
    });
    if let Some(policy) = class.instance_store_policy {
        config["spec"]["instance"] = json!({"localStorage": {"strategy": policy}});
    }
    // The text is part of a launch template's name.
    config.sort_all_objects();
    Ok(config)
}
