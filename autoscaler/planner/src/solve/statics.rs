//! Nodes for a static pool, which are launched for no pod.

use super::classes::Dimension;
use super::draft::Site;
use super::supply::{Supply, Wants};
use super::{explain, fallbacks};
use crate::pack::Tally;
use crate::plan::PlannedNode;
use crate::reason::PoolReason;
use crate::requirements::Requirements;
use crate::resources::PODS;
use crate::snapshot::{MinValuesPolicy, Snapshot};

/// Up to `count` of the cheapest nodes that hold the DaemonSets, as far as the pool's limits allow.
/// It is an error only if not even one can be had.
pub fn plan_static(snapshot: &Snapshot, pool: &str, count: usize) -> Result<Vec<PlannedNode>, PoolReason> {
    let (daemons, dimensions) = (snapshot.daemons_as_admitted(), [Dimension::Resource(PODS.to_owned())]);
    let supply = Supply::new(snapshot, &daemons, &dimensions);
    let shelf = supply.shelves.iter().find(|shelf| shelf.pool.name == pool);
    let shelf = shelf.ok_or_else(|| PoolReason::NotReady("it does not exist".to_owned()))?;
    shelf.fault.clone().map_or(Ok(()), Err)?;

    let policy = snapshot.options.min_values;
    let strict = Wants {
        shelves: supply.shelves.iter().map(|shelf| shelf.pool.name == pool).collect(),
        ..Wants::default()
    };
    let lenient =
        (policy == MinValuesPolicy::BestEffort).then(|| Wants { waives_min_values: true, ..strict.clone() });
    let homes: Vec<_> = std::iter::once(strict)
        .chain(lenient)
        .flat_map(|wants| supply.homes(&supply.reach(wants)).to_vec())
        .collect();
    let (mut budgets, load) = (supply.budgets.clone(), vec![0]);
    let sites = (0..count).map_while(|_| {
        let (purchase, range) =
            homes.iter().find_map(|home| Some((home.buy(&load, &budgets, 0)?, home.clone())))?;
        budgets.take(&purchase.charge);
        Some(Site { pods: Vec::new(), load: load.clone(), tally: Tally::default(), range, purchase })
    });
    let sites: Vec<_> = sites.collect();
    if sites.is_empty() && count > 0 {
        let overheads = shelf.overheads(&shelf.custom_labels_for(&Requirements::default())?);
        let holders =
            explain::large_enough(shelf, &overheads, (0..shelf.entries.len()).collect(), &dimensions, &load)?;
        explain::purchasable(shelf, &overheads, holders, &budgets, policy)?;
    }
    Ok(fallbacks::planned_nodes(&supply, &snapshot.nodes, &sites, budgets, fallbacks::MOST_TYPES))
}
