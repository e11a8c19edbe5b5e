//! What is kept of a pod: what the planner needs, and what a drain needs.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use keelson_api::karpenter::duration;
use keelson_api::karpenter::names::{annotation, taint};
use keelson_planner::{Labels, PodKey, Shape, Taint};
use keelson_runtime::util::shorten;
use kube::ResourceExt;

use super::write::FIELD_MANAGER;

pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// As managed fields name it.
pub const NOMINATION: &str = "f:nominatedNodeName";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub planned: keelson_planner::Pod,
    pub uid: Box<str>,
    pub node: Option<Box<str>>,
    /// What kube-scheduler said, if it found no node and has not chosen one since.
    pub unschedulable: Option<Box<str>>,
    /// Its `nominatedNodeName`, if keelson wrote that.
    pub steered_to: Option<Box<str>>,
    /// The same, if its scheduler did. The pod then waits there for others to make way, or for a volume.
    pub headed_for: Option<Box<str>>,
    /// Equal for the replicas of one workload.
    pub workload: u64,
    /// When it was created, until its containers have started.
    pub starting_since: Option<Timestamp>,
    /// When its grace period ends, if it is being deleted.
    pub deleted_by: Option<Timestamp>,
    pub grace: Duration,
    /// When `do-not-disrupt` stops protecting it, if it has that annotation.
    pub protected_until: Option<Timestamp>,
    /// The start of that annotation's value, if it means nothing.
    pub invalid_protection: Option<Box<str>>,
    /// Whether a controller would make another.
    pub has_controller: bool,
    /// Whether it mirrors a pod that the kubelet runs from a file.
    pub is_static: bool,
    pub is_critical: bool,
    pub is_ready: bool,
    /// A StatefulSet makes the successor only once the pod has gone.
    pub is_stateful: bool,
    pub deletion_cost: i32,
    pub surge: Option<Box<Surge>>,
}

/// Of a pod that is to stay until its successor is ready.
#[derive(Clone, Debug, PartialEq)]
pub enum Surge {
    Wanted {
        replica_set: String,
        template_hash: String,
    },
    /// Its ReplicaSet has let go of it.
    Begun {
        template_hash: String,
        deployment_uid: String,
    },
}

