//! One search for moves.

use std::collections::{BTreeMap, BTreeSet};

use keelson_planner::*;
use proptest::prelude::*;
use serde_json::json;

use crate::clusters::any_snapshot;
use crate::fixtures::*;

/// A node of the pool's, at the price of its offering.
fn add(fleet: &mut Fleet, pool: &Pool, (instance_type, capacity_type): (&str, CapacityType), pods: Vec<Pod>) {
    let known = pool.instance_types.iter().find(|known| &*known.name == instance_type).unwrap();
    let offering = known.offering("us-east-1a", capacity_type).unwrap();
    let name = format!("{}{}", pool.name, fleet.candidates.len());
    let mut labels = known.labels(offering);
    labels.extend([
        (labels::HOSTNAME.to_owned(), name.clone()),
        (labels::NODE_POOL.to_owned(), pool.name.clone()),
    ]);
    fleet.candidates.push(candidate(&name, &pool.name, offering.price, pods.len()));
    let (capacity, allocatable) = (known.capacity.clone(), known.allocatable.clone());
    fleet.snapshot.nodes.push(Node { name, labels, capacity, allocatable, pods, ..Node::default() });
    if fleet.snapshot.pools.iter().all(|known| known.name != pool.name) {
        fleet.snapshot.pools.push(pool.clone());
        allow(fleet, &pool.name, 100);
    }
}

fn candidate(node: &str, pool: &str, price: Price, pods: usize) -> Candidate {
    Candidate {
        node: node.to_owned(),
        pool: pool.to_owned(),
        price,
        motive: Motive::Saving { toll: toll(price, pods as f64, None) },
        is_due: true,
        goes_alone: false,
        refusals: 0,
        fixtures: Vec::new(),
    }
}

fn allow(fleet: &mut Fleet, pool: &str, nodes: usize) {
    let quota = Quota { free: nodes, whole: nodes };
    fleet.allowances.insert(pool.to_owned(), Allowance { outdated: quota, saving: quota });
}

fn on_demand(instance_type: &str) -> (&str, CapacityType) {
    (instance_type, CapacityType::OnDemand)
}

fn only(name: &str, types: &[&str]) -> Pool {
    let mut all = whole_catalogue().to_vec();
    all.retain(|known| types.contains(&&*known.name));
    Pool { name: name.to_owned(), instance_types: all.into(), ..Pool::default() }
}

fn pods_in(pool: &str, app: &str, count: usize, requests: &str) -> Vec<Pod> {
    replicas(app, count, spec(requests, json!({"nodeSelector": {labels::NODE_POOL: pool}})))
}

#[test]
fn two_nodes_merge_across_shapes_wherever_they_stand_among_nodes_that_cannot_move() {
    let (merging, fixed) = (only("merge", &["c5a.xlarge", "m6a.xlarge"]), only("fixed", &["m5.2xlarge"]));
    for places in [[0, 1], [0, 299], [150, 298]] {
        let mut fleet = Fleet::default();
        for index in 0..300 {
            let app = format!("app{index}");
            match places.contains(&index) {
                true => add(
                    &mut fleet,
                    &merging,
                    on_demand("c5a.xlarge"),
                    pods_in("merge", &app, 1, "cpu=1500m memory=6Gi"),
                ),
                false => add(&mut fleet, &fixed, on_demand("m5.2xlarge"), pods_in("fixed", &app, 1, "cpu=5")),
            }
        }
        let [found] = rearrange(&fleet).moves.try_into().unwrap();
        assert_eq!((found.sources.len(), types_of(&found.plan)), (2, vec!["m6a.xlarge"]));

        allow(&mut fleet, "merge", 1);
        let [staged] = rearrange(&fleet).moves.try_into().unwrap();
        assert_eq!(
            (staged.sources.len(), staged.followers.len(), staged.plan.price()),
            (1, 1, found.plan.price())
        );
    }
}

