//! `keelson explain` on pods, nodes, pools and classes, with no controller and read-only credentials.

use std::path::PathBuf;

use keelson_sandbox::{Fault, IMAGE_ID, Output, wait_for};
use serde_json::{Value, json};

use super::shadow_nodes::{
    NO_PRICING_API, as_if_karpenters, assert_only_read, read_only_credentials, report_failed_trial,
};
use crate::autoscaler::fleet::*;
use crate::autoscaler::manifests::*;
use crate::autoscaler::moves::*;
use crate::harness::KEELSON;

const POOLS_IN_USE: [(&str, &str); 5] = [
    ("pinned", "c5.large"),
    ("guarded", "c5.large"),
    ("frozen", "c5.large"),
    ("tight", "c5.large"),
    ("large", "m5.4xlarge"),
];

struct Onlooker<'a> {
    fleet: &'a Fleet,
    kubeconfig: PathBuf,
}

impl Onlooker<'_> {
    async fn run(&self, arguments: &str) -> Output {
        let command = self.fleet.command(KEELSON).env("KUBECONFIG", &self.kubeconfig);
        command.args(["explain", "--cluster-name=sandbox"]).args(arguments.split(' ')).output().await.unwrap()
    }

    /// Waits until the first line has this reason, and checks that the answer has all of `texts`.
    async fn hears(&self, arguments: &str, reason: &str, texts: &[&str]) -> String {
        let ask = async || {
            let Output { status, stdout, stderr } = self.run(arguments).await;
            assert!(
                status.success() && stderr.lines().all(|it| it.contains(NO_PRICING_API)),
                "{arguments}: {stderr}"
            );
            stdout
        };
        let has_reason = |answer: &String| answer.lines().next().unwrap().contains(&format!("[{reason}]"));
        let answer = wait_for(&format!("{arguments} to be {reason}"), ask, has_reason).await.unwrap();
        eprintln!("$ keelson explain {arguments}\n{answer}");
        assert!(texts.iter().all(|text| answer.contains(text)), "{texts:?} in\n{answer}");
        answer
    }

    async fn is_refused(&self, arguments: &str, text: &str) {
        let output = self.run(arguments).await;
        assert!(output.status.code() == Some(1) && output.stderr.contains(text), "{}", output.stderr);
    }
}

