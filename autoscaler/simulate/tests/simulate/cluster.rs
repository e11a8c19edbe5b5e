//! Today's fleet beside the planned one.

use keelson_simulate::{Listing, Settings, Wanted, simulate, simulate_with};
use serde_json::{Value, json};

use crate::objects::*;
use crate::{file, json_of, workload};

fn compare(objects: &[Value]) -> Value {
    json_of(&report(objects))
}

fn cluster_and(more: &[Value]) -> Value {
    compare(&[&cluster(), more].concat())
}

/// Today's price, the plan's, and the saving.
pub fn prices(report: &Value) -> Value {
    let comparison = &report["comparison"];
    json!([comparison["today"]["usdPerHour"], report["usdPerHour"], comparison["savingUsdPerHour"]])
}

pub fn live(objects: &[Value], files: &str, settings: &Settings) -> Value {
    let mut listing = Listing::default();
    let add = |all: Vec<Wanted>, listing: &mut Listing| {
        for wanted in all {
            for object in objects.iter().filter(|object| object["kind"] == wanted.resource.kind) {
                listing.add(&wanted, serde_json::from_value(object.clone()).unwrap()).unwrap();
            }
        }
    };
    add(Wanted::always(settings).unwrap(), &mut listing);
    add(Wanted::for_buffers(&listing, settings), &mut listing);
    json_of(&simulate_with(&file(files), Some(listing), settings, &|_| {}).unwrap())
}

pub fn deployment(name: &str, cpu: &str) -> Value {
    let spec = with(pod("", "", cpu)["spec"].take(), json!({"nodeName": null}));
    object("apps/v1", "Deployment", name, json!({"replicas": 1, "template": {"spec": spec}}))
}

#[test]
fn a_dump_sets_price_utilisation_and_types_side_by_side() {
    let table = report(&cluster()).to_string();
    assert_eq!(
        table,
        "POOL     TYPE       ZONE        CAPACITY   NODES  PODS  CPU  MEMORY  $/HOUR\n\
         default  m5.xlarge  eu-west-1b  on-demand      1     2  51%     43%  0.1920\n\n\
         2 pods on 1 node: $0.1920 an hour\n\n\
         TYPE        TODAY  $/HOUR  PLANNED  $/HOUR\n\
         m5.2xlarge      2  0.7680        -       -\n\
         m5.xlarge       -       -        1  0.1920\n\n\
         FLEET    NODES  PODS  CPU  MEMORY  $/HOUR  A MONTH\n\
         today        2     2  12%     10%  0.7680     $561\n\
         planned      1     2  51%     43%  0.1920     $140\n\n\
         The plan costs $421 a month (75%) less than today's fleet\n\
         The pods on the nodes are all of the namespace default: if the nodes run others, the saving is overstated\n\n\
         CONSTRAINT      COSTS $/HOUR  SAVED IF\n\
         instance types        0.1248  any category, family, generation and size is allowed, burstable ones too"
    );
    assert_eq!(
        compare(&cluster())["comparison"]["today"],
        json!({"usdPerHour": 0.768, "nodes": 2, "pods": 2, "cpuUtilisation": 0.125, "memoryUtilisation": 0.1,
               "instanceTypes": {"m5.2xlarge": {"nodes": 2, "usdPerHour": 0.768}}})
    );
}

#[test]
fn a_node_that_cannot_be_compared_counts_on_neither_side() {
    let stranded = with(pod("pinned", "c", "1"), json!({"spec": {"nodeSelector": {"by": "hand"}}}));
    for (labels, more, reason) in [
        (json!({"karpenter.sh/nodepool": null}), None, "not of a NodePool"),
        (json!({"eks.amazonaws.com/compute-type": "auto"}), None, "not of a NodePool"),
        (json!({"node.kubernetes.io/instance-type": "m99.large"}), None, "no price is known for the type"),
        (
            json!({"karpenter.sh/capacity-type": "reserved"}),
            None,
            "in a capacity reservation, which is paid for anyway",
        ),
        (json!({}), Some(stranded), "home to a pod that the plan has no node for"),
    ] {
        let objects = [labelled(node("c"), labels), pod("large", "c", "6")].into_iter().chain(more.clone());
        let report = cluster_and(&objects.collect::<Vec<_>>());
        assert_eq!(prices(&report), json!([0.768, 0.192, 0.576]), "{reason}");
        assert_eq!(report["comparison"]["leftOut"], json!([{"node": "c", "reason": reason}]));
        assert_eq!(report["unschedulable"][0]["pod"] == "default/pinned", more.is_some());
    }
}

