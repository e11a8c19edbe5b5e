//! Tries a class's launch with DryRun, so that a missing permission shows before a pod waits on it.
//!
//! Policies test a launch template's tags, so the dry run needs a real one. Each class keeps its own for as
//! long as it is unchanged, and it is collected like any other.

use std::sync::Arc;
use std::time::Duration;

use keelson_api::condition::{Condition, Status};
use keelson_api::karpenter::names::{condition::VALIDATION_SUCCEEDED, tag};
use keelson_ec2::launch_template::LaunchTemplateSpec;
use keelson_planner::labels::is_decided_by_offering;
use keelson_planner::{CapacityType, Requirements};
use keelson_runtime::aws::{AwsError, Cause};
use tokio::time::{Instant, timeout};

use super::ResolvedClass;
use super::lookup::Lookup;
use crate::aws::Trial;
use crate::cluster::ClaimExt;
use crate::fault::{Fault, holds};
use crate::shared::Shared;
use crate::{identity, launch, node_pool};

const INTERVAL: Duration = Duration::from_secs(1800);
/// Launches wait for a class's first dry run, so it gets less time than a lookup.
const PATIENCE: Duration = Duration::from_secs(10);
/// Policies ask for a pool's tag.
const POOL: &str = "dry-run";

/// By the template's name. An answer holds what EC2 refused that need not stop a real launch.
#[derive(Default)]
pub struct DryRun(Lookup<Option<String>, Option<String>>);

impl DryRun {
    /// Only a clear refusal counts against the class. Returns `ValidationSucceeded`, and when to try again.
    pub async fn check(
        &mut self,
        shared: &Shared,
        class: &Arc<ResolvedClass>,
    ) -> Result<(Condition, Instant), Fault> {
        let mut tags = identity::class_tags(&class.access.name, &class.name, &class.spec);
        tags.insert(tag::NODE_POOL.to_owned(), POOL.to_owned());
        let template = launch::template_for_dry_run(class, &tags)?;
        let name = template.name.clone().unwrap_or_default();
        shared.templates.keep(&name);
        tags.insert(tag::LAUNCH_ID.to_owned(), POOL.to_owned());
        let attempt = async || {
            let Some((instance_type, image, subnet)) = likely_launch(shared, class) else { return Ok(None) };
            let security_groups = class.security_group_ids.clone();
            let trial = Trial { template: name, instance_type, image, subnet, security_groups, tags };
            Box::pin(run(shared, class, &template, &trial)).await
        };
        Ok(self.refresh(template.name.clone(), attempt).await)
    }

    async fn refresh<F>(
        &mut self,
        template: Option<String>,
        attempt: impl FnOnce() -> F,
    ) -> (Condition, Instant)
    where
        F: Future<Output = Result<Option<String>, Fault>>,
    {
        // An outage lets a class pass, and must not do so for one that is known to be refused.
        let refusal = self.0.lasting_fault(&template).cloned();
        let attempt = async |_| {
            let late = format!("EC2 did not answer in {} s", PATIENCE.as_secs());
            let outcome = timeout(PATIENCE, attempt()).await;
            let outcome = outcome.unwrap_or_else(|_| Err(Fault::passing("TimedOut", late)));
            outcome.map_err(|fault| refusal.filter(|_| fault.passing).unwrap_or(fault))
        };
        self.0.every(INTERVAL).refresh("the dry run", Ok(template), attempt).await;
        let unverified = |why: &str| {
            Condition::new(
                VALIDATION_SUCCEEDED,
                Status::True,
                "Unverified",
                format!("the dry run proved nothing: {why}"),
            )
        };
        let condition = match (self.0.fault(), self.0.answer()) {
            (Some(fault), _) if !fault.passing => fault.condition(VALIDATION_SUCCEEDED, Status::False),
            (Some(fault), _) => unverified(&fault.message),
            (None, Some(Some(why))) => unverified(why),
            (None, _) => holds(VALIDATION_SUCCEEDED),
        };
        (condition, self.0.due())
    }
}

async fn run(
    shared: &Shared,
    class: &ResolvedClass,
    template: &LaunchTemplateSpec,
    trial: &Trial,
) -> Result<Option<String>, Fault> {
    let calls = async {
        shared.cloud.try_create_template(trial).await?;
        if is_just_taken_over(shared) {
            return Ok(Some(
                "it needs a launch template, and none is made while every node is inherited".to_owned(),
            ));
        }
        shared.templates.ensure_one(shared, template, &class.name).await?;
        shared.cloud.try_create_fleet(trial).await?;
        shared.cloud.try_run_instances(trial).await.map(|()| None)
    };
    let error = match calls.await {
        Ok(doubt) => return Ok(doubt),
        Err(error) => error,
    };
    if error.code.starts_with("InvalidLaunchTemplateName.NotFound") {
        shared.templates.forget(&trial.template);
        return Err(Fault::passing("LaunchTemplateNotFound", error.to_string()));
    }
    judge(&error, class.spec.role.is_some()).map(Some)
}

