//! Reservations, overlays, buffers, static pools and priority.

use keelson_planner::*;
use serde_json::{Value, json};

use crate::fixtures::*;

fn overlay(name: &str, spec: Value) -> Overlay {
    let spec = both(json!({"requirements": []}), spec);
    let object = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec});
    Overlay::from_k8s(&serde_json::from_value(object).unwrap()).unwrap()
}

fn overlaid(mut world: Snapshot, overlays: Vec<Overlay>) -> Snapshot {
    let overlays = Overlays::new(overlays, &world.pools);
    world.pools.iter_mut().for_each(|pool| pool.instance_types = overlays.apply(pool));
    Snapshot { commitments: overlays.remaining(&world.nodes), ..world }
}

fn only(instance_type: &str) -> Pool {
    Pool { requirements: requirements(&[&format!("{} In {instance_type}", labels::INSTANCE_TYPE)]), ..m5() }
}

fn bought(plan: &Plan) -> Vec<String> {
    let mut all: Vec<_> =
        plan.nodes.iter().map(|node| format!("{} {}", node.offerings[0].capacity_type, node.price)).collect();
    all.sort();
    all
}

#[test]
fn reservations_are_used_first_and_never_overbooked_even_by_two_pools() {
    let reserved = offering(only("m5.large"), "m5.large", &[reservation("cr-1", "us-east-1b", 2)]);
    let pools = vec![reserved.clone(), Pool { name: "second".to_owned(), ..reserved }];
    let plan = audited(&snapshot(web(3, "cpu=1", json!({})), pools.clone()));
    assert_eq!(bought(&plan), ["on-demand 0.096", "reserved 0.00000004", "reserved 0.00000004"]);
    let mut ids = plan.nodes.iter().filter_map(|node| node.requirements.get(labels::RESERVATION_ID));
    assert_eq!(ids.next(), Some(&Requirement::one_of(["cr-1"])));

    let choosy = web(3, "cpu=1", json!({"nodeSelector": {labels::CAPACITY_TYPE: "reserved"}}));
    assert!(
        refusal(&snapshot(choosy, pools))
            .ends_with("every capacity reservation that would hold the pod is full (1 in all)")
    );
}

/// The pool in a spread group that has this many places left in each of the zones.
fn in_spread_group(pool: Pool, free: [u32; 3]) -> Pool {
    let mut types = pool.instance_types.to_vec();
    for offering in types.iter_mut().flat_map(|known| &mut known.offerings) {
        let free = free[catalogue::builtin::ZONES.iter().position(|zone| **zone == *offering.zone).unwrap()];
        offering.places = Some(Places { group: "racks".into(), zone: offering.zone.clone(), free }.into());
    }
    Pool { instance_types: types.into(), ..pool }
}

#[test]
fn a_spread_group_is_filled_evenly_and_never_overrun_even_by_two_pools_or_a_fallback() {
    let apart = |count| web(count, "cpu=1", anti_affinity("web", labels::HOSTNAME));
    let racks = in_spread_group(m5(), [7, 7, 2]);
    let pools = vec![racks.clone(), Pool { name: "second".to_owned(), ..racks.clone() }];
    assert_eq!(by_zone(&audited(&snapshot(apart(6), pools.clone()))), "a=2 b=2 c=2");

    let world = snapshot(apart(20), pools);
    let mut plan = audited(&world);
    assert_eq!((by_zone(&plan).as_str(), plan.unschedulable.len()), ("a=7 b=7 c=2", 4));
    assert!(plan.nodes.iter().all(|node| node.instance_types.len() > 1));
    let said = plan.unschedulable[0].reason.to_string();
    assert!(said.ends_with("the spread placement group racks is full in every zone that would do"), "{said}");
    let extra = PlannedNode { pods: vec![plan.unschedulable.remove(0).pod], ..plan.nodes[0].clone() };
    plan.nodes.push(extra);
    assert!(check(&world, &plan).unwrap_err().problem.contains("free places of placement group racks"));

    let lighter = Pool { name: "lighter".to_owned(), weight: -1, ..m5() };
    let plan = audited(&snapshot(apart(20), vec![racks.clone(), lighter]));
    assert_eq!(plan.nodes.iter().filter(|node| node.pool == "lighter").count(), 4);
    assert_eq!(plan_static(&snapshot(Vec::new(), vec![racks.clone()]), &racks.name, 20).unwrap().len(), 16);

    let two_zones = Expression { min_values: Some(2), ..expression(&format!("{} Exists", labels::ZONE)) };
    let varied = Pool { requirements: Requirements::parse([two_zones]).unwrap(), ..racks };
    assert_eq!(audited(&snapshot(apart(20), vec![varied])).nodes.len(), 7);
}

