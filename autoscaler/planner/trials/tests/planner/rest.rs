//! Consolidation over time, on a simulated clock.

use keelson_planner::{Effort, Quota, Snapshot, plan, rearrange};

use crate::simulation::{Controller, day, first_fit_fleet, fleet, settle};
use crate::workloads;

#[test]
fn a_first_fit_fleet_settles_near_its_bound() {
    let mut world = first_fit_fleet(Controller::Keelson, workloads::services());
    assert!(settle(&mut world));
    assert!(world.price().dollars() <= 1.12 * 67.32, "{}", world.price());
    assert!(world.base.pending.is_empty());
}

#[test]
fn a_day_costs_less_than_by_first_fit_and_once_the_workload_is_steady_evictions_stop() {
    let (mut world, baseline) = (day(Controller::Keelson, 1, 12), day(Controller::Baseline, 1, 12).tally);
    assert!(world.tally.dollars < baseline.dollars, "{:?} against {baseline:?}", world.tally);

    let midnight = world.now;
    assert!(settle(&mut world));
    assert!(world.tally.last_eviction < midnight + 1800);
    let settled = world.tally.evictions;
    for _ in 0..10 {
        world.touch();
        settle(&mut world);
    }
    assert_eq!(world.tally.evictions, settled);
    let quota = Quota { free: world.budget(), whole: world.budget() };
    assert_eq!(rearrange(&fleet(&world, quota)).moves, []);

    let pending = world.machines.values().flat_map(|machine| machine.node.pods.clone()).collect();
    let mut afresh = Snapshot { pending, ..world.base.clone() };
    afresh.options.effort = Effort::Full;
    assert!(world.price().dollars() < 1.3 * plan(&afresh).price().dollars());
}
