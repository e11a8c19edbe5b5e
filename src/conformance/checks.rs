//! The assumptions, each as a call and the answer that keelson counts on.

use std::collections::BTreeSet;
use std::fmt::Debug;

use anyhow::{Context, Result, bail, ensure};
use keelson_ec2::{launch_template, route_table, security_group, vpc};
use keelson_runtime::aws::AwsError;
use keelson_runtime::path;
use keelson_runtime::reconcile::DEFAULT_CONSISTENCY_WINDOW;
use serde_json::json;

use super::trial::{TAG, Trial, within_window};
use crate::terminal::say;

/// One more than the smallest page.
const GROUPS: usize = 6;

/// Says of each whether it holds, and returns whether all do.
pub async fn run(trial: &Trial) -> Result<bool> {
    let mut all_hold = true;
    let mut tell = |assumption: &str, outcome: Result<()>| {
        all_hold &= outcome.is_ok();
        say(&match outcome {
            Ok(()) => format!("holds  {assumption}"),
            Err(error) => format!("FAILS  {assumption}: {error:#}"),
        });
    };
    let vpc = &trial.create(&vpc::KIND, json!({"cidrBlocks": ["10.255.255.0/28"]}), "vpc").await?;
    let vpcs = trial.manager(&vpc::KIND);
    let is_listed =
        async || Ok(vpcs.get(vpc).await?.is_some() && vpcs.tagged(TAG, &trial.name).await?.len() == 1);
    let lag = within_window(is_listed).await.context("the new VPC is not listed")?;
    tell(
        &format!(
            "a new resource is listed by ID and by tag within {} s ({:.1} s)",
            DEFAULT_CONSISTENCY_WINDOW.as_secs(),
            lag.as_secs_f64()
        ),
        Ok(()),
    );
    tell("a filter takes 200 values of 255 characters, and unknown IDs", filters(trial, vpc).await);
    tell(
        "a repeated token gives the first resource, and is refused for another request",
        tokens(trial, vpc).await,
    );
    tell("a group's name is taken once", group_names(trial, vpc).await);
    tell("pages together hold every resource", pages(trial, vpc).await);
    tell("a VPC with groups is not deleted", refused(vpcs.delete(vpc).await, "DependencyViolation"));
    tell(
        "a template's name is taken once, and a second deletion says that it is gone",
        templates(trial).await,
    );
    Ok(all_hold)
}

fn refused<T: Debug>(outcome: Result<T, AwsError>, code: &str) -> Result<()> {
    match outcome {
        Err(error) if error.code == code => Ok(()),
        Err(error) => bail!("expected {code}, but {error}"),
        Ok(answer) => bail!("expected {code}, but got {answer:?}"),
    }
}

async fn filters(trial: &Trial, vpc: &str) -> Result<()> {
    let vpcs = trial.manager(&vpc::KIND);
    let unknown: Vec<_> = (1..200).map(|number| format!("vpc-{number:017x}")).collect();
    let ids: Vec<_> = unknown.iter().map(String::as_str).chain([vpc]).collect();
    let found = vpcs.list(&[("vpc-id", &ids)]).await?.len();
    ensure!(found == 1, "{found} VPCs were listed, and one exists");
    ensure!(vpcs.tagged(TAG, &"x".repeat(255)).await?.is_empty(), "a value that no VPC has matched");
    Ok(())
}

async fn tokens(trial: &Trial, vpc: &str) -> Result<()> {
    let create = |tags| trial.create(&route_table::KIND, json!({"vpcID": vpc, "tags": tags}), "table");
    let (first, second) = (create(json!([])).await?, create(json!([])).await?);
    ensure!(first == second, "it made both {first} and {second}");
    refused(create(json!([{"key": "other", "value": "request"}])).await, "IdempotentParameterMismatch")
}

async fn create_group(trial: &Trial, vpc: &str, number: usize) -> Result<String, AwsError> {
    let spec = json!({"vpcID": vpc, "name": format!("group-{number}"), "description": trial.name});
    trial.create(&security_group::KIND, spec, "").await
}

async fn group_names(trial: &Trial, vpc: &str) -> Result<()> {
    create_group(trial, vpc, 0).await?;
    refused(create_group(trial, vpc, 0).await, "InvalidGroup.Duplicate")
}

async fn pages(trial: &Trial, vpc: &str) -> Result<()> {
    for number in 1..GROUPS {
        create_group(trial, vpc, number).await?;
    }
    let has_all = async || {
        let filters = json!([{"name": format!("tag:{TAG}"), "values": [trial.name]}]);
        let (mut input, mut ids) = (json!({"filters": filters, "maxResults": GROUPS - 1}), BTreeSet::new());
        // A page may be empty, so their number has no exact bound.
        for _ in 0..1000 {
            let page = trial.read("DescribeSecurityGroups", input.clone()).await?;
            ids.extend(path::all(&page, "securityGroups[].groupID").into_iter().map(ToString::to_string));
            let Some(token) = path::text(&page, "nextToken").filter(|token| !token.is_empty()) else { break };
            input["nextToken"] = json!(token);
        }
        Ok(ids.len() == GROUPS)
    };
    within_window(has_all).await.map(drop)
}

async fn templates(trial: &Trial) -> Result<()> {
    let spec = json!({"name": trial.name, "data": {"instanceType": "m5.large"}});
    let create = |token| trial.create(&launch_template::KIND, spec.clone(), token);
    let id = create("first").await?;
    refused(create("second").await, "InvalidLaunchTemplateName.AlreadyExistsException")?;
    let templates = trial.manager(&launch_template::KIND);
    within_window(async || Ok(!templates.delete(&id).await?)).await.map(drop)
}
