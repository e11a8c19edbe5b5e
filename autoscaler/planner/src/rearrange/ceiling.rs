//! Keeps a move's new nodes from being launched at a price that would undo its saving.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::LEAST_SPOT_TYPES;
use crate::catalogue::CapacityType;
use crate::labels;
use crate::plan::{Plan, PlannedNode, PlannedOffering};
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{NODES, Resources};
use crate::snapshot::Pool;

/// Drops fallbacks until the new nodes cost at most `most` together, however they turn out. Each node gets a
/// part of the slack in proportion to its price.
pub(super) fn impose(plan: &mut Plan, most: Price, pools: &[Pool]) {
    let planned = u128::from(plan.price().nanodollars().max(1));
    for node in &mut plan.nodes {
        let ceiling = u128::from(node.price.nanodollars()) * u128::from(most.nanodollars()) / planned;
        keep_only(node, pools, |offering| u128::from(offering.price.nanodollars()) <= ceiling);
    }
}

/// Leaves a spot node just its cheapest types, so that whichever EC2 picks is not replaced in turn.
/// The error is the number of types, if they are too few.
pub(super) fn keep_cheapest_spot(node: &mut PlannedNode, pools: &[Pool]) -> Result<(), usize> {
    let is_spot = |offering: &PlannedOffering| offering.capacity_type == CapacityType::Spot;
    let asked = node.requirements.iter().filter_map(|(_, requirement)| requirement.min_values()).max();
    let (wanted, mut cheapest) = (asked.unwrap_or_default().max(LEAST_SPOT_TYPES), BTreeSet::new());
    for offering in node.offerings.iter().filter(|offering| is_spot(offering)) {
        if cheapest.len() < wanted {
            cheapest.insert(offering.instance_type.clone());
        }
    }
    if cheapest.len() < LEAST_SPOT_TYPES {
        return Err(cheapest.len());
    }
    keep_only(node, pools, |offering| is_spot(offering) && cheapest.contains(&offering.instance_type));
    Ok(())
}

/// The first offering always stays.
fn keep_only(node: &mut PlannedNode, pools: &[Pool], keeps: impl Fn(&PlannedOffering) -> bool) {
    let kept = node.offerings.iter().enumerate().filter(|(place, offering)| *place == 0 || keeps(offering));
    node.offerings = kept.map(|(_, offering)| offering.clone()).collect();
    let names: BTreeSet<_> = node.offerings.iter().map(|offering| &*offering.instance_type).collect();
    node.instance_types =
        node.instance_types.iter().filter(|name| names.contains(name.as_str())).cloned().collect();

    let mut requirements = Requirements::clone(&node.requirements);
    requirements.require(labels::INSTANCE_TYPE, Requirement::one_of(names.iter().copied()));
    requirements.require(labels::ZONE, Requirement::one_of(node.offerings.iter().map(|it| &*it.zone)));
    let capacity_types = node.offerings.iter().map(|offering| offering.capacity_type.as_str());
    requirements.require(labels::CAPACITY_TYPE, Requirement::one_of(capacity_types));
    node.requirements = Arc::new(requirements);

    let types =
        pools.iter().filter(|pool| pool.name == node.pool).flat_map(|pool| pool.instance_types.iter());
    node.charge = Resources::from_iter([(NODES, 1)]);
    types
        .filter(|known| names.contains(&*known.name))
        .for_each(|known| node.charge.raise_to(&known.nominal_capacity()));
}

/// Whether the offerings that are left still meet the pool's `minValues`.
pub(super) fn has_enough_values(node: &PlannedNode, pools: &[Pool]) -> bool {
    let Some(pool) = pools.iter().find(|pool| pool.name == node.pool) else { return false };
    let first = &node.offerings[0];
    let mut asked = node.requirements.iter().filter_map(|(key, rule)| Some((key, rule.min_values()?)));
    asked.all(|(key, needed)| {
        let requested = node
            .offerings
            .iter()
            .filter(|it| key == labels::CAPACITY_TYPE || it.capacity_type == first.capacity_type);
        let values =
            requested.filter_map(|it| it.in_pool(pool)).filter_map(|(known, it)| known.label_on(it, key));
        values.collect::<BTreeSet<_>>().len() >= needed
    })
}
