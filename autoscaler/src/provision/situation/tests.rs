use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use keelson_planner::{Placement, Plan};
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::fixture::{self, at, put};
use crate::provision::{claims, waves};

fn catalogue() -> Catalogue {
    let catalogue = Catalogue::default();
    *catalogue.market() = fixture::market();
    catalogue
}

fn add_pending(cluster: &mut Cluster, name: &str, millicores: u32, mebibytes: u32) {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi")});
    let spec = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}});
    put(cluster, fixture::k8s_pod(name, fixture::merged(fixture::unschedulable(), spec)));
}

/// Plans, and then makes the claims and nominations as the controller does.
fn provision(cluster: &mut Cluster, catalogue: &Catalogue) -> Plan {
    let situation = observe(cluster, catalogue, &fixture::options(), at(0));
    let plan = keelson_planner::plan(&situation.snapshot);
    keelson_planner::check(&situation.snapshot, &plan).unwrap();
    for Placement { pod, node, .. } in &plan.placements {
        cluster.nominations.place(&situation.waiting[pod], node, &situation.started, at(0));
    }
    for node in &plan.nodes {
        let claim = claims::for_node(&situation.pools[&node.pool], node);
        for pod in &node.pods {
            cluster.nominations.place(
                &situation.waiting[pod],
                &claim.target_name(),
                &situation.started,
                at(0),
            );
        }
        put(cluster, claim);
    }
    plan
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..fixture::seeded() })]

    #[test]
    fn pods_are_never_provisioned_twice(sizes in prop::collection::vec((100..6000u32, 64..20_000u32), 1..25)) {
        let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
        put(&mut cluster, fixture::pool_with(json!({})));
        for (index, (millicores, mebibytes)) in sizes.iter().enumerate() {
            add_pending(&mut cluster, &format!("pod-{index}"), *millicores, *mebibytes);
        }
        prop_assert!(!provision(&mut cluster, &catalogue).nodes.is_empty());
        prop_assert_eq!(provision(&mut cluster, &catalogue), Plan::default());
        let snapshot = observe(&mut cluster, &catalogue, &fixture::options(), at(0)).snapshot;
        prop_assert_eq!(snapshot.nodes.iter().map(|node| node.pods.len()).sum::<usize>(), sizes.len());
    }
}

#[test]
fn a_claim_counts_against_limits_before_it_has_launched() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    put(&mut cluster, fixture::pool_with(json!({"limits": {"cpu": 4}})));
    add_pending(&mut cluster, "first", 3500, 100);
    assert_eq!(provision(&mut cluster, &catalogue).nodes.len(), 1);
    add_pending(&mut cluster, "second", 3500, 100);
    let reason = provision(&mut cluster, &catalogue).unschedulable.remove(0).reason.to_string();
    assert!(reason.contains("its limit on cpu is 4, with 4 taken"), "{reason}");
}

#[test]
fn pods_of_a_draining_node_get_a_node_ahead_of_their_eviction_unless_they_would_not_come_back() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    put(&mut cluster, fixture::pool_with(json!({})));
    put(
        &mut cluster,
        fixture::claim("old", &fixture::RUNNING, json!({"metadata": {"deletionTimestamp": at(0)}})),
    );
    put(&mut cluster, fixture::node("old", json!({})));
    let on_old = json!({"spec": {"nodeName": "old"}});
    put(
        &mut cluster,
        fixture::k8s_pod("replica", fixture::merged(on_old.clone(), fixture::owned_by("ReplicaSet"))),
    );
    put(&mut cluster, fixture::k8s_pod("bare", on_old));
    assert_eq!(provision(&mut cluster, &catalogue).nodes[0].pods, [PodKey::new("default", "replica")]);
}