#[test]
fn a_node_does_not_ride_on_what_another_saves() {
    let (merging, mut fleet) = (only("merge", &["c5a.xlarge", "m6a.xlarge"]), Fleet::default());
    for app in ["a", "b"] {
        add(&mut fleet, &merging, on_demand("c5a.xlarge"), pods_in("merge", app, 1, "cpu=1500m memory=6Gi"));
    }
    add(&mut fleet, &m5(), on_demand("m5.4xlarge"), pods_in("default", "web", 18, "cpu=500m"));
    fleet.candidates[1].is_due = false;
    let [found] = rearrange(&fleet).moves.try_into().unwrap();
    assert_eq!(found.sources, ["default2"]);
}

#[test]
fn neither_a_frozen_pool_nor_one_that_can_replace_nothing_holds_up_another() {
    let [frozen, broken, open] = ["frozen", "broken", "open"].map(|name| only(name, &["m5.large"]));
    let mut fleet = Fleet::default();
    for index in 0..200 {
        add(
            &mut fleet,
            &broken,
            on_demand("m5.large"),
            pods_in("broken", &format!("app{index}"), 1, "cpu=1"),
        );
        fleet.candidates[index].motive = Motive::Outdated;
    }
    fleet.snapshot.pools[0].not_ready = Some("it is broken".to_owned());
    add(&mut fleet, &frozen, on_demand("m5.large"), replicas("small", 1, spec("cpu=900m", json!({}))));
    add(&mut fleet, &open, on_demand("m5.large"), replicas("large", 1, spec("cpu=1", json!({}))));
    allow(&mut fleet, "frozen", 0);
    let found = rearrange(&fleet);
    assert_eq!(found.verdicts["open201"], Verdict::Goes);
    assert!(matches!(found.verdicts["broken0"], Verdict::NoPlace(_)));
}

#[test]
fn a_node_splits_and_no_fallback_of_the_parts_undoes_the_saving() {
    let mut fleet = Fleet::default();
    add(&mut fleet, &m5(), on_demand("m5.4xlarge"), web(18, "cpu=500m", json!({})));
    let found = rearrange(&fleet);
    let plan = &found.moves[0].plan;
    assert!(plan.price() <= "0.48".parse().unwrap(), "{:?}", types_of(plan));
    assert_eq!(found.saving + plan.price(), "0.768".parse().unwrap());
    let dearest: Price = plan.nodes.iter().map(|node| node.offerings.last().unwrap().price).sum();
    assert!(dearest.dollars() <= 0.768 * 0.94 - 0.018);
}

#[test]
fn nodes_that_are_a_third_full_fill_each_other_and_those_that_take_pods_stay() {
    let (pool, mut fleet) = (only("web", &["m5.large"]), Fleet::default());
    (0..200).for_each(|index| {
        add(&mut fleet, &pool, on_demand("m5.large"), pods_in("web", &format!("app{index}"), 1, "cpu=600m"))
    });
    allow(&mut fleet, "web", 20);
    let found = rearrange(&fleet);
    let count = |verdict| found.verdicts.values().filter(|it| **it == verdict).count();
    assert_eq!(count(Verdict::Goes), 20);
    assert!(found.moves.iter().all(|it| it.plan.nodes.is_empty()));
    assert!(
        found
            .moves
            .iter()
            .flat_map(|it| &it.plan.placements)
            .all(|it| found.verdicts[&it.node] == Verdict::Receives)
    );
    assert_eq!(found.saving.to_string(), "12.768", "133 of the nodes");
}

#[test]
fn of_two_nodes_that_can_merge_the_one_with_few_pods_goes_though_it_is_fuller() {
    let (pool, mut fleet) = (only("web", &["m5.2xlarge"]), Fleet::default());
    add(&mut fleet, &pool, on_demand("m5.2xlarge"), pods_in("web", "small", 30, "cpu=100m"));
    add(&mut fleet, &pool, on_demand("m5.2xlarge"), pods_in("web", "large", 1, "cpu=4500m"));
    let [found] = rearrange(&fleet).moves.try_into().unwrap();
    assert_eq!((found.sources, found.plan.nodes.len()), (vec!["web1".to_owned()], 0));
}

