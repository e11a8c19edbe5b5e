//! The gauges of the fleet's price, its savings and what blocks them.

use std::collections::BTreeMap;

use keelson_api::karpenter::DisruptionReason;
use keelson_planner::Price;
use kube::ResourceExt;

use super::prices::Prices;
use super::review::Review;
use super::search::Searcher;
use crate::cluster::ClaimExt;
use crate::shared::Shared;

pub fn set_metrics(shared: &Shared, review: &Review, searcher: &Searcher, prices: &Prices) {
    let mut by_pool = BTreeMap::new();
    {
        let cluster = shared.cluster();
        by_pool.extend(cluster.own_pools().map(|pool| (pool.name_any(), 0.0)));
        for (claim, price) in
            cluster.own_claims().filter_map(|claim| Some((claim, prices.get(&claim.target_name())?)))
        {
            by_pool.get_mut(claim.pool()).into_iter().for_each(|sum| *sum += price.dollars());
        }
    }
    shared.metrics.fleet_price.set(by_pool.into_iter().map(|(pool, sum)| (vec![("nodepool", pool)], sum)));
    let empty = review.nodes.iter().filter(|(_, standing)| standing.aim == Ok(DisruptionReason::Empty));
    let of_empty: Price = empty.filter_map(|(name, _)| prices.get(name).copied()).sum();
    shared.metrics.available_saving.set((searcher.saving + of_empty).dollars());
}
