//! Deleting a CRD deletes its objects, but is no wish to lose the nodes. Such objects are let go of,
//! and their nodes keep running.

use std::sync::Arc;

use futures::StreamExt;
use keelson_api::karpenter::names::finalizer;
use keelson_api::karpenter::{EC2NodeClass, NodeClaim, NodePool};
use keelson_runtime::crds;
use kube::{CustomResourceExt, ResourceExt};

use crate::cluster::Editable;
use crate::fault::Fault;
use crate::shared::Shared;
use crate::{disruption, node_class, steer};

pub const WITH_ITS_CRD: &str = "its NodeClaim goes with a CRD";
const AT_ONCE: usize = 16;

pub async fn is_leaving<K: CustomResourceExt>(shared: &Shared) -> Result<bool, Fault> {
    Ok(crds::is_leaving(&shared.context.kube, K::crd_name()).await?)
}

pub async fn release_pool(shared: &Shared, pool: &Arc<NodePool>) -> Result<(), Fault> {
    let claims: Vec<_> = shared.cluster().own_claims().cloned().collect();
    for claim in &claims {
        disown(shared, claim, &**pool).await?;
    }
    Ok(shared.remove_finalizer(pool, finalizer::NODE_POOL).await?)
}

pub async fn release_claim(shared: &Shared, claim: &Arc<NodeClaim>, why: &str) -> Result<(), Fault> {
    let nodes = shared.cluster().nodes_of(claim);
    for node in nodes {
        let node = shared.edit(&node, disruption::unmark).await?;
        shared.remove_finalizer(&disown(shared, &node, &**claim).await?, finalizer::TERMINATION).await?;
    }
    shared.context.breaker.withdraw(&claim.uid().unwrap_or_default());
    tracing::warn!(claim = claim.name_any(), "left a node running, because {why}");
    Ok(shared.remove_finalizer(claim, finalizer::TERMINATION).await?)
}

/// The autoscaler stops when the first of its CRDs is gone. Objects of the others, if those are being
/// deleted too, would then wait on their finalizers for ever.
pub async fn let_go(shared: &Shared) {
    tokio::join!(
        let_go_of(shared, async |pool| release_pool(shared, &pool).await),
        let_go_of(shared, async |claim| release_claim(shared, &claim, WITH_ITS_CRD).await),
        let_go_of(shared, async |class: Arc<EC2NodeClass>| Ok(shared
            .remove_finalizer(&class, finalizer::NODE_CLASS)
            .await?)),
    );
    let leaving = tokio::join!(
        is_leaving::<NodePool>(shared),
        is_leaving::<NodeClaim>(shared),
        is_leaving::<EC2NodeClass>(shared)
    );
    if [&leaving.0, &leaving.1, &leaving.2].contains(&&Ok(true)) {
        steer::release_all(shared).await;
        disruption::undo_all(shared).await;
    }
    // Nothing watches the classes from here on, and they must not hold up their subnets for ever.
    if leaving.2 == Ok(true) {
        shared.context.directory.retain(node_class::KIND, |_| false);
    }
}

async fn let_go_of<K, F>(shared: &Shared, release: impl Fn(Arc<K>) -> F)
where
    K: Editable + CustomResourceExt,
    F: Future<Output = Result<(), Fault>>,
{
    let objects: Vec<_> = K::store(&mut shared.cluster()).iter().cloned().collect();
    if objects.is_empty() || is_leaving::<K>(shared).await != Ok(true) {
        return;
    }
    let release_latest = |name: String| {
        let release = &release;
        async move {
            // The watches have ended, and the deletion may have changed the object since.
            let outcome = match shared.read_afresh::<K>(&name).await {
                Ok(Some(object)) => release(object).await,
                other => other.map(drop).map_err(Fault::from),
            };
            outcome.unwrap_or_else(|fault| tracing::warn!("{fault}"));
        }
    };
    let names: Vec<_> = objects.iter().map(|object| object.name_any()).collect();
    futures::stream::iter(names).for_each_concurrent(AT_ONCE, release_latest).await;
}

/// Kubernetes would otherwise delete the object after its owner.
async fn disown<K: Editable>(
    shared: &Shared,
    object: &Arc<K>,
    owner: &impl ResourceExt,
) -> Result<Arc<K>, Fault> {
    let uid = owner.uid().unwrap_or_default();
    if object.owner_references().iter().all(|reference| reference.uid != uid) {
        return Ok(object.clone());
    }
    Ok(shared
        .edit(object, |object| object.owner_references_mut().retain(|reference| reference.uid != uid))
        .await?)
}
