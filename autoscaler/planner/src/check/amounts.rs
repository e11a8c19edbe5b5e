//! What new nodes use up between them: pools' limits, reservations, placement groups and commitments.

use std::collections::{BTreeMap, BTreeSet};

use super::{Culprit, Verdict, Violation};
use crate::catalogue::Places;
use crate::plan::{Plan, PlannedNode};
use crate::resources::{NODES, Resources, quantity_of};
use crate::snapshot::{Pool, Snapshot};

/// What the nodes before this one have taken, by the name of each pool, reservation and commitment.
#[derive(Default)]
struct Taken<'a> {
    pools: BTreeMap<&'a str, Resources>,
    reservations: BTreeMap<&'a str, u32>,
    places: BTreeMap<&'a Places, u32>,
    commitments: BTreeMap<&'a str, Resources>,
}

/// The nodes that go beyond an amount, taken in order.
pub(super) fn violations(snapshot: &Snapshot, plan: &Plan) -> Vec<Violation> {
    let mut taken = Taken::default();
    let found = plan.nodes.iter().enumerate().filter_map(|(index, node)| {
        let pool = snapshot.pools.iter().find(|pool| pool.name == node.pool)?;
        let verdict = taken
            .limits(pool, node)
            .and_then(|()| taken.reservation(pool, node))
            .and_then(|()| taken.places(pool, node))
            .and_then(|()| taken.commitments(snapshot, pool, node));
        Some(Violation { culprit: Culprit::NewNode(index), problem: verdict.err()? })
    });
    found.collect()
}

impl<'a> Taken<'a> {
    /// A pool that is over a limit already may still add nodes that have none of that resource.
    fn limits(&mut self, pool: &'a Pool, node: &PlannedNode) -> Verdict {
        let used = self.pools.entry(&pool.name).or_insert_with(|| pool.usage.clone());
        for (name, limit) in pool.limits.iter().filter(|(name, _)| node.charge.get(name) > 0) {
            let total = used.get(name).saturating_add(node.charge.get(name));
            let [shown_total, shown_limit] = [total, limit].map(|amount| quantity_of(name, amount));
            ensure!(
                total <= limit,
                "could take pool {} to {name} {shown_total}, over its limit of {shown_limit}",
                pool.name
            );
        }
        used.add(&node.charge);
        Ok(())
    }

    fn reservation(&mut self, pool: &Pool, node: &'a PlannedNode) -> Verdict {
        let Some(id) = node.offerings.first().and_then(|offering| offering.reservation.as_deref()) else {
            return Ok(());
        };
        let reservations = pool
            .instance_types
            .iter()
            .flat_map(|known| &known.offerings)
            .filter_map(|offering| offering.reservation.as_ref());
        let free = reservations
            .filter(|reservation| &*reservation.id == id)
            .map(|reservation| reservation.free)
            .min()
            .unwrap_or(0);
        let booked = self.reservations.entry(id).or_default();
        ensure!(*booked < free, "is beyond the {free} free instances of reservation {id}");
        *booked += 1;
        Ok(())
    }

    /// A node counts in every zone that it could be launched in.
    fn places(&mut self, pool: &'a Pool, node: &PlannedNode) -> Verdict {
        // A class has one group, so all of a pool's offerings have places or none has.
        let offerings = pool.instance_types.iter().flat_map(|known| &known.offerings);
        let all: BTreeSet<_> = offerings.map_while(|it| it.places.as_deref()).collect();
        for places in all.into_iter().filter(|places| node.offerings.iter().any(|it| it.zone == places.zone))
        {
            let (Places { group, zone, free }, booked) = (places, self.places.entry(places).or_default());
            ensure!(*booked < *free, "is beyond the {free} free places of placement group {group} in {zone}");
            *booked += 1;
        }
        Ok(())
    }

    fn commitments(&mut self, snapshot: &Snapshot, pool: &Pool, node: &'a PlannedNode) -> Verdict {
        let committed: BTreeSet<_> = node
            .offerings
            .iter()
            .filter_map(|offering| Some((offering.commitment.as_deref()?, &offering.instance_type)))
            .collect();
        let mut most: BTreeMap<&str, Resources> = BTreeMap::new();
        for (name, instance_type) in committed {
            let most = most.entry(name).or_insert_with(|| Resources::from_iter([(NODES, 1)]));
            pool.instance_types
                .iter()
                .filter(|known| known.name == *instance_type)
                .for_each(|known| most.raise_to(&known.capacity));
        }
        for (name, most) in most {
            let used = self.commitments.entry(name).or_default();
            used.add(&most);
            let covers =
                |left: &Resources| left.iter().all(|(resource, amount)| used.get(resource) <= amount);
            ensure!(
                snapshot.commitments.get(name).is_some_and(covers),
                "is beyond what commitment {name} covers"
            );
        }
        Ok(())
    }
}