impl Pod {
    pub fn from_k8s(pod: &core::Pod) -> Self {
        let spec = pod.spec.as_ref();
        let node = spec.and_then(|spec| spec.node_name.as_deref()).filter(|node| !node.is_empty());
        let grace = spec.and_then(|spec| u64::try_from(spec.termination_grace_period_seconds?).ok());
        let priority_class = spec.and_then(|spec| spec.priority_class_name.as_deref());
        let (planned, steered_to) = (keelson_planner::Pod::from_k8s(pod), own_nomination(pod));
        let headed_for = nomination(pod).filter(|_| node.is_none() && steered_to.is_none());
        let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        Self {
            workload: controller.map_or_else(|| hash(&planned.shape), |owner| hash(&owner.uid)),
            planned,
            steered_to: steered_to.filter(|_| node.is_none()).map(Box::from),
            headed_for: headed_for.map(Box::from),
            uid: pod.uid().unwrap_or_default().into(),
            node: node.map(Box::from),
            unschedulable: pod
                .status
                .as_ref()
                .filter(|_| node.is_none() && headed_for.is_none())
                .and_then(scheduler_verdict)
                .map(Box::from),
            starting_since: (pod.metadata.creation_timestamp.as_ref().map(|time| time.0))
                .filter(|_| pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Pending")),
            deleted_by: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            grace: grace.map_or(DEFAULT_GRACE, Duration::from_secs),
            protected_until: protected_until(pod),
            invalid_protection: (pod.annotations().get(annotation::DO_NOT_DISRUPT))
                .filter(|value| *value != "false" && protected_until(pod).is_none())
                .map(|value| shorten(value, 64).into()),
            has_controller: controller.is_some(),
            is_static: pod.owner_references().iter().any(|owner| owner.kind == "Node")
                || pod.annotations().contains_key("kubernetes.io/config.mirror"),
            is_critical: matches!(priority_class, Some("system-cluster-critical" | "system-node-critical")),
            is_ready: (pod.status.iter().flat_map(|status| status.conditions.iter().flatten()))
                .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            is_stateful: controller.is_some_and(|owner| owner.kind == "StatefulSet"),
            deletion_cost: pod.annotations().get(DELETION_COST).and_then(|it| it.parse().ok()).unwrap_or(0),
            surge: surge(pod).map(Box::new),
        }
    }

    /// A pod that exists only in plans, to keep a CapacityBuffer's room.
    pub fn of_buffer(planned: keelson_planner::Pod, buffer_uid: &str) -> Self {
        Self {
            planned,
            uid: buffer_uid.into(),
            node: None,
            unschedulable: None,
            steered_to: None,
            headed_for: None,
            workload: hash(&buffer_uid),
            starting_since: None,
            deleted_by: None,
            grace: Duration::ZERO,
            protected_until: None,
            invalid_protection: None,
            has_controller: true,
            is_static: false,
            is_critical: false,
            is_ready: false,
            is_stateful: false,
            deletion_cost: 0,
            surge: None,
        }
    }

    /// Whether it exists and has no node. A pod on a draining node stands for its successor instead.
    pub fn is_pending(&self) -> bool {
        self.node.is_none() && !self.planned.is_virtual
    }

    /// Whether kube-scheduler may refuse it a node until other pods are bound elsewhere.
    pub fn depends_on_others(&self) -> bool {
        !self.planned.shape.spread.is_empty() || !self.planned.shape.affinity.is_empty()
    }

    /// Equal for the replicas of one workload that ask the same of a node's labels.
    pub fn lineage(&self) -> u64 {
        hash(&(self.workload, &self.planned.shape.terms))
    }

    pub fn key(&self) -> &PodKey {
        &self.planned.key
    }

    pub fn reference(&self) -> core::ObjectReference {
        core::ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Pod".to_owned()),
            namespace: Some(self.key().namespace.to_string()),
            name: Some(self.key().name.to_string()),
            uid: Some(self.uid.to_string()),
            ..core::ObjectReference::default()
        }
    }

    /// Whether it is a reason to have a node, rather than a part of one or on its way out.
    pub fn is_workload(&self) -> bool {
        self.planned.daemon_set.is_none() && !self.is_static && self.deleted_by.is_none()
    }

    /// Whether a surge has taken it from its ReplicaSet, and it can still be given back.
    pub fn is_surged(&self) -> bool {
        matches!(self.surge.as_deref(), Some(Surge::Begun { .. })) && self.is_workload()
    }

    /// Whether a successor will need room once the pod has been evicted.
    pub fn has_successor(&self) -> bool {
        self.has_controller && (self.is_workload() || self.is_stateful)
    }

    pub fn eviction_cost(&self) -> f64 {
        keelson_planner::eviction_cost(self.planned.shape.priority, self.deletion_cost)
    }

    pub fn needs_node(&self) -> bool {
        self.unschedulable.is_some() && self.is_workload() && !self.planned.avoids_pools()
    }

    pub fn is_protected(&self, now: Timestamp) -> bool {
        self.deleted_by.is_none() && self.protected_until.is_some_and(|until| now < until)
    }

