//! `keelson run`: the controller.

mod connect;
mod gates;
mod kinds;
mod options;
mod replica;
mod rivals;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::OptionFuture;
use keelson_api::LEASE;
use keelson_runtime::accounts::Surroundings;
use keelson_runtime::admin::{self, Readiness};
use keelson_runtime::kind::Kind;
use keelson_runtime::lease::Election;
use keelson_runtime::rivals::{Lookout, Rival};
use keelson_runtime::schemas::Schemas;
use keelson_runtime::supervisor::{self, Unit};
use keelson_runtime::util::variable;
use keelson_runtime::{Context, field_export, reconcile};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

pub use self::connect::{connect_aws, kube_config, own_namespace};
pub use self::options::{Options, cluster_name};
use crate::services;

const OUTLINES: &str = include_str!("../../generated/outlines.json");
/// Within the 30 seconds that Kubernetes gives a pod by default.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(20);

pub async fn run(options: Options) -> Result<()> {
    options.refuse_unsupported()?;
    let (policy, log_level) = (options.kinds.policy()?, options.log_level()?);
    let name = variable("POD_NAME").unwrap_or_else(|| "keelson".to_owned());
    let context = connect::context(&options, &name).await?;
    let surroundings = Surroundings::new(context.clone(), policy);
    let lookout = options.lookout(&context)?;
    let units = units(&context, &surroundings, lookout.as_ref(), &options)?;
    let shutdown = on_signal()?;
    let readiness = Readiness::default();
    let health = replica::listen("--healthz-addr", options.healthz_addr).await?;
    let metrics = replica::listen("--metrics-addr", options.metrics_addr).await?;
    start_logging(log_level, options.enable_development_logging);
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        cluster = context.cluster_name,
        region = context.aws.region(),
        healthz = %health.local_addr()?,
        metrics = %metrics.local_addr()?,
        "keelson is starting"
    );
    if options.shadow {
        tracing::info!("this is a shadow: it writes nothing, and says what it would do");
    }
    options.kinds.gates().warnings().for_each(|warning| tracing::warn!("{warning}"));
    tokio::spawn(admin::serve(health, admin::health_routes(readiness.clone(), context.directory.clone())));
    tokio::spawn(admin::serve(metrics, admin::metrics_routes(context.metrics.clone())));

    // The autoscaler alone needs nothing of them, and the chart then grants no rights to them.
    let surroundings = options.groups.runs_a_service().then_some(&surroundings);
    let leads = replica::register_metrics(&context.metrics);
    let work = async {
        leads.set(1);
        work(&context, surroundings, lookout, units, &readiness, &shutdown).await;
        context.events.flush().await;
    };
    if !options.elects_a_leader() {
        work.await;
    } else {
        let namespace = options.lease_namespace(&context.namespace);
        let election = Election::new(context.kube_config.clone(), namespace, LEASE, &name)?;

        if let Some(leadership) = shutdown.run_until_cancelled(election.acquire(&readiness)).await {
            leadership.guard(&context.fence);
            tokio::select! {
                biased;
                () = leadership.lost() => bail!("lost the lease {namespace}/{LEASE}, and stopped at once"),
                () = work => {}
            }
            leadership.release().await;
        }
    }
    tracing::info!("keelson has stopped");
    Ok(())
}

fn units(
    context: &Context,
    surroundings: &Surroundings,
    lookout: Option<&Lookout>,
    options: &Options,
) -> Result<Vec<Unit>> {
    let ec2 = Arc::new(keelson_ec2::Ec2::new(context.aws.clone()));
    let rivalry = |api_group: &str| lookout.map(|it| it.rivalry(api_group)).unwrap_or_default();
    let chosen = options.chosen_kinds()?;
    let is_run = |kind: &&Kind| chosen.iter().any(|(own, _)| own.name.group == kind.name.group);
    let exported: Vec<_> = services::kinds().filter(is_run).collect();
    let unit = |(kind, settings, accounts): (&'static Kind, _, _)| {
        reconcile::unit(kind, context.clone(), settings, surroundings.clone(), accounts)
            .yielding_to(rivalry(kind.name.group))
    };
    let kinds: Vec<_> = services::with_accounts(&context.aws, chosen).into_iter().map(unit).collect();
    let exports = field_export::Settings {
        rivals: exported.iter().map(|kind| (kind.name.group, rivalry(kind.name.group))).collect(),
        kinds: exported,
        scope: options.kinds.scope(),
        cross_namespace: options.kinds.enable_cross_namespace,
        tenancy: options.kinds.tenancy(),
        resync: options.kinds.default_resync(),
    };
    // An export does nothing but write, so it has no shadow.
    let exports = (!kinds.is_empty() && options.enable_field_export_reconciler && !options.shadow)
        .then(|| field_export::unit(context.clone(), exports));
    let autoscaler = options
        .groups
        .runs_autoscaler()
        .then(|| keelson_autoscaler::unit(context.clone(), ec2, options.autoscaler()))
        .map(|unit| unit.yielding_to(rivalry(&Rival::karpenter().api_group)));
    Ok(kinds.into_iter().chain(exports).chain(autoscaler).collect())
}

async fn work(
    context: &Context,
    surroundings: Option<&Surroundings>,
    lookout: Option<Lookout>,
    units: Vec<Unit>,
    readiness: &Readiness,
    shutdown: &CancellationToken,
) {
    let schemas = Schemas::parse(OUTLINES).expect("the generator writes this file");
    let overdue = async {
        shutdown.cancelled().await;
        tokio::time::sleep(SHUTDOWN_DEADLINE).await;
    };
    tokio::select! {
        () = supervisor::run(context.clone(), units, schemas, readiness.clone(), shutdown.clone()) => {}
        Some(()) = OptionFuture::from(surroundings.map(Surroundings::follow)) => {}
        Some(()) = OptionFuture::from(lookout.map(|lookout| Box::pin(lookout.run(context, readiness)))) => {}
        () = context.breaker.keep_current() => {}
        // Safe, because every create is recorded before it is sent.
        () = overdue => tracing::warn!("some work did not finish in time, and is left to the next start"),
    }
}

fn on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let cancel = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("finishing the work in hand");
        cancel.cancel();
    });
    Ok(shutdown)
}

fn start_logging(level: Level, as_text: bool) {
    // Libraries stay silent: their failures reach us as errors, and their debug lines hold request bodies.
    let filter = Targets::new().with_default(LevelFilter::OFF).with_target("keelson", level);
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false);
    let text = tracing_subscriber::fmt::layer().with_ansi(false).with_target(false);
    let format = if as_text { text.boxed() } else { json.with_target(false).boxed() };
    tracing_subscriber::registry().with(format).with(filter).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}