#[test]
fn only_an_absolute_price_that_holds_beyond_any_limit_puts_an_unpriced_type_on_offer() {
    let mut types = m5().instance_types.to_vec();
    types.iter_mut().for_each(|known| known.unpriced = std::mem::take(&mut known.offerings));
    let pool = Pool { instance_types: types.into(), ..only("m5.large") };
    let with = |overlays| {
        bought(&audited(&overlaid(snapshot(web(2, "cpu=1", json!({})), vec![pool.clone()]), overlays)))
    };
    let fixed = || overlay("fixed", json!({"price": "0.2"}));
    let cheaper = || overlay("cheaper", json!({"weight": 2, "priceAdjustment": "-10%"}));
    let deal = || overlay("deal", json!({"weight": 1, "price": "0.1", "limits": {"nodes": 1}}));
    assert_eq!([with(vec![]), with(vec![cheaper()]), with(vec![deal()])].concat(), [""; 0]);
    assert_eq!(with(vec![fixed(), cheaper()]), ["on-demand 0.2"; 2]);
    assert_eq!(with(vec![fixed(), deal()]), ["on-demand 0.1", "on-demand 0.2"]);
    let rivals = Overlays::new(vec![fixed(), overlay("also", json!({"price": "0.3"}))], &[pool]);
    assert!(rivals.conflicts().contains_key("also"));
}

