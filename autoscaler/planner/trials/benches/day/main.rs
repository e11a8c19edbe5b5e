//! Consolidation over time, and the speed of one search: `cargo bench -p keelson-planner-trials --bench day [-- NAME...]`.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

#[path = "../plan/clock.rs"]
mod clock;
mod simulation;
#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "../plan/workloads.rs"]
mod workloads;

use keelson_planner::*;

use self::clock::{RUNS, Times, timed};
use self::simulation::{Controller, World, day, first_fit_fleet, settle};
use self::workloads::Random;

const CONTROLLERS: [Controller; 2] = [Controller::Keelson, Controller::Baseline];

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let all: [(&str, fn()); 3] = [("search", searches), ("settle", settling), ("days", days)];
    for (_, run) in
        all.into_iter().filter(|(name, _)| filters.is_empty() || filters.iter().any(|it| it == name))
    {
        run();
    }
}

fn days() {
    println!(
        "| Seed | Controller | Dollars | Evictions | Again within 5 minutes | Pod-minutes waiting |\n|---|---|---|---|---|---|"
    );
    for (seed, controller) in (1..=3).flat_map(|seed| CONTROLLERS.map(|controller| (seed, controller))) {
        let tally = day(controller, seed, 40).tally;
        let (evictions, again) = (tally.evictions, tally.repeated_evictions);
        println!(
            "| {seed} | {controller:?} | {:.2} | {evictions} | {again} | {} |",
            tally.dollars, tally.pod_minutes_waiting
        );
    }
}

fn settling() {
    println!(
        "| Pods | Controller | $/h before | After | Nodes | Evictions | Minutes |\n|---|---|---|---|---|---|---|"
    );
    for (is_halved, controller) in
        [false, true].into_iter().flat_map(|it| CONTROLLERS.map(|controller| (it, controller)))
    {
        let mut world = first_fit_fleet(controller, workloads::services());
        if is_halved {
            halve(&mut world);
        }
        let (before, pods) = (world.price().dollars(), pod_count(&world));
        assert!(settle(&mut world));
        let (after, nodes, tally) = (world.price().dollars(), world.machines.len(), world.tally);
        println!(
            "| {pods} | {controller:?} | {before:.2} | {after:.2} | {nodes} | {} | {} |",
            tally.evictions,
            tally.last_eviction / 60
        );
    }
}

fn halve(world: &mut World) {
    let mut random = Random(1);
    let keys = world.machines.values().flat_map(|machine| &machine.node.pods).map(|pod| pod.key.clone());
    let doomed: std::collections::HashSet<_> = keys.filter(|_| random.below(2) == 0).collect();
    world.delete_pods(|pod| doomed.contains(pod));
}

fn pod_count(world: &World) -> usize {
    world.machines.values().map(|machine| machine.node.pods.len()).sum()
}

/// Over 2,000 nodes of 25 pods, of which a quarter spread over zones and a quarter keep apart by node.
fn searches() {
    println!(
        "| Fleet | Budget | Nodes | Pods | Start now | Later | Not tried | Saving | Seconds |\n|---|---|---|---|---|---|---|---|---|"
    );
    for (name, slack) in [("Tight", 1), ("Half empty", 2)] {
        let world = large_fleet(slack);
        for percent in [10, 100] {
            let quota = Quota { free: 20 * percent, whole: 20 * percent };
            let fleet = simulation::fleet(&world, quota);
            let (mut found, mut times) = (Rearrangement::default(), Times::default());
            for _ in 0..RUNS {
                let (latest, time) = timed(|| rearrange(&fleet));
                found = latest;
                times.add(time);
            }
            let count = |verdict| found.verdicts.values().filter(|it| **it == verdict).count();
            println!(
                "| {name} | {percent}% | {} | {} | {} | {} | {} | {:.0}% | {times} |",
                world.machines.len(),
                pod_count(&world),
                count(Verdict::Goes),
                count(Verdict::Waits),
                count(Verdict::Untried),
                100.0 * found.saving.dollars() / world.price().dollars(),
            );
        }
    }
}

/// Each node is the cheapest that would hold `slack` times its pods.
fn large_fleet(slack: usize) -> World {
    let mut base = workloads::deployments(3400);
    let mut pods = std::mem::take(&mut base.pending);
    pods.truncate(50_000);
    base.options.effort = Effort::FirstFit;
    let mut world = World::new(Controller::Keelson, base.clone());
    for index in 0..2000 {
        let own: Vec<_> = pods.iter().skip(index).step_by(2000).cloned().collect();
        let mut load = Resources::default();
        (0..slack).for_each(|_| own.iter().for_each(|pod| load.add(&pod.shape.requests)));
        let zone = Requirements::from_labels(
            &[(labels::ZONE.to_owned(), catalogue::builtin::ZONES[index % 3].to_owned())].into(),
        );
        let mut whole = workloads::deployment("whole", [0; 3], serde_json::json!({}), 1).remove(0);
        whole.shape = Shape { requests: load, terms: vec![zone], ..Shape::clone(&whole.shape) }.into();
        base.pending = vec![whole];
        let name = world.launch(&plan(&base).nodes[0]);
        own.into_iter().for_each(|pod| world.bind(pod, &name));
        world.machines.get_mut(&name).unwrap().node.in_flight = false;
    }
    world
}