    /// Evicting such a pod is pointless: it would come straight back.
    pub fn stays_through_drain(&self) -> bool {
        self.is_static
            || Taint::new(taint::DISRUPTED, "", "NoSchedule").is_tolerated_by(&self.planned.shape.tolerations)
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn nomination(pod: &core::Pod) -> Option<&str> {
    pod.status.as_ref()?.nominated_node_name.as_deref().filter(|node| !node.is_empty())
}

/// The API server records who last set each field, which tells steering from preemption across restarts.
fn own_nomination(pod: &core::Pod) -> Option<&str> {
    let node = nomination(pod)?;
    let own = pod.managed_fields().iter().filter(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    let mut fields = own.filter_map(|entry| entry.fields_v1.as_ref());
    fields.any(|fields| !fields.0["f:status"][NOMINATION].is_null()).then_some(node)
}

fn scheduler_verdict(status: &core::PodStatus) -> Option<&str> {
    let scheduled = status.conditions.iter().flatten().find(|condition| condition.type_ == "PodScheduled")?;
    (scheduled.reason.as_deref() == Some("Unschedulable"))
        .then(|| scheduled.message.as_deref().unwrap_or_default())
}

fn surge(pod: &core::Pod) -> Option<Surge> {
    if let Some((hash, uid)) =
        pod.annotations().get(annotation::SURGED_FROM).and_then(|it| it.split_once('/'))
    {
        return Some(Surge::Begun { template_hash: hash.to_owned(), deployment_uid: uid.to_owned() });
    }
    pod.annotations().get(annotation::SURGE).filter(|value| *value == "true")?;
    let owner =
        pod.owner_references().iter().find(|it| it.controller == Some(true) && it.kind == "ReplicaSet")?;
    Some(Surge::Wanted {
        replica_set: owner.name.clone(),
        template_hash: pod.labels().get(TEMPLATE_HASH)?.clone(),
    })
}

/// The annotation is `true`, or a duration that counts from the pod's start.
fn protected_until(pod: &core::Pod) -> Option<Timestamp> {
    let value = pod.annotations().get(annotation::DO_NOT_DISRUPT)?;
    if value == "true" {
        return Some(Timestamp::MAX);
    }
    let period = duration::parse(value).ok().filter(|period| !period.is_zero())?;
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    Some(started.and_then(|time| time.0.checked_add(period).ok()).unwrap_or(Timestamp::MAX))
}

/// Lets replicas share one copy of their shape and labels.
#[derive(Default)]
pub struct Interner {
    shapes: Pool<Shape>,
    labels: Pool<Labels>,
}

impl Interner {
    pub fn share(&mut self, mut pod: Pod) -> Pod {
        self.shapes.share(&mut pod.planned.shape);
        self.labels.share(&mut pod.planned.labels);
        pod
    }
}

struct Pool<T> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: 0 }
    }
}

impl<T: Eq + Hash> Pool<T> {
    fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.values.get(value) {
            return *value = known.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|known| Arc::strong_count(known) > 1);
            self.sweep_at = 2 * self.values.len() + 64;
        }
        self.values.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, at};

    #[test]
    fn only_a_workload_pod_that_the_scheduler_gave_up_on_needs_a_node() {
        let needs_node =
            |fields| fixture::pod("a", fixture::merged(fixture::unschedulable(), fields)).needs_node();
        let owner = |kind| json!({"metadata": {"ownerReferences": [{"kind": kind, "name": "x", "uid": "1", "apiVersion": ""}]}});
        assert!(needs_node(owner("ReplicaSet")));
        assert!(!needs_node(owner("DaemonSet")));
        assert!(!needs_node(fixture::nominated_by("kube-scheduler", "a")));
        assert!(needs_node(fixture::nominated_by("keelson", "a")));
        assert!(!needs_node(
            json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}})
        ));
        assert!(!needs_node(json!({"spec": {"nodeName": "bound"}})));
    }

    #[test]
    fn do_not_disrupt_lasts_for_ever_or_for_its_duration_from_the_start() {
        let protected = |value: &str, second| {
            let fields = json!({"metadata": {"annotations": {annotation::DO_NOT_DISRUPT: value}}, "status": {"startTime": at(0)}});
            fixture::pod("a", fields).is_protected(at(second))
        };
        assert!(protected("true", 1_000_000) && protected("1m", 59));
        assert!(!protected("1m", 60) && !protected("false", 0));
    }

    #[test]
    fn replicas_share_their_shape() {
        let mut interner = Interner::default();
        let [a, b] = ["a", "b"].map(|name| interner.share(fixture::pod(name, json!({}))));
        assert!(Arc::ptr_eq(&a.planned.shape, &b.planned.shape));
    }
}
