//! The nodes that `keelson plan` lists are the nodes that a controller then marks, retags, adds or removes.

use std::collections::BTreeSet;

use keelson_sandbox::{Fault, wait_for};
use serde_json::{Value, json};

use super::shadow_nodes::{as_if_karpenters, report_failed_trial};
use crate::autoscaler::fleet::*;
use crate::autoscaler::manifests::*;
use crate::autoscaler::moves::*;
use crate::harness::KEELSON;

/// A claim, with the reason and message of its drift.
type Marks = BTreeSet<[String; 3]>;

fn frozen(name: &str, class: &str, fields: Value) -> Value {
    let disruption = json!({"disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}});
    pool(name, class, merged(disruption, fields))
}

fn tagged(team: &str) -> Value {
    class("tagged", json!({"tags": {"team": team}, "tagUpdatePolicy": "InPlace"}))
}

fn fixed(replicas: u32) -> Value {
    pool("fixed", "tagged", merged(of_types(&["c5.large"], &["on-demand"]), json!({"replicas": replicas})))
}

/// Returns the exit code, the JSON about nodes, and the text.
async fn plan(fleet: &Fleet, objects: &[Value]) -> (i32, Value, String) {
    let run = async |format| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let command = fleet.command(KEELSON).args(["plan", "--cluster-name=sandbox", "-o", format]);
        let command =
            if objects.is_empty() { command } else { command.args(["-f", "-"]).stdin(list.to_string()) };
        // A user's own credentials, which the controller's policy does not bind.
        command.env("AWS_ENDPOINT_URL", fleet.direct_aws_endpoint()).output().await.unwrap()
    };
    let (json, text) = tokio::join!(run("json"), run("text"));
    let all: Value = serde_json::from_str(&json.stdout).unwrap_or_else(|_| panic!("{}", json.stderr));
    eprintln!("$ keelson plan\n{}{}", text.stdout, text.stderr);
    (json.status.code().unwrap(), all["nodes"].clone(), text.stdout)
}

fn each<'a>(nodes: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    nodes[list].as_array().unwrap().iter()
}

fn listed(nodes: &Value) -> Marks {
    each(nodes, "drifted").map(|it| ["claim", "reason", "message"].map(|key| text_of(&it[key]))).collect()
}

async fn marked(fleet: &Fleet) -> Marks {
    let claims = fleet.list(CLAIMS, "").await;
    let drifted =
        claims.iter().map(|it| (name(it), condition(it, "Drifted"))).filter(|(_, it)| !it.is_null());
    drifted.map(|(claim, it)| [claim, text_of(&it["reason"]), text_of(&it["message"])]).collect()
}

