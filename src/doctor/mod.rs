//! `keelson doctor`: a module for each area. One that fails or hangs hides no other.

mod check;
mod controller;
mod crds;
mod endpoints;
mod identity;
mod migration;
mod nodes;
mod objects;
mod permissions;
mod rbac;
mod rivals;
mod setup;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use keelson_api::karpenter::duration;

use self::check::{Area, Check, Report};
use self::identity::Identity;
use self::setup::Setup;
use crate::installation;
use crate::terminal::{Output, Page, say, say_json, show_progress};

const EXAMPLES: &str = "\
Examples:
  keelson doctor
  keelson doctor --context prod -o json
  keelson doctor --cluster-name prod --role-arn arn:aws:iam::111122223333:role/keelson -- --groups=autoscaler

It changes nothing. It exits with 1 if a check failed, and with 0 otherwise.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The controller's IAM role [default: that of its service account, or your own identity]
    #[arg(long, value_name = "ARN", value_parser = identity::role_arn)]
    role_arn: Option<String>,

    /// How long each area may take
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,

    /// Lines for people, or JSON
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: Output,

    #[command(flatten)]
    installation: installation::Flags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let (setup, connection) = Setup::find(&options.installation).await?;
    show_progress("checking the cluster and AWS");
    let (cluster, aws) = tokio::join!(in_the_cluster(&setup, &options), in_aws(&setup, &options));
    let mut checks = [connection, cluster, aws].concat();
    checks.extend(migration::summary(&checks));
    let report = Report::new(checks);
    match options.output {
        Output::Json => say_json(&report)?,
        Output::Text => {
            let mut page = Page::for_stdout();
            report.write(&mut page);
            say(page.text());
        }
    }
    Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn in_the_cluster(setup: &Setup, options: &Options) -> Vec<Check> {
    let areas = [
        (Area::Crds, crds::check(setup).boxed_local()),
        (Area::Controller, controller::check(setup).boxed_local()),
        (Area::Rbac, rbac::check(setup).boxed_local()),
        (Area::Rivals, rivals::check(setup).boxed_local()),
        (Area::Objects, objects::check(setup).boxed_local()),
        (Area::Migration, migration::check(setup).boxed_local()),
    ];
    each(areas, options.timeout).await
}

/// The endpoints come first, so that an outage is reported once and waited for once.
async fn in_aws(setup: &Setup, options: &Options) -> Vec<Check> {
    let first = async {
        tokio::join!(
            Identity::find(setup, options.role_arn.as_deref()).boxed_local(),
            endpoints::probe(setup)
        )
    };
    let Ok((identity, probes)) = tokio::time::timeout(options.timeout, first).await else {
        let unasked = [Area::Credentials, Area::Iam, Area::Nodes, Area::Unowned];
        let unasked = unasked.map(|area| Check::unchecked(area, "AWS did not answer in time"));
        return [late(Area::Endpoints, options.timeout)].into_iter().chain(unasked).collect();
    };
    show_progress("checking permissions, classes and tags");
    let areas = [
        (Area::Credentials, async { identity.checks() }.boxed_local()),
        (Area::Endpoints, async { probes.checks(setup, &identity) }.boxed_local()),
        (Area::Iam, permissions::check(setup, &identity, &probes).boxed_local()),
        (Area::Nodes, nodes::check(setup, &identity, &probes).boxed_local()),
        (Area::Unowned, objects::unowned(setup, &probes).boxed_local()),
    ];
    each(areas, options.timeout).await
}

/// An area's error is the reason why it could not be checked.
async fn each<const N: usize>(
    areas: [(Area, LocalBoxFuture<'_, Result<Vec<Check>>>); N],
    limit: Duration,
) -> Vec<Check> {
    let outcomes = areas.map(async |(area, checks)| match tokio::time::timeout(limit, checks).await {
        Ok(Ok(checks)) => checks,
        Ok(Err(error)) => vec![Check::unchecked(area, format!("{error:#}"))],
        Err(_) => vec![late(area, limit)],
    });
    join_all(outcomes).await.concat()
}

fn late(area: Area, limit: Duration) -> Check {
    Check::failed(
        area,
        format!("the checks did not end in {limit:?}"),
        "run it again with a longer --timeout",
    )
}
