//! Whether each class and pool can be used.

use keelson_api::condition::{self, Status};
use keelson_api::karpenter::names::CLASS_KIND;
use keelson_api::karpenter::names::condition::VALIDATION_SUCCEEDED;
use keelson_api::karpenter::{EC2NodeClass, NodePool};
use kube::ResourceExt;

use super::Preview;
use crate::cluster::Cluster;
use crate::fault::CLASS_UNKNOWN;
use crate::fault::Fault;
use crate::{node_class, node_pool};

/// How a fault starts that a controller has met, and not this preview.
pub const REPORTED: &str = "a controller last reported";
pub(super) const POOL_KIND: &str = "NodePool";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    /// `EC2NodeClass` or `NodePool`.
    pub kind: &'static str,
    pub name: String,
    /// Why it is not ready.
    pub fault: Option<Fault>,
}

impl Preview {
    /// The classes, and then the pools but for those of other providers.
    pub async fn health(&self) -> Vec<Health> {
        let mut all = all(&self.shared.cluster());
        for class in all.iter_mut().filter(|it| it.kind == CLASS_KIND && it.fault.is_none()) {
            class.fault = self.failed_trial(&class.name);
        }
        all
    }

    /// A preview tries no launch, so here a controller knows more.
    pub(super) fn failed_trial(&self, class: &str) -> Option<Fault> {
        let class = self.stored_classes.get(class)?;
        let said = condition::find(&class.status.as_ref()?.conditions, VALIDATION_SUCCEEDED)?;
        let is_current = said.observed_generation == class.metadata.generation;
        (is_current && said.status == Status::False && said.reason != node_class::WAITING)
            .then(|| Fault::new(&said.reason, format!("{REPORTED}: {}", said.message)))
    }
}

pub(super) fn all(cluster: &Cluster) -> Vec<Health> {
    let health = |kind, name: &str, fault| Health { kind, name: name.to_owned(), fault };
    let classes = cluster.classes.keyed().map(|(name, it)| health(CLASS_KIND, name, of_class(cluster, it)));
    let pools = cluster.own_pools().map(|it| health(POOL_KIND, &it.name_any(), of_pool(cluster, it)));
    let unread = |kind| move |(name, why)| health(kind, name, Some(unreadable(why)));
    let classes = classes.chain(cluster.classes.unreadable().map(unread(CLASS_KIND)));
    classes.chain(pools).chain(cluster.pools.unreadable().map(unread(POOL_KIND))).collect()
}

pub(super) fn unreadable(why: &str) -> Fault {
    Fault::new("Unreadable", format!("it cannot be read: {why}"))
}

pub(super) fn of_class(cluster: &Cluster, class: &EC2NodeClass) -> Option<Fault> {
    if class.metadata.deletion_timestamp.is_some() {
        return Some(Fault::passing("Deleting", "it is being deleted"));
    }
    match cluster.resolutions.get(&class.name_any()) {
        Some(latest) => latest.outcome.clone().err(),
        None => Some(Fault::passing(CLASS_UNKNOWN, "it has not been looked up yet")),
    }
}

pub(super) fn of_pool(cluster: &Cluster, pool: &NodePool) -> Option<Fault> {
    if pool.metadata.deletion_timestamp.is_some() {
        return Some(Fault::passing("Deleting", "it is being deleted"));
    }
    node_pool::readiness(cluster, pool).err()
}
