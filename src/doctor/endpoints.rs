//! Whether each AWS service in use answers. A probe is a read that the controller's policy allows.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use keelson_autoscaler::PriceList;
use keelson_runtime::aws::arn::is_account_id;
use keelson_runtime::aws::{Aws, AwsError, Cause, Failure, Operation, Tuning};
use keelson_runtime::kind::Kind;
use keelson_runtime::manager::Manager;
use keelson_runtime::metrics::Metrics;

use super::check::{Area, Check};
use super::identity::{self, Identity};
use super::setup::Setup;
use crate::services::SERVICES;

/// Of each attempt. A probe has four.
const DEADLINE: Duration = Duration::from_secs(5);
/// An ID or a name that is asked for, and need not exist.
pub const SAMPLE: &str = "keelson-doctor";
const PARAMETER: &str = "/aws/service/eks/optimized-ami/keelson-doctor";

type Probe<'a> = LocalBoxFuture<'a, Result<(), AwsError>>;

/// By service.
#[derive(Default)]
pub struct Probes(BTreeMap<&'static str, Result<(), AwsError>>);

/// The same account, with a short deadline.
pub fn impatient(setup: &Setup) -> Result<Aws> {
    let aws = setup.aws()?;
    let tuning = Tuning { deadline: aws.deadline().min(DEADLINE), identity_endpoint: None };
    Ok(Aws::tuned(aws.config().clone(), tuning, Metrics::default()).read_only())
}

pub fn manager(aws: &Aws, kind: &'static Kind) -> Option<Manager> {
    let service = SERVICES.iter().find(|service| service.kinds.iter().any(|own| own.name == kind.name))?;
    Some(Manager::new(kind, (service.connect)(aws.clone())))
}

pub async fn probe(setup: &Setup) -> Probes {
    let Ok(aws) = impatient(setup) else { return Probes::default() };
    let mut probes =
        if setup.chosen.has_autoscaler() { of_the_autoscaler(setup, &aws) } else { BTreeMap::new() };
    for kind in setup.kinds() {
        probes.entry(kind.service).or_insert_with(|| read(&aws, kind));
    }
    Probes(
        join_all(probes.into_iter().map(async |(service, probe)| (service, probe.await)))
            .await
            .into_iter()
            .collect(),
    )
}

/// Reads a resource that need not exist.
pub fn read<'a>(aws: &Aws, kind: &'static Kind) -> Probe<'a> {
    let manager = manager(aws, kind);
    async move {
        let Some(manager) = manager else { return Ok(()) };
        manager.get(SAMPLE).await.map(drop)
    }
    .boxed_local()
}

fn of_the_autoscaler<'a>(setup: &Setup, aws: &'a Aws) -> BTreeMap<&'static str, Probe<'a>> {
    let (options, config) = (setup.options().autoscaler(), aws.config());
    let mut probes = BTreeMap::from([("ec2", read(aws, &keelson_ec2::subnet::KIND))]);
    let mut add = |(service, probe)| probes.insert(service, probe);
    let parameter = aws_sdk_ssm::Client::new(config).get_parameter().name(PARAMETER);
    add(send(aws, "ssm", "GetParameter", move || parameter.clone().send()));
    if let Ok(name) = setup.cluster_name() {
        let cluster = aws_sdk_eks::Client::new(config).describe_cluster().name(name);
        add(send(aws, "eks", "DescribeCluster", move || cluster.clone().send()));
    }
    if let Some((name, owner)) = options.interruption_queue.as_deref().and_then(queue) {
        // A URL is not called, since the Deployment must not choose where credentials go.
        let url = aws_sdk_sqs::Client::new(config).get_queue_url().queue_name(name);
        let url = url.set_queue_owner_aws_account_id(owner.map(str::to_owned));
        add(send(aws, "sqs", "GetQueueUrl", move || url.clone().send()));
    }
    if options.enable_zonal_shift {
        let shifts =
            aws_sdk_arczonalshift::Client::new(config).get_managed_resource().resource_identifier(SAMPLE);
        add(send(aws, "arc-zonal-shift", "GetManagedResource", move || shifts.clone().send()));
    }
    if options.isolated_vpc {
        return probes;
    }
    add(("iam", read(aws, &keelson_iam::instance_profile::KIND)));
    if let Some(list) =
        PriceList::of(aws.region()).ok().filter(|it| !it.is_in_another_partition() && !it.is_in_yuan())
    {
        let config =
            config.to_builder().region(aws_sdk_pricing::config::Region::new(list.served_from)).build();
        let products =
            aws_sdk_pricing::Client::new(&config).get_products().service_code("AmazonEC2").max_results(1);
        add(send(aws, "pricing", "GetProducts", move || products.clone().send()));
    }
    probes
}