#[tokio::test]
async fn the_nodes_that_are_listed_are_those_that_then_change() {
    let fleet = Fleet::with_class().await;
    let policy =
        crate::iam::print("--groups=autoscaler,ec2 --cluster-name=sandbox --node-role=* --tags-in-place");
    fleet.gateway().enforce(&policy).unwrap();
    let controller = fleet.controller();
    let sized = |name: &str, size: &str| {
        deployment(name, 1, filling(merged(in_pool("web"), json!({"nodeSelector": {TYPE: size}}))))
    };
    let disks = |size: &str| json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}]});
    let original = [frozen("web", "general", json!({})), class("disks", disks("20Gi"))];
    fleet.put(original.clone()).await;
    fleet.put([sized("small", "c5.large"), sized("wide", "r5.large"), tagged("a"), fixed(2)]).await;
    fleet.put([pool_of("batch", &["c5.large"], json!({})), app("batch", 1, "1", "1Gi")].map(on_disks)).await;
    let (_, wide, batch) =
        tokio::join!(fleet.running("small", 1), fleet.running("wide", 1), fleet.running("batch", 1));
    let (replicas, _) = fleet.until_pool("fixed", |claims| claims.len() == 2).await;
    fleet.run("annotate pods --selector=app=batch karpenter.sh/do-not-disrupt=true").await;
    controller.kill();
    controller.wait().await.unwrap();
    as_if_karpenters(&fleet).await;
    assert_eq!(plan(&fleet, &[]).await.0, 0, "a takeover drifts no node");

    let unready =
        [class("misspelt", json!({"role": "no-such-role"})), pool("late", "misspelt", json!({})), fixed(3)];
    let (_, nodes, text) = plan(&fleet, &unready).await;
    let causes: Vec<_> = each(&nodes, "notReady").map(|it| [&it["name"], &it["reason"]]).collect();
    assert_eq!(causes, [["misspelt", "NodeRoleNotFound"], ["late", "NodeRoleNotFound"]]);
    assert!(text.contains("1 node would be added: 1 on-demand c5.large at $0.085/h"), "{text}");

    a_class_may_wait_for_objects_of_the_same_plan(&fleet).await;

    let edits = [
        frozen("web", "general", of_types(&["c5.large"], &["on-demand"])),
        class("disks", disks("50Gi")),
        tagged("b"),
        fixed(1),
    ];
    let (code, nodes, text) = plan(&fleet, &edits).await;
    let drifted: Vec<_> = each(&nodes, "drifted")
        .map(|it| json!([it["claim"], it["fields"], it["heldBy"]["reason"], it["alreadyDrifted"]]))
        .collect();
    let expected = [
        json!([name(&batch[0]), ["spec.blockDeviceMappings[0].ebs.volumeSize"], "DoNotDisrupt", false]),
        json!([name(&wide[0]), ["spec.template.spec.requirements"], "Budget", false]),
    ];
    assert_eq!((code, drifted), (2, expected.into()));
    assert!(text.contains(r#"volumeSize from "20Gi" to "50Gi""#), "{text}");
    let retagged: Vec<_> = each(&nodes, "retagged").map(|it| json!([it["instance"], it["tags"]])).collect();
    assert_eq!(retagged, Vec::from_iter(replicas.iter().map(|it| json!([instance_id(it), ["team"]]))));
    assert_eq!(marked(&fleet).await, Marks::new());

    an_outage_is_not_taken_for_no_drift(&fleet, &edits[1]).await;
    report_failed_trial(&fleet, "general").await;
    let (_, halted, _) = plan(&fleet, &edits[..1]).await;
    assert_eq!(halted["drifted"][0]["heldBy"]["reason"], "CreateFleetAuthCheckFailed");

    let _controller = fleet.controller();
    let is_taken_over = |it: &Value| !annotation(it, "keelson.dev/ec2nodeclass-fields").is_empty();
    wait_for("the takeover", async || fleet.list(CLAIMS, "").await, |all| all.iter().all(is_taken_over))
        .await
        .unwrap();
    fleet.put(edits).await;
    wait_for("the listed marks", async || marked(&fleet).await, |marks| *marks == listed(&nodes))
        .await
        .unwrap();
    let left = fleet.until_count(CLAIMS, "pool=fixed", 1).await.remove(0);
    let removed = replicas.iter().map(name).filter(|it| *it != name(&left));
    assert_eq!(nodes["resized"][0]["remove"], json!(Vec::from_iter(removed)));
    fleet.until_event(&name(&left), "Retagged", "team").await;

    let (code, present, _) = plan(&fleet, &[]).await;
    assert_eq!((code, listed(&present)), (2, marked(&fleet).await));
    assert!(each(&present, "drifted").all(|it| it["alreadyDrifted"] == true));
    let (_, reverted, _) = plan(&fleet, &original).await;
    assert_eq!(
        json!([reverted["drifted"], reverted["restored"]]),
        json!([[], [name(&batch[0]), name(&wide[0])]])
    );
}

/// Without SSM a class stays ready, on the images in its status. Without subnets it does not.
async fn an_outage_is_not_taken_for_no_drift(fleet: &Fleet, class: &Value) {
    for action in ["GetParameter", "DescribeSubnets"] {
        fleet.gateway().inject(action, Fault::error("ServiceUnavailable"));
        let command = fleet.command(KEELSON).args(["plan", "--cluster-name=sandbox", "-f", "-"]);
        let output = command.stdin(class.to_string()).output().await.unwrap();
        fleet.gateway().clear_faults();
        let texts = ["cannot tell which nodes would drift", "EC2NodeClass disks", action];
        assert!(texts.iter().all(|text| output.stderr.contains(text)), "{}{}", output.stdout, output.stderr);
        assert_eq!(output.status.code(), Some(1));
    }
}

async fn a_class_may_wait_for_objects_of_the_same_plan(fleet: &Fleet) {
    fleet.install(&[("ec2.services.k8s.aws", "v1alpha1", "subnets")]).await;
    let spec = json!({"cidrBlock": "10.0.64.0/20", "vpcID": fleet.resources("vpc-").await[0]});
    let subnet = json!({"apiVersion": "ec2.services.k8s.aws/v1alpha1", "kind": "Subnet", "metadata": {"name": "new"}, "spec": spec});
    let refs = json!({"subnetRefs": [{"from": {"name": "new", "namespace": "default"}}]});
    let objects = [class("referring", refs), pool("referring", "referring", json!({})), subnet];
    assert_eq!(plan(fleet, &objects).await.1["notReady"], json!([]));
    assert_eq!(plan(fleet, &objects[..2]).await.1["notReady"][0]["reason"], "ReferenceNotFound");
}

fn on_disks(object: Value) -> Value {
    let class = json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "disks"}}}}});
    if object["kind"] == "NodePool" { merged(object, class) } else { object }
}