#[test]
fn what_is_on_its_way_out_is_not_paid_for_twice() {
    let going = |object| with(object, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let more = [going(node("c")), pod("moving", "c", "1"), going(pod("old", "a", "6")), pod("far", "z", "6")];
    let report = cluster_and(&more);
    assert_eq!(prices(&report), json!([0.768, 0.192, 0.576]));
    assert_eq!(report["nodes"][0]["pods"], json!(["default/moving", "default/one", "default/two"]));
}

#[test]
fn a_pending_pod_is_planned_and_one_that_fits_nowhere_leaves_the_saving_true() {
    let report = cluster_and(&[pod("waiting", "", "1"), pod("huge", "", "1000")]);
    assert_eq!(prices(&report), json!([0.768, 0.192, 0.576]));
    assert!(report["notes"].to_string().contains("the plan holds 1 more pod than today's nodes"));
}

#[test]
fn real_pods_count_and_not_their_templates() {
    let with_sidecar = owned(pod("web-5d-x", "a", "4"), "ReplicaSet", "web-5d");
    let report = cluster_and(&[deployment("web", "100m"), with_sidecar]);
    assert_eq!(report["nodes"][0]["pods"], json!(["default/one", "default/two", "default/web-5d-x"]));
    assert_eq!(report["usdPerHour"], 0.384);

    let agent = owned(pod("agent-x", "a", "4"), "DaemonSet", "agent");
    let template =
        with(deployment("agent", "100m"), json!({"kind": "DaemonSet", "spec": {"replicas": null}}));
    for more in [vec![agent.clone()], vec![agent, template]] {
        let report = cluster_and(&more);
        assert_eq!(json!([report["usdPerHour"], report["comparison"]["today"]["pods"]]), json!([0.384, 2]));
    }
}

#[test]
fn overlays_price_both_fleets_and_a_commitment_covers_each_only_so_far() {
    let overlay = |more| {
        let spec = with(json!({"requirements": [], "priceAdjustment": "-50%"}), more);
        object("karpenter.sh/v1alpha1", "NodeOverlay", "deal", spec)
    };
    assert_eq!(prices(&cluster_and(&[overlay(json!({}))])), json!([0.384, 0.096, 0.288]));
    assert_eq!(prices(&cluster_and(&[overlay(json!({"limits": {"cpu": 8}}))])), json!([0.576, 0.096, 0.48]));
}

#[test]
fn zones_spot_and_labels_that_the_catalogue_lacks_come_from_the_cluster() {
    let mut objects = cluster();
    objects[0] = pool_of(&[one_of("karpenter.k8s.aws/instance-hypervisor", &["nitro"])]);
    objects[1] = labelled(node("a"), json!({"karpenter.sh/capacity-type": "spot"}));
    let class = json!({"amiSelectorTerms": [{"alias": "al2023@latest"}]});
    let status = json!({"status": {"subnets": [{"id": "subnet-1", "zone": "eu-west-1c"}]}});
    objects.push(with(object("karpenter.k8s.aws/v1", "EC2NodeClass", "default", class), status));
    let report = compare(&objects);
    assert_eq!(prices(&report), json!([0.768, 0.192, 0.576]));
    let node = &report["nodes"][0];
    assert_eq!(json!([node["zone"], node["capacityType"]]), json!(["eu-west-1c", "spot"]));

    // A type of unknown make might be the very one that is ruled out.
    let maker = "karpenter.k8s.aws/instance-cpu-manufacturer";
    let mut objects = cluster();
    objects[0] = pool_of(&[json!({"key": maker, "operator": "NotIn", "values": ["aws"]})]);
    assert!(compare(&objects)["nodes"][0]["instanceType"].as_str().unwrap().starts_with("m5."));
}

#[test]
fn a_cluster_without_karpenter_gets_a_likely_pool_and_one_without_its_pools_no_saving() {
    let unpooled = |name| labelled(node(name), json!({"karpenter.sh/nodepool": null}));
    let report = compare(&[unpooled("a"), unpooled("b"), pod("one", "a", "1"), pod("two", "b", "1")]);
    assert_eq!(report["nodes"][0]["pool"], "assumed");
    assert!(report["comparison"]["savingUsdPerHour"].as_f64().unwrap() >= 0.576);

    let report = crate::objects::report(&cluster()[1..]);
    assert_eq!(prices(&json_of(&report)), json!([0.0, 0.0, null]));
    assert!(report.to_string().contains("No saving can be stated: none of today's nodes can be compared"));
}

#[test]
fn a_dump_that_lacks_its_pods_shows_no_saving() {
    let report = report(&cluster()[..3]);
    assert_eq!(prices(&json_of(&report)), json!([0.768, 0.0, null]));
    assert!(report.to_string().contains("No saving can be stated: the plan holds no pod"));
}

#[test]
fn the_manual_shows_the_comparison_of_two_idle_nodes() {
    let shown = include_str!("../../../../docs/simulate.md").split("```text\n").nth(1).unwrap();
    assert!(report(&cluster()).to_string().contains(shown.split("```").next().unwrap()));
}

#[test]
fn a_live_cluster_gives_the_report_of_its_dump_though_it_is_newer() {
    let buffer = |name, of| {
        let spec =
            json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": of}, "replicas": 1});
        object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, spec)
    };
    let web = owned(pod("web-5d-x", "a", "500m"), "ReplicaSet", "web-5d");
    let more = vec![web, deployment("web", "500m"), buffer("warm", "web"), buffer("stale", "gone")];
    let mut objects = [cluster(), more].concat();
    let dumped = compare(&objects);
    objects[3]["spec"]["ofNextYear"] = json!(true);
    let listed = live(&objects, "", &Settings::default());
    for part in ["nodes", "comparison", "constraints"] {
        assert_eq!(listed[part], dumped[part]);
    }
    assert_eq!(listed["nodes"][0]["bufferPods"], 1);
    for note in ["the field spec.ofNextYear of a Pod is not known", "CapacityBuffer stale keeps no room"] {
        assert!(listed["notes"].to_string().contains(note), "{note}");
    }
}

