//! What is to be written on one claim.

use std::borrow::Cow;

use jiff::Timestamp;
use keelson_api::condition::{Condition, Status};
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types};
use kube::ResourceExt;

use super::findings::{self, Finding, HASH_REASONS, NeedsInstance, POOL_REASONS};
use super::record::{Origin, Stamp};
use super::standard::Standards;
use super::tags;
use crate::aws::Attachments;
use crate::cluster::ClaimExt;
use crate::identity::HASH_VERSION;

pub struct Verdict<'a> {
    /// Borrowed while nothing is to change.
    pub claim: Cow<'a, NodeClaim>,
    /// The differences that are excused from now on.
    pub excused: Vec<Finding>,
    /// Whether its class could be judged by after a look at its instance.
    pub needs_instance: bool,
}

pub fn judge<'a>(
    claim: &'a NodeClaim,
    standards: &Standards,
    instance: Option<&Attachments>,
    now: Timestamp,
) -> Verdict<'a> {
    let mut verdict = Verdict { claim: Cow::Borrowed(claim), excused: Vec::new(), needs_instance: false };
    if has_inherited_drift(claim) {
        return verdict;
    }
    let of_pool = standards.pool_of(claim).and_then(|pool| {
        verdict.adopt(&pool.stamp);
        let found = findings::against_pool(&verdict.claim, pool)?;
        Some(verdict.unexcused(&pool.stamp, found))
    });
    let of_class = standards.class_of(claim).and_then(|class| {
        verdict.adopt(&class.stamp);
        instance.inspect(|instance| verdict.record(instance));
        let resolved = class.resolved.as_ref()?;
        if tags::due(&verdict.claim, class).is_none() {
            verdict.remove(types::TAGS_UPDATED);
        }
        let found = findings::against_class(&verdict.claim, class, resolved, instance, now);
        let found = found.inspect_err(|NeedsInstance| verdict.needs_instance = true).ok()?;
        Some(verdict.unexcused(&class.stamp, found))
    });
    let known = claim.condition(types::DRIFTED);
    match of_pool.iter().chain(&of_class).flatten().next() {
        Some(Finding { reason, message, .. }) => {
            if !known
                .is_some_and(|it| it.status == Status::True && it.reason == *reason && it.message == *message)
            {
                verdict.claim.to_mut().set_condition(Condition::new(
                    types::DRIFTED,
                    Status::True,
                    reason,
                    message,
                ));
            }
        }
        // Only the side that gave the reason can take it back.
        None => {
            let is_of_pool = known.is_some_and(|it| POOL_REASONS.contains(&it.reason.as_str()));
            if if is_of_pool { of_pool } else { of_class }.is_some() {
                verdict.remove(types::DRIFTED);
            }
        }
    }
    verdict
}

/// What the other controller hashed is lost, so its word on that stands. Its hashes stay too, for a way back.
fn has_inherited_drift(claim: &NodeClaim) -> bool {
    let versions = [annotation::POOL_HASH_VERSION, annotation::CLASS_HASH_VERSION];
    HASH_REASONS.iter().any(|reason| is_marked(claim, reason))
        && versions.iter().all(|key| claim.annotation(key) != Some(HASH_VERSION))
}

fn is_marked(claim: &NodeClaim, reason: &str) -> bool {
    claim.condition(types::DRIFTED).is_some_and(|it| it.status == Status::True && it.reason == reason)
}

impl Verdict<'_> {
    fn adopt(&mut self, stamp: &Stamp) {
        if stamp.origin(&self.claim) == Origin::Foreign {
            stamp.put_unrecorded(self.claim.to_mut());
        }
    }

    fn record(&mut self, instance: &Attachments) {
        let groups = instance.security_groups.join(",");
        for (key, value) in
            [(annotation::SUBNET_ID, &instance.subnet), (annotation::SECURITY_GROUP_IDS, &groups)]
        {
            if self.claim.annotation(key).is_none() && !value.is_empty() {
                self.claim.to_mut().annotations_mut().insert(key.to_owned(), value.clone());
            }
        }
    }

    /// No upgrade or takeover rolls a node, so what differs at the first look does not count, unless the claim
    /// came marked for it.
    fn unexcused(&mut self, stamp: &Stamp, mut found: Vec<Finding>) -> Vec<Finding> {
        let excuses = self.claim.annotation(annotation::DRIFT_EXCUSED).into_iter();
        let mut excuses: Vec<_> = excuses.flat_map(|all| all.split(',')).map(str::to_owned).collect();
        found.retain(|finding| !excuses.contains(&finding.id()));
        if stamp.origin(&self.claim) == Origin::Unrecorded {
            let record = stamp.late_record(&self.claim);
            let old: Vec<_> = found.extract_if(.., |it| !is_marked(&self.claim, it.reason)).collect();
            excuses.extend(old.iter().map(Finding::id));
            let excuses =
                (!old.is_empty()).then(|| (annotation::DRIFT_EXCUSED.to_owned(), excuses.join(",")));
            self.claim.to_mut().annotations_mut().extend(excuses.into_iter().chain([record]));
            self.excused.extend(old);
        }
        found
    }

    fn remove(&mut self, type_: &str) {
        if self.claim.condition(type_).is_some() {
            self.claim.to_mut().status.get_or_insert_default().conditions.retain(|it| it.type_ != type_);
        }
    }
}
