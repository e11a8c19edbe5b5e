//! Housekeeping: leaked instances and profiles, unused launch templates, Nodes without a claim, names and mirrors.

pub mod leaks;
mod mirrors;
mod naming;
pub mod profiles;

use std::time::Duration;

use keelson_api::karpenter::names::{finalizer, label};
use kube::ResourceExt;
use tokio::sync::Notify;

pub use self::mirrors::{MIRROR_OF, withdraw as withdraw_mirrors};
use crate::chores::{INTERVAL, every, repeat};
use crate::fault::Fault;
use crate::shared::Shared;

/// IAM's rate limits are low, and shared by the whole account.
pub const PROFILE_INTERVAL: Duration = Duration::from_secs(1800);

pub async fn run(shared: &Shared) {
    let (never, template_interval) = (Notify::new(), INTERVAL.min(shared.options.unused_template_lifetime));
    let found = leaks::Found::default();
    tokio::join!(
        repeat("collect leaked instances", &never, || leaks::collect(shared, &found)),
        every(PROFILE_INTERVAL, "collect leaked instance profiles", &never, || profiles::collect(shared)),
        every(template_interval, "collect unused launch templates", &never, || collect_templates(shared)),
        repeat("release deleted Nodes", &shared.wake.orphans, || release_orphans(shared)),
        repeat("name instances", &shared.wake.naming, || naming::tag_instances(shared)),
        mirrors::run(shared),
    );
}

/// With only the CRDs installed, the autoscaler is not in use, and may lack any IAM permission.
pub fn is_in_use(shared: &Shared) -> bool {
    shared.cluster().classes.count() > 0 || shared.catalogue.is_wanted()
}

async fn collect_templates(shared: &Shared) -> Result<(), Fault> {
    if is_in_use(shared) {
        shared.templates.adopt(shared).await?;
        shared.wake.mirrors.notify_one();
    }
    shared.templates.delete_unused(shared).await
}

/// A deleted Node without a claim has nobody to drain it. Once it is gone, its instance is a leak.
async fn release_orphans(shared: &Shared) -> Result<(), Fault> {
    let orphans: Vec<_> = {
        let cluster = shared.cluster();
        let deleted = cluster.nodes.iter().filter(|node| node.metadata.deletion_timestamp.is_some());
        let own = deleted.filter(|node| node.labels().contains_key(label::NODE_CLASS));
        own.filter(|node| cluster.claim_of(node).is_none() && cluster.claims.unreadable().next().is_none())
            .cloned()
            .collect()
    };
    let mut outcome = Ok(());
    for node in orphans {
        outcome = outcome.and(shared.remove_finalizer(&node, finalizer::TERMINATION).await);
    }
    Ok(outcome?)
}
