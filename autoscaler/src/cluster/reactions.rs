//! For each watched kind: what is cached of it, and whom its changes wake.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use keelson_api::karpenter::names::condition as types;
use keelson_api::karpenter::{CapacityBuffer, EC2NodeClass, NodeClaim, NodeOverlay, NodePool};
use keelson_planner::labels;
use keelson_runtime::directory::ObjectKey;
use kube::{Api, Client, Resource, ResourceExt};

use super::store::{Change, Store};
use super::{ClaimExt, Cluster, NodeExt, Pod, UNFINISHED, Watched};
use crate::node_class::{self, Resolution};
use crate::shared::Shared;
use crate::{claim, drift, steer};

impl Watched for EC2NodeClass {
    type Kept = Self;

    fn store(cluster: &mut Cluster) -> &mut Store<Self> {
        &mut cluster.classes
    }

    fn keep(self, _: &mut Cluster) -> Self {
        without_managed_fields(self)
    }

    fn changed(change: &Change<Self>, cluster: &mut Cluster, shared: &Shared) {
        let (directory, key) = (&shared.context.directory, ObjectKey::new(node_class::KIND, "", &change.key));
        match &change.new {
            Some(class) => directory.set_references(&key, node_class::targets(class)),
            None => {
                directory.forget(&key);
                cluster.resolutions.remove(&change.key);
            }
        }
        shared.wake.classes.wake(&change.key);
        shared.wake.drift.notify_one();
        if is_edit(change) {
            let users = wake_users(&change.key, cluster, shared);
            users.iter().for_each(|pool| drop(cluster.health.remove(pool)));
            cluster.moves.setbacks.forgive();
            cluster.nominations.forgive();
        }
    }
}

impl Watched for NodePool {
    type Kept = Self;

    fn store(cluster: &mut Cluster) -> &mut Store<Self> {
        &mut cluster.pools
    }

    fn keep(self, cluster: &mut Cluster) -> Self {
        cluster.names_tenancy |=
            self.spec.template.spec.requirements.iter().any(|it| it.key == labels::TENANCY)
                || self.node_labels().contains_key(labels::TENANCY);
        without_managed_fields(self)
    }

    fn changed(change: &Change<Self>, cluster: &mut Cluster, shared: &Shared) {
        shared.wake.pools.wake(&change.key);
        if change.new.is_none() {
            shared.metrics.pool_usage.set(&change.key, &Default::default());
            shared.metrics.pool_limits.set(&change.key, &Default::default());
        }
        if is_edit(change) {
            shared.wake.drift.notify_one();
            cluster.health.remove(&change.key);
            cluster.moves.setbacks.forgive();
            cluster.nominations.forgive();
            shared.wake.provision.notify_one();
        }
    }
}

impl Watched for NodeClaim {
    type Kept = Self;

    fn store(cluster: &mut Cluster) -> &mut Store<Self> {
        &mut cluster.claims
    }

    fn keep(self, cluster: &mut Cluster) -> Self {
        cluster.names_tenancy |= self.spec.requirements.iter().any(|it| it.key == labels::TENANCY);
        without_managed_fields(self)
    }

    fn changed(change: &Change<Self>, cluster: &mut Cluster, shared: &Shared) {
        shared.wake.claims.wake(&change.key);
        change.versions().for_each(|claim| shared.wake.pools.wake(claim.pool()));
        let (old, new) = (change.old.as_deref(), change.new.as_deref());
        if old.and_then(ClaimExt::instance_id) != new.and_then(ClaimExt::instance_id) {
            shared.wake.mirrors.notify_one();
            let grouped = new.filter(|claim| claim.labels().contains_key(labels::PLACEMENT_GROUP_ID));
            grouped.inspect(|claim| shared.wake.classes.wake(&claim.spec.node_class_ref.name));
        }
        if old.is_some_and(|claim| !claim.is_deleting()) && new.is_none_or(ClaimExt::is_deleting) {
            shared.wake.provision.notify_one();
        }
        if old.is_some_and(ClaimExt::is_launching)
            && !new.is_some_and(ClaimExt::is_launching)
            && change.versions().any(|claim| cluster.pace.is_wave_due(cluster, claim.pool()))
        {
            shared.wake.next_wave.notify_one();
        }
        if new.is_some_and(|claim| claim.is(types::INITIALIZED))
            && !old.is_some_and(|claim| claim.is(types::INITIALIZED))
        {
            shared.wake.steer.notify_one();
        }
        if new.is_some_and(|new| drift::concerns(old, new)) {
            shared.wake.drift.notify_one();
        }
        if let (Some(gone), None) = (old, new) {
            shared.wake.classes.wake(&gone.spec.node_class_ref.name);
            shared.wake.orphans.notify_one();
        }
    }
}

impl Watched for core::Node {
    type Kept = Self;

    fn store(cluster: &mut Cluster) -> &mut Store<Self> {
        &mut cluster.nodes
    }

    fn keep(mut self, _: &mut Cluster) -> Self {
        self.status = self.status.map(|status| core::NodeStatus {
            allocatable: status.allocatable,
            capacity: status.capacity,
            conditions: status.conditions.map(|all| {
                all.into_iter().filter(|each| each.type_ == "Ready" || claim::is_unhealthy(each)).collect()
            }),
            volumes_attached: status.volumes_attached,
            ..core::NodeStatus::default()
        });
        without_managed_fields(self)
    }

