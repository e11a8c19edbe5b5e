//! Which of a drained node's volumes are still to detach. Ending the instance first would leave their pods'
//! successors waiting for minutes, until Kubernetes detaches them by force.

use std::collections::HashMap;

use k8s_openapi::api::core::v1 as core;
use keelson_planner::EBS_DRIVER;
use kube::ResourceExt;

use crate::cluster::{UNFINISHED, list_afresh};
use crate::fault::Fault;
use crate::shared::Shared;

/// The volumes of other plugins, such as iSCSI, have no VolumeAttachment and are not waited for.
const CSI_PREFIX: &str = "kubernetes.io/csi/";

/// The name under which a Node lists the volume of each PersistentVolumeClaim, by namespace and name.
pub type Known = HashMap<(String, String), Option<String>>;

/// The volumes that are attached, less those of pods that are still there. After a drain, those are the
/// pods that stay and those whose kubelet does not answer, and their volumes never detach.
pub async fn awaited(shared: &Shared, node: &core::Node, known: &mut Known) -> Result<Vec<String>, Fault> {
    let attached = node.status.iter().flat_map(|status| status.volumes_attached.iter().flatten());
    let mut awaited: Vec<_> =
        attached.map(|it| it.name.clone()).filter(|name| name.starts_with(CSI_PREFIX)).collect();
    if awaited.is_empty() {
        return Ok(awaited);
    }
    let fields = format!("spec.nodeName={},{UNFINISHED}", node.name_any());
    for (claims, mut used) in list_afresh(shared, &fields, mounted).await? {
        for claim in claims {
            if !known.contains_key(&claim) {
                known.insert(claim.clone(), volume_of(shared, &claim).await?);
            }
            used.extend(known[&claim].clone());
        }
        awaited.retain(|name| !used.contains(name));
    }
    Ok(awaited)
}

/// A pod's PersistentVolumeClaims, and the volumes that it names itself.
fn mounted(pod: &core::Pod) -> (Vec<(String, String)>, Vec<String>) {
    let volumes = || pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let claim = |volume: &core::Volume| {
        let ephemeral = volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.name_any(), volume.name));
        let name = volume.persistent_volume_claim.as_ref().map(|it| it.claim_name.clone()).or(ephemeral)?;
        Some((pod.namespace()?, name))
    };
    let inline = volumes().filter_map(|volume| volume.aws_elastic_block_store.as_ref().map(in_tree_name));
    (volumes().filter_map(claim).collect(), inline.collect())
}

async fn volume_of(shared: &Shared, (namespace, name): &(String, String)) -> Result<Option<String>, Fault> {
    let bound = |claim: &core::PersistentVolumeClaim| claim.spec.as_ref()?.volume_name.clone();
    let fields = format!("metadata.namespace={namespace},metadata.name={name}");
    let Some(volume) = list_afresh(shared, &fields, bound).await?.pop().flatten() else { return Ok(None) };
    Ok(list_afresh(shared, &format!("metadata.name={volume}"), attached_name).await?.pop().flatten())
}

fn attached_name(volume: &core::PersistentVolume) -> Option<String> {
    let spec = volume.spec.as_ref()?;
    let csi = spec.csi.as_ref().map(|csi| csi_name(&csi.driver, &csi.volume_handle));
    csi.or_else(|| spec.aws_elastic_block_store.as_ref().map(in_tree_name))
}

/// The CSI driver attaches these too. Their ID may be written as `aws://ZONE/ID`.
fn in_tree_name(volume: &core::AWSElasticBlockStoreVolumeSource) -> String {
    csi_name(EBS_DRIVER, volume.volume_id.rsplit('/').next().unwrap_or_default())
}

fn csi_name(driver: &str, handle: &str) -> String {
    format!("{CSI_PREFIX}{driver}^{handle}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn a_pod_holds_its_claims_its_ephemeral_claims_and_its_inline_volumes() {
        let volumes = json!([
            {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "b", "ephemeral": {}},
            {"name": "c", "awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}},
            {"name": "d", "emptyDir": {}},
        ]);
        let (claims, inline) = mounted(&fixture::k8s_pod("web", json!({"spec": {"volumes": volumes}})));
        assert_eq!(claims, ["data", "web-b"].map(|name| ("default".to_owned(), name.to_owned())));
        assert_eq!(inline, ["kubernetes.io/csi/ebs.csi.aws.com^vol-1"]);
    }
}
