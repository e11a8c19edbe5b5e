//! What a restart must keep: the memory that nodes reported, launch templates, and a class's images. And what it
//! must clear away.

use std::collections::BTreeSet;

use keelson_sandbox::{Fault, IMAGE_ID, NODE_ROLE, Options, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;
use crate::harness::KEELSON;

const CONFIG_MAPS: Kind = ("", "v1", "configmaps");

/// The sandbox's nodes report 94% of their memory. A c5.large then has room for 3176Mi, and an m5.large for 7026Mi.
#[tokio::test]
async fn real_memory_templates_and_images_outlast_their_nodes_and_a_restart() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let types =
        || pool("default", "general", of_types(&["c5.large", "m5.large", "r5.large"], &["on-demand"]));
    let hopeful = "--vm-memory-overhead-percent=0.01";
    let controller = fleet.controller_with(&[hopeful]);
    fleet.put([class("general", json!({})), types()]).await;
    assert_eq!(launched_for(&fleet, "3300Mi").await.0, ["c5.large", "m5.large"]);
    let key = format!("m5.large_{IMAGE_ID}");
    let stored = async || text_of(&fleet.get(CONFIG_MAPS, "keelson-node-capacity").await["data"][&key]);
    wait_for("the stored figure", stored, |figure| figure.starts_with("7700Mi 20")).await.unwrap();

    // The small type is not tried again, though SSM is out and the estimate says that it would do.
    controller.kill();
    controller.wait().await.unwrap();
    fleet.gateway().reset_calls();
    fleet.gateway().inject("GetParameter", Fault::error("ServiceUnavailable"));
    let controller = fleet.controller_with(&[hopeful]);
    assert_eq!(launched_for(&fleet, "3300Mi").await.0, ["m5.large"]);
    let images =
        fleet.until_condition(CLASSES, "general", ("AMIsReady", "True"), "ssm:GetParameter failed").await;
    assert_eq!(images["reason"], "Stale");
    assert_eq!(
        ["DryRunRunInstances", "CreateLaunchTemplate"].map(|action| fleet.gateway().count(action)),
        [1, 0]
    );

    // The larger type is packed to its real size, whatever the estimate.
    controller.kill();
    controller.wait().await.unwrap();
    fleet.gateway().clear_faults();
    let table = format!("--price-table={}", renewed_prices(&fleet).await);
    fleet.gateway().reset_calls();
    let controller = fleet.controller_with(&[
        "--vm-memory-overhead-percent=0.2",
        "--isolated-vpc",
        "--disable-dry-run",
        &table,
    ]);
    let (launched, claim) = launched_for(&fleet, "7026Mi").await;
    assert_eq!((launched, price(&claim)), (vec!["m5.large".to_owned()], 0.107));
    assert_eq!(["DryRunRunInstances", "GetProducts"].map(|action| fleet.gateway().count(action)), [0, 0]);

    controller.kill();
    controller.wait().await.unwrap();
    what_earlier_runs_left_is_reused_or_collected(&fleet).await;
}

/// Makes a profile as Karpenter does for the class `general`, and returns its ARN.
async fn karpenters_profile(fleet: &Fleet, name: &str, path: &str) -> String {
    let tags = [
        ("kubernetes.io/cluster/sandbox", "owned"),
        ("eks:eks-cluster-name", "sandbox"),
        ("karpenter.k8s.aws/ec2nodeclass", "general"),
        ("topology.kubernetes.io/region", fleet.region()),
    ];
    let keys = [1, 2, 3, 4].map(|number| ["Key", "Value"].map(|it| format!("Tags.member.{number}.{it}")));
    let tags = keys.iter().zip(tags).flat_map(|([k, v], (key, value))| [(&**k, key), (&**v, value)]);
    let named = ("InstanceProfileName", name);
    let request: Vec<_> = tags.chain([named, ("Path", path)]).collect();
    let reply = fleet.gateway().iam("CreateInstanceProfile", &request).await.unwrap();
    fleet.gateway().iam("AddRoleToInstanceProfile", &[named, ("RoleName", NODE_ROLE)]).await.unwrap();
    reply.text("CreateInstanceProfileResult/InstanceProfile/Arn").to_owned()
}

