//! A pod that gets no node is told the true reason, and mending that is enough.

use futures::future::join_all;
use keelson_sandbox::{Fault, IMAGE_ID, NODE_ROLE, Options};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

const NOT_READY: (&str, &str) = ("Ready", "False");

#[tokio::test]
async fn every_cause_reaches_the_pod_and_nothing_is_launched_in_a_loop() {
    let fleet = Fleet::start(Options::default()).await;
    let (network, ()) = tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let _controller = fleet.controller();

    typos_are_quoted_beside_what_exists(&fleet).await;
    what_is_not_implemented_is_named(&fleet).await;
    a_denied_lookup_fails_alone_and_its_class_can_be_deleted(&fleet).await;
    a_denied_launch_is_named_and_retried(&fleet).await;
    launching_stops_for_a_pod_that_the_scheduler_never_places(&fleet).await;

    fleet.run("delete nodepools,ec2nodeclasses --all").await;
    assert_eq!(fleet.resources("").await, network);
}

async fn typos_are_quoted_beside_what_exists(fleet: &Fleet) {
    let typo = json!({"subnetSelectorTerms": [{"tags": {DISCOVERY: "sandbo"}}]});
    fleet
        .put([class("general", typo), pool("default", "genral", json!({})), pod("first", filling(json!({})))])
        .await;
    fleet
        .until_event(
            "first",
            "FailedScheduling",
            "its EC2NodeClass genral does not exist; the nearest name is general",
        )
        .await;

    fleet.put([pool("default", "general", json!({}))]).await;
    assert_eq!(
        fleet.until_event("first", "FailedScheduling", "no subnet").await,
        "no node for this pod: NodePool default: its EC2NodeClass general is not ready: no subnet has the tag \
         karpenter.sh/discovery=sandbo in us-east-1; 1 subnet has karpenter.sh/discovery=sandbox"
    );
    assert_eq!(
        fleet.until_condition(POOLS, "default", NOT_READY, "no subnet").await["reason"],
        "SubnetsNotFound"
    );
    fleet.until_condition(CLASSES, "general", ("SecurityGroupsReady", "True"), "").await;

    fleet.put([class("general", json!({}))]).await;
    fleet.running("first", 1).await;
}

async fn what_is_not_implemented_is_named(fleet: &Fleet) {
    let claiming = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    // The scheduler does not look at a pod until its claim exists.
    let devices = json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]});
    let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "gpu"}, "spec": {"devices": devices}});
    fleet.put([claim]).await;
    fleet.put([pod("claiming", filling(claiming)), pod("huge", pod_spec("999", "1Gi", json!({})))]).await;
    fleet.until_condition(POOLS, "default", ("FullySupported", "True"), "").await;
    fleet.until_event("claiming", "FailedScheduling", "spec.resourceClaims is not supported").await;
    fleet.until_event("huge", "FailedScheduling", "the pod needs cpu 999").await;
    assert_eq!(fleet.ever_launched().await, 1);
    fleet.run("delete pod/claiming pod/huge").await;
}

async fn a_denied_lookup_fails_alone_and_its_class_can_be_deleted(fleet: &Fleet) {
    for action in ["DescribeImages", "DescribeLaunchTemplates"] {
        fleet.gateway().inject(action, Fault::error("UnauthorizedOperation"));
    }
    fleet.put([class("denied", json!({"role": "Missing"}))]).await;
    let images = fleet
        .until_condition(CLASSES, "denied", ("AMIsReady", "False"), "ec2:DescribeImages is not permitted")
        .await;
    assert_eq!(images["reason"], "NotPermitted");
    fleet.until_condition(CLASSES, "denied", ("InstanceProfileReady", "False"), "spec.role Missing").await;
    fleet.until_condition(CLASSES, "denied", ("SubnetsReady", "True"), "").await;
    fleet.run("delete ec2nodeclass denied").await;
    fleet.gateway().clear_faults();
}

async fn a_denied_launch_is_named_and_retried(fleet: &Fleet) {
    fleet.gateway().inject("CreateFleet", Fault::error("UnauthorizedOperation"));
    fleet.put([pod("denied", filling(json!({})))]).await;
    fleet.until_event("denied", "FailedScheduling", "ec2:CreateFleet is not permitted").await;
    fleet.gateway().clear_faults();
    fleet.running("denied", 1).await;
}