#[test]
fn pods_are_not_moved_onto_a_node_of_a_type_that_is_itself_too_dear() {
    let (pool, mut fleet) = (only("web", &["r5.xlarge", "c5.xlarge"]), Fleet::default());
    (0..4).for_each(|index| {
        add(&mut fleet, &pool, on_demand("r5.xlarge"), pods_in("web", &format!("app{index}"), 2, "cpu=900m"))
    });
    allow(&mut fleet, "web", 2);
    let [found] = rearrange(&fleet).moves.try_into().unwrap();
    assert_eq!((found.plan.placements.len(), types_of(&found.plan)), (0, vec!["c5.xlarge"]));
}

#[test]
fn pods_are_not_moved_onto_a_node_that_they_would_fill_lopsidedly() {
    let (pool, mut fleet) = (only("web", &["c5.4xlarge", "r5.xlarge", "r5.4xlarge"]), Fleet::default());
    add(&mut fleet, &pool, on_demand("r5.4xlarge"), pods_in("web", "cache", 1, "cpu=200m memory=24Gi"));
    for app in ["a", "b", "c"] {
        add(&mut fleet, &pool, on_demand("c5.4xlarge"), pods_in("web", app, 5, "cpu=1 memory=512Mi"));
    }
    allow(&mut fleet, "web", 1);
    let [found] = rearrange(&fleet).moves.try_into().unwrap();
    assert_eq!((found.sources[0].as_str(), types_of(&found.plan)), ("web0", vec!["r5.xlarge"]));
}

#[test]
fn a_node_that_stays_is_told_the_price_gap_or_the_pod_without_a_place() {
    let verdict = |types: &[&str], pods| {
        let mut fleet = Fleet::default();
        add(&mut fleet, &only("web", &["m5.large"]), on_demand("m5.large"), pods);
        fleet.snapshot.pools = vec![only("web", types)];
        rearrange(&fleet).verdicts.remove("web0").unwrap()
    };
    let same_price = Verdict::SavesTooLittle { elsewhere: "0.096".parse().unwrap(), tried: true };
    assert_eq!(verdict(&["m6i.large"], web(1, "cpu=1", json!({}))), same_price);
    let Verdict::NoPlace(stuck) = verdict(&["c5.large"], web(1, "memory=6Gi", json!({}))) else { panic!() };
    assert!(stuck.reason.to_string().contains("memory"), "{}", stuck.reason);
}

#[test]
fn spot_replaces_spot_only_with_the_gate_and_fifteen_cheaper_types() {
    let search = |families: &[&str], replaces_spot| {
        let mut pool = pool("web", families);
        let mut types = pool.instance_types.to_vec();
        for known in &mut types {
            let price = Price::from_nanodollars(known.offerings[0].price.nanodollars() / 3);
            known.offerings = vec![Offering::new("us-east-1a", CapacityType::Spot, price)];
        }
        pool.instance_types = types.into();
        let mut fleet = Fleet { replaces_spot, ..Fleet::default() };
        add(&mut fleet, &pool, ("m5.8xlarge", CapacityType::Spot), web(1, "cpu=1", json!({})));
        rearrange(&fleet)
    };
    let wide = ["m5", "c5", "r5", "m6i", "c6i", "r6i"];
    assert_eq!(search(&wide, false).verdicts["web0"], Verdict::StaysSpot);
    assert_eq!(search(&["m5"], true).verdicts["web0"], Verdict::FewSpotTypes(4));
    assert_eq!(search(&wide, true).moves[0].plan.nodes[0].instance_types.len(), LEAST_SPOT_TYPES);
}

#[test]
fn an_outdated_node_goes_at_any_price_also_from_a_pool_at_its_limit() {
    let pool =
        Pool { limits: resources("nodes=2"), usage: resources("nodes=2"), ..only("web", &["m5.large"]) };
    let mut fleet = Fleet::default();
    (0..2).for_each(|index| {
        add(&mut fleet, &pool, on_demand("m5.large"), pods_in("web", &format!("app{index}"), 1, "cpu=100m"))
    });
    fleet.candidates.iter_mut().for_each(|candidate| candidate.motive = Motive::Outdated);
    allow(&mut fleet, "web", 1);
    let found = rearrange(&fleet);
    assert_eq!((found.moves[0].plan.nodes.len(), &found.verdicts["web1"]), (1, &Verdict::Waits));
}