/// A takeover writes nothing to AWS, also for a class that has no nodes.
fn is_just_taken_over(shared: &Shared) -> bool {
    let cluster = shared.cluster();
    let mut claims = cluster.own_claims().peekable();
    claims.peek().is_some() && claims.all(|claim| claim.is_inherited())
}

fn judge(error: &AwsError, has_own_profile: bool) -> Result<String, Fault> {
    let (action, message) = (error.operation.name, format!("a dry run of its launch failed: {error}"));
    match error.cause {
        Cause::Denied => Err(Fault::new(&format!("{action}AuthCheckFailed"), message)),
        // EC2 takes some seconds to hear of a profile that was just made.
        _ if error.message.contains("Invalid IAM Instance Profile") => {
            Err(Fault { passing: has_own_profile, ..Fault::new("InstanceProfileNotFound", message) })
        }
        Cause::Invalid if action == "CreateLaunchTemplate" => Err(Fault::new(error.cause.reason(), message)),
        cause if cause.is_passing() || cause == Cause::Credentials => {
            Err(Fault::passing(cause.reason(), error.to_string()))
        }
        // It may be about this one type or subnet.
        _ => Ok(error.to_string()),
    }
}

/// The type, image and subnet of the cheapest node that one of the class's pools allows, since a policy may
/// forbid other types. Without a pool, it is the cheapest of all.
fn likely_launch(shared: &Shared, class: &Arc<ResolvedClass>) -> Option<(String, String, String)> {
    let allowed: Vec<Requirements> = {
        let cluster = shared.cluster();
        let pools =
            cluster.own_pools().filter(|pool| pool.spec.template.spec.node_class_ref.name == class.name);
        pools.filter_map(|pool| Some(node_pool::read(pool, cluster.features).ok()?.requirements)).collect()
    };
    let offers = shared.catalogue.market().offers(class);
    let all = offers.iter().flat_map(|offer| offer.offerings.iter().map(move |offering| (offer, offering)));
    let (offer, offering) = all.min_by_key(|(offer, offering)| {
        let is_allowed = allowed.iter().any(|pool| {
            let mut decided = pool.iter().filter(|(key, _)| is_decided_by_offering(key));
            decided.all(|(key, rule)| rule.allows(offer.label_on(offering, key)))
        });
        (!is_allowed, offering.capacity_type != CapacityType::OnDemand, offering.price)
    })?;
    let in_zone = class.subnets.iter().filter(|subnet| *subnet.zone == *offering.zone);
    Some((
        offer.name.to_string(),
        class.image_for(offer)?.to_owned(),
        in_zone.map(|it| &it.id).min()?.clone(),
    ))
}

#[cfg(test)]
mod tests {
    use keelson_runtime::aws::Operation;

    use super::*;

    #[test]
    fn only_a_refusal_that_holds_for_every_launch_counts_against_the_class() {
        let verdict = |action, cause, message: &str, has_own_profile| {
            let mut error = AwsError::bad_request(Operation::idempotent("ec2", action), message);
            error.cause = cause;
            judge(&error, has_own_profile)
                .err()
                .filter(|fault| !fault.passing)
                .map(|fault| fault.reason)
                .unwrap_or_default()
        };
        let profile = "Invalid IAM Instance Profile name";
        assert_eq!(verdict("CreateFleet", Cause::Denied, "", true), "CreateFleetAuthCheckFailed");
        assert_eq!(verdict("RunInstances", Cause::Invalid, profile, false), "InstanceProfileNotFound");
        assert_eq!(verdict("CreateLaunchTemplate", Cause::Invalid, "", true), "InvalidRequest");
        assert_eq!(verdict("RunInstances", Cause::Invalid, profile, true), "");
        assert_eq!(verdict("RunInstances", Cause::Invalid, "not for this type", true), "");
        assert_eq!(verdict("RunInstances", Cause::Throttled, "", true), "");
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_outlasts_an_outage_but_not_a_success_or_an_edit() {
        let (denied, outage) = (Fault::new("Denied", ""), Fault::passing("Throttled", ""));
        let mut dry_run = DryRun::default();
        for (template, seconds, outcome, reason) in [
            ("a", 0, Err(denied.clone()), "Denied"),
            ("a", 0, Err(outage.clone()), "Denied"),
            ("a", 11, Ok(None), "Denied"),
            ("a", 0, Ok(None), VALIDATION_SUCCEEDED),
            ("a", 0, Err(outage.clone()), "Unverified"),
            ("a", 0, Err(denied), "Denied"),
            ("b", 0, Err(outage), "Unverified"),
        ] {
            let attempt = async || {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                outcome
            };
            let (condition, due) = dry_run.refresh(Some(template.to_owned()), attempt).await;
            assert_eq!((&*condition.reason, condition.status == Status::False), (reason, reason == "Denied"));
            tokio::time::sleep_until(due).await;
        }
    }
}
