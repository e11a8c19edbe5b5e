//! Leads evicted pods to the nodes that were launched for them.
//!
//! A successor has a new name and is bound at once, so it cannot be nominated. Instead the new nodes stay
//! cordoned and are opened one at a time. The open one is then the emptiest node that is not marked as leaving,
//! which is where kube-scheduler puts the pods that are evicted in its turn.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use keelson_planner::resources::{CPU, MEMORY};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use super::landing::Landing;
use super::order::Order;
use crate::claim::drain::{self, Action};
use crate::cluster::{ClaimExt, Cluster};
use crate::shared::Shared;
use crate::steer;

const POLL: Duration = Duration::from_millis(100);
/// A node waits 5 s at most for its DaemonSets.
const OPENING_PATIENCE: Duration = Duration::from_secs(10);
/// Time for kube-scheduler to see that the cordon is lifted.
const OPENING_SETTLES: Duration = Duration::from_millis(300);
/// A turn ends when its pods have successors, or none has come for this long.
const QUIET: Duration = Duration::from_secs(3);
/// What is left after this is drained in no particular order.
const LONGEST_LEAD: Duration = Duration::from_secs(120);

/// Each pod is tried once. One that is refused is left to the drain.
pub async fn lead(shared: &Shared, order: &Order, landing: &Landing) {
    let (replacements, end) = (
        order.replacements.iter().map(ClaimExt::target_name).collect::<Vec<_>>(),
        Instant::now() + LONGEST_LEAD,
    );
    for name in &replacements {
        open(shared, order, std::slice::from_ref(name)).await;
        evict(shared, order, landing, end, &[name]).await;
    }
    let others: BTreeSet<_> = order.places.values().filter(|place| !replacements.contains(place)).collect();
    evict(shared, order, landing, end, &Vec::from_iter(others)).await;
}

pub async fn open(shared: &Shared, order: &Order, names: &[String]) {
    shared
        .cluster()
        .moves
        .update(order.id, |progress| progress.unopened.retain(|name| !names.contains(name)));
    shared.wake.steer.notify_one();
    let is_held = |cluster: &Cluster| {
        let mut nodes =
            names.iter().filter_map(|name| cluster.nodes.get(&cluster.node_named_in_plans(name)?));
        nodes.any(|node| steer::is_marked(node))
    };
    let end = Instant::now() + OPENING_PATIENCE;
    while is_held(&shared.cluster()) && Instant::now() < end {
        sleep(POLL).await;
    }
    sleep(OPENING_SETTLES).await;
}

/// Largest first, so that those which find no room are the small ones that fit anywhere.
async fn evict(shared: &Shared, order: &Order, landing: &Landing, end: Instant, places: &[&String]) {
    let (mut actions, landed) = {
        let cluster = shared.cluster();
        let draining = order
            .sources
            .iter()
            .filter(|it| cluster.claims.get(&it.claim.name_any()).is_some_and(|it| it.is_deleting()));
        let actions = draining.flat_map(|source| {
            drain::plan(
                &cluster.pods.group(&source.node).cloned().collect::<Vec<_>>(),
                None,
                Timestamp::now(),
            )
        });
        (actions.collect::<Vec<_>>(), landing.successors(&cluster).count())
    };
    actions.retain(|(pod, action)| {
        *action == Action::Evict
            && order.places.get(pod.key()).is_some_and(|place| places.contains(&place))
            && Instant::now() < end
    });
    actions.sort_by_key(|(pod, _)| Reverse([CPU, MEMORY].map(|name| pod.planned.shape.requests.get(name))));
    let replaced = actions.iter().filter(|(pod, _)| pod.has_successor()).count();
    let expected = landed + replaced.saturating_sub(drain::act(shared, actions).await.len());
    let (mut seen, mut changed) = (landed, Instant::now());
    while seen < expected && changed.elapsed() < QUIET && Instant::now() < end {
        sleep(POLL).await;
        let now_landed = landing.successors(&shared.cluster()).count();
        if std::mem::replace(&mut seen, now_landed) != now_landed {
            changed = Instant::now();
        }
    }
}