#[test]
fn the_successors_of_drained_pods_take_over_their_claims_before_the_launch() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    put(&mut cluster, fixture::pool_with(json!({})));
    let deleted = json!({"metadata": {"deletionTimestamp": at(0)}});
    put(&mut cluster, fixture::claim("old", &fixture::RUNNING, deleted.clone()));
    put(&mut cluster, fixture::node("old", json!({})));
    let zones = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a", "b"]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [zones]}]});
    let replica = |name: &str, fields| {
        let spec = json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}],
        });
        let owned = fixture::merged(fixture::owned_by("ReplicaSet"), json!({"spec": spec}));
        fixture::k8s_pod(name, fixture::merged(owned, fields))
    };
    let on_old = json!({"spec": {"nodeName": "old"}});
    ["a", "b"].into_iter().for_each(|name| put(&mut cluster, replica(name, on_old.clone())));
    assert_eq!(provision(&mut cluster, &catalogue).nodes.len(), 2);

    for (name, successor) in [("a", "c"), ("b", "d")] {
        put(&mut cluster, replica(name, fixture::merged(on_old.clone(), deleted.clone())));
        assert_eq!(provision(&mut cluster, &catalogue), Plan::default());
        put(&mut cluster, replica(successor, fixture::unschedulable()));
        let plan = provision(&mut cluster, &catalogue);
        assert_eq!((plan.placements.len(), plan.nodes.len()), (1, 0), "{successor}");
    }
    put(&mut cluster, replica("one-more", fixture::unschedulable()));
    assert_eq!(provision(&mut cluster, &catalogue).nodes.len(), 1);
}

#[test]
fn a_pod_waits_five_minutes_for_its_new_node_to_finish_what_initialization_missed() {
    let replanned_at = |requests, state, was_new: bool| {
        let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
        let agent = json!({"spec": {"startupTaints": [{"key": "agent", "effect": "NoSchedule"}]}});
        put(&mut cluster, fixture::claim("a", &fixture::RUNNING, agent));
        put(&mut cluster, fixture::node("a", state));
        let spec = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}});
        let fields = fixture::merged(fixture::unschedulable(), spec);
        put(&mut cluster, fixture::k8s_pod("pod", fields.clone()));
        let started = Arc::new((!was_new).then(|| ("nodeclaim/a".to_owned(), None)).into_iter().collect());
        cluster.nominations.place(&fixture::pod("pod", fields), "nodeclaim/a", &started, at(0));
        [0, 299, 300].into_iter().find(|second| {
            !observe(&mut cluster, &catalogue, &fixture::options(), at(*second)).snapshot.pending.is_empty()
        })
    };
    let (plain, device) = (|| json!({"cpu": "1"}), || json!({"vpc.amazonaws.com/pod-eni": "1"}));
    let tainted = |key| json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
    assert_eq!(replanned_at(device(), json!({}), true), Some(300));
    assert_eq!(replanned_at(plain(), tainted("agent"), true), Some(300));
    assert_eq!(replanned_at(plain(), json!({"status": {"conditions": []}}), true), Some(300));
    assert_eq!(replanned_at(plain(), tainted("maintenance"), true), Some(0));
    assert_eq!(replanned_at(plain(), json!({}), true), Some(0));
    assert_eq!(replanned_at(device(), json!({}), false), Some(0));
}

#[test]
fn a_pod_that_its_scheduler_has_nominated_gets_no_node_even_if_that_one_is_closed() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    put(&mut cluster, fixture::pool_with(json!({})));
    let disrupted = json!({"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}});
    put(&mut cluster, fixture::node("chosen", disrupted));
    let annotations = json!({"volume.kubernetes.io/selected-node": "chosen"});
    let claim = json!({"metadata": {"name": "data", "namespace": "default", "annotations": annotations}});
    put(&mut cluster, serde_json::from_value::<PersistentVolumeClaim>(claim).unwrap());
    let spec =
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    let nominated = fixture::nominated_by("kube-scheduler", "chosen");
    put(&mut cluster, fixture::k8s_pod("pod", fixture::merged(nominated, spec)));
    let situation = observe(&mut cluster, &catalogue, &fixture::options(), at(0));
    assert_eq!((situation.waiting.len(), situation.snapshot.pending.len()), (1, 0));
}

#[test]
fn an_unreadable_pool_is_named_and_harms_no_other() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    let broken = kube::api::ObjectMeta { name: Some("broken".into()), ..Default::default() };
    cluster.pools.put(&broken, Err("unknown variant".into()));
    add_pending(&mut cluster, "pod", 100, 100);
    let reason = provision(&mut cluster, &catalogue).unschedulable.remove(0).reason.to_string();
    assert_eq!(reason, "NodePool broken: it cannot be read: unknown variant");
    put(&mut cluster, fixture::pool_with(json!({})));
    assert_eq!(provision(&mut cluster, &catalogue).nodes.len(), 1);
}

