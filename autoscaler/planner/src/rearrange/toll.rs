//! The least that a node's going must save to be worth its evictions.

use std::time::Duration;

use crate::price::Price;

/// For this long after a move's pods have landed on a node, it goes only for the [`toll_at_rest`].
pub const RESPITE: Duration = Duration::from_secs(300);

/// Of the node's price. Prices move and pods land imperfectly, so less would be undone by the next move.
const LEAST_SHARE: f64 = 0.06;
/// On top, in dollars an hour for an ordinary pod: an eviction has to earn about 70 cents a month.
const PER_EVICTION: f64 = 0.001;
/// The most of both, so that even the cheapest node goes when its pods fit on others.
const GREATEST_SHARE: f64 = 0.5;
/// Of the price of a node that has just been filled. One that is still so wasteful would go after its rest anyway.
const SHARE_AT_REST: f64 = 0.35;
/// Under `Balanced`, the share of a pool's price that is saved over the share of its pods that is disturbed.
const BALANCE: f64 = 0.5;

/// A pool whose policy is `Balanced`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolTotals {
    pub price: Price,
    /// For each node, one and the [`eviction_cost`] of its pods.
    pub cost: f64,
}

/// One for an ordinary pod, from its priority and its `controller.kubernetes.io/pod-deletion-cost`.
pub fn eviction_cost(priority: i32, deletion_cost: i32) -> f64 {
    (1.0 + f64::from(deletion_cost) / f64::from(1 << 27) + f64::from(priority) / f64::from(1 << 25))
        .clamp(0.0, 10.0)
}

/// `evictions` is the summed [`eviction_cost`] of the node's pods. It is never zero.
pub fn toll(price: Price, evictions: f64, balanced: Option<PoolTotals>) -> Price {
    let share =
        balanced.map_or(0.0, |pool| BALANCE * pool.price.dollars() * (1.0 + evictions) / pool.cost.max(1.0));
    let dollars = (LEAST_SHARE * price.dollars() + PER_EVICTION * evictions)
        .min(GREATEST_SHARE * price.dollars())
        .max(share);
    Price::from_dollars(dollars).max(Price::from_nanodollars(1))
}

/// What the usual toll becomes during a node's [`RESPITE`].
pub fn toll_at_rest(price: Price, usual: Price) -> Price {
    usual.max(Price::from_dollars(SHARE_AT_REST * price.dollars()))
}
