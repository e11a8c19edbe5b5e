//! From a cluster to what goes, what stays and why, with no API server.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use keelson_api::karpenter::DisruptionReason::{self, Drifted, Empty, Underutilized};
use keelson_api::karpenter::names::{annotation, condition as types, taint};
use keelson_planner::{Motive, Move, Placement, Plan, PodKey, Price, Verdict};
use serde_json::{Value, json};

use super::*;
use crate::fixture::{self, RUNNING, at, merged, put};

const DRIFTED: [&str; 4] = [types::LAUNCHED, types::REGISTERED, types::INITIALIZED, types::DRIFTED];

/// The nodes `n0`, `n1` and so on, which are empty.
fn fleet(disruption: Value, nodes: usize) -> Cluster {
    let mut cluster = fixture::cluster();
    cluster.nominations.is_complete = true;
    let disruption = merged(json!({"consolidateAfter": "0s"}), disruption);
    put(&mut cluster, fixture::pool_with(json!({"disruption": disruption})));
    for name in (0..nodes).map(|index| format!("n{index}")) {
        put(&mut cluster, fixture::claim(&name, &RUNNING, launched_by_keelson()));
        put(&mut cluster, fixture::node(&name, json!({})));
    }
    cluster
}

/// With the pod `web` on its only node.
fn busy(disruption: Value, pod: Value) -> Cluster {
    let mut cluster = fleet(disruption, 1);
    let base = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"nodeName": "n0"}});
    put(&mut cluster, fixture::k8s_pod("web", merged(merged(base, fixture::owned_by("ReplicaSet")), pod)));
    cluster
}

fn launched_by_keelson() -> Value {
    json!({"metadata": {"annotations": {annotation::LAUNCH_ID: "launch"}}})
}

fn protected() -> Value {
    json!({"metadata": {"annotations": {annotation::DO_NOT_DISRUPT: "true"}}})
}

fn pod_budget(name: &str, [allowed, expected, desired]: [i32; 3], spec: Value) -> PodDisruptionBudget {
    let status = json!({"disruptionsAllowed": allowed, "expectedPods": expected, "desiredHealthy": desired, "currentHealthy": 0});
    let spec = merged(json!({"selector": {"matchLabels": {"app": "web"}}}), spec);
    serde_json::from_value(
        json!({"metadata": {"name": name, "namespace": "default"}, "spec": spec, "status": status}),
    )
    .unwrap()
}

fn reviewed(cluster: &Cluster, second: i64) -> Review {
    let halt = halts::of_cluster(cluster, &Default::default(), "keelson", at(second)).err();
    review::review(cluster, halt.as_ref(), at(second))
}

/// What `n0` may start to go for, or the reason that it may not.
fn aim(cluster: &Cluster, second: i64) -> Result<DisruptionReason, String> {
    let standing = reviewed(cluster, second).nodes.remove("nodeclaim/n0").unwrap();
    standing.wait.map_or(standing.aim, Err).map_err(|fault| fault.reason)
}

fn stays(reason: &str) -> Result<DisruptionReason, String> {
    Err(reason.to_owned())
}

fn removed(cluster: &mut Cluster, second: i64) -> Vec<String> {
    let mut review = reviewed(cluster, second);
    let orders = order::for_empty_nodes(cluster, &mut review, &Default::default());
    orders.into_iter().flat_map(|order| order.sources).map(|source| source.node).collect()
}

/// The pod `web` goes from `n0` to `n1`.
fn begin_move(cluster: &mut Cluster) -> Order {
    put(cluster, fixture::claim("n1", &RUNNING, json!({})));
    put(cluster, fixture::node("n1", json!({})));
    let placements = vec![Placement { pod: PodKey::new("default", "web"), node: "nodeclaim/n1".into() }];
    let found = Move {
        sources: vec!["nodeclaim/n0".into()],
        followers: Vec::new(),
        motive: Motive::Saving { toll: Price::ZERO },
        price: Price::ZERO,
        plan: Plan { placements, ..Plan::default() },
    };
    let mut review = reviewed(cluster, 60);
    order::for_moves(cluster, &mut review, &Default::default(), vec![found], true).remove(0)
}

