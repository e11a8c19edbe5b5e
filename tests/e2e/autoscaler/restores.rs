//! Claims that come back from a backup, that name an instance of others, or that are all deleted at once.

use keelson_sandbox::{IMAGE_ID, Options, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;
use crate::harness::as_restored;

async fn with_nodes(count: u32, flags: &[&str]) -> (Fleet, keelson_sandbox::Process, Vec<Value>) {
    let fleet = Fleet::start(Options::default()).await;
    fleet.install_karpenter_crds().await;
    fleet.discoverable_network().await;
    let controller = fleet.controller_with(flags);
    let graceful = json!({"template": {"spec": {"terminationGracePeriod": "1h"}}});
    let web = deployment("web", count, filling(alone("web")));
    fleet.put([class("main", json!({})), pool("main", "main", graceful), web]).await;
    let claims = fleet.running("web", count as usize).await;
    (fleet, controller, claims)
}

async fn launch_with_tags(fleet: &Fleet, cluster: &str, launch_id: &str) -> String {
    let request = [("ImageId", IMAGE_ID), ("InstanceType", "m5.large"), ("MinCount", "1"), ("MaxCount", "1")];
    let id = fleet
        .gateway()
        .ec2("RunInstances", &request)
        .await
        .unwrap()
        .text("instancesSet/item/instanceId")
        .to_owned();
    let owned = format!("kubernetes.io/cluster/{cluster}");
    for (key, value) in
        [(&*owned, "owned"), ("karpenter.sh/nodepool", "main"), ("keelson.dev/launch-id", launch_id)]
    {
        let tag = [("ResourceId.1", &*id), ("Tag.1.Key", key), ("Tag.1.Value", value)];
        fleet.gateway().ec2("CreateTags", &tag).await.unwrap();
    }
    id
}

#[tokio::test]
async fn a_restored_claim_keeps_its_node_and_no_claim_ends_an_instance_of_another_cluster() {
    let (fleet, controller, claims) = with_nodes(1, &[]).await;
    let (own, pods) = (name(&claims[0]), fleet.list(PODS, "").await);
    controller.kill();
    fleet
        .run(&format!(r#"patch nodeclaim {own} --type=merge -p={{"metadata":{{"finalizers":null}}}}"#))
        .await;
    fleet.run(&format!("delete nodeclaim {own}")).await;
    let restored = |name: &str, instance: &str| {
        let metadata = json!({"name": name, "annotations": {"keelson.dev/instance-id": instance}});
        merged(as_restored(claims[0].clone()), json!({"metadata": metadata}))
    };
    let (others, namesakes) =
        (launch_with_tags(&fleet, "other", "a").await, launch_with_tags(&fleet, "sandbox", "a_0").await);
    fleet
        .put([
            restored(&own, &instance_id(&claims[0])),
            restored("other", &others),
            restored("namesake", &namesakes),
        ])
        .await;
    // This one has its status back too, so it passes for launched.
    fleet.put([restored("launched", &others)]).await;
    let mut status = claims[0]["status"].clone();
    (status["providerID"], status["nodeName"]) =
        (json!(format!("aws:///us-east-1a/{others}")), json!("elsewhere"));
    let patch = json!({"status": status}).to_string();
    fleet
        .kubectl(["patch", "nodeclaim", "launched", "--subresource=status", "--type=merge", "-p", &patch])
        .run()
        .await
        .unwrap();
    let instances = fleet.resources("i-").await;
    fleet.gateway().reset_calls();

    let _controller = fleet.controller();
    for (claim, why) in
        [("other", "lacks the tags"), ("launched", "lacks the tags"), ("namesake", "also named sandbox")]
    {
        fleet.until_event(claim, "InstanceNotOwned", why).await;
    }
    assert_eq!(name(&fleet.until_count(CLAIMS, "", 1).await[0]), own);
    assert_eq!(instance_id(&fleet.running("web", 1).await[0]), instance_id(&claims[0]));
    assert_eq!(name(&fleet.list(PODS, "").await[0]), name(&pods[0]));
    assert_eq!((fleet.resources("i-").await, fleet.launch_sizes()), (instances, Vec::new()));
}

#[tokio::test]
async fn deleting_a_pool_of_too_many_nodes_drains_the_rest_only_once_a_person_allows_it() {
    let (fleet, _controller, _) = with_nodes(3, &["--max-deletions=1"]).await;
    fleet.run("delete nodepool main").await;
    let held = async || {
        let mut claims = fleet.list(CLAIMS, "").await;
        claims.retain(|claim| condition(claim, "Drained")["reason"] == "TooManyDeletions");
        claims
    };
    let held = wait_for("claims to be held", held, |claims| claims.len() >= 2).await.unwrap();
    let pods = fleet.list(PODS, "").await;
    for claim in &held {
        let node = &claim["status"]["nodeName"];
        assert!(pods.iter().any(|pod| pod["spec"]["nodeName"] == *node));
        assert!(fleet.get(NODES, &text_of(node)).await["spec"]["taints"].is_null());
        assert_eq!(annotation(claim, "karpenter.sh/nodeclaim-termination-timestamp"), "");
    }
    let message = text_of(&condition(&held[0], "Drained")["message"]);
    fleet.command("sh").args(["-c", message.split_once("run: ").unwrap().1]).run().await.unwrap();
    fleet.until_count(CLAIMS, "", 0).await;
    assert_eq!(fleet.resources("i-").await, [""; 0]);
}
