//! Whether each class and pool can be used, and what the autoscaler has left behind, by its own controllers.

use std::sync::Arc;

use anyhow::{Context, Result};
use keelson_autoscaler::preview::{Health, Preview};

use super::check::{Area, Check};
use super::endpoints::Probes;
use super::setup::Setup;

pub async fn check(setup: &Setup, probes: &Probes) -> Result<Vec<Check>> {
    if !setup.chosen.has_autoscaler() {
        return Ok(Vec::new());
    }
    let context = setup.installation()?.context.clone();
    probes.require("ec2")?;
    setup.cluster_name()?;
    let ec2 = Arc::new(keelson_ec2::Ec2::new(context.aws.clone()));
    let preview = Preview::take(context, ec2, setup.options().autoscaler()).await?;
    let preview = preview.context("the autoscaler's CRDs are not installed")?;
    let mut checks: Vec<_> = preview.health().await.into_iter().map(verdict).collect();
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

fn verdict(Health { kind, name, fault }: Health) -> Check {
    let Some(fault) = fault else { return Check::passed(Area::Nodes, format!("{kind} {name} can be used")) };
    let remedy = format!(
        "mend what is named, in the object or in AWS. `keelson explain {kind} {name}` follows the cause"
    );
    Check::failed(Area::Nodes, format!("{kind} {name}: {fault}"), remedy).only_if(fault.reason != "Deleting")
}
