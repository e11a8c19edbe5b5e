//! What stops all voluntary disruption, in the cluster or in one pool.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use keelson_api::karpenter::NodePool;
use keelson_api::karpenter::names::annotation::PAUSE_DISRUPTION;
use keelson_runtime::reconcile::brakes::{PAUSED, is_on};
use kube::ResourceExt;

use crate::catalogue::Market;
use crate::cluster::Cluster;
use crate::fault::DISRUPTION_PAUSED;
use crate::fault::{self, Fault};

/// The annotation that would pause disruption if this were the controller's namespace.
pub fn pause_of_namespace(namespace: &Namespace) -> Option<&'static str> {
    [PAUSE_DISRUPTION, PAUSED].into_iter().find(|name| is_on(Some(namespace.annotations()), name))
}

pub fn paused_by(annotation: &str, place: &str) -> Fault {
    Fault::new(DISRUPTION_PAUSED, format!("disruption is paused by {annotation} on {place}"))
}

/// `namespace` is the controller's.
pub fn of_cluster(cluster: &Cluster, market: &Market, namespace: &str, now: Timestamp) -> Result<(), Fault> {
    if let Some(annotation) = cluster.around.pause_on(namespace) {
        return Err(paused_by(annotation, &format!("the namespace {namespace}")));
    }
    if let Some(kind) = cluster.stale_kind(now) {
        return Err(Fault::passing(
            STALE,
            format!("the watch of {kind} was interrupted, so its cache may be behind"),
        ));
    }
    if !cluster.nominations.is_complete {
        return Err(Fault::passing(STALE, "pending pods have not been planned yet"));
    }
    market.shortages().impairment().map_or(Ok(()), |why| Err(Fault::new("ZoneImpaired", why)))
}

pub const STALE: &str = "StaleCache";

/// A node that could not be launched again is kept.
pub fn of_pool(cluster: &Cluster, pool: &NodePool) -> Result<(), Fault> {
    if is_on(Some(pool.annotations()), PAUSE_DISRUPTION) {
        return Err(paused_by(PAUSE_DISRUPTION, "its pool"));
    }
    let reference = &pool.spec.template.spec.node_class_ref;
    cluster.class_for(reference).map_err(|fault| fault.at("its pool could not replace it"))?;
    let statuses = cluster.classes.get(&reference.name).and_then(|class| class.status.as_ref());
    match statuses
        .into_iter()
        .flat_map(|status| &status.conditions)
        .find(|condition| condition.reason == fault::STALE)
    {
        Some(stale) => Err(Fault::new(
            "NodeClassStale",
            format!(
                "a lookup of its EC2NodeClass {} fails: see the condition {}",
                reference.name, stale.type_
            ),
        )),
        None => Ok(()),
    }
}
