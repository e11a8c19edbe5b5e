//! Consolidation by first fit: some nodes give way to at most one that is cheaper, by however little.

use keelson_planner::*;

use super::World;

/// It makes one move at a time, a quarter of a minute apart.
const MOVES_PER_TICK: usize = 4;

pub fn disrupt(world: &mut World) {
    let mut allowed = world.budget();
    let started = world.machines.values().filter(|machine| !machine.node.in_flight);
    let mut order: Vec<_> =
        started.map(|it| (it.node.pods.len(), it.offering.price, it.node.name.clone())).collect();
    let per_pod = |(pods, price, _): &(usize, Price, String)| price.nanodollars() / (1 + *pods as u64);
    order.sort_by_key(|node| (node.0 > 0, std::cmp::Reverse(per_pod(node))));
    let empty = order.iter().take_while(|(pods, ..)| *pods == 0).count().min(allowed);
    let mut names: Vec<_> = order.into_iter().map(|(.., name)| name).collect();
    world.begin_if_any(names.drain(..empty).collect());
    allowed -= empty;

    for _ in 0..MOVES_PER_TICK {
        let prefixes = (2..=allowed.min(names.len())).rev().map(|length| names[..length].to_vec());
        let singles = names.iter().filter(|_| allowed > 0).map(|name| vec![name.clone()]);
        let Some((sources, plan)) =
            prefixes.chain(singles).find_map(|it| Some((it.clone(), cheaper(world, &it)?)))
        else {
            return;
        };
        names.retain(|name| !sources.contains(name) && plan.placements.iter().all(|it| it.node != *name));
        allowed -= sources.len();
        world.begin(sources, &plan);
    }
}

impl World {
    fn begin_if_any(&mut self, empty: Vec<String>) {
        if !empty.is_empty() {
            self.begin(empty, &Plan::default());
        }
    }
}

fn cheaper(world: &World, sources: &[String]) -> Option<Plan> {
    let mut snapshot = world.snapshot();
    snapshot.options.effort = Effort::FirstFit;
    // The pods of the moves in hand need their room too.
    let leaving = snapshot.nodes.extract_if(.., |node| node.closed || sources.contains(&node.name));
    let pods: Vec<_> = leaving.flat_map(|node| node.pods).collect();
    snapshot.pending.extend(pods);
    let plan = plan(&snapshot);
    let machines = || sources.iter().map(|name| &world.machines[name]);
    let price: Price = machines().map(|machine| machine.offering.price).sum();
    let is_varied = |node: &PlannedNode| {
        let cheaper =
            node.offerings.iter().filter(|it| it.capacity_type == CapacityType::Spot && it.price < price);
        let is_spot_for_spot = sources.len() == 1
            && node.offerings[0].capacity_type == CapacityType::Spot
            && machines().all(|machine| machine.offering.capacity_type == CapacityType::Spot);
        !is_spot_for_spot
            || cheaper.map(|it| &it.instance_type).collect::<std::collections::BTreeSet<_>>().len()
                >= LEAST_SPOT_TYPES
    };
    (plan.unschedulable.is_empty()
        && plan.nodes.len() <= 1
        && plan.price() < price
        && plan.nodes.iter().all(is_varied))
    .then_some(plan)
}