/// The snapshot with its plan carried out, and each new node a candidate at a price that is worth escaping.
fn running(mut snapshot: Snapshot, outdated: u32, budget: usize) -> Fleet {
    snapshot.options.effort = Effort::FirstFit;
    let plan = plan(&snapshot);
    let pods: BTreeMap<_, _> = snapshot.pending.drain(..).map(|pod| (pod.key.clone(), pod)).collect();
    let mut fleet = Fleet { replaces_spot: outdated.is_multiple_of(2), ..Fleet::default() };
    snapshot.nodes.iter_mut().for_each(|node| (node.promised, node.refused) = (Vec::new(), Vec::new()));
    for (index, planned) in plan.nodes.iter().enumerate() {
        let pool = snapshot.pools.iter().find(|pool| pool.name == planned.pool).unwrap();
        let (known, offering) = planned.offerings[0].in_pool(pool).unwrap();
        let mut node = node(&format!("new{index}"), "", "cpu=1");
        node.labels.extend(known.labels(offering).into_iter().chain(planned.labels.clone()));
        (node.taints, node.allocatable) = (pool.taints.clone(), known.allocatable.clone());
        node.pods = planned.pods.iter().map(|key| pods[key].clone()).collect();
        let mut candidate = candidate(&node.name, &pool.name, planned.price + planned.price, node.pods.len());
        if outdated >> (index % 32) & 3 == 0 {
            candidate.motive = Motive::Outdated;
        }
        allow(&mut fleet, &pool.name, budget);
        fleet.candidates.push(candidate);
        snapshot.nodes.push(node);
    }
    Fleet { snapshot, ..fleet }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn moves_are_independent_pay_keep_to_budgets_and_hold_in_the_whole_cluster(
        snapshot in any_snapshot(2),
        outdated: u32,
        budget in 1..4usize,
    ) {
        let fleet = running(snapshot, outdated, budget);
        let found = rearrange(&fleet);
        prop_assert_eq!(found.verdicts.len(), fleet.candidates.len());
        let leaving: Vec<_> = found.moves.iter().flat_map(|it| it.sources.iter().chain(&it.followers)).collect();
        prop_assert_eq!(leaving.iter().collect::<BTreeSet<_>>().len(), leaving.len());
        for pool in fleet.allowances.keys() {
            let own = fleet.candidates.iter().filter(|it| it.pool == *pool && found.verdicts[&it.node] == Verdict::Goes);
            prop_assert!(own.count() <= budget);
        }
        for Move { plan, motive, price, .. } in &found.moves {
            for placement in &plan.placements {
                prop_assert!(found.verdicts.get(&placement.node).is_none_or(|it| *it == Verdict::Receives));
            }
            let dearest: Price = plan.nodes.iter().map(|node| node.offerings.last().unwrap().price).sum();
            if let Motive::Saving { toll } = motive {
                prop_assert!(dearest + *toll <= *price);
            }
        }

        // Each move was planned on an excerpt. The first needs no other to have happened, so all can be checked.
        let is_first = found.verdicts.values().all(|it| *it != Verdict::Waits) || found.moves.iter().any(|it| it.motive == Motive::Outdated);
        if let Some(Move { sources, followers, plan, .. }) = found.moves.first().filter(|_| is_first) {
            let mut whole = fleet.snapshot.clone();
            let gone = whole.nodes.extract_if(.., |node| sources.contains(&node.name) || followers.contains(&node.name));
            whole.pending = gone.flat_map(|node| node.pods).collect();
            whole.pools.iter_mut().for_each(|pool| pool.limits = Resources::default());
            prop_assert_eq!(check(&whole, plan), Ok(()));
        }
    }
}