#[test]
fn files_stand_in_for_the_live_objects_of_their_names() {
    let objects = [cluster(), vec![owned(pod("web-5d-x", "a", "1"), "ReplicaSet", "web-5d")]].concat();
    let with_files = |files: &str| live(&objects, files, &Settings::default());
    let dearer = pool_of(&[one_of("node.kubernetes.io/instance-type", &["m5.8xlarge"])]);
    assert_eq!(prices(&with_files(&dearer.to_string())), json!([0.768, 1.536, -0.768]));
    let resized = with_files(&deployment("web", "4").to_string());
    assert_eq!(resized["nodes"][0]["pods"], json!(["default/one", "default/two", "default/web-0"]));
    assert_eq!(prices(&with_files(&deployment("web", "1000").to_string())), json!([0.768, 0.192, null]));
}

#[test]
fn a_namespace_is_planned_alone_and_never_set_beside_the_whole_fleet() {
    let settings = Settings { namespace: Some("shop".to_owned()), ..Settings::default() };
    let within = |object, namespace| with(object, json!({"metadata": {"namespace": namespace}}));
    let pods = [within(pod("one", "a", "1"), "shop"), within(pod("two", "a", "1"), "ops")];
    let text =
        format!("{}\n---\n{}", dump(&[&cluster()[..3], &pods].concat()), workload("Job", "new", "10m", ""));
    let report = json_of(&simulate(&file(&text), &settings).unwrap());
    assert_eq!(report["nodes"][0]["pods"], json!(["shop/new-0", "shop/one"]));
    assert_eq!(report["comparison"], Value::Null);
    assert!(Wanted::always(&Settings { namespace: Some("a/b".to_owned()), ..settings }).is_err());
}