#[test]
fn the_wait_counts_from_the_last_pod_that_came_or_went() {
    let mut cluster = fleet(json!({"consolidateAfter": "1m"}), 1);
    cluster.last_pod_event.insert("n0".into(), at(100));
    assert_eq!([aim(&cluster, 159), aim(&cluster, 160)], [stays("ConsolidateAfter"), Ok(Empty)]);
    assert_eq!(aim(&fleet(json!({"consolidateAfter": "Never"}), 1), 1_000_000), stays("ConsolidationOff"));
}

#[test]
fn nodes_that_are_already_going_or_broken_use_up_the_budget_and_are_named() {
    let quarter = || fleet(json!({"budgets": [{"nodes": "25%"}]}), 9);
    let mut cluster = quarter();
    assert_eq!((removed(&mut cluster, 60).len(), removed(&mut cluster, 60).len()), (3, 0));

    let mut cluster = quarter();
    put(&mut cluster, fixture::claim("n0", &RUNNING, json!({"metadata": {"deletionTimestamp": at(1)}})));
    put(&mut cluster, fixture::node("n8", json!({"status": {"conditions": []}})));
    assert_eq!(removed(&mut cluster, 60), ["n1"]);
    put(&mut cluster, fixture::node("n7", json!({"status": {"conditions": []}})));
    let why = reviewed(&cluster, 400).rooms["default"].why_not_yet(Empty).message;
    assert_eq!(why, "its pool's budgets are used up: n0 is still draining, n7 is not ready, n8 is not ready");
}

#[test]
fn a_node_is_not_empty_if_it_is_used_awaited_or_protected_and_daemons_do_not_count_as_use() {
    let mut cluster = fleet(json!({"budgets": []}), 5);
    let daemon_on = |node| merged(fixture::owned_by("DaemonSet"), json!({"spec": {"nodeName": node}}));
    put(&mut cluster, fixture::k8s_pod("work", json!({"spec": {"nodeName": "n0"}})));
    cluster.nominations.place(&fixture::pod("coming", json!({})), "nodeclaim/n1", &Default::default(), at(0));
    put(&mut cluster, fixture::node("n2", protected()));
    put(&mut cluster, fixture::k8s_pod("guard", merged(daemon_on("n3"), protected())));
    put(&mut cluster, fixture::k8s_pod("logs", daemon_on("n4")));
    assert_eq!(removed(&mut cluster, 60), ["n4"]);
}

#[test]
fn a_node_is_kept_for_a_preempting_pod_until_its_victim_is_five_minutes_overdue() {
    let removed_at = |second| {
        let mut cluster = fleet(json!({"budgets": []}), 1);
        let victim = json!({"metadata": {"deletionTimestamp": at(30)}, "spec": {"nodeName": "n0"}});
        put(&mut cluster, fixture::k8s_pod("victim", victim));
        put(&mut cluster, fixture::k8s_pod("urgent", fixture::nominated_by("kube-scheduler", "n0")));
        removed(&mut cluster, second).len()
    };
    assert_eq!([60, 329, 330].map(removed_at), [0, 0, 1]);
}

