//! What each node costs now.

use std::collections::HashMap;

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, label};
use keelson_planner::{CapacityType, Offering, Price};
use kube::ResourceExt;

use crate::catalogue::Market;
use crate::cluster::{ClaimExt, Cluster};

/// By the name that plans know the node by. A claim whose price is not known is left out.
pub type Prices = HashMap<String, Price>;

pub fn of_claims(cluster: &Cluster, market: &mut Market) -> Prices {
    let mut listed = HashMap::new();
    let priced = cluster.own_claims().filter_map(|claim| {
        let keys = [label::INSTANCE_TYPE, label::ZONE, label::CAPACITY_TYPE, label::RESERVATION_ID];
        let key = (claim.pool(), &claim.spec.node_class_ref.name, keys.map(|key| claim.labels().get(key)));
        let offering = listed.entry(key).or_insert_with(|| offering(cluster, market, claim));
        let at_launch = at_launch(claim);
        // Whether a commitment covers this very node was settled at its launch.
        let today = offering.as_ref().map(|offering| {
            let list_price = offering.commitment.as_ref().map(|commitment| commitment.list_price);
            list_price.filter(|price| Some(*price) == at_launch).unwrap_or(offering.price)
        });
        Some((claim.target_name(), today.or(at_launch)?))
    });
    priced.collect()
}

pub fn at_launch(claim: &NodeClaim) -> Option<Price> {
    claim.annotation(annotation::USD_PER_HOUR)?.parse().ok()
}

fn offering(cluster: &Cluster, market: &mut Market, claim: &NodeClaim) -> Option<Offering> {
    let label = |key| claim.labels().get(key).map(String::as_str);
    let capacity_type = CapacityType::parse(label(label::CAPACITY_TYPE)?)?;
    if capacity_type == CapacityType::Spot && !market.has_spot_prices() {
        return None;
    }
    let offers =
        market.offers_in(cluster, claim.pool(), &cluster.class_for(&claim.spec.node_class_ref).ok()?);
    let known = offers.iter().find(|known| Some(&*known.name) == label(label::INSTANCE_TYPE))?;
    let is_its_own = |offering: &&Offering| {
        Some(&*offering.zone) == label(label::ZONE)
            && offering.capacity_type == capacity_type
            && offering.reservation.as_ref().is_none_or(|it| Some(&*it.id) == label(label::RESERVATION_ID))
    };
    known.offerings.iter().find(is_its_own).cloned()
}
