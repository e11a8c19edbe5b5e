//! Launches nodes for pending pods, and removes them again.
//!
//! The controllers share one cache of the `cluster`, and each has a module:
//!
//! - `node_class` looks up what an EC2NodeClass selects, and `catalogue` what EC2 sells.
//! - `node_pool` says whether a NodePool can be used, and how much of its limits is taken.
//! - `provision` gives pending pods to the planner, and turns its plan into NodeClaims.
//! - `claim` takes each NodeClaim from `launch` to termination. Only its finalizer ends a node.
//! - `steer` holds each new node back until its pods are nominated to it.
//! - `overlay` reports on NodeOverlays, and `buffer` turns CapacityBuffers into pods to plan for.
//! - `disruption` removes empty nodes, and replaces those that cost too much or are out of date.
//! - `drift` marks the claims that no longer match their pool or class, and changes tags in place.
//! - `interruption` deletes the claims of instances that AWS takes away, and follows zonal shifts.
//! - `collect` removes leaked instances and unused templates, and keeps the mirrors.
//! - `hand_back` leaves all as Karpenter expects it.
//! - `preview` asks all of these what they would do, and changes nothing.
//!
//! Every call to AWS is in `aws`. The crate must not know how nodes are packed, which is the planner's affair, nor any
//! command: it only declares its own flags, in `options`.

mod aws;
mod buffer;
mod catalogue;
mod chores;
mod claim;
mod cluster;
mod collect;
mod disruption;
mod drift;
mod fault;
#[cfg(test)]
mod fixture;
mod hand_back;
mod identity;
mod interruption;
mod launch;
mod metrics;
mod node_class;
mod node_pool;
mod options;
mod overlay;
mod ownership;
pub mod preview;
mod provision;
mod shared;
mod steer;
mod time;
mod uninstall;
mod wording;
mod workers;

use std::sync::Arc;

use keelson_api::karpenter::{EC2NodeClass, NodeClaim, NodePool};
use keelson_runtime::Context;
use keelson_runtime::aws::Service;
use keelson_runtime::supervisor::{Started, Unit, UnitError};
use kube::CustomResourceExt;

pub use self::aws::PriceList;
pub use self::catalogue::price_table;
pub use self::collect::MIRROR_OF;
pub use self::hand_back::hand_back;
use self::metrics::Metrics;
pub use self::options::{Features, Options};
use self::shared::Shared;

/// The whole autoscaler, which runs while Karpenter's three CRDs are installed. With a read-only context it only
/// says what it would do.
pub fn unit(context: Context, ec2: Arc<dyn Service>, options: Options) -> Unit {
    let metrics = Metrics::register(&context.metrics);
    let shadow = context.is_read_only().then(|| preview::shadow::Metrics::register(&context.metrics));
    let crds = [NodePool::crd_name(), NodeClaim::crd_name(), EC2NodeClass::crd_name()].map(str::to_owned);
    let parts = (context.clone(), ec2.clone(), options.clone());
    Unit::new("autoscaler", crds.into(), move |started| {
        run(context.clone(), ec2.clone(), options.clone(), metrics.clone(), shadow.clone(), started)
    })
    .making_way_by(move || hand_back::make_way(parts.0.clone(), parts.1.clone(), parts.2.clone()))
    .relying_on(NodeClaim::crd_name(), &["conditions", "lastPodEventTime", "nodeName", "providerID"])
    .relying_on(NodePool::crd_name(), &["conditions"])
    .relying_on(EC2NodeClass::crd_name(), &["conditions"])
    .referring_to([keelson_ec2::subnet::KIND.name, keelson_ec2::security_group::KIND.name])
}

async fn run(
    context: Context,
    ec2: Arc<dyn Service>,
    options: Options,
    metrics: Metrics,
    shadow: Option<preview::shadow::Metrics>,
    started: Started,
) -> Result<(), UnitError> {
    let (shared, wakes) = Shared::new(context, ec2, options, metrics, started.stop.clone())?;
    let shared = Arc::new(shared);
    let controllers = async {
        if shared.stop.run_until_cancelled(cluster::listed(&shared)).await.is_none() {
            return;
        }
        started.running();
        if let Some(metrics) = &shadow {
            // No worker would ever empty these queues.
            drop(wakes);
            shared.stop.run_until_cancelled(Box::pin(preview::shadow::run(&shared, metrics))).await;
            return;
        }
        // These may be dropped at any point: what they leave half done, their next run takes up.
        let loops = async {
            tokio::join!(
                catalogue::follow_prices(&shared),
                catalogue::learn_capacity(&shared),
                provision::run(&shared),
                steer::run(&shared),
                disruption::run(&shared),
                interruption::run(&shared),
                collect::run(&shared),
                drift::run(&shared, &started),
                claim::repair_nodes(&shared),
                claim::explain_protection(&shared),
            )
        };
        tokio::join!(
            workers::run::<node_class::ClassWorker>(shared.clone(), wakes.classes),
            workers::run::<node_pool::PoolWorker>(shared.clone(), wakes.pools),
            workers::run::<claim::ClaimWorker>(shared.clone(), wakes.claims),
            workers::run::<overlay::OverlayWorker>(shared.clone(), wakes.overlays),
            workers::run::<buffer::BufferWorker>(shared.clone(), wakes.buffers),
            // Unboxed, each enclosing future has copies of it on the stack, which then overflows.
            shared.stop.run_until_cancelled(Box::pin(loops)),
        );
    };
    let outcome = tokio::select! {
        () = controllers => Ok(()),
        error = cluster::follow(&shared) => Err(error.into()),
    };
    shared.metrics.synced.set(0);
    if shadow.is_none() {
        uninstall::let_go(&shared).await;
    }
    outcome
}