#[test]
fn drift_works_whatever_consolidation_is_set_to_and_the_other_way_round() {
    let drifted = |disruption| {
        let mut cluster = busy(disruption, json!({}));
        put(&mut cluster, fixture::claim("n0", &DRIFTED, launched_by_keelson()));
        aim(&cluster, 60)
    };
    assert_eq!(aim(&busy(json!({"consolidationPolicy": "WhenEmpty"}), json!({})), 60), stays("NotEmpty"));
    for disruption in [
        json!({"consolidateAfter": "Never"}),
        json!({"consolidateAfter": "1h", "consolidationPolicy": "WhenEmpty"}),
    ] {
        assert_eq!(drifted(disruption), Ok(Drifted));
    }
    assert_eq!(drifted(json!({"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]})), Ok(Underutilized));
}

#[test]
fn only_drift_with_a_grace_period_overrides_a_pod_and_nothing_overrides_the_node() {
    let (mut cluster, grace) =
        (busy(json!({}), protected()), json!({"spec": {"terminationGracePeriod": "1h"}}));
    for (steps, fields, expected) in [
        (&RUNNING[..], grace.clone(), stays("DoNotDisrupt")),
        (&DRIFTED[..], json!({}), stays("DoNotDisrupt")),
        (&DRIFTED[..], grace.clone(), Ok(Drifted)),
        (&DRIFTED[..], merged(grace, protected()), stays("DoNotDisrupt")),
    ] {
        put(&mut cluster, fixture::claim("n0", steps, fields));
        assert_eq!(aim(&cluster, 60), expected);
    }
}

#[test]
fn a_disruption_budget_holds_a_node_for_good_or_for_now() {
    let standing = |budgets: Vec<PodDisruptionBudget>, pod| {
        let mut cluster = busy(json!({}), pod);
        budgets.into_iter().for_each(|budget| put(&mut cluster, budget));
        let standing = reviewed(&cluster, 60).nodes.remove("nodeclaim/n0").unwrap();
        (standing.aim.is_ok(), standing.wait.is_some())
    };
    let one = |status, spec| vec![pod_budget("a", status, spec)];
    assert_eq!(standing(one([1, 3, 2], json!({})), json!({})), (true, false));
    assert_eq!(standing(one([0, 3, 2], json!({})), json!({})), (true, true));
    assert_eq!(standing(one([0, 1, 1], json!({})), json!({})), (false, false));
    assert_eq!(
        standing(one([0, 1, 1], json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})), json!({})),
        (true, false)
    );
    assert_eq!(
        standing(one([0, 1, 1], json!({})), json!({"metadata": {"namespace": "other"}})),
        (true, false)
    );
    let two = ["a", "b"].map(|name| pod_budget(name, [1, 3, 2], json!({})));
    assert_eq!(standing(two.into(), json!({})), (false, false));
}

#[test]
fn a_node_rotates_ahead_of_its_expiry_but_not_in_the_first_half_of_its_life() {
    let first_due = |lead: &str| {
        let mut cluster = busy(json!({"consolidateAfter": "Never", "rotateBefore": lead}), json!({}));
        put(&mut cluster, fixture::claim("n0", &RUNNING, json!({"spec": {"expireAfter": "10h"}})));
        (0..=10).find(|hour| aim(&cluster, hour * 3600) == Ok(Drifted))
    };
    assert_eq!([first_due("2h"), first_due("100h")], [Some(8), Some(5)]);
}

#[test]
fn nothing_goes_while_paused_stale_or_unable_to_launch_and_a_bad_schedule_stops_only_its_pool() {
    let with = |change: &dyn Fn(&mut Cluster)| {
        let mut cluster = fleet(json!({}), 1);
        change(&mut cluster);
        aim(&cluster, 60)
    };
    let namespace = |name: &str, key: &str| -> Namespace {
        serde_json::from_value(json!({"metadata": {"name": name, "annotations": {key: "incident"}}})).unwrap()
    };
    assert_eq!(with(&|it| put(it, namespace("other", annotation::PAUSE_DISRUPTION))), Ok(Empty));
    for key in [annotation::PAUSE_DISRUPTION, "keelson.dev/paused"] {
        assert_eq!(with(&|it| put(it, namespace("keelson", key))), stays("Paused"));
    }
    assert_eq!(with(&|it| it.watch_failure = Some(("pods".into(), at(50)))), stays("StaleCache"));
    assert_eq!(with(&|it| it.watch_failure = Some(("pods".into(), at(30)))), Ok(Empty));
    assert_eq!(with(&|it| it.pods.begin_list()), stays("StaleCache"));
    assert_eq!(with(&|it| it.nominations.is_complete = false), stays("StaleCache"));
    assert_eq!(
        with(&|it| it.resolutions.get_mut("general").unwrap().outcome = Err(Fault::new("NoSubnet", ""))),
        stays("NoSubnet")
    );
    let stale = json!({"conditions": [{"type": "SubnetsReady", "status": "True", "reason": "Stale"}]});
    let class = keelson_api::karpenter::EC2NodeClass {
        status: serde_json::from_value(stale).unwrap(),
        ..fixture::class()
    };
    assert_eq!(with(&|it| put(it, class.clone())), stays("NodeClassStale"));

    let mut market = crate::catalogue::Market::default();
    market.set_impaired_zones([("az1".into(), "ZonalShift".into())].into());
    assert_eq!(
        halts::of_cluster(&fleet(json!({}), 1), &market, "", at(0)).unwrap_err().reason,
        "ZoneImpaired"
    );

    let mut cluster =
        fleet(json!({"budgets": [{"nodes": "1", "schedule": "0 25 * * *", "duration": "1h"}]}), 2);
    let mut other = fixture::pool_with(json!({}));
    other.metadata.name = Some("other".into());
    put(&mut cluster, other);
    put(
        &mut cluster,
        fixture::claim("n1", &RUNNING, json!({"metadata": {"labels": {"karpenter.sh/nodepool": "other"}}})),
    );
    assert_eq!(aim(&cluster, 60), stays("Budget"));
    assert_eq!(removed(&mut cluster, 60), ["n1"]);
}

#[test]
fn a_claim_that_cannot_be_read_counts_against_the_budget() {
    let mut cluster = fleet(json!({"budgets": [{"nodes": "1"}]}), 1);
    let free = |cluster: &Cluster| reviewed(cluster, 60).rooms["default"].quota(Underutilized).free;
    let labels = json!({keelson_api::karpenter::names::label::NODE_POOL: "default"});
    put(&mut cluster, fixture::node("odd", json!({"metadata": {"labels": labels}})));
    assert_eq!(free(&cluster), 1);
    cluster.claims.put(&fixture::claim("odd", &[], json!({})).metadata, Err("unknown variant".into()));
    assert_eq!(free(&cluster), 0);
}

#[test]
fn the_claims_of_another_provider_are_not_reviewed() {
    let mut cluster = fleet(json!({}), 1);
    let foreign = json!({"spec": {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass"}}});
    put(&mut cluster, fixture::claim("n0", &DRIFTED, foreign));
    assert!(reviewed(&cluster, 60).nodes.is_empty());
}

#[test]
fn a_destination_stays_during_the_move_and_rests_for_five_minutes_after() {
    let mut cluster = busy(json!({"budgets": []}), json!({}));
    let order = begin_move(&mut cluster);
    let destination = |cluster: &Cluster, second| {
        reviewed(cluster, second).nodes["nodeclaim/n1"].aim.clone().map_err(|it| it.reason)
    };
    assert_eq!(destination(&cluster, 60), stays("Receiving"));

    let snapshot =
        crate::provision::with_pods_seated(&cluster, &Default::default(), &fixture::options(), at(60));
    let seen: Vec<_> = snapshot.nodes.iter().map(|node| (node.closed, node.pods.len())).collect();
    assert_eq!(seen, [(true, 0), (false, 1)]);

    put(&mut cluster, fixture::k8s_pod("successor", json!({"spec": {"nodeName": "n1"}})));
    cluster.moves.update(order.id, |progress| progress.stage = moves::Stage::Draining);
    cluster.moves.end(order.id, at(100));
    let rests = |second| reviewed(&cluster, second).nodes["nodeclaim/n1"].is_resting;
    assert_eq!([rests(399), rests(400)], [true, false]);
    assert_eq!(destination(&cluster, 399), Ok(Underutilized));

    cluster.moves.give_respite(["nodeclaim/empty".to_owned()], at(100));
    put(&mut cluster, fixture::claim("empty", &fixture::RUNNING, json!({})));
    put(&mut cluster, fixture::node("empty", json!({})));
    let empty = reviewed(&cluster, 399).nodes["nodeclaim/empty"].aim.clone();
    assert_eq!(empty.map_err(|it| it.reason), stays("Receiving"));
}

#[test]
fn a_pod_that_needed_a_further_node_is_counted_against_the_move() {
    let outcome = |node: &str| {
        let mut cluster = busy(json!({}), json!({}));
        let order = begin_move(&mut cluster);
        let landing = landing::Landing::before(&cluster, &order, at(60));
        for (name, second) in [("old", 0), ("new", 61)] {
            let metadata =
                json!({"creationTimestamp": at(second), "annotations": {annotation::USD_PER_HOUR: "0.1"}});
            put(&mut cluster, fixture::claim(name, &RUNNING, json!({"metadata": metadata})));
            put(&mut cluster, fixture::node(name, json!({})));
        }
        put(
            &mut cluster,
            fixture::k8s_pod(
                "next",
                merged(fixture::owned_by("ReplicaSet"), json!({"spec": {"nodeName": node}})),
            ),
        );
        let outcome = landing.outcome(&cluster, &order);
        (
            [outcome.planned, outcome.elsewhere, outcome.extra],
            outcome.extra_price.to_string(),
            outcome.culprits.len(),
        )
    };
    assert_eq!(outcome("n1"), ([1, 0, 0], "0".to_owned(), 0));
    assert_eq!(outcome("old"), ([0, 1, 0], "0".to_owned(), 0));
    assert_eq!(outcome("new"), ([0, 0, 1], "0.1".to_owned(), 1));
}

#[test]
fn a_node_is_marked_as_leaving_only_while_its_turn_can_come() {
    let is_marked = |cluster: &Cluster, second, verdict| {
        let review = reviewed(cluster, second);
        leaving::is_leaving(&review, &review.nodes["nodeclaim/n0"], Some(&verdict))
    };
    let mut cluster = busy(json!({"consolidateAfter": "1m"}), json!({}));
    assert!(is_marked(&cluster, 60, Verdict::Waits));
    assert!(!is_marked(&cluster, 60, Verdict::Receives) && !is_marked(&cluster, 30, Verdict::Waits));
    assert!(!is_marked(&busy(json!({"budgets": [{"nodes": "0"}]}), json!({})), 60, Verdict::Waits));

    put(
        &mut cluster,
        fixture::node(
            "n0",
            json!({"spec": {"taints": [{"key": taint::LEAVING, "effect": "PreferNoSchedule"}]}}),
        ),
    );
    assert!(is_marked(&cluster, 30, Verdict::Waits));
}

#[test]
fn what_a_restart_cut_short_is_undone_unless_its_drain_has_begun() {
    let strays = |source: Value, replacement_is_used: bool| {
        let surged = json!({"metadata": {"annotations": {annotation::SURGED_FROM: "hash/uid"}}});
        let mut cluster = busy(json!({}), surged);
        put(
            &mut cluster,
            fixture::node(
                "n0",
                json!({"spec": {"taints": [{"key": taint::DISRUPTED, "effect": "NoSchedule"}]}}),
            ),
        );
        put(&mut cluster, fixture::claim("n0", &RUNNING, source));
        put(
            &mut cluster,
            fixture::claim(
                "new",
                &RUNNING,
                json!({"metadata": {"annotations": {annotation::REPLACES: "n0"}}}),
            ),
        );
        put(&mut cluster, fixture::node("new", json!({})));
        if replacement_is_used {
            put(&mut cluster, fixture::k8s_pod("other", json!({"spec": {"nodeName": "new"}})));
        }
        let kind = |stray: strays::Stray| {
            format!("{stray:?}").chars().take_while(char::is_ascii_alphabetic).collect::<String>()
        };
        strays::find(&cluster, None, at(0)).into_iter().map(kind).collect::<Vec<_>>()
    };
    assert_eq!(strays(json!({}), false), ["Surge", "Marks", "Replacement"]);
    assert_eq!(strays(json!({}), true), ["Surge", "Marks"]);
    assert_eq!(strays(json!({"metadata": {"deletionTimestamp": at(0)}}), false), ["Successor"]);
}

/// The replacements of `n0` in a pool of at most so many nodes, each with the pod that has come to it, if any.
fn strays_within(
    most: &str,
    budget: &str,
    halt: Option<Fault>,
    replacements: &[Option<Value>],
) -> Vec<String> {
    let mut cluster = busy(json!({}), json!({}));
    let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": budget}]});
    put(&mut cluster, fixture::pool_with(json!({"limits": {"nodes": most}, "disruption": disruption})));
    for (number, pod) in replacements.iter().enumerate() {
        let name = format!("new{number}");
        let replacing = json!({"metadata": {"annotations": {annotation::REPLACES: "n0"}}});
        put(&mut cluster, fixture::claim(&name, &RUNNING, replacing));
        put(&mut cluster, fixture::node(&name, json!({})));
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        if let Some(pod) = pod.clone() {
            put(
                &mut cluster,
                fixture::k8s_pod(&name, merged(json!({"spec": {"nodeName": name}, "status": ready}), pod)),
            );
        }
    }
    let named = |stray| match stray {
        strays::Stray::Successor(claim) => format!("keep {}", claim.metadata.name.as_ref().unwrap()),
        strays::Stray::Replacement(claim) => format!("remove {}", claim.metadata.name.as_ref().unwrap()),
        strays::Stray::Excess(claim) => format!("drain {}", claim.metadata.name.as_ref().unwrap()),
        other => panic!("{other:?}"),
    };
    strays::find(&cluster, halt.as_ref(), at(600)).into_iter().map(named).collect()
}

#[test]
fn replacements_beyond_the_limits_go_one_by_one_and_their_pods_only_when_disruption_may() {
    let (used, pause) = (|| Some(json!({})), Some(halts::paused_by("a", "b")));
    assert_eq!(strays_within("2", "1", None, &[used()]), ["keep new0"]);
    assert_eq!(strays_within("1", "1", None, &[used(), used()]), ["drain new0"]);
    assert_eq!(strays_within("2", "0", pause.clone(), &[used(), None]), ["remove new1"]);
    assert_eq!(strays_within("1", "0", None, &[used()]), [""; 0]);
    assert_eq!(strays_within("1", "1", pause, &[used()]), [""; 0]);
    assert_eq!(strays_within("1", "1", None, &[Some(protected())]), [""; 0]);
}

#[test]
fn a_pod_that_a_drain_is_stuck_on_does_not_hold_the_node_that_it_is_planned_for() {
    let mut cluster = busy(json!({"budgets": []}), json!({}));
    put(&mut cluster, fixture::claim("old", &RUNNING, json!({"metadata": {"deletionTimestamp": at(0)}})));
    put(&mut cluster, fixture::node("old", json!({})));
    put(&mut cluster, fixture::k8s_pod("stuck", json!({"spec": {"nodeName": "old"}})));
    cluster.nominations.place(&fixture::pod("stuck", json!({})), "nodeclaim/n0", &Default::default(), at(0));
    assert_eq!([aim(&cluster, 299), aim(&cluster, 300)], [stays("ConsolidateAfter"), Ok(Underutilized)]);
}

#[test]
fn a_pod_whose_room_was_taken_needs_room_on_some_other_node() {
    let large = json!({"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "1500m"}}}]}});
    let mut cluster = busy(json!({}), large.clone());
    begin_move(&mut cluster);
    let homeless = |cluster: &Cluster| {
        let snapshot =
            crate::provision::with_pods_seated(cluster, &Default::default(), &fixture::options(), at(60));
        !confirm::without_room(snapshot, vec![fixture::pod("web", large.clone()).planned]).is_empty()
    };
    assert!(!homeless(&cluster));
    put(&mut cluster, fixture::k8s_pod("rival", merged(large.clone(), json!({"spec": {"nodeName": "n1"}}))));
    assert!(homeless(&cluster));
    put(&mut cluster, fixture::node("unmanaged", json!({})));
    assert!(!homeless(&cluster));
}

#[test]
fn an_inherited_node_goes_when_it_is_empty_or_drifted_and_is_repacked_only_once_its_pool_is_opted_in() {
    let inherited = |mut cluster: Cluster, steps: &[&str]| {
        put(&mut cluster, fixture::claim("n0", steps, json!({})));
        cluster
    };
    assert_eq!(aim(&inherited(fleet(json!({}), 1), &RUNNING), 60), Ok(Empty));
    assert_eq!(aim(&inherited(busy(json!({}), json!({})), &DRIFTED), 60), Ok(Drifted));

    let mut cluster = inherited(busy(json!({}), json!({})), &RUNNING);
    assert_eq!(aim(&cluster, 60), stays("Inherited"));
    let review = reviewed(&cluster, 60);
    assert!(!leaving::is_leaving(&review, &review.nodes["nodeclaim/n0"], Some(&Verdict::Waits)));
    let mut pool = fixture::pool_with(json!({"disruption": {"consolidateAfter": "0s"}}));
    pool.metadata.annotations = Some(fixture::map(&[(annotation::REPACK_INHERITED, "true")]));
    put(&mut cluster, pool);
    assert_eq!(aim(&cluster, 60), Ok(Underutilized));
}
