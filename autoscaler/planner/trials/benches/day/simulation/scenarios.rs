//! What happens to the world. The same seed gives both controllers the same events.

use std::sync::Arc;

use keelson_planner::*;
use serde_json::json;

use super::world::TICK;
use super::{Controller, World};
use crate::workloads::{self, Random};

const HOUR: u64 = 3600;
const FAMILIES: [&str; 6] = ["c5", "m5", "r5", "c6a", "m6a", "r6a"];
/// The load of each hour, in percent of the peak.
const LOAD: [usize; 24] =
    [35, 30, 30, 30, 30, 35, 45, 60, 80, 95, 100, 100, 95, 100, 100, 95, 90, 85, 75, 70, 60, 50, 45, 40];
/// Each hour, one in so many spot pools loses its instances.
const LOSS_ODDS: usize = 50;

struct Service {
    template: Pod,
    peak: usize,
    replicas: usize,
}

/// The snapshot's pending pods, on the nodes that first fit buys for them.
pub fn first_fit_fleet(controller: Controller, mut snapshot: Snapshot) -> World {
    snapshot.options.effort = Effort::FirstFit;
    let nodes = plan(&snapshot).nodes;
    let pods = std::mem::take(&mut snapshot.pending);
    let pods: std::collections::HashMap<_, _> = pods.iter().map(|pod| (&pod.key, pod)).collect();
    let mut world = World::new(controller, snapshot);
    for planned in &nodes {
        let name = world.launch(planned);
        planned.pods.iter().for_each(|key| world.bind(pods[key].clone(), &name));
    }
    world
}

/// Runs until nothing is left to change, or for a day. Returns whether it came to rest.
pub fn settle(world: &mut World) -> bool {
    let end = world.now + 24 * HOUR;
    while world.now <= world.unsettled_until && world.now < end {
        world.tick();
    }
    world.now < end
}

/// Services follow the load, each about once an hour. A third of them must not run on spot.
pub fn day(controller: Controller, seed: u64, services: usize) -> World {
    let mut random = Random(seed);
    let mut services: Vec<_> = (0..services).map(|index| service(index, &mut random)).collect();
    let mut world =
        World::new(controller, Snapshot { pools: vec![pool(&mut random)], ..Snapshot::default() });
    while world.now < 24 * HOUR {
        for (index, service) in services.iter_mut().enumerate() {
            let wanted = service.peak * LOAD[(world.now / HOUR) as usize] * (80 + random.below(41));
            if random.below((HOUR / TICK) as usize) == 0 || world.now == 0 {
                scale(&mut world, index, service, wanted.div_ceil(10_000));
            }
        }
        if world.now % HOUR == HOUR / 2 {
            shake_spot(&mut world, &mut random);
        }
        world.tick();
    }
    world
}

fn service(index: usize, random: &mut Random) -> Service {
    let cpu = random.pick(&[100, 250, 500, 500, 1000, 1000, 2000, 4000]);
    let size = [cpu, cpu * random.pick(&[1, 2, 2, 4, 4, 8]), 0];
    let more = if index.is_multiple_of(3) {
        json!({"nodeSelector": {labels::CAPACITY_TYPE: "on-demand"}})
    } else {
        json!({})
    };
    let template = workloads::deployment(&format!("app{index}"), size, more, 1).remove(0);
    Service { template, peak: random.pick(&[2, 4, 8, 12, 20, 40]), replicas: 0 }
}

fn scale(world: &mut World, index: usize, service: &mut Service, wanted: usize) {
    let key = |replica| PodKey::new("default", &format!("app{index}-{replica}"));
    let surplus: Vec<_> = (wanted..service.replicas).map(key).collect();
    world.delete_pods(|pod| surplus.contains(pod));
    world
        .base
        .pending
        .extend((service.replicas..wanted).map(|it| Pod { key: key(it), ..service.template.clone() }));
    service.replicas = wanted;
}

/// Spot starts at 30 to 50 percent of the list price.
fn pool(random: &mut Random) -> Pool {
    let pool = workloads::pool(false);
    let mut types = pool.instance_types.to_vec();
    types.retain(|known| FAMILIES.contains(&known.label(labels::FAMILY).unwrap()));
    for known in &mut types {
        let spot = known.offerings.iter().map(|listed| {
            Offering::new(
                listed.zone.clone(),
                CapacityType::Spot,
                percent(listed.price, 30 + random.below(21)),
            )
        });
        known.offerings.extend(spot.collect::<Vec<_>>());
    }
    Pool { instance_types: types.into(), ..pool }
}

/// Each spot price moves by up to 5 percent, and some pools lose their instances.
fn shake_spot(world: &mut World, random: &mut Random) {
    let mut types = world.base.pools[0].instance_types.to_vec();
    for known in &mut types {
        for offering in known.offerings.iter_mut().filter(|it| it.capacity_type == CapacityType::Spot) {
            offering.price = percent(offering.price, 95 + random.below(11));
            let (is_lost, mut lost) = (random.below(LOSS_ODDS) == 0, Vec::new());
            for (name, machine) in &mut world.machines {
                let own = &mut machine.offering;
                if (&own.instance_type, &own.zone, own.capacity_type)
                    == (&known.name, &offering.zone, CapacityType::Spot)
                {
                    own.price = offering.price;
                    lost.extend(is_lost.then(|| name.clone()));
                }
            }
            lost.iter().for_each(|name| world.lose(name));
        }
    }
    world.base.pools[0].instance_types = Arc::from(types);
    world.touch();
}

fn percent(price: Price, percent: usize) -> Price {
    Price::from_nanodollars(price.nanodollars() * percent as u64 / 100)
}
