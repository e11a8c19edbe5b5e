//! Tells the claims that the autoscaler chose to delete, which its budgets limit, from those that somebody else
//! deleted, which the breaker does.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::condition::Status;
use keelson_api::karpenter::names::{annotation, condition as types, label};
use keelson_api::karpenter::{NodeClaim, duration};
use keelson_runtime::breaker::{self, Deletion};
use keelson_runtime::kubernetes::KubernetesError;
use keelson_runtime::util::lock;
use kube::{Resource, ResourceExt};

use crate::cluster::{ClaimExt, NodeExt};
use crate::fault::Fault;
use crate::shared::Shared;
use crate::time::after;

/// The UIDs of the claims that this process has deleted by its own choice.
#[derive(Default)]
pub struct Retirements(Mutex<HashSet<String>>);

impl Shared {
    /// Deletes a claim by the autoscaler's own choice.
    pub async fn retire(&self, claim: &NodeClaim) -> Result<(), KubernetesError> {
        {
            let (cluster, mut retired) = (self.cluster(), lock(&self.retirements.0));
            // Pruned only once it has outgrown the fleet, so that a burst of deletions stays linear.
            if retired.len() > 2 * cluster.claims.count() {
                *retired = cluster
                    .claims
                    .iter()
                    .filter_map(|it| it.uid())
                    .filter(|it| retired.contains(it))
                    .collect();
            }
            retired.extend(claim.uid());
        }
        let outcome = self.delete(claim).await;
        if outcome.as_ref().is_err_and(KubernetesError::is_conflict) {
            lock(&self.retirements.0).remove(&claim.uid().unwrap_or_default());
        }
        outcome
    }
}

/// Returns the claim if its drain may begin or go on.
pub async fn admit(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    node: &Node,
) -> Result<Option<Arc<NodeClaim>>, Fault> {
    let uid = claim.uid().unwrap_or_default();
    let was_held = claim.annotation(breaker::HELD) == Some(&uid);
    let is_retired = lock(&shared.retirements.0).contains(&uid);
    let asked = claim.metadata.deletion_timestamp.as_ref().map_or_else(Timestamp::now, |time| time.0);
    let verdict = if counts(claim, node, is_retired) {
        shared.ask_breaker(Deletion { key: &uid, asked, was_held })
    } else {
        Ok(())
    };
    let Err(why) = verdict else {
        shared.context.breaker.withdraw(&uid);
        let edit = shared.edit(claim, |claim| let_go(claim, Timestamp::now()));
        return Ok(Some(if was_held { edit.await? } else { claim.clone() }));
    };
    shared.warn(&claim.object_ref(&()), &why.reason, &why.message);
    let hold = |claim: &mut NodeClaim| {
        claim.annotations_mut().insert(breaker::HELD.to_owned(), uid.clone());
        claim.set_condition(why.condition(types::DRAINED, Status::Unknown));
    };
    shared.edit(claim, hold).await?;
    Ok(None)
}

/// Only a node that works, that somebody else deleted, and whose drain has not begun.
fn counts(claim: &NodeClaim, node: &Node, is_retired: bool) -> bool {
    let is_own_choice =
        (is_retired || claim.is(types::DISRUPTION_REASON)) && node.metadata.deletion_timestamp.is_none();
    let has_begun = node
        .labels()
        .get(label::EXCLUDE_FROM_LOAD_BALANCERS)
        .is_some_and(|it| it == super::EXCLUDED_FOR_DRAIN);
    let ends_anyway = claim.annotation(annotation::TERMINATION_TIMESTAMP).is_some();
    node.is_ready() && !is_own_choice && !has_begun && !ends_anyway
}

/// The wait must not use up the pods' grace.
fn let_go(claim: &mut NodeClaim, now: Timestamp) {
    let period = claim.spec.termination_grace_period.as_deref().and_then(|it| duration::parse(it).ok());
    let annotations = claim.annotations_mut();
    annotations.remove(breaker::HELD);
    if let Some(period) = period {
        annotations
            .entry(annotation::TERMINATION_TIMESTAMP.to_owned())
            .or_insert(after(now, period).to_string());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim::deadline;
    use crate::fixture::{self, at};

    #[test]
    fn only_the_working_nodes_that_others_delete_count() {
        let (claim, node) =
            (fixture::claim("a", &fixture::RUNNING, json!({})), fixture::node("a", json!({})));
        assert!(counts(&claim, &node, false) && !counts(&claim, &node, true));
        let deleted = fixture::node("a", json!({"metadata": {"deletionTimestamp": at(1)}}));
        assert!(counts(&claim, &deleted, true));
        assert!(!counts(&claim, &fixture::node("a", json!({"status": {"conditions": []}})), false));
        let warned = json!({"metadata": {"annotations": {annotation::TERMINATION_TIMESTAMP: at(120)}}});
        assert!(!counts(&fixture::claim("a", &fixture::RUNNING, warned), &node, false));
    }

    #[test]
    fn the_grace_period_of_a_held_claim_starts_when_it_is_let_go() {
        let fields =
            json!({"metadata": {"deletionTimestamp": at(0)}, "spec": {"terminationGracePeriod": "1m"}});
        let mut claim = fixture::claim("a", &fixture::RUNNING, fields);
        let_go(&mut claim, at(9000));
        assert_eq!(deadline(&claim), Some(at(9060)));
    }
}
