//! What the autoscaler needs. It may change only what carries its cluster's tags.

use keelson_api::karpenter::names::tag;

use super::document::Grant;
use super::needs::Needs;
use super::place::Place;

const LAUNCH: [&str; 2] = ["ec2:CreateFleet", "ec2:RunInstances"];
/// A fleet launches in its caller's name, which is why RunInstances is among them.
const CREATES: [&str; 3] = ["CreateFleet", "CreateLaunchTemplate", "RunInstances"];
const CREATED: [&str; 6] =
    ["fleet", "instance", "launch-template", "network-interface", "spot-instances-request", "volume"];
const READS: [&str; 11] = [
    "ec2:DescribeCapacityReservations",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceStatus",
    "ec2:DescribeInstanceTypeOfferings",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplates",
    "ec2:DescribePlacementGroups",
    "ec2:DescribeSecurityGroups",
    "ec2:DescribeSpotPriceHistory",
    "ec2:DescribeSubnets",
];
const KEY_USE: [&str; 6] = [
    "kms:CreateGrant",
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncryptFrom",
    "kms:ReEncryptTo",
];

/// `node_roles` are ARNs.
pub fn add(needs: &mut Needs<'_>, node_roles: &[String]) {
    add_lookups(needs);
    add_nodes(needs);
    add_profiles(needs, node_roles);
}

/// `queue` is an ARN.
pub fn add_queue(needs: &mut Needs<'_>, queue: &str) {
    let actions = ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"];
    needs.add(grant("interruption notices", &actions).on([queue]));
}

pub fn add_zonal_shift(needs: &mut Needs<'_>) {
    let shifts = grant("zonal shifts", &["arc-zonal-shift:GetManagedResource"]).on(["*"]);
    needs.add(
        shifts.when("arc-zonal-shift:ResourceIdentifier", [needs.place.fill(&cluster_arn(needs.place))]),
    );
}

pub fn add_retagging(needs: &mut Needs<'_>) {
    let any_cluster = format!("{}*", tag::CLUSTER_PREFIX);
    let marks =
        [&any_cluster, tag::CLUSTER_NAME, tag::NODE_POOL, tag::NODE_CLASS, tag::NODE_CLAIM, tag::LAUNCH_ID];
    let changes = grant("tags in place", &["ec2:CreateTags", "ec2:DeleteTags"]).but_not("aws:TagKeys", marks);
    let changes = changes.on(own(&["instance", "network-interface", "volume"]));
    needs.add(tagged(needs.place, "aws:ResourceTag", tag::NODE_POOL, changes));
    needs.add(grant("which volumes and interfaces came with a node", &["ec2:DescribeTags"]).on(["*"]));
}

fn cluster_arn(place: &Place) -> String {
    format!("arn:{{partition}}:eks:*:{{account}}:cluster/{}", place.cluster.as_deref().unwrap_or("*"))
}

fn add_lookups(needs: &mut Needs<'_>) {
    let place = needs.place;
    let cluster = cluster_arn(place);
    needs.add(grant("what a class selects, instance types and its own nodes", &READS).on(["*"]));
    needs.add(grant("how nodes reach the cluster", &["eks:DescribeCluster"]).on([cluster]));
    // No other partition has prices in US dollars.
    if !place.partition.starts_with("aws-") {
        needs.add(grant("on-demand prices", &["pricing:GetProducts"]).on(["*"]));
    }
    let images = grant("images by alias or ssmParameter", &["ssm:GetParameter"]);
    needs.add_for_named("ssm:parameter/", images.on(["arn:{partition}:ssm:*::parameter/aws/service/*"]));
}