#[tokio::test]
async fn answers_name_the_cause_and_need_no_controller() {
    let fleet = Fleet::with_class().await;
    let controller = fleet.controller();
    let pools = POOLS_IN_USE.iter();
    fleet
        .put(pools.flat_map(|(pool, size)| [pool_of(pool, &[size], json!({})), app(pool, 1, "1500m", "1Gi")]))
        .await;
    for (pool, _) in POOLS_IN_USE {
        fleet.running(pool, 1).await;
    }
    // With no user data, its instance never joins.
    let bare = class("bare", json!({"amiFamily": "Custom", "amiSelectorTerms": [{"id": IMAGE_ID}]}));
    fleet.put([bare, pool("mute", "bare", json!({})), pod("mute", filling(in_pool("mute")))]).await;
    let mute = fleet.until_count(CLAIMS, "pool=mute", 1).await.remove(0);
    fleet.until_condition(CLAIMS, &name(&mute), ("Launched", "True"), "").await;
    fleet.gateway().inject("CreateFleet", Fault::error("ServiceUnavailable"));
    fleet.put([pool_of("late", &["c5.large"], json!({})), pod("late", filling(in_pool("late")))]).await;
    let late = fleet.until_count(CLAIMS, "pool=late", 1).await.remove(0);
    let has_failed =
        |claim: &Value| text_of(&condition(claim, "Launched")["message"]).contains("ServiceUnavailable");
    wait_for("a failed launch", async || fleet.get(CLAIMS, &name(&late)).await, has_failed).await.unwrap();
    controller.kill();
    controller.wait().await.unwrap();
    as_if_karpenters(&fleet).await;
    let user = Onlooker { kubeconfig: read_only_credentials(&fleet).await, fleet: &fleet };

    classes_and_pools(&user).await;
    assert_eq!(fleet.gateway().count("GetProducts"), 0, "none of those answers needs a price");
    pods(&user).await;
    nodes(&user).await;
    what_has_not_gone(&user).await;
    user.is_refused("nodpool tight", "did you mean NodePool?").await;
    user.is_refused("nodepool tigth", "the NodePool tigth does not exist; the nearest name is tight").await;
    user.is_refused("pod late -n kube-system", "but default/late does").await;
    assert_only_read(&fleet);

    let groups = ["", "apps", "policy", "node.k8s.io", "storage.k8s.io", "karpenter.sh", "karpenter.k8s.aws"];
    let patch = json!([{"op": "replace", "path": "/rules/0/apiGroups", "value": groups}]);
    fleet.run(&format!("patch clusterrole onlooker --type=json --patch={patch}")).await;
    let is_noted = |it: &(bool, String)| it.0 && it.1.contains("you may not list capacitybuffers");
    let ask = async || {
        let output = user.run("nodepool tight").await;
        (output.status.success(), output.stderr)
    };
    wait_for("a note", ask, is_noted).await.unwrap();

    fleet.run(r#"patch clusterrole onlooker --type=json --patch=[{"op":"replace","path":"/rules/0/apiGroups","value":["","apps"]}]"#).await;
    let denied = async || user.run("nodepool tight").await.stderr;
    wait_for("a refusal", denied, |error| {
        error.contains("cannot list ec2nodeclasses") && error.contains("forbidden")
    })
    .await
    .unwrap();
}

async fn classes_and_pools(user: &Onlooker<'_>) {
    let fleet = user.fleet;
    fleet
        .install(&[
            ("ec2.services.k8s.aws", "v1alpha1", "subnets"),
            ("ec2.services.k8s.aws", "v1alpha1", "vpcs"),
        ])
        .await;
    let subnet = json!({
        "apiVersion": "ec2.services.k8s.aws/v1alpha1",
        "kind": "Subnet",
        "metadata": {"name": "private"},
        "spec": {"cidrBlock": "10.0.64.0/20", "vpcRef": {"from": {"name": "absent"}}},
    });
    let by_reference = json!({"subnetSelectorTerms": null, "subnetRefs": [{"from": {"name": "private", "namespace": "default"}}]});
    fleet
        .put([
            subnet,
            class("waiting", by_reference),
            pool("waiting", "waiting", json!({})),
            class("misspelt", json!({"role": "no-such-role"})),
            pool("classless", "genral", json!({})),
        ])
        .await;
    user.hears("ec2nc general", "Ready", &["subnet-", "sg-", "ami-"]).await;
    user.hears(
        "EC2NodeClass/misspelt",
        "NodeRoleNotFound",
        &["spec.role no-such-role: IAM has no such role"],
    )
    .await;
    user.hears("nodepools classless", "NodeClassNotReady", &["the nearest name is general"]).await;
    user.hears(
        "nodepool waiting",
        "NodeClassNotReady",
        &["spec.subnetRefs[0]: Subnet default/private", "VPC default/absent"],
    )
    .await;

    // As ACK leaves it.
    let id = fleet.resources("subnet-").await.remove(0);
    let status =
        json!({"status": {"subnetID": id, "conditions": [{"type": "ACK.ResourceSynced", "status": "True"}]}});
    fleet.run(&format!("patch subnet private --subresource=status --type=merge --patch={status}")).await;
    user.hears("ec2nodeclass waiting", "Ready", &[&id]).await;
}

async fn pods(user: &Onlooker<'_>) {
    let gated = json!({"schedulingGates": [{"name": "example.com/quota"}]});
    user.fleet
        .put([
            pod("huge", pod_spec("500", "1Gi", in_pool("tight"))),
            pod("next", filling(in_pool("waiting"))),
            pod("gated", filling(gated)),
            pod("other", filling(merged(in_pool("large"), json!({"schedulerName": "volcano"})))),
        ])
        .await;
    let answer = user.hears("pod huge", "NoNode", &["NodePool classless", "genral", "kube-scheduler"]).await;
    let first_pool = answer.lines().nth(1).unwrap();
    assert!(first_pool.contains("NodePool tight") && first_pool.contains("cpu"), "{answer}");
    user.hears("po/next", "WouldLaunch", &["NodePool waiting: 1 on-demand c5.large at $0.085/h"]).await;
    report_refusals(user.fleet, "next", 120).await;
    user.hears("pod next", "WouldLaunch", &["refusal 119"]).await;
    user.hears("pod late", "NodeOnItsWay", &["NotLaunched", "ServiceUnavailable"]).await;
    user.hears("pod mute", "NodeOnItsWay", &["has not joined the cluster", "gives up on it at"]).await;
    user.hears("pod gated", "SchedulingGated", &["example.com/quota"]).await;
    user.hears("pod other", "NotTried", &["volcano"]).await;
    let refused = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    user.fleet.run(&format!("patch pod other --subresource=status --patch={refused}")).await;
    let roomy = node_of(&user.fleet.list(CLAIMS, "pool=large").await[0]);
    user.hears("pod other", "FitsExistingNode", &[&roomy]).await;
    user.fleet.run("delete pod other").await;
    let running = user.fleet.pod_names("tight").await.pop_first().unwrap();
    user.hears(&format!("pods {running} -n default"), "Bound", &["it runs on the node"]).await;

    let answer: Value = serde_json::from_str(&user.run("pod huge -o json").await.stdout).unwrap();
    assert_eq!(
        [&answer["health"], &answer["reason"], &answer["causes"][0]["subject"]],
        ["bad", "NoNode", "NodePool tight"]
    );
}

/// The newest is listed last, so beyond a page it is not on the first.
async fn report_refusals(fleet: &Fleet, pod: &str, count: usize) {
    let uid = fleet.run(&format!("get pod {pod} --output=jsonpath={{.metadata.uid}}")).await;
    let event = |number: usize| {
        json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{pod}.{number:03}")},
            "regarding": {"kind": "Pod", "namespace": "default", "name": pod, "uid": uid},
            "eventTime": format!("2026-01-01T00:00:00.{number:06}Z"),
            "reportingController": "keelson",
            "reportingInstance": "keelson",
            "type": "Warning",
            "action": "Plan",
            "reason": "FailedScheduling",
            "note": format!("refusal {number}"),
        })
    };
    fleet.put((0..count).map(event)).await;
}

