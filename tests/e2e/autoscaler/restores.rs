//! Claims that come back from a backup, that name an instance of others, or that are all deleted at once.

use std::time::Duration;

use keelson_sandbox::{Options, wait_for, wait_for_within};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;
use crate::harness::as_restored;

const TWO_COLLECTIONS: Duration = Duration::from_secs(200);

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
    let owned = format!("kubernetes.io/cluster/{cluster}");
    fleet
        .run_instance(&[
            (&owned, "owned"),
            ("karpenter.sh/nodepool", "main"),
            ("keelson.dev/launch-id", launch_id),
        ])
        .await
}

#[tokio::test]
async fn too_many_leaks_at_once_are_all_spared_until_a_person_allows_it() {
    let fleet = Fleet::start(Options::api_only()).await;
    let leaks = [fleet.leaked_instance().await, fleet.leaked_instance().await];
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    fleet.put([class("main", json!({}))]).await;
    let controller = fleet.controller_with(&["--max-deletions=1"]);
    let waiting = "cannot collect leaked instances: more than 1 deletions";
    let log = wait_for_within(
        TWO_COLLECTIONS,
        "the breaker",
        async || controller.log(),
        |log| log.contains(waiting),
    );
    let line = log.await.unwrap().lines().find(|line| line.contains(waiting)).unwrap().to_owned();
    assert_eq!(fleet.resources("i-").await.len(), leaks.len());

    let message = text_of(&serde_json::from_str::<Value>(&line).unwrap()["message"]);
    fleet.command("sh").args(["-c", message.split_once("run: ").unwrap().1]).run().await.unwrap();
    wait_for_within(TWO_COLLECTIONS, "the leaks to go", async || fleet.resources("i-").await, Vec::is_empty)
        .await
        .unwrap();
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
