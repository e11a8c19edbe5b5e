//! AL2023's NodeConfig documents.

use anyhow::{Context, Result, ensure};
use mailparse::MailHeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{KubeletConfig, check_cluster};
use crate::control_plane::{Cluster, SERVICE_CIDR};

const MEDIA_TYPE: &str = "application/node.eks.aws";

pub(super) fn read(user_data: &[u8], cluster: &Cluster) -> Result<KubeletConfig> {
    let (mut spec, mut flags) = (json!({}), Vec::new());
    for document in documents(user_data)? {
        let document: Value = serde_saphyr::from_str(&document).context("a NodeConfig is not YAML")?;
        ensure!(
            document["apiVersion"] == "node.eks.aws/v1alpha1" && document["kind"] == "NodeConfig",
            "a document is not a NodeConfig of node.eks.aws/v1alpha1"
        );
        // Flags add up, where every other list is replaced.
        let own_flags = Option::<Vec<String>>::deserialize(&document["spec"]["kubelet"]["flags"]);
        flags.extend(own_flags.context("spec.kubelet.flags")?.unwrap_or_default());
        merge(&mut spec, &document["spec"]);
    }
    check_cluster(
        "spec.cluster.",
        &spec["cluster"],
        ["name", "apiServerEndpoint", "certificateAuthority"],
        cluster,
    )?;
    let cidr = &spec["cluster"]["cidr"];
    ensure!(cidr == SERVICE_CIDR, "spec.cluster.cidr is {cidr}, not {SERVICE_CIDR}");
    let config = Option::<KubeletConfig>::deserialize(&spec["kubelet"]["config"]);
    let mut config = config.context("spec.kubelet.config")?.unwrap_or_default();
    config.named_by_instance_id = spec["featureGates"]["InstanceIdNodeName"] == true;
    config.uses_instance_store = spec["instance"]["localStorage"]["strategy"] == "RAID0";
    for flag in flags {
        config.apply_flag(&flag).with_context(|| format!("the kubelet flag {flag}"))?;
    }
    Ok(config)
}

/// The NodeConfig parts of a MIME message. Anything else is taken for one bare NodeConfig.
fn documents(user_data: &[u8]) -> Result<Vec<String>> {
    let message = mailparse::parse_mail(user_data).ok();
    let Some(message) = message.filter(|message| message.headers.get_first_header("Content-Type").is_some())
    else {
        return Ok(vec![String::from_utf8_lossy(user_data).into_owned()]);
    };
    let parts = message.subparts.iter().filter(|part| part.ctype.mimetype == MEDIA_TYPE);
    let documents =
        parts.map(|part| Ok(String::from_utf8(part.get_body_raw()?)?)).collect::<Result<Vec<_>>>()?;
    ensure!(!documents.is_empty(), "the user data has no part of type {MEDIA_TYPE}");
    Ok(documents)
}

fn merge(base: &mut Value, later: &Value) {
    match (base, later) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(later)) => {
            later.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, later) => *base = later.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOIN: &str = "cluster: {name: c, apiServerEndpoint: 'https://127.0.0.1:1', certificateAuthority: Q0E=, cidr: 10.100.0.0/16}";

    fn read_specs(specs: &[&str]) -> Result<KubeletConfig> {
        let mut text = String::from("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n");
        text += "--//\nContent-Type: text/x-shellscript\n\necho hello\n";
        for spec in specs {
            text += &format!(
                "--//\nContent-Type: {MEDIA_TYPE}\n\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  {spec}\n"
            );
        }
        let endpoint = "https://127.0.0.1:1".into();
        super::super::read(
            crate::gateway::Family::Al2023,
            (text + "--//--\n").as_bytes(),
            &Cluster { name: "c".into(), endpoint, certificate_authority: "Q0E=".into() },
        )
    }

    #[test]
    fn later_parts_win_while_flags_add_up_and_maps_merge() {
        let first =
            r#"kubelet: {flags: ['--node-labels="a=1,b=1"'], config: {maxPods: 5, kubeReserved: {cpu: 1m}}}"#;
        let second =
            "kubelet: {flags: ['--node-labels=b=2'], config: {maxPods: 9, kubeReserved: {memory: 1Gi}}}";
        let config = read_specs(&[first, JOIN, second]).unwrap();
        assert_eq!(config.max_pods, Some(9));
        assert_eq!(json!(config.labels), json!({"a": "1", "b": "2"}));
        assert_eq!(json!(config.kube_reserved), json!({"cpu": "1m", "memory": "1Gi"}));
    }

    #[test]
    fn each_wrong_detail_of_the_cluster_is_named() {
        for field in ["name", "apiServerEndpoint", "certificateAuthority", "cidr"] {
            let error = read_specs(&[JOIN, &format!("cluster: {{{field}: b3RoZXI=}}")]).unwrap_err();
            assert!(error.to_string().starts_with(&format!("spec.cluster.{field} is")), "{error}");
        }
        assert!(read_specs(&[]).unwrap_err().to_string().contains("no part of type"));
    }

    #[test]
    fn labels_that_node_restriction_refuses_are_refused() {
        let with_label = |key| read_specs(&[JOIN, &format!("kubelet: {{flags: ['--node-labels={key}=x']}}")]);
        for key in ["node-role.kubernetes.io/worker", "node-restriction.kubernetes.io/a", "topology.k8s.io/a"]
        {
            assert!(with_label(key).unwrap_err().to_string().contains(key));
        }
        for key in ["node.kubernetes.io/lifecycle", "karpenter.k8s.aws/a", "notkubernetes.io/a", "team"] {
            assert!(with_label(key).unwrap().labels.contains_key(key));
        }
    }
}