async fn nodes(user: &Onlooker<'_>) {
    let fleet = user.fleet;
    let node =
        async |pool: &str| format!("node {}", node_of(&fleet.list(CLAIMS, &format!("pool={pool}")).await[0]));
    user.hears(&node("tight").await, "ConsolidationOff", &["consolidateAfter: Never"]).await;
    fleet.run("annotate pods --selector=app=pinned karpenter.sh/do-not-disrupt=true").await;
    fleet.run("delete deployment frozen").await;
    fleet
        .put([
            strict_budget("guarded"),
            pool_of("pinned", &["c5.large"], consolidating()),
            pool_of("guarded", &["c5.large"], consolidating()),
            pool_of("frozen", &["c5.large"], merged(consolidating(), json!({"budgets": [{"nodes": "0"}]}))),
            merged(
                pool_of("tight", &["c5.large"], consolidating()),
                json!({"spec": {"limits": {"cpu": "4"}}}),
            ),
            pool_of("large", &["m5.4xlarge", "c5.large"], consolidating()),
            merged(pool_of("late", &["c5.large"], json!({})), json!({"spec": {"limits": {"cpu": "2"}}})),
        ])
        .await;
    user.hears(&node("pinned").await, "DoNotDisrupt", &["the pod default/pinned-"]).await;
    user.hears(&node("guarded").await, "PodDisruptionBudget", &["guarded allows no eviction of the pod"])
        .await;
    user.hears(&node("frozen").await, "Budget", &["no removal for the reason Empty"]).await;
    user.hears(&node("tight").await, "SavingTooSmall", &["it costs $0.085/h, and its pods would cost"]).await;
    user.hears(&node("large").await, "Inherited", &["would save money", "repack-inherited=true"]).await;
    fleet.run("annotate nodepool large keelson.dev/repack-inherited=true").await;
    user.hears(&node("large").await, "WouldGo", &["1 on-demand c5.large at $0.085/h", "saves $0.683/h"])
        .await;
    let system = name(&fleet.list(NODES, "!pool").await[0]);
    user.hears(&format!("no {system}"), "NotManaged", &[]).await;
    user.hears("nodepool tight", "Ready", &["it has 1 node", "cpu 2 of 4"]).await;
    user.hears("nodepool late", "CannotLaunch", &["cpu 2 of 2"]).await;
    report_failed_trial(fleet, "general").await;
    user.hears(&node("large").await, "WouldGo", &["[CreateFleetAuthCheckFailed]", "last reported: denied"])
        .await;
}

async fn what_has_not_gone(user: &Onlooker<'_>) {
    let claim = name(&user.fleet.list(CLAIMS, "pool=guarded").await[0]);
    user.fleet
        .run(&format!("delete --wait=false nodeclaim/{claim} ec2nodeclass/general nodepool/guarded"))
        .await;
    user.hears("nodepool guarded", "Deleting", &[&claim]).await;
    user.hears(&format!("nodeclaim {claim}"), "Deleting", &["its drain waits", "guarded allows no eviction"])
        .await;
    user.hears(
        "ec2nc general",
        "Deleting",
        &["waits for 6 NodeClaims", "guarded allows no eviction", "[InUse]"],
    )
    .await;
}