async fn what_earlier_runs_left_is_reused_or_collected(fleet: &Fleet) {
    let (gateway, former) = (fleet.gateway(), "/karpenter/us-east-1/sandbox/former-uid/");
    let own = fleet.resources("arn:").await;
    let recorded = karpenters_profile(fleet, "sandbox_1", "/").await;
    let busy = karpenters_profile(fleet, "sandbox_2", former).await;
    karpenters_profile(fleet, "sandbox_3", "/").await;
    karpenters_profile(fleet, "sandbox_4", former).await;
    let by_hand = [
        ("ImageId", IMAGE_ID),
        ("MinCount", "1"),
        ("MaxCount", "1"),
        ("IamInstanceProfile.Name", "sandbox_2"),
    ];
    gateway.ec2("RunInstances", &by_hand).await.unwrap();
    let foreign = [("LaunchTemplateName", "foreign"), ("LaunchTemplateData.ImageId", IMAGE_ID)];
    let foreign = gateway.ec2("CreateLaunchTemplate", &foreign).await.unwrap();
    let status = json!({"status": {"instanceProfile": "sandbox_1"}});
    fleet
        .run(&format!("patch ec2nodeclass general --subresource=status --type=merge --patch={status}"))
        .await;
    let until = async |prefix: &str, mut left: Vec<String>| {
        left.sort();
        wait_for(&format!("only {left:?}"), async || fleet.resources(prefix).await, |all| *all == left)
            .await
            .unwrap();
    };

    assert!(fleet.resources("lt-").await.len() > 1);
    let _controller = fleet.controller_with(&["--unused-template-lifetime=5s", "--disable-dry-run"]);
    until("arn:", [own, vec![recorded, busy.clone()]].concat()).await;
    let foreign = vec![foreign.text("launchTemplate/launchTemplateId").to_owned()];
    until("lt-", foreign.clone()).await;
    let claim = launched_for(fleet, "1Gi").await.1;
    assert_eq!(annotation(&claim, "karpenter.k8s.aws/instance-profile-name"), "sandbox_1");
    until("lt-", foreign).await;
    fleet.run("delete ec2nodeclass general").await;
    assert_eq!(fleet.resources("arn:").await, [busy]);
}

/// The types that were launched until a pod of this size ran, and its claim. No node is left afterwards.
async fn launched_for(fleet: &Fleet, memory: &str) -> (Vec<String>, Value) {
    let ever = async || {
        let reply = fleet.gateway().ec2("DescribeInstances", &[]).await.unwrap();
        let all = reply.all("reservationSet/item/instancesSet/item").into_iter();
        BTreeSet::from_iter(all.map(|it| ["instanceType", "instanceId"].map(|name| it.text(name).to_owned())))
    };
    let before = ever().await;
    fleet.put([pod("sized", pod_spec("100m", memory, json!({})))]).await;
    let claim = fleet.running("sized", 1).await.remove(0);
    fleet.run("delete pod sized").await;
    fleet.run("delete nodeclaims --all").await;
    (ever().await.difference(&before).map(|[instance_type, _]| instance_type.clone()).collect(), claim)
}

/// Returns the path of what `keelson prices` printed.
async fn renewed_prices(fleet: &Fleet) -> String {
    let denied = fleet.command(KEELSON).arg("prices").output().await.unwrap();
    assert!(
        denied.stdout.is_empty() && denied.stderr.starts_with("error: pricing:GetProducts is not permitted"),
        "{}",
        denied.stderr
    );

    let per_unit = json!({"USD": "0.1070000000", "CNY": "0.6780000000"});
    let terms = json!({"OnDemand": {"a": {"priceDimensions": {"b": {"pricePerUnit": per_unit}}}}});
    let product = json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms});
    let of = async |region| {
        fleet.command(KEELSON).args(["prices", "--aws-region", region]).output().await.unwrap()
    };
    fleet.gateway().inject("GetProducts", Fault::error("UnrecognizedClientException"));
    for (region, said) in
        [("us-gov-west-1", "credentials of a commercial account"), ("us-iso-east-1", "no price list")]
    {
        let refused = of(region).await;
        assert!(refused.stdout.is_empty() && refused.stderr.contains(said), "{}", refused.stderr);
    }
    fleet.gateway().clear_faults();
    fleet.gateway().inject(
        "GetProducts",
        Fault::Reply { body: json!({"PriceList": [product.to_string()]}).to_string() },
    );
    for (region, price) in [("us-gov-west-1", "0.107"), ("cn-north-1", "0.678")] {
        assert_eq!(of(region).await.stdout.trim(), format!("name,usd_per_hour\nm5.large,{price}"));
        let asked = fleet.gateway().calls_of("GetProducts").pop().unwrap().parameters;
        assert!(asked.values().any(|value| value.contains(region)), "{asked:?}");
    }
    let table = fleet.command(KEELSON).arg("prices").run().await.unwrap();
    assert_eq!(table.lines().skip(1).collect::<Vec<_>>(), ["m5.large,amd64,2,8192,3,10,,0,0.107"]);
    let path = fleet.directory().join("prices.csv");
    std::fs::write(&path, table).unwrap();
    path.display().to_string()
}
