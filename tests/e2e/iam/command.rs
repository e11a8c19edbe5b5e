//! What `keelson iam-policy` prints and refuses.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{print, try_print};
use crate::identity::every_group;

/// Each action, with a resource and the conditions on it.
fn allowed(policy: &str) -> BTreeSet<(String, String)> {
    let policy: Value = serde_json::from_str(policy).unwrap();
    let mut all = BTreeSet::new();
    for statement in policy["Statement"].as_array().unwrap() {
        let list = |key: &str| statement[key].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        for (action, resource) in
            list("Action").flat_map(|action| list("Resource").map(move |it| (action, it)))
        {
            all.insert((action.to_owned(), format!("{resource} {}", statement["Condition"])));
        }
    }
    all
}

#[test]
fn one_kind_gets_its_own_calls_and_tags_and_no_more() {
    let allowed = allowed(&print("--kinds=ElasticIPAddress"));
    let tagged = "arn:aws:ec2:*:*:elastic-ip/* null";
    let expected = [
        ("ec2:AllocateAddress", "* null"),
        ("ec2:CreateTags", tagged),
        ("ec2:DeleteTags", tagged),
        ("ec2:DescribeAddresses", "* null"),
        ("ec2:ReleaseAddress", "* null"),
    ];
    assert_eq!(allowed, expected.map(|(action, on)| (action.to_owned(), on.to_owned())).into());
}

#[test]
fn no_role_is_passed_or_assumed_unless_it_is_named() {
    let roles = |flags: &str| {
        let of_roles =
            |(action, _): &(String, String)| ["iam:PassRole", "sts:AssumeRole"].contains(&action.as_str());
        let named = allowed(&print(flags)).into_iter().filter(of_roles);
        Vec::from_iter(named.map(|(_, on)| on.split(' ').next().unwrap().to_owned()))
    };
    assert_eq!(roles("--groups=ec2"), [""; 0]);
    assert_eq!(roles(""), ["arn:aws:iam::*:role/KeelsonNodeRole*"]);
    assert_eq!(
        roles("--node-role=team/nodes --account=111122223333"),
        ["arn:aws:iam::111122223333:role/team/nodes"]
    );
    let role = "arn:aws:iam::111122223333:role/flows";
    assert_eq!(
        roles(&format!("--kinds=FlowLog --uses={role} --assume-role={role}-2")),
        [role, &format!("{role}-2")]
    );
    assert!(
        try_print("--kinds=FlowLog")
            .unwrap()
            .1
            .contains("until --uses does: firehose:deliverystream/* iam:role/*")
    );
}

#[test]
fn another_partition_is_in_every_arn() {
    for (flag, partition, service) in [
        ("--region=cn-north-1", "aws-cn", "ec2.amazonaws.com.cn"),
        ("--region=us-gov-west-1,us-gov-east-1", "aws-us-gov", "ec2.amazonaws.com"),
        ("--partition=aws-iso", "aws-iso", "ec2.c2s.ic.gov"),
    ] {
        let policy = print(flag);
        assert_eq!(policy.matches("\"arn:").count(), policy.matches(&format!("\"arn:{partition}:")).count());
        assert!(policy.contains(&format!("\"{service}\"")) && !policy.contains("pricing:"), "{policy}");
    }
}

#[test]
fn the_parts_of_a_large_policy_fit_iam_and_add_up_to_it() {
    let keys: String = (0..150)
        .map(|number| format!(" --uses=arn:aws:kms:eu-west-1:111122223333:key/{number:036}"))
        .collect();
    let flags = format!("--groups={} --region=eu-west-1{keys}", every_group().join(","));
    let (whole, notes) = try_print(&flags).unwrap();
    let count: usize = notes.trim_end().rsplit_once("--part from 1 to ").unwrap().1.parse().unwrap();
    let parts: Vec<_> = (1..=count).map(|number| print(&format!("{flags} --part={number}"))).collect();
    assert!(parts.iter().all(|part| part.split_whitespace().map(str::len).sum::<usize>() <= 6144));
    assert_eq!(parts.iter().flat_map(|part| allowed(part)).collect::<BTreeSet<_>>(), allowed(&whole));
    assert!(try_print(&format!("{flags} --part={}", count + 1)).unwrap_err().contains("last part"));
}

#[test]
fn a_flag_that_could_have_no_effect_is_refused() {
    for (flags, why) in [
        ("--kinds=VPC --uses=arn:aws:kms:r:1:key/1", "none of the chosen kinds can use"),
        ("--groups=ec2 --node-role=nodes", "--node-role is for the autoscaler"),
        ("--region=cn-north-1,us-east-1", "us-east-1 is in the partition aws, not aws-cn"),
        ("--region=cn-north-1 --node-role=arn:aws:iam::1:role/a", "is not in the partition aws-cn"),
        ("--assume-role=arn:aws:iam::1:user/a", "the ARN of a role"),
        ("--uses=arn:aws:s3:::${AWS::StackName}", "letters, digits"),
        ("--output=cloudformation --cluster-name=a", "from its stack"),
        ("--output=reasons --part=1", "only for --output json"),
    ] {
        let error = try_print(flags).unwrap_err();
        assert!(error.contains(why) && error.lines().count() == 1, "{flags}: {error}");
    }
}

#[test]
fn the_shipped_template_has_the_printed_policy() {
    let printed = print("--output=cloudformation");
    assert!(
        printed
            == std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/cloudformation.yaml"))
                .unwrap(),
        "run: cargo build && target/debug/keelson iam-policy -o cloudformation > deploy/cloudformation.yaml"
    );
    let variables = [
        ("${AWS::Partition}", "aws"),
        ("${AWS::Region}", "eu-west-1"),
        ("${AWS::AccountId}", "111122223333"),
        ("${ClusterName}", "prod"),
        ("${NodeRole.Arn}", "arn:aws:iam::111122223333:role/nodes"),
        ("${InterruptionQueue.Arn}", "arn:aws:sqs:*:111122223333:notices"),
        // In this partition, the two spellings of a service are one.
        ("${AWS::URLSuffix}", "amazonaws.com"),
    ];
    let deployed = variables.iter().fold(printed, |text, (name, value)| text.replace(name, value));
    let documents = deployed.split(" PolicyDocument: !Sub |\n").skip(1);
    let documents = documents
        .map(|rest| rest.lines().take_while(|line| line.starts_with("        ")).collect::<String>());
    let plain = print(
        "--cluster-name=prod --region=eu-west-1 --account=111122223333 --node-role=nodes --interruption-queue=notices",
    );
    let twice = r#"["ec2.amazonaws.com","ec2.amazonaws.com"]"#;
    let spelt_once = |(action, on): (String, String)| (action, on.replace(twice, r#""ec2.amazonaws.com""#));
    assert_eq!(
        documents.flat_map(|it| allowed(&it)).map(spelt_once).collect::<BTreeSet<_>>(),
        allowed(&plain)
    );
}