    fn changed(change: &Change<Self>, cluster: &mut Cluster, shared: &Shared) {
        let claims =
            change.versions().filter_map(NodeExt::instance_id).flat_map(|id| cluster.claims.group(id));
        claims.for_each(|claim| shared.wake.claims.wake(&claim.name_any()));
        if change.new.as_deref().is_some_and(steer::is_marked)
            && !change.old.as_deref().is_some_and(steer::is_marked)
        {
            shared.wake.steer.notify_one();
        }
        match &change.new {
            Some(node) if node.metadata.deletion_timestamp.is_some() => shared.wake.orphans.notify_one(),
            Some(_) => {}
            None => drop(cluster.last_pod_event.remove(&change.key)),
        }
        shared.metrics.node_count.set(cluster.nodes.count().try_into().unwrap_or(i64::MAX));
    }
}

impl Watched for core::Pod {
    type Kept = Pod;

    const FIELDS: Option<&str> = Some(UNFINISHED);

    fn store(cluster: &mut Cluster) -> &mut Store<Pod> {
        &mut cluster.pods
    }

    fn reads(managed_fields: &str) -> bool {
        managed_fields.contains(super::pod::NOMINATION)
    }

    fn keep(self, cluster: &mut Cluster) -> Pod {
        let pod = cluster.shapes.share(Pod::from_k8s(&self));
        cluster.names_tenancy |=
            pod.planned.shape.terms.iter().any(|term| term.get(labels::TENANCY).is_some());
        pod
    }

    fn changed(change: &Change<Pod>, cluster: &mut Cluster, shared: &Shared) {
        let (old, new) = (change.old.as_deref(), change.new.as_deref());
        if new.is_some_and(Pod::needs_node) && !old.is_some_and(Pod::needs_node) {
            shared.wake.provision.notify_one();
            if cluster.pace.count_arrival() {
                shared.wake.next_wave.notify_one();
            }
        }
        if old.is_some_and(Pod::needs_node) && new.is_some_and(|pod| pod.node.is_some()) {
            cluster.nominations.last_bound = Some(Timestamp::now());
        }
        if let Some(since) = old.and_then(|pod| pod.starting_since)
            && new.is_some_and(|pod| pod.starting_since.is_none())
        {
            shared
                .metrics
                .pod_startup_seconds
                .observe(Timestamp::now().duration_since(since).as_secs_f64().max(0.0));
        }
        let place =
            |pod: Option<&Pod>| pod.and_then(|pod| Some((pod.node.clone()?, pod.deleted_by.is_some())));
        if place(old) == place(new) || !cluster.pods.is_listed() {
            return;
        }
        for pod in change.versions() {
            let Some(node) = pod.node.as_deref().and_then(|node| cluster.nodes.get(node)) else { continue };
            if pod.planned.daemon_set.is_none() {
                cluster.last_pod_event.insert(node.name_any(), Timestamp::now());
            }
            cluster.claim_of(node).into_iter().for_each(|claim| shared.wake.claims.wake(&claim.name_any()));
        }
    }
}

impl Watched for NodeOverlay {
    type Kept = Self;

    fn store(cluster: &mut Cluster) -> &mut Store<Self> {
        &mut cluster.overlays
    }

    fn keep(self, _: &mut Cluster) -> Self {
        without_managed_fields(self)
    }

    fn changed(change: &Change<Self>, cluster: &mut Cluster, shared: &Shared) {
        shared.wake.overlays.wake(&change.key);
        if is_edit(change) {
            // It may have begun or ended a conflict with any other.
            cluster.overlays.keyed().for_each(|(name, _)| shared.wake.overlays.wake(name));
            cluster.nominations.forgive();
            shared.wake.provision.notify_one();
        }
    }
}

impl Watched for CapacityBuffer {
    type Kept = Self;

    fn store(cluster: &mut Cluster) -> &mut Store<Self> {
        &mut cluster.buffers
    }

    fn keep(self, _: &mut Cluster) -> Self {
        without_managed_fields(self)
    }

    fn changed(change: &Change<Self>, cluster: &mut Cluster, shared: &Shared) {
        if is_edit(change) {
            shared.wake.buffers.wake(&change.key);
        }
        if change.new.is_none() && cluster.buffered.remove(&change.key).is_some() {
            shared.wake.provision.notify_one();
        }
    }

    fn api_for(&self, client: Client) -> Api<Self> {
        Api::namespaced(client, &self.namespace().unwrap_or_default())
    }
}

impl Shared {
    pub fn set_resolution(&self, class: &str, resolution: Resolution) {
        let mut cluster = self.cluster();
        if cluster.resolutions.get(class) != Some(&resolution) {
            cluster.resolutions.insert(class.to_owned(), resolution);
            wake_users(class, &cluster, self);
            self.wake.drift.notify_one();
        }
    }
}

/// Returns the names of the pools that use the class.
fn wake_users(class: &str, cluster: &Cluster, shared: &Shared) -> Vec<String> {
    let pools = cluster.pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.name == class);
    let pools: Vec<_> = pools.map(|pool| pool.name_any()).collect();
    pools.iter().for_each(|pool| shared.wake.pools.wake(pool));
    shared.wake.provision.notify_one();
    pools
}

/// Whether the object came, went, began to go or had its spec changed. That may have mended something.
fn is_edit<K: Resource>(change: &Change<K>) -> bool {
    let version =
        |object: &K| (object.uid(), object.meta().generation, object.meta().deletion_timestamp.is_some());
    change.old.as_deref().map(version) != change.new.as_deref().map(version)
}

fn without_managed_fields<K: Resource>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    object
}
