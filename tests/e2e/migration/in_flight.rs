//! Work that one controller has begun when the other takes over.

use keelson_sandbox::Fault;

use super::*;

#[tokio::test]
async fn karpenters_launch_and_drain_are_finished_and_its_consolidation_is_called_off() {
    let fleet = &Fleet::with_class().await;
    let controller = fleet.controller();
    let pools = ["draining", "marked"];
    fleet
        .put(
            pools.iter().flat_map(|pool| [pool_of(pool, &["c5.large"], json!({})), app(pool, 1, "1", "1Gi")]),
        )
        .await;
    let (draining, marked) = tokio::join!(fleet.running("draining", 1), fleet.running("marked", 1));
    controller.terminate().await.unwrap();
    fleet.leave_as_karpenter_does().await;

    fleet.run(&format!("delete nodeclaim {} --wait=false", name(&draining[0]))).await;
    for claim in [&draining[0], &marked[0]] {
        fleet
            .run(&format!("taint node {} {DISRUPTED}:NoSchedule", text_of(&claim["status"]["nodeName"])))
            .await;
    }
    // The draining node's replacement: EC2 has launched it, and its claim has not been told.
    let hashes = json!({"karpenter.sh/nodepool-hash": "1", "karpenter.sh/nodepool-hash-version": "v3"});
    let labels = json!({"karpenter.sh/nodepool": "draining", "pool": "draining"});
    let metadata = json!({"name": "late", "labels": labels, "annotations": hashes, "finalizers": ["karpenter.sh/termination"]});
    fleet.put([json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": draining[0]["spec"]})]).await;
    let mut calls = fleet.gateway().calls_of("CreateFleet").into_iter().filter(|call| call.write);
    let mut launch =
        calls.rfind(|call| call.parameters.values().any(|value| value == "draining")).unwrap().parameters;
    launch.remove("ClientToken");
    launch
        .values_mut()
        .filter(|key| *key == "keelson.dev/launch-id")
        .for_each(|key| *key = "other".to_owned());
    let launch: Vec<_> = launch.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let reply = fleet.gateway().ec2("CreateFleet", &launch).await.unwrap();
    let instance = reply.text("fleetInstanceSet/item/instanceIds/item");

    let _controller = fleet.controller();
    let (claims, _) = fleet.until_pool("draining", |claims| claims.iter().map(name).eq(["late"])).await;
    assert_eq!(instance_id(&claims[0]), instance);
    fleet.running("draining", 1).await;
    fleet.until_tainted("marked", DISRUPTED, 0).await;
    assert_eq!(name(&fleet.running("marked", 1).await[0]), name(&marked[0]));
    assert_eq!((fleet.ever_launched().await, fleet.evictions().await), (3, 1));
}

#[tokio::test]
async fn nothing_is_handed_back_while_a_create_or_a_launch_is_in_doubt() {
    let fleet = &Fleet::start(Options::default()).await;
    fleet.discoverable_network().await;
    fleet.install_crds([CRDS]).await.unwrap();
    let controller = fleet.controller();
    fleet.put([class("general", json!({})), pool_of("web", &["c5.large"], json!({}))]).await;
    fleet.until_condition(POOLS, "web", ("Ready", "True"), "").await;
    for action in ["CreateVpc", "CreateFleet"] {
        fleet.gateway().inject(action, Fault::error("InternalError"));
    }
    fleet.gateway().reset_calls();
    fleet.put([vpc("late", "10.1.0.0/16"), app("web", 1, "1", "1Gi")]).await;
    let have_failed = |writes: &Vec<String>| {
        ["CreateVpc", "CreateFleet"].iter().all(|it| writes.iter().any(|write| write == it))
    };
    wait_for("both calls", async || fleet.writes(), have_failed).await.unwrap();
    controller.kill();
    controller.wait().await.unwrap();

    let hand_back = async |flags: &[&str]| {
        let output = fleet
            .command(KEELSON)
            .args(["hand-back", "--cluster-name=sandbox"])
            .args(flags)
            .output()
            .await
            .unwrap();
        let finalizers = fleet.get(POOLS, "web").await["metadata"]["finalizers"].clone();
        (output.status.success(), output.stdout + &output.stderr, finalizers.is_array())
    };
    for (flags, succeeds, is_untouched) in
        [(&[][..], false, true), (&["--dry-run"], true, true), (&["--force"], false, false)]
    {
        let (succeeded, said, has_finalizer) = hand_back(flags).await;
        assert!(
            ["VPC default/late: its resource is being created", "its launch is under way"]
                .iter()
                .all(|it| said.contains(it)),
            "{said}"
        );
        assert_eq!((succeeded, has_finalizer), (succeeds, is_untouched), "{flags:?}: {said}");
    }
}
