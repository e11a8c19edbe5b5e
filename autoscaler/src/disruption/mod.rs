//! Voluntary disruption: nodes that are empty, cost too much, or are out of date.
//!
//! Each pass makes a `review` of every node, has the planner `search` for moves among those that may go, and
//! turns them into an `order` each. Those `execute` side by side, and `report` says why the other nodes stay.

mod budgets;
mod confirm;
mod execute;
mod gauges;
mod guards;
mod halts;
mod landing;
mod leaving;
mod moves;
mod order;
mod outlook;
mod prices;
mod report;
mod review;
mod search;
mod setbacks;
mod strays;
mod surge;
#[cfg(test)]
mod tests;
mod turns;

use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

pub use self::budgets::Budgets;
use self::budgets::Room;
pub use self::guards::{PodBudgets, is_protected};
pub use self::halts::pause_of_namespace;
pub use self::moves::Moves;
use self::order::Order;
pub use self::outlook::{Outlook, Removal, Stay, outlook};
use self::prices::Prices;
pub use self::report::CHOICES;
use self::report::Reporter;
use self::review::Review;
pub use self::search::Searcher;
pub use self::strays::{undo_all, unmark};
pub use self::surge::undo as undo_surge;
use crate::cluster::Cluster;
use crate::fault::Fault;
use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_secs(2);
/// While nodes go, each one that has gone frees a place in the budget.
const BUSY_INTERVAL: Duration = Duration::from_millis(500);
/// A review holds the cache's lock, so in a large cluster passes are this many times its length apart.
const REST_RATIO: u32 = 30;
const AT_ONCE: usize = 16;

pub async fn run(shared: &Shared) {
    let (sender, orders) = unbounded();
    tokio::join!(decide(shared, sender), act(shared, orders));
}

async fn act(shared: &Shared, mut orders: UnboundedReceiver<Order>) {
    let runway = Mutex::new(());
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(order) = orders.next() => running.push(execute::run(shared, order, &runway)),
            Some(()) = running.next() => {}
            else => return,
        }
    }
}

async fn decide(shared: &Shared, orders: UnboundedSender<Order>) {
    let (mut searcher, mut reporter) = (Searcher::default(), Reporter::default());
    let send = |all: Vec<Order>| all.into_iter().for_each(|order| drop(orders.unbounded_send(order)));
    loop {
        strays::sweep(shared).await;
        let started = Instant::now();
        let (mut review, prices, empty) = begin_pass(shared);
        send(empty);
        let least_rest = started.elapsed() * REST_RATIO;
        let moves = searcher.search(shared, &review, &prices).await;
        leaving::mark_leaving(shared, &review, &searcher).await;
        if !moves.is_empty() {
            let cluster = &mut *shared.cluster();
            review = self::review(shared, cluster);
            send(order::for_moves(cluster, &mut review, &prices, moves, shared.options.steer_pods));
        }
        gauges::set_metrics(shared, &review, &searcher, &prices);
        reporter.report(shared, &review, &searcher, &prices).await;
        let is_busy = review.rooms.values().any(Room::is_in_use);
        sleep(least_rest.max(if is_busy { BUSY_INTERVAL } else { INTERVAL })).await;
    }
}

/// Empty nodes are ordered first, so that the search has the budgets that they leave.
fn begin_pass(shared: &Shared) -> (Review, Prices, Vec<Order>) {
    let cluster = &mut *shared.cluster();
    let prices = prices::of_claims(cluster, &mut shared.catalogue.market());
    let mut review = review(shared, cluster);
    let empty = order::for_empty_nodes(cluster, &mut review, &prices);
    (review, prices, empty)
}

fn review(shared: &Shared, cluster: &Cluster) -> Review {
    let now = Timestamp::now();
    let halt = halts::of_cluster(cluster, &shared.catalogue.market(), &shared.context.namespace, now).err();
    review::review(cluster, halt.as_ref(), now)
}

fn report_failure(outcome: Result<(), Fault>) {
    match outcome {
        Err(fault) if !fault.passing => tracing::warn!("{fault}"),
        _ => {}
    }
}
