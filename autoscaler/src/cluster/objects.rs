//! Plain questions about claims and nodes.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use keelson_api::condition::{self, Condition, Status};
use keelson_api::karpenter::names::{CLASS_GROUP, CLASS_KIND, annotation, condition as types, label};
use keelson_api::karpenter::{NodeClaim, NodeClassRef};
use kube::ResourceExt;

use super::plan_names::CLAIM;

/// The taint by which Kubernetes shows a cordon.
pub const CORDON: &str = "node.kubernetes.io/unschedulable";

/// Whether another provider acts on the pool or claim, as EKS Auto Mode does on its own. A reference
/// that is half right is a typo instead, and gets a condition.
pub fn is_foreign(reference: &NodeClassRef) -> bool {
    reference.group != CLASS_GROUP && !reference.kind.eq_ignore_ascii_case(CLASS_KIND)
}

pub trait ClaimExt {
    fn instance_id(&self) -> Option<&str>;
    /// Empty for a claim that was made by hand.
    fn pool(&self) -> &str;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn condition(&self, type_: &str) -> Option<&Condition>;
    fn set_condition(&mut self, new: Condition);
    fn remove_condition(&mut self, type_: &str);
    fn is_deleting(&self) -> bool;
    fn created(&self) -> Timestamp;
    /// The name that the planner and Events know the claim's node by, before and after it registers.
    fn target_name(&self) -> String;

    /// When a condition came to hold, if it does.
    fn since(&self, type_: &str) -> Option<Timestamp> {
        let condition = self.condition(type_).filter(|condition| condition.status == Status::True)?;
        Some(condition.last_transition_time.as_ref().map_or_else(|| self.created(), |time| time.0))
    }

    fn is(&self, type_: &str) -> bool {
        self.since(type_).is_some()
    }

    /// Every launch of keelson's is recorded on its claim first.
    fn is_inherited(&self) -> bool {
        self.is(types::LAUNCHED) && self.annotation(annotation::LAUNCH_ID).is_none()
    }

    fn is_made_by_karpenter(&self) -> bool {
        self.annotation(annotation::POOL_HASH_VERSION).is_some_and(|it| it != crate::identity::HASH_VERSION)
    }

    fn is_launching(&self) -> bool {
        !self.is(types::LAUNCHED) && !self.is_deleting()
    }
}

impl ClaimExt for NodeClaim {
    fn instance_id(&self) -> Option<&str> {
        let provider_id = self.status.as_ref().and_then(|status| status.provider_id.as_deref());
        provider_id.and_then(instance_in).or_else(|| self.annotation(annotation::INSTANCE_ID))
    }

    fn pool(&self) -> &str {
        self.labels().get(label::NODE_POOL).map_or("", String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn condition(&self, type_: &str) -> Option<&Condition> {
        condition::find(&self.status.as_ref()?.conditions, type_)
    }

    fn set_condition(&mut self, new: Condition) {
        let conditions = &mut self.status.get_or_insert_default().conditions;
        condition::set(conditions, new, self.metadata.generation, Timestamp::now());
        // The spec cannot change, so the others still hold when deletion raises the generation.
        conditions.iter_mut().for_each(|each| each.observed_generation = self.metadata.generation);
    }

    fn remove_condition(&mut self, type_: &str) {
        self.status.iter_mut().for_each(|status| status.conditions.retain(|each| each.type_ != type_));
    }

    fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn created(&self) -> Timestamp {
        self.metadata.creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    fn target_name(&self) -> String {
        format!("{CLAIM}{}", self.name_any())
    }
}

pub trait NodeExt {
    fn instance_id(&self) -> Option<&str>;
    fn is_ready(&self) -> bool;
    fn is_cordoned(&self) -> bool;
    fn taints(&self) -> &[Taint];
    fn add_taint(&mut self, taint: Taint);
    fn remove_taint(&mut self, key: &str);

    fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint.key == key)
    }
}

impl NodeExt for Node {
    fn instance_id(&self) -> Option<&str> {
        instance_in(self.spec.as_ref()?.provider_id.as_deref()?)
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    fn is_cordoned(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
    }

    fn taints(&self) -> &[Taint] {
        self.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn add_taint(&mut self, taint: Taint) {
        if !self.taints().iter().any(|known| known.key == taint.key && known.effect == taint.effect) {
            self.spec.get_or_insert_default().taints.get_or_insert_default().push(taint);
        }
    }

    fn remove_taint(&mut self, key: &str) {
        if let Some(taints) = self.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
            taints.retain(|taint| taint.key != key);
        }
    }
}

/// A provider ID is `aws:///ZONE/ID`.
fn instance_in(provider_id: &str) -> Option<&str> {
    provider_id.strip_prefix("aws://")?.rsplit('/').next().filter(|id| id.starts_with("i-"))
}