/// No scheduler of that name runs, so to the autoscaler the pod has a constraint that it cannot see.
async fn launching_stops_for_a_pod_that_the_scheduler_never_places(fleet: &Fleet) {
    let before = fleet.ever_launched().await;
    fleet.put([pod("unplaced", filling(json!({"schedulerName": "absent"})))]).await;
    let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "a-secret-rule"});
    let status = json!({"status": {"conditions": [verdict]}});
    fleet.run(&format!("patch pod unplaced --subresource=status --patch={status}")).await;
    keelson_sandbox::wait_for(
        "a second node",
        async || fleet.ever_launched().await,
        |count| *count == before + 2,
    )
    .await
    .unwrap();
    let note = fleet.until_event("unplaced", "FailedScheduling", "launching has stopped").await;
    assert!(note.ends_with("The scheduler says: a-secret-rule"), "{note}");
    fleet.until_count(CLAIMS, "", 2).await;
    assert_eq!(fleet.ever_launched().await, before + 2);
}

/// A way for a call to fail: a name, the fault, the class's reason, and what a message says after the action.
type Way = (&'static str, fn() -> Fault, &'static str, &'static str);

const WAYS: [Way; 3] = [
    ("denied", || Fault::error("AccessDenied"), "NotPermitted", "is not permitted"),
    ("throttled", || Fault::error("RequestLimitExceeded"), "Throttled", "was throttled"),
    ("hung", || Fault::Hang, "TimedOut", "timed out at http://127.0.0.1:"),
];

/// A class with a pool and a pod of its name, and what is wrong with it.
struct Case {
    name: String,
    class: Value,
    condition: &'static str,
    reason: String,
    message: String,
}

fn case(name: &str, class: Value, condition: &'static str, reason: &str, message: &str) -> Case {
    Case { name: name.to_owned(), class, condition, reason: reason.to_owned(), message: message.to_owned() }
}

#[tokio::test]
async fn each_dependency_of_a_class_fails_alone_in_each_way_and_mending_it_is_enough() {
    let fleet = Fleet::start(Options::default()).await;
    let (network, ()) = tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    fleet
        .gateway()
        .ec2("CreatePlacementGroup", &[("GroupName", "racks"), ("Strategy", "cluster")])
        .await
        .unwrap();
    what_all_classes_share_is_named(&fleet).await;
    let _controller = fleet.controller();
    what_is_missing_is_named_beside_what_exists(&fleet, &network[1]).await;
    for way in WAYS {
        calls_fail(&fleet, way).await;
    }
    fleet.run("delete nodepools,ec2nodeclasses --all").await;
    let mut left = fleet.resources("").await;
    left.retain(|id| !network.contains(id) && !id.starts_with("pg-") && !id.ends_with("/by-hand"));
    assert_eq!(left, [""; 0]);
}

async fn put_cases(fleet: &Fleet, cases: &[Case]) {
    let objects = |it: &Case| {
        [
            class(&it.name, it.class.clone()),
            pool(&it.name, &it.name, of_types(&["c5.large"], &["on-demand"])),
            pod(&it.name, filling(in_pool(&it.name))),
        ]
    };
    fleet.put(cases.iter().flat_map(objects)).await;
}

/// The pod's Event starts with its own pool and has the cause, and no other lookup is blamed.
async fn assert_named(fleet: &Fleet, Case { name, condition: type_, reason, message, .. }: &Case) {
    let failed = fleet.until_condition(CLASSES, name, (type_, "False"), message).await;
    assert_eq!(failed["reason"], *reason, "{name}");
    let cause = text_of(&failed["message"]);
    let expected =
        format!("no node for this pod: NodePool {name}: its EC2NodeClass {name} is not ready: {cause}");
    let ready = fleet.until_condition(CLASSES, name, NOT_READY, message).await;
    fleet.until_event(name, "FailedScheduling", &expected).await;
    let is_alone = async || condition(&fleet.get(CLASSES, name).await, "Ready")["message"] == *cause;
    assert!(keelson_sandbox::wait_for(name, is_alone, |it| *it).await.is_ok(), "{ready}");
}

/// Waits for their pods to run, and then removes them, so that the next cases are not slowed.
async fn assert_mended(fleet: &Fleet, cases: &[Case]) {
    for case in cases {
        fleet.running(&case.name, 1).await;
    }
    fleet.run("delete pods,nodepools,ec2nodeclasses --all --wait=false").await;
    fleet.until_count(CLASSES, "", 0).await;
}

/// Instance types are listed once, so this has a controller of its own.
async fn what_all_classes_share_is_named(fleet: &Fleet) {
    let controller = fleet.controller_with(&["--http-client-timeout=4s"]);
    let cases = [case("first", json!({}), "", "", "")];
    let no_types = Fault::Reply { body: "<DescribeInstanceTypeOfferingsResponse/>".to_owned() };
    let missing = [
        (Fault::error("ResourceNotFoundException"), "was refused: ResourceNotFound".to_owned()),
        (no_types, "EC2 offers no type in us-east-1".to_owned()),
    ];
    let failing = WAYS.map(|(_, fault, _, words)| {
        ["eks:DescribeCluster", "ec2:DescribeInstanceTypeOfferings"]
            .map(|action| (fault(), format!("{action} {words}")))
    });
    for [(cluster, first), (types, second)] in failing.into_iter().chain([missing]) {
        fleet.gateway().clear_faults();
        fleet.gateway().inject("DescribeCluster", cluster);
        fleet.gateway().inject("DescribeInstanceTypeOfferings", types);
        put_cases(fleet, &cases).await;
        fleet.until_event("first", "FailedScheduling", &first).await;
        fleet.until_event("first", "FailedScheduling", &second).await;
        // However broken it is, a class can be deleted.
        fleet.run("delete ec2nodeclass first").await;
    }
    put_cases(fleet, &cases).await;
    fleet.until_condition(CLASSES, "first", NOT_READY, "EC2 offers no type").await;
    fleet.gateway().clear_faults();
    assert_mended(fleet, &cases).await;
    controller.terminate().await.unwrap();
}

async fn what_is_missing_is_named_beside_what_exists(fleet: &Fleet, subnet: &str) {
    fleet.gateway().iam("CreateInstanceProfile", &[("InstanceProfileName", "by-hand")]).await.unwrap();
    let role = [("InstanceProfileName", "by-hand"), ("RoleName", NODE_ROLE)];
    fleet.gateway().iam("AddRoleToInstanceProfile", &role).await.unwrap();
    let images = fleet.gateway().ec2("DescribeImages", &[("ImageId.1", IMAGE_ID)]).await.unwrap();
    let image = images.text("imagesSet/item/name");
    let short = |text: &str| text[..text.len() - 1].to_owned();
    let by_name =
        json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"name": short(image), "owner": "602401143452"}]});
    let unknown = "/aws/service/none";
    let by_parameter = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"ssmParameter": unknown}]});
    let (amis, profile, valid) = ("AMIsReady", "InstanceProfileReady", "ValidationSucceeded");
    let far_card = json!(
        [0, 99].map(|card| json!({"networkCardIndex": card, "deviceIndex": 0, "interfaceType": "interface"}))
    );
    #[rustfmt::skip]
    let cases = [
        case("subnet", json!({"subnetSelectorTerms": [{"id": short(subnet)}]}), "SubnetsReady", "SubnetsNotFound", &format!("; 1 subnet has the ID {subnet}")),
        case("group", json!({"securityGroupSelectorTerms": [{"name": "ndoes"}]}), "SecurityGroupsReady", "SecurityGroupsNotFound", "no security group has the name ndoes in us-east-1; 1 security group has the name nodes"),
        case("image", by_name, amis, "AMINotFound", &format!("; 1 usable image has the name {image}")),
        case("alias", json!({"amiSelectorTerms": [{"alias": "al2023@v20250101"}]}), amis, "AMINotFound", &format!("; the latest is {image}")),
        case("parameter", by_parameter, amis, "AMINotFound", unknown),
        case("role", json!({"role": short(NODE_ROLE)}), profile, "NodeRoleNotFound", "IAM has no such role; the nearest is KeelsonNodeRole"),
        case("profile", json!({"role": null, "instanceProfile": "by-hnad"}), profile, "InstanceProfileNotFound", "IAM has no profile by-hnad; the nearest is by-hand"),
        case("placement", json!({"placementGroupSelector": {"name": "rack"}}), "PlacementGroupReady", "PlacementGroupNotFound", "1 placement group has the name racks"),
        case("kubelet", json!({"kubelet": {"maxpods": 5}}), valid, "InvalidSpec", "spec.kubelet.maxpods: keelson knows no such field; the nearest is maxPods"),
        case("cards", json!({"networkInterfaces": far_card}), valid, "NoCompatibleInstanceTypes", "offers only types that support spec.networkInterfaces"),
    ];
    put_cases(fleet, &cases).await;
    join_all(cases.iter().map(|case| assert_named(fleet, case))).await;
    a_missing_profile_stays_missing_while_iam_hangs(fleet).await;
    fleet.put(cases.iter().map(|case| class(&case.name, json!({})))).await;
    assert_mended(fleet, &cases).await;
}

