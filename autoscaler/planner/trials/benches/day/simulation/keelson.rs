//! What the controller does with a search, without the API server.

use keelson_planner::*;

use super::World;

pub fn disrupt(world: &mut World) {
    let whole = world.budget();
    let empty = world.machines.values().filter(|it| !it.node.in_flight && it.node.pods.is_empty());
    let empty: Vec<_> = empty.map(|machine| machine.node.name.clone()).collect();
    let free = whole.saturating_sub(empty.len());
    empty.iter().take(whole).for_each(|name| world.begin(vec![name.clone()], &Plan::default()));

    let mut fleet = fleet(world, Quota { free, whole });
    fleet.snapshot.nodes.iter_mut().for_each(|node| node.closed |= node.pods.is_empty());
    let Rearrangement { moves, verdicts, .. } = rearrange(&fleet);
    for (name, machine) in &mut world.machines {
        let verdict = verdicts.get(name);
        machine.is_shunned = verdict == Some(&Verdict::Waits);
        machine.refusals += u32::from(verdict.is_some_and(Verdict::is_refusal));
    }
    moves.into_iter().for_each(|found| world.begin(found.sources, &found.plan));
}

pub fn fleet(world: &World, quota: Quota) -> Fleet {
    let machines = world.machines.values();
    let movable =
        machines.filter(|it| !it.node.in_flight && !it.node.pods.is_empty() && it.respite_until <= world.now);
    let candidates = movable.map(|machine| Candidate {
        node: machine.node.name.clone(),
        pool: "default".to_owned(),
        price: machine.offering.price,
        motive: Motive::Saving { toll: toll(machine.offering.price, machine.node.pods.len() as f64, None) },
        is_due: true,
        goes_alone: false,
        refusals: machine.refusals,
        fixtures: Vec::new(),
    });
    Fleet {
        snapshot: world.snapshot(),
        candidates: candidates.collect(),
        allowances: [("default".to_owned(), Allowance { outdated: quota, saving: quota })].into(),
        replaces_spot: true,
    }
}