fn add_nodes(needs: &mut Needs<'_>) {
    let place = needs.place;
    let requested = |grant| tagged(place, "aws:RequestTag", tag::NODE_POOL, grant);
    let owned = |grant| tagged(place, "aws:ResourceTag", tag::NODE_POOL, grant);
    // These may be shared by another account.
    let used = ["capacity-reservation", "image", "placement-group", "security-group", "snapshot", "subnet"]
        .map(|it| format!("arn:{{partition}}:ec2:*:*:{it}/*"));
    let creates = [LAUNCH[0], LAUNCH[1], "ec2:CreateLaunchTemplate"];
    needs.add(grant("what a node is launched from and into", &LAUNCH).on(used));
    needs.add(owned(grant("its own launch templates", &LAUNCH).on(own(&["launch-template"]))));
    needs.add(requested(grant("nodes and launch templates", &creates).on(own(&CREATED))));
    let tags = grant("their tags, on creation only", &["ec2:CreateTags"]).when("ec2:CreateAction", CREATES);
    needs.add(requested(tags.on(own(&CREATED))));
    let names = grant("the names of its nodes", &["ec2:CreateTags"]).on(own(&["instance"]));
    needs.add(owned(names.only("aws:TagKeys", ["Name", tag::NODE_CLAIM])));
    let removal = grant("removing them", &["ec2:DeleteLaunchTemplate", "ec2:TerminateInstances"]);
    needs.add(owned(removal.on(own(&["instance", "launch-template"]))));

    let spot = "arn:{partition}:iam::{account}:role/aws-service-role/spot.amazonaws.com/*";
    needs.add(grant("the account's first spot instance", &["iam:CreateServiceLinkedRole"]).on([spot]));
    let through_ec2 = ["ec2.*.amazonaws.com", "ec2.*.{dnsSuffix}"].map(|name| place.fill(name));
    let keys = grant("volumes under a customer managed key", &KEY_USE).when("kms:ViaService", through_ec2);
    needs.add_for_named("kms:key/", keys);
}

fn add_profiles(needs: &mut Needs<'_>, node_roles: &[String]) {
    let place = needs.place;
    let profiles = || ["arn:{partition}:iam::{account}:instance-profile/*"];
    let on_profiles = |why, actions: &[&str]| grant(why, actions).on(profiles());
    let changes = [
        "iam:AddRoleToInstanceProfile",
        "iam:DeleteInstanceProfile",
        "iam:RemoveRoleFromInstanceProfile",
        // IAM takes the tags of a new profile for its own, so this cannot claim one that exists.
        "iam:TagInstanceProfile",
    ];
    needs.add(on_profiles("a class's profile", &["iam:GetInstanceProfile"]));
    needs.add(grant("the profiles that classes leave behind", &["iam:ListInstanceProfiles"]).on(["*"]));
    let create = on_profiles("a profile for spec.role", &["iam:CreateInstanceProfile"]);
    needs.add(tagged(place, "aws:RequestTag", tag::NODE_CLASS, create));
    needs.add(tagged(place, "aws:ResourceTag", tag::NODE_CLASS, on_profiles("its own profiles", &changes)));
    let ec2 = ["ec2.amazonaws.com", "ec2.{dnsSuffix}"].map(|name| place.fill(name));
    needs.add(
        grant("the role of its nodes", &["iam:PassRole"]).on(node_roles).when("iam:PassedToService", ec2),
    );
}

fn grant(why: &str, actions: &[&str]) -> Grant {
    Grant::new(&format!("autoscaler: {why}"), actions)
}

fn own(types: &[&str]) -> Vec<String> {
    types.iter().map(|it| format!("arn:{{partition}}:ec2:*:{{account}}:{it}/*")).collect()
}

/// Node groups have the cluster's tag too, so `mark` is needed to tell the autoscaler's from theirs.
fn tagged(place: &Place, source: &str, mark: &str, grant: Grant) -> Grant {
    let grant = grant.when(&format!("{source}/{mark}"), ["*"]);
    match &place.cluster {
        Some(cluster) => grant.when(&format!("{source}/{}{cluster}", tag::CLUSTER_PREFIX), ["owned"]),
        None => grant,
    }
}