/// One that IAM has never spoken of is used, and said to be unchecked.
async fn a_missing_profile_stays_missing_while_iam_hangs(fleet: &Fleet) {
    let asked = || {
        let calls = fleet.gateway().calls_of("GetInstanceProfile");
        calls.iter().filter(|call| call.parameters["InstanceProfileName"] == "by-hnad").count()
    };
    fleet.gateway().inject_mentioning("GetInstanceProfile", "by-h", Fault::Hang);
    let before = asked();
    keelson_sandbox::wait_for("another try", async || asked(), |count| *count > before).await.unwrap();
    fleet.put([class("unchecked", json!({"role": null, "instanceProfile": "by-hand"}))]).await;
    let unchecked =
        fleet.until_condition(CLASSES, "unchecked", ("InstanceProfileReady", "True"), "no answer").await;
    assert_eq!(unchecked["reason"], "Unverified");
    assert_eq!(condition(&fleet.get(CLASSES, "profile").await, "InstanceProfileReady")["status"], "False");
    fleet.gateway().clear_faults();
}

/// Each class puts its name into the call that fails for it, or is the only one to make that call.
async fn calls_fail(fleet: &Fleet, (way, fault, reason, words): Way) {
    let marked = |name: &str| json!([{"tags": {DISCOVERY: "sandbox"}}, {"tags": {"case": name}}]);
    let images = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": IMAGE_ID}, {"name": "images"}]});
    #[rustfmt::skip]
    let lookups = [
        ("subnets", "ec2:DescribeSubnets", "subnets", json!({"subnetSelectorTerms": marked("subnets")}), "SubnetsReady"),
        ("groups", "ec2:DescribeSecurityGroups", "groups", json!({"securityGroupSelectorTerms": marked("groups")}), "SecurityGroupsReady"),
        ("images", "ec2:DescribeImages", "images", images, "AMIsReady"),
        ("alias", "ssm:GetParameter", "bottlerocket", json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}), "AMIsReady"),
        ("role", "iam:CreateInstanceProfile", "role-", json!({}), "InstanceProfileReady"),
        ("placement", "ec2:DescribePlacementGroups", "", json!({"placementGroupSelector": {"name": "racks"}}), "PlacementGroupReady"),
        ("reserved", "ec2:DescribeCapacityReservations", "", json!({"capacityReservationSelectorTerms": [{"id": "cr-0"}]}), "CapacityReservationsReady"),
    ];
    let mut cases = Vec::new();
    for (name, action, mention, class, condition) in lookups {
        fleet.gateway().inject_mentioning(&action[4..], mention, fault());
        cases.push(case(&format!("{name}-{way}"), class, condition, reason, &format!("{action} {words}")));
    }
    // Only a denial of a dry run keeps a class from launching.
    let tried = ["CreateLaunchTemplate", "CreateFleet", "RunInstances"];
    for action in tried.into_iter().filter(|_| way == "denied") {
        let name = action.to_lowercase();
        fleet.gateway().inject_mentioning(&format!("DryRun{action}"), &name, fault());
        let (reason, message) = (format!("{action}AuthCheckFailed"), format!("ec2:{action} {words}"));
        cases.push(case(&name, json!({}), "ValidationSucceeded", &reason, &message));
    }
    put_cases(fleet, &cases).await;
    if way != "denied" {
        fleet.gateway().inject_mentioning("DryRunCreateFleet", "unverified", fault());
        put_cases(fleet, &[case("unverified", json!({}), "", "", "")]).await;
        fleet.running("unverified", 1).await;
        fleet.until_condition(CLASSES, "unverified", ("ValidationSucceeded", "True"), "proved nothing").await;
    }
    join_all(cases.iter().map(|case| assert_named(fleet, case))).await;
    let alias = fleet.get(CLASSES, &format!("alias-{way}")).await;
    let message = text_of(&condition(&alias, "AMIsReady")["message"]);
    assert!(
        message.starts_with("the image alias bottlerocket@latest: the parameter /aws/service/bottlerocket/"),
        "{message}"
    );
    fleet.gateway().clear_faults();
    assert_mended(fleet, &cases).await;
}