#[test]
fn a_discount_beats_spot_for_as_much_as_it_covers() {
    let spot = Offering::new("us-east-1a", CapacityType::Spot, "1.56".parse().unwrap());
    let mut world =
        snapshot(web(3, "cpu=40", json!({})), vec![offering(only("m5.12xlarge"), "m5.12xlarge", &[spot])]);
    let on_demand = json!([{"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}]);
    let deal = |more| vec![overlay("deal", both(json!({"requirements": on_demand, "price": "1.30"}), more))];
    assert_eq!(bought(&audited(&overlaid(world.clone(), deal(json!({}))))), ["on-demand 1.3"; 3]);
    let capped = deal(json!({"limits": {"cpu": "100"}}));
    assert_eq!(
        bought(&audited(&overlaid(world.clone(), capped.clone()))),
        ["on-demand 1.3", "on-demand 1.3", "spot 1.56"]
    );

    let mut running = Node { capacity: resources("cpu=48"), ..node("a", "us-east-1a", "cpu=1") };
    running.labels.insert(labels::CAPACITY_TYPE.to_owned(), "on-demand".to_owned());
    world.nodes.push(running);
    assert_eq!(bought(&audited(&overlaid(world, capped))), ["on-demand 1.3", "spot 1.56", "spot 1.56"]);
}

#[test]
fn the_heaviest_overlay_wins_and_equal_ones_conflict() {
    let change =
        |name: &str, weight: i32, by: &str| overlay(name, json!({"weight": weight, "priceAdjustment": by}));
    let price = |overlays| {
        audited(&overlaid(snapshot(web(1, "", json!({})), vec![only("m5.large")]), overlays))
            .price()
            .to_string()
    };
    assert_eq!(price(vec![change("a", 2, "-50%"), change("b", 1, "+1")]), "0.048");
    assert_eq!(price(vec![change("a", 1, "-50%"), change("b", 1, "+.004")]), "0.1");
    assert_eq!(price(vec![change("a", 1, "-5")]), "0");
    let overlays = Overlays::new(vec![change("a", 1, "-1%"), change("b", 1, "-2%")], &[m5()]);
    assert!(overlays.conflicts()["a"].starts_with("NodeOverlay b has the same weight"));
    assert!(["5", "-101%", "+", "-%", "+1e3"].iter().all(|text| PriceChange::adjustment(text).is_err()));
}

#[test]
fn an_overlay_adds_resources_and_its_huge_pages_come_off_memory() {
    let world = |requests| {
        let extra = overlay("extra", json!({"capacity": {"hugepages-2Mi": "4Gi", "example.com/fuse": "1"}}));
        overlaid(snapshot(web(2, requests, json!({})), vec![m5()]), vec![extra])
    };
    assert_eq!(types_of(&audited(&world("example.com/fuse=1"))), ["m5.large"; 2]);
    assert_eq!(types_of(&audited(&world("hugepages-2Mi=1Gi memory=3Gi"))), ["m5.xlarge"]);
}

#[test]
fn an_overlay_cannot_add_resources_to_some_offerings_of_a_type() {
    for key in [labels::ZONE, labels::ZONE_ID, labels::CAPACITY_TYPE, labels::RESERVATION_ID] {
        let priced =
            overlay("some", json!({"requirements": [{"key": key, "operator": "Exists"}], "price": "1"}));
        let refusal = Overlay { capacity: resources("example.com/fuse=1"), ..priced }.validate().unwrap_err();
        assert!(refusal.starts_with("spec.capacity") && refusal.ends_with(key), "{refusal}");
    }
}

fn buffer(size: &BufferSize) -> Vec<Pod> {
    buffer_pods(
        "default",
        "warm",
        &serde_json::from_value(json!({"spec": spec("cpu=1", json!({}))})).unwrap(),
        size,
    )
}

#[test]
fn a_buffer_is_the_larger_of_its_counts_within_its_limits() {
    let count = |replicas, percentage, limits| {
        buffer(&BufferSize { replicas, percentage, workload_replicas: 41, limits: resources(limits) }).len()
    };
    assert_eq!(
        [
            count(Some(2), Some(10), ""),
            count(Some(9), Some(10), "cpu=7500m"),
            count(None, None, "cpu=3 memory=1")
        ],
        [5, 7, 3]
    );
    assert_eq!(count(None, None, ""), 0);
}

#[test]
fn a_buffer_counts_against_limits_and_takes_only_the_room_that_real_pods_leave() {
    let warm = buffer(&BufferSize { replicas: Some(5), ..BufferSize::default() });
    let node = Node { promised: vec![warm[0].key.clone()], ..node("a", "us-east-1a", "cpu=1") };
    let pool = Pool { limits: resources("cpu=4"), ..m5() };
    let plan = audited(&Snapshot {
        nodes: vec![node],
        ..snapshot([warm, web(4, "cpu=500m", json!({}))].concat(), vec![pool])
    });
    assert!(plan.placements.iter().all(|placement| placement.pod.buffer().is_none()));
    assert_eq!(
        plan.unschedulable.iter().map(|left| left.pod.buffer()).collect::<Vec<_>>(),
        [Some("warm"); 3]
    );
}

#[test]
fn a_static_pool_launches_empty_nodes_across_zones_and_none_for_pods() {
    let pool = Pool { replicas: Some(5), limits: resources("nodes=4"), ..m5() };
    let mut world = Snapshot {
        daemon_sets: vec![daemon_set("agent", spec("cpu=3", json!({})))],
        ..snapshot(web(1, "", json!({})), vec![pool])
    };
    let nodes = plan_static(&world, "default", 5).unwrap();
    let firsts: Vec<_> = nodes
        .iter()
        .map(|node| format!("{} {}", node.instance_types[0], &node.offerings[0].zone[9..]))
        .collect();
    assert_eq!(firsts, ["m5.xlarge a", "m5.xlarge b", "m5.xlarge c", "m5.xlarge a"]);
    assert_eq!(refusal(&world), "NodePool default: it is static, so it launches no node for a pod");
    world.pools[0].usage = resources("nodes=4");
    assert!(matches!(plan_static(&world, "default", 1), Err(PoolReason::Limit { limit: 4, .. })));
}

#[test]
fn when_a_limit_bites_the_lowest_priority_waits() {
    let urgent = replicas("urgent", 7, spec("cpu=1", json!({"priority": 10})));
    let plan = audited(&snapshot(
        [web(2, "cpu=7", json!({})), urgent].concat(),
        vec![Pool { limits: resources("cpu=16"), ..m5() }],
    ));
    assert_eq!(plan.unschedulable.iter().map(|left| &*left.pod.name).collect::<Vec<_>>(), ["web-1"]);
}

#[test]
fn best_effort_lowers_min_values_only_for_the_pod_that_needs_it() {
    let three = Expression { min_values: Some(3), ..expression("node.kubernetes.io/instance-type Exists") };
    let pool = Pool { requirements: Requirements::parse([three]).unwrap(), ..m5() };
    let mut world = snapshot(
        [web(1, "cpu=90", json!({})), replicas("small", 1, spec("cpu=1", json!({})))].concat(),
        vec![pool],
    );
    assert!(refusal(&world).contains("asks for 3 values"));
    world.options.min_values = MinValuesPolicy::BestEffort;
    let kept = |node: &PlannedNode| {
        (node.min_values_relaxed, node.requirements.get(labels::INSTANCE_TYPE).unwrap().min_values())
    };
    let mut kept: Vec<_> = audited(&world).nodes.iter().map(kept).collect();
    kept.sort_unstable();
    assert_eq!(kept, [(false, Some(3)), (true, Some(1))]);
}

#[test]
fn a_cap_on_pods_counts_daemon_sets_and_equal_nodes_take_turns_in_zones() {
    let world = snapshot(web(12, "", json!({})), vec![Pool { max_pods: Some(3), ..m5() }]);
    let plan = audited(&Snapshot { daemon_sets: vec![daemon_set("agent", spec("", json!({})))], ..world });
    assert_eq!((plan.nodes.len(), by_zone(&plan).as_str()), (6, "a=4 b=4 c=4"));
}

#[test]
fn admission_adds_default_requests_overhead_and_priority() {
    let range = json!({"metadata": {"namespace": "default"}, "spec": {"limits": [{"type": "Container", "default": {"cpu": "2", "memory": "1Gi"}}]}});
    let runtime =
        json!({"metadata": {"name": "kata"}, "handler": "kata", "overhead": {"podFixed": {"cpu": "250m"}}});
    let admission = Admission {
        limit_ranges: vec![serde_json::from_value(range).unwrap()],
        runtime_classes: vec![serde_json::from_value(runtime).unwrap()],
        priority_classes: vec![
            serde_json::from_value(json!({"metadata": {}, "globalDefault": true, "value": 7})).unwrap(),
        ],
    };
    let mut template = serde_json::from_value(spec("cpu=1", json!({"runtimeClassName": "kata"}))).unwrap();
    admission.admit("default", &mut template);
    let shape = read_pod(json!({"spec": template})).shape;
    assert_eq!((shape.requests.to_string().as_str(), shape.priority), ("cpu=1250m, memory=1Gi, pods=1", 7));
}