#[test]
fn nodes_that_others_manage_are_filled_but_never_those_of_fargate() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    put(&mut cluster, fixture::pool_with(json!({})));
    let roomy = json!({"status": {"allocatable": {"memory": "8Gi"}}});
    let fargate = json!({"metadata": {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}});
    put(&mut cluster, fixture::node("fargate", fixture::merged(roomy.clone(), fargate)));
    put(&mut cluster, fixture::node("group", roomy));
    ["a", "b"].into_iter().for_each(|name| add_pending(&mut cluster, name, 1500, 100));
    let plan = provision(&mut cluster, &catalogue);
    let hosts: Vec<_> = plan.placements.iter().map(|placement| placement.node.as_str()).collect();
    assert_eq!((hosts, plan.nodes.len()), (vec!["node/group"], 1));
}

#[test]
fn a_taint_that_has_outlived_its_cause_buys_no_node() {
    let bought = |key: &str, effect: &str, state| {
        let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
        put(&mut cluster, fixture::pool_with(json!({})));
        put(&mut cluster, fixture::claim("a", &fixture::RUNNING, json!({})));
        let taint = json!({"key": format!("node.kubernetes.io/{key}"), "effect": effect});
        let tainted = json!({"spec": {"taints": [taint]}, "status": {"allocatable": {"memory": "8Gi"}}});
        put(&mut cluster, fixture::node("a", fixture::merged(tainted, state)));
        add_pending(&mut cluster, "pod", 1000, 100);
        provision(&mut cluster, &catalogue).nodes.len()
    };
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    for (key, effect, cause) in [
        ("unschedulable", "NoSchedule", json!({"spec": {"unschedulable": true}})),
        ("not-ready", "NoSchedule", ready("False")),
        ("not-ready", "NoExecute", ready("False")),
        ("unreachable", "NoExecute", ready("Unknown")),
    ] {
        assert_eq!((bought(key, effect, cause), bought(key, effect, json!({}))), (1, 0), "{key}:{effect}");
    }
    assert_eq!(bought("unschedulable", "NoExecute", json!({})), 1, "Kubernetes does not lift this one");
}

#[test]
fn a_wave_takes_a_small_workload_before_the_rest_of_a_large_one() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    let small_nodes =
        json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]}]);
    put(&mut cluster, fixture::pool_with(json!({"template": {"spec": {"requirements": small_nodes}}})));
    (0..30).for_each(|index| add_pending(&mut cluster, &format!("burst-{index}"), 1900, 100));
    add_pending(&mut cluster, "late", 1000, 100);
    let situation = observe(&mut cluster, &catalogue, &fixture::options(), at(0));
    let (wave, rest) =
        waves::split(keelson_planner::plan(&situation.snapshot).nodes, &situation.waiting, |_| 5);
    assert_eq!((wave.len(), rest.len()), (5, 26));
    assert_eq!(wave[0].pods, [PodKey::new("default", "late")]);
}

#[test]
fn the_policies_for_preferences_and_min_values_reach_the_plan() {
    let (mut cluster, catalogue) = (fixture::cluster(), catalogue());
    let zones = json!([{"key": "topology.kubernetes.io/zone", "operator": "Exists"}, {"key": "kubernetes.io/arch", "operator": "Exists", "minValues": 3}]);
    put(&mut cluster, fixture::pool_with(json!({"template": {"spec": {"requirements": zones}}})));
    let wish = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["b"]}]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}});
    put(
        &mut cluster,
        fixture::k8s_pod(
            "a",
            fixture::merged(fixture::unschedulable(), json!({"spec": {"affinity": affinity}})),
        ),
    );
    let mut planned = |preferences: &str, min_values: &str| {
        let (preference_policy, min_values_policy) =
            (preferences.parse().unwrap(), min_values.parse().unwrap());
        let options = Options { preference_policy, min_values_policy, ..fixture::options() };
        let situation = observe(&mut cluster, &catalogue, &options, at(0));
        let node = keelson_planner::plan(&situation.snapshot).nodes.pop()?;
        let claim = claims::for_node(&situation.pools[&node.pool], &node);
        assert_eq!(claim.annotation("karpenter.sh/nodeclaim-min-values-relaxed"), Some("true"));
        Some(node.offerings.iter().any(|offering| &*offering.zone == "a"))
    };
    assert_eq!(planned("Respect", "Strict"), None);
    assert_eq!(
        (planned("Respect", "BestEffort"), planned("Ignore", "BestEffort")),
        (Some(false), Some(true))
    );
}
