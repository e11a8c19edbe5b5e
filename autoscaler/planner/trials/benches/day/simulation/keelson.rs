//! What the controller does with a search, without the API server.

use keelson_planner::*;

use super::world::{Machine, World};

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
    let is_resting = |machine: &Machine| world.now < machine.respite_until;
    let is_receiving = |machine: &Machine| {
        machine.last_event == world.now || machine.is_held || world.awaits_pods(&machine.node.name)
    };
    let has_pods = world.machines.values().filter(|it| !it.node.in_flight && !it.node.pods.is_empty());
    let toll_of = |machine: &Machine| {
        let (price, pods) = (machine.offering.price, machine.node.pods.len() as f64);
        let usual = toll(price, pods, None);
        if is_resting(machine) { toll_at_rest(price, usual) } else { usual }
    };
    let candidates = has_pods.filter(|it| !(is_resting(it) && is_receiving(it))).map(|machine| Candidate {
        node: machine.node.name.clone(),
        pool: "default".to_owned(),
        price: machine.offering.price,
        motive: Motive::Saving { toll: toll_of(machine) },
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
