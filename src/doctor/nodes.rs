//! Whether each class and pool can be used, and what the autoscaler has left behind, by its own controllers.

use std::sync::Arc;

use anyhow::{Context, Result};
use keelson_autoscaler::preview::REPORTED;
use keelson_autoscaler::preview::{Health, Preview};
use keelson_runtime::aws::Cause;

use super::check::{Area, Check};
use super::endpoints::Probes;
use super::identity::Identity;
use super::setup::Setup;

/// A pool's fault has the reason of its class's, but does not say whether that is passing.
const PASSING: [Cause; 4] = [Cause::Throttled, Cause::TimedOut, Cause::Unreachable, Cause::Unavailable];

pub async fn check(setup: &Setup, identity: &Identity, probes: &Probes) -> Result<Vec<Check>> {
    if !setup.chosen.has_autoscaler() {
        return Ok(Vec::new());
    }
    let preview = match preview(setup, probes).await {
        Ok(preview) => preview,
        Err(why) => {
            return Ok(vec![
                Check::unchecked(Area::Nodes, format!("{why:#}")),
                Check::unchecked(Area::Unowned, format!("the autoscaler's: {why:#}")),
            ]);
        }
    };
    let is_the_controller = identity.stands_for_the_controller();
    let mut checks: Vec<_> =
        preview.health().await.into_iter().map(|it| verdict(it, is_the_controller)).collect();
    if checks.is_empty() {
        let remedy = "apply an EC2NodeClass and a NodePool";
        checks.push(Check::warning(Area::Nodes, "there are none, so no node will be launched", remedy));
    }
    match preview.unowned().await {
        Ok(unowned) if unowned.is_empty() => {
            checks.push(Check::passed(Area::Unowned, "the autoscaler has left nothing behind"))
        }
        Ok(unowned) => checks.extend(unowned.iter().map(|it| {
            let remedy =
                "a running keelson removes it while there is an EC2NodeClass. Otherwise delete it in AWS";
            Check::warning(Area::Unowned, format!("the {} {}: {}", it.sort, it.id, it.why), remedy)
        })),
        Err(fault) => checks.push(Check::unchecked(Area::Unowned, format!("the autoscaler's: {fault}"))),
    }
    Ok(checks)
}

async fn preview(setup: &Setup, probes: &Probes) -> Result<Preview> {
    let context = setup.installation()?.context.clone();
    probes.require("ec2")?;
    setup.cluster_name()?;
    let ec2 = Arc::new(keelson_ec2::Ec2::new(context.aws.clone()));
    let preview = Preview::take(context, ec2, setup.options().autoscaler()).await?;
    preview.context("the autoscaler's CRDs are not installed")
}

/// `is_the_controller` is whether the user's credentials stand for the controller's.
fn verdict(Health { kind, name, fault }: Health, is_the_controller: bool) -> Check {
    let Some(fault) = fault else { return Check::passed(Area::Nodes, format!("{kind} {name} can be used")) };
    let is_deleting = fault.reason == "Deleting";
    let is_passing = fault.passing || PASSING.iter().any(|cause| cause.reason() == fault.reason);
    let is_the_users = fault.reason == Cause::Denied.reason() && !is_the_controller;
    if (is_passing || is_the_users) && !is_deleting && !fault.message.starts_with(REPORTED) {
        return Check::unchecked(Area::Nodes, format!("{kind} {name}, from here and as you: {fault}"));
    }
    let remedy = format!(
        "mend what is named, in the object or in AWS. `keelson explain {kind} {name}` follows the cause"
    );
    Check::failed(Area::Nodes, format!("{kind} {name}: {fault}"), remedy).only_if(!is_deleting)
}

#[cfg(test)]
mod tests {
    use keelson_autoscaler::preview::Fault;

    use super::*;
    use crate::doctor::check::Status::{Failed, NotChecked, Warning};

    #[test]
    fn what_only_the_user_has_met_is_not_held_against_a_class() {
        let reported = format!("{REPORTED}: no");
        for (fault, as_another, as_the_controller) in [
            (Fault::passing("NodeClassReadinessUnknown", ""), NotChecked, NotChecked),
            (Fault::new("Throttled", "its class is not ready"), NotChecked, NotChecked),
            (Fault::new("NotPermitted", ""), NotChecked, Failed),
            (Fault::new("NotPermitted", &reported), Failed, Failed),
            (Fault::new("NodeClassNotFound", ""), Failed, Failed),
            (Fault::passing("Deleting", ""), Warning, Warning),
        ] {
            let health = Health { kind: "NodePool", name: "a".into(), fault: Some(fault) };
            let statuses = [false, true].map(|it| verdict(health.clone(), it).status);
            assert_eq!(statuses, [as_another, as_the_controller], "{health:?}");
        }
    }
}
