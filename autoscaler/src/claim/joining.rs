//! The writes that take a claim's Node into the cluster.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{condition as types, label, taint};
use kube::{Resource, ResourceExt};

use super::{note_passed, progress, set_progress};
use crate::cluster::{ClaimExt, NodeExt};
use crate::fault::{Fault, holds};
use crate::node_pool::Stage;
use crate::shared::Shared;
use crate::steer;

pub async fn register(shared: &Shared, claim: &Arc<NodeClaim>, node: &Arc<Node>) -> Result<(), Fault> {
    if !node.has_taint(taint::UNREGISTERED) && !node.labels().contains_key(label::REGISTERED) {
        let message = format!(
            "the Node joined without the taint {}:NoExecute, so pods could land on it before it had its own taints; \
             have userData register that taint",
            taint::UNREGISTERED
        );
        shared.warn(&claim.object_ref(&()), "UnregisteredTaintMissing", &message);
    }
    let open = |node: &mut Node| {
        // A node that was open before, as after a restore from backup, may be running pods.
        if shared.options.steer_pods && !node.labels().contains_key(label::REGISTERED) {
            steer::hold(node, Timestamp::now());
        }
        progress::register(node, claim);
    };
    shared.edit(node, open).await?;
    let update = |claim: &mut NodeClaim| {
        claim.status.get_or_insert_default().node_name = node.metadata.name.clone();
        set_progress(claim, holds(types::REGISTERED));
    };
    shared.edit(claim, update).await?;
    shared.wake.naming.notify_one();
    shared.metrics.nodes_created.count(&[("nodepool", claim.pool())]);
    tracing::info!(claim = claim.name_any(), node = node.name_any(), "registered a node");
    Ok(())
}

pub async fn initialize(shared: &Shared, claim: &Arc<NodeClaim>, node: &Arc<Node>) -> Result<(), Fault> {
    shared.catalogue.market().learn_from(claim, node, Timestamp::now());
    shared
        .edit(node, |node| drop(node.labels_mut().insert(label::INITIALIZED.into(), "true".into())))
        .await?;
    shared.edit(claim, |claim| set_progress(claim, holds(types::INITIALIZED))).await?;
    if let Some(shortfall) = progress::shortfall(claim, node) {
        shared.warn(&claim.object_ref(&()), "FailedConsistencyCheck", &shortfall);
    }
    note_passed(shared, claim, Stage::Joining);
    Ok(())
}