/// The name of a queue, and the account that its URL has before that.
pub fn queue(name_or_url: &str) -> Option<(&str, Option<&str>)> {
    let mut parts = name_or_url.trim_end_matches('/').rsplit('/');
    let name = parts.next().filter(|name| !name.is_empty())?;
    Some((name, parts.next().filter(|it| is_account_id(it))))
}

/// The account of the interruption queue, if it is not the user's.
fn foreign_queue_owner(setup: &Setup, identity: &Identity) -> Option<String> {
    let options = setup.options().autoscaler();
    let owner = queue(options.interruption_queue.as_deref()?)?.1?;
    let caller = identity.caller.as_ref()?.as_ref().ok()?;
    (owner != identity::account(caller)).then(|| owner.to_owned())
}

fn send<'a, T, E: Into<Failure>, F: Future<Output = Result<T, E>>>(
    aws: &'a Aws,
    service: &'static str,
    action: &'static str,
    attempt: impl Fn() -> F + 'a,
) -> (&'static str, Probe<'a>) {
    let probe =
        async move { aws.call(Operation::read(service, action), || Box::pin(attempt())).await.map(drop) };
    (service, probe.boxed_local())
}

impl Probes {
    /// Fails if calls to the service are bound to.
    pub fn require(&self, service: &str) -> Result<()> {
        match self.0.get(service) {
            Some(Err(error)) if error.cause == Cause::Credentials => bail!("your credentials do not work"),
            Some(Err(error)) if error.cause.is_passing() => bail!("{service} does not answer"),
            _ => Ok(()),
        }
    }

    pub fn checks(&self, setup: &Setup, identity: &Identity) -> Result<Vec<Check>> {
        setup.aws()?;
        let owner = foreign_queue_owner(setup, identity);
        let sts = identity.caller.iter().map(|caller| ("sts", caller.as_ref().err()));
        let (mut answering, mut unasked, mut checks) = (Vec::new(), Vec::new(), Vec::new());
        for (service, error) in sts.chain(self.0.iter().map(|(service, it)| (*service, it.as_ref().err()))) {
            let is_signed_out = matches!(identity.caller, Some(Err(_)));
            match error.map(|error| (error, verdict(service, error, identity))) {
                Some((error, _)) if error.cause == Cause::Credentials && is_signed_out => {
                    unasked.push(service)
                }
                // Its policy may admit the controller alone, and SQS hides a queue from those it does not admit.
                Some((error, _)) if service == "sqs" && !error.cause.is_passing() && owner.is_some() => {
                    let owner = owner.as_deref().unwrap_or_default();
                    checks.push(Check::unchecked(
                        Area::Endpoints,
                        format!("the queue of the account {owner}: {error}"),
                    ))
                }
                Some((_, Some(check))) => checks.push(check),
                _ => answering.push(service),
            }
        }
        if !answering.is_empty() {
            checks
                .insert(0, Check::passed(Area::Endpoints, format!("these answer: {}", answering.join(", "))));
        }
        if !unasked.is_empty() {
            checks.push(Check::unchecked(
                Area::Endpoints,
                format!("{}, for want of credentials", unasked.join(", ")),
            ));
        }
        Ok(checks)
    }
}

/// Nothing for a refusal of the sample, which is an answer.
fn verdict(service: &str, error: &AwsError, identity: &Identity) -> Option<Check> {
    let (is_serious, remedy) = match error.cause {
        Cause::TimedOut => (true, "it takes connections and does not reply. Check proxies and firewalls, or raise --http-client-timeout".into()),
        Cause::Unreachable => (true, format!("check the URL, DNS, HTTPS_PROXY and AWS_CA_BUNDLE. A private network needs a NAT gateway or an endpoint for {service}")),
        Cause::Unavailable => (true, "try again. If it lasts, check AWS's health, and that the URL is AWS's".into()),
        Cause::Throttled => (false, "try again, and see what else in the account calls it".into()),
        Cause::Credentials => (true, "check that the region is enabled for the account, and this machine's clock".into()),
        // The zonal shifts of the sample are nobody's to read.
        Cause::Denied if service == "arc-zonal-shift" => return None,
        Cause::Denied => (identity.stands_for_the_controller(), format!("the endpoint answers. Allow {} for your credentials, in any endpoint policy too", error.operation)),
        Cause::NotFound if service == "eks" => (false, "check --cluster-name and the region. Outside EKS, set --cluster-endpoint".into()),
        _ if service == "sqs" => (true, "create the queue, or correct --interruption-queue".to_owned()),
        _ => return None,
    };
    let check = Check::failed(Area::Endpoints, error.to_string(), remedy);
    Some(match service {
        "pricing" => {
            Check { message: format!("{error}. Without it, built-in prices apply"), ..check }.only_if(false)
        }
        _ => check.only_if(is_serious),
    })
}
