//! Savings that would not be real.

use keelson_simulate::Settings;
use serde_json::{Value, json};

use crate::cluster::{deployment, live, prices};
use crate::json_of;
use crate::objects::*;

const CAPACITY: &str = "karpenter.sh/capacity-type";
const TYPE: &str = "node.kubernetes.io/instance-type";
const ARCH: &str = "kubernetes.io/arch";

fn compare(objects: &[Value]) -> Value {
    json_of(&report(objects))
}

fn spot_cluster() -> Vec<Value> {
    let mut objects = cluster();
    objects.splice(1..3, ["a", "b"].map(|name| labelled(node(name), json!({CAPACITY: "spot"}))));
    objects
}

fn discount(requirements: &[Value]) -> Value {
    let spec = json!({"requirements": requirements, "priceAdjustment": "-50%"});
    object("karpenter.sh/v1alpha1", "NodeOverlay", "deal", spec)
}

#[test]
fn spot_at_the_on_demand_price_is_said_beside_the_verdict() {
    const CAVEAT: &str = "Today's fleet has 2 spot nodes at the on-demand price";
    for (more, is_said) in
        [(vec![], true), (vec![discount(&[])], true), (vec![discount(&[one_of(CAPACITY, &["spot"])])], false)]
    {
        let report = report(&[spot_cluster(), more].concat());
        let (html, json) = (report.to_html(""), json_of(&report));
        assert!(json["comparison"]["savingUsdPerHour"].is_number());
        let header = html.split("</header>").next().unwrap();
        for output in [header, &report.to_string(), &json["comparison"]["caveats"].to_string()] {
            assert_eq!(output.contains(CAVEAT), is_said, "{output}");
        }
    }
}

#[test]
fn leaving_spot_shows_a_saving_only_where_its_price_is_given() {
    let mut objects = spot_cluster();
    objects[0] = pool_of(&[one_of(TYPE, &["m5.xlarge"]), one_of(CAPACITY, &["on-demand"])]);
    assert_eq!(prices(&compare(&objects)), json!([0.768, 0.192, null]));
    assert!(report(&objects).to_string().contains("stated: the plan buys more on demand in place of spot"));
    objects.push(discount(&[one_of(CAPACITY, &["spot"])]));
    assert_eq!(prices(&compare(&objects)), json!([0.384, 0.192, 0.192]));
}

#[test]
fn the_assumed_pool_keeps_each_pod_on_the_like_of_its_node() {
    let of_group = |name, labels| {
        labelled(
            labelled(node(name), json!({"karpenter.sh/nodepool": null, CAPACITY: null, ARCH: "amd64"})),
            labels,
        )
    };
    let odd = json!({TYPE: "t4g.large", ARCH: "arm64", "eks.amazonaws.com/capacityType": "SPOT"});
    let objects = [of_group("a", json!({})), of_group("b", odd), pod("one", "a", "1"), pod("two", "b", "1")];
    let report = compare(&objects);
    let home = |pod: &str| {
        let node =
            report["nodes"].as_array().unwrap().iter().find(|node| node["pods"] == json!([pod])).unwrap();
        format!("{} {}", node["capacityType"].as_str().unwrap(), node["instanceType"].as_str().unwrap())
    };
    let one = home("default/one");
    assert!(one.starts_with("on-demand c") && !one.contains("g."), "{one}");
    assert_eq!(home("default/two"), "spot t4g.medium");
}

#[test]
fn a_pool_gets_only_the_architectures_that_its_class_has_images_for() {
    let mut objects = cluster();
    objects[0] = pool_of(&[one_of(TYPE, &["m5.xlarge", "m6g.xlarge"])]);
    for (architectures, expected) in [(&["amd64"][..], "m5.xlarge"), (&["amd64", "arm64"], "m6g.xlarge")] {
        let images =
            architectures.iter().map(|it| json!({"id": "ami-1", "requirements": [one_of(ARCH, &[it])]}));
        let spec = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"name": "golden"}]});
        let class = object("karpenter.k8s.aws/v1", "EC2NodeClass", "default", spec);
        let class = with(class, json!({"status": {"amis": Vec::from_iter(images)}}));
        assert_eq!(compare(&[objects.clone(), vec![class]].concat())["nodes"][0]["instanceType"], expected);
    }
}

#[test]
fn a_workload_that_gives_no_replicas_keeps_todays_and_one_that_gives_fewer_is_flagged() {
    let pods =
        ["web-5d-x", "web-5d-y", "web-5d-z"].map(|name| owned(pod(name, "a", "1"), "ReplicaSet", "web-5d"));
    let objects = [&cluster()[..], &pods].concat();
    for (replicas, pods) in [(Value::Null, 5), (json!(1), 3)] {
        let file = with(deployment("web", "1"), json!({"spec": {"replicas": replicas}}));
        let comparison = &live(&objects, &file.to_string(), &Settings::default())["comparison"];
        assert_eq!(comparison["planned"]["pods"], pods);
        assert_eq!(comparison["caveats"].to_string().contains("holds 2 fewer pods than today's"), pods == 3);
    }
}

#[test]
fn a_dump_with_only_the_pods_of_daemon_sets_shows_no_saving() {
    let objects = [&cluster()[..3], &[owned(pod("agent-x", "a", "100m"), "DaemonSet", "agent")]].concat();
    assert_eq!(prices(&compare(&objects)), json!([0.768, 0.0, null]));
}

#[test]
fn the_nodes_of_a_static_pool_are_neither_saved_nor_bought_twice() {
    let unplannable = one_of("karpenter.k8s.aws/instance-tenancy", &["host"]);
    for (requirement, bought) in [(unplannable, "on-demand"), (one_of(TYPE, &["m5.2xlarge"]), "reserved")] {
        let fixed =
            with(pool_of(&[requirement]), json!({"metadata": {"name": "fixed"}, "spec": {"replicas": 1}}));
        let member = labelled(node("c"), json!({"karpenter.sh/nodepool": "fixed", CAPACITY: bought}));
        let report = compare(&[cluster(), vec![fixed, member]].concat());
        assert_eq!(prices(&report), json!([0.768, 0.192, 0.576]), "{bought}");
        assert_eq!(report["comparison"]["leftOut"][0]["node"], "c");
    }
}

#[test]
fn a_node_that_reports_no_size_does_not_swell_utilisation() {
    let mut objects = cluster();
    objects[1] = with(node("a"), json!({"status": null}));
    assert_eq!(compare(&objects)["comparison"]["today"]["cpuUtilisation"], 0.125);
}
