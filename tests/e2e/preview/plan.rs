//! `keelson plan` for AWS resources: the calls that it shows are the calls that are then made.

use std::collections::BTreeMap;

use keelson_sandbox::Call;
use serde_json::{Value, json};

use crate::harness::{Cluster, KEELSON, Name, to};
use crate::network::every_edit::{edits, extras};
use crate::network::objects::*;
use crate::services;

pub fn manifests(objects: &[Object]) -> String {
    let manifest = |((kind, name), spec): &Object| {
        let api_version = kind.api_resource().api_version;
        json!({"apiVersion": api_version, "kind": kind.name.kind, "metadata": {"name": name}, "spec": spec})
    };
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects.iter().map(manifest))})
        .to_string()
}

/// The exit code, standard output and standard error.
async fn run(cluster: &Cluster, flags: &str, input: &str) -> (i32, String, String) {
    let command = cluster.command(KEELSON).arg("plan").args(flags.split_whitespace()).stdin(input);
    let output = command.output().await.unwrap();
    (output.status.code().unwrap(), output.stdout, output.stderr)
}

/// It must exit with `code`, and write nothing.
async fn plan(cluster: &Cluster, flags: &str, input: &str, code: i32) -> Value {
    cluster.gateway().reset_calls();
    let (exit, out, notes) = run(cluster, &format!("-o json {flags}"), input).await;
    assert_eq!(exit, code, "{out}{notes}");
    assert_eq!(cluster.writes(), [""; 0]);
    serde_json::from_str(&out).unwrap()
}

fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(members) => members.values().flat_map(leaves).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

/// Each planned call must have been made with all its values, and no other call. `ids` is by object.
fn assert_made_as_planned(plan: &Value, cluster: &Cluster, ids: &BTreeMap<String, String>) {
    let mut made: Vec<Call> =
        cluster.gateway().writes().into_iter().filter(|call| call.error.is_none()).collect();
    let mut planned: Vec<_> = plan["calls"].as_array().unwrap().iter().collect();
    planned.sort_by_key(|step| std::cmp::Reverse(leaves(&step["input"]).len()));
    for step in planned {
        let mut input = step["input"].clone();
        // The version that a list has by then is for AWS to say.
        input.as_object_mut().unwrap().remove("currentVersion");
        // The request names an entry that goes by its block alone.
        for entry in input.get_mut("removeEntries").and_then(Value::as_array_mut).into_iter().flatten() {
            *entry = entry["cidr"].take();
        }
        let known = |value: String| match value.strip_prefix("(new ").and_then(|rest| rest.strip_suffix(')'))
        {
            Some(object) if step["operation"] == "CreateVpcEndpoint" && object.contains("Configuration") => {
                None
            }
            Some(object) => ids.get(object).cloned(),
            None => Some(value).filter(|value| !value.starts_with('(') && !value.ends_with("00:00")),
        };
        let values: Vec<_> = leaves(&input).into_iter().filter_map(known).collect();
        let is_it = |call: &Call| {
            let has = |value: &String| call.parameters.values().any(|sent| sent.contains(value));
            call.action == step["operation"] && values.iter().all(has)
        };
        let index = made.iter().position(is_it).unwrap_or_else(|| panic!("{step} is not among {made:?}"));
        made.remove(index);
    }
    assert!(made.is_empty(), "not planned: {made:?}");
}

/// No call names a new resource before the one that creates it.
fn assert_in_order(plan: &Value) {
    let mut begun = Vec::new();
    for step in plan["calls"].as_array().unwrap() {
        for value in leaves(&step["input"]).iter().filter(|it| it.starts_with("(new ") && !it.contains("UID"))
        {
            assert!(begun.contains(value), "{step} comes before the create of {value}");
        }
        begun.push(format!("(new {})", step["object"].as_str().unwrap()));
    }
}

async fn apply(cluster: &Cluster, objects: &[Object], ids: &mut BTreeMap<String, String>) {
    cluster.kubectl(["apply", "--validate=false", "-f-"]).stdin(manifests(objects)).run().await.unwrap();
    for (name, _) in objects {
        ids.insert(format!("{} default/{}", name.0.name.kind, name.1), cluster.ready(*name).await);
    }
}

fn entry<'a>(plan: &'a Value, (kind, name): Name<'_>) -> &'a Value {
    let mut objects = plan["objects"].as_array().unwrap().iter();
    objects
        .find(|it| it["kind"] == kind.name.kind && it["name"] == name)
        .unwrap_or_else(|| panic!("{name}: {plan:#}"))
}

#[tokio::test]
async fn every_kind_is_created_edited_and_deleted_with_the_calls_that_were_planned() {
    let cluster = &Cluster::bare().await;
    cluster.install(&[keelson_ec2::KINDS, keelson_iam::KINDS, keelson_ecr::KINDS].concat()).await;
    let _controller = cluster.controller(&[]).await;
    // In layers, because a NAT gateway that comes before its internet gateway fails, and is made again.
    let mut layers = layers();
    layers.push(extras());
    layers.extend(services::ALL.map(|name| vec![(name, services::spec_of(name))]));
    let (mut objects, mut ids) = (layers.concat(), BTreeMap::new());

    let creation = plan(cluster, "--cluster-name=sandbox -f -", &manifests(&objects), 2).await;
    assert_eq!(cluster.kubectl(["get", "ec2", "-oname"]).run().await.unwrap(), "");
    for (name, _) in &objects {
        let entry = entry(&creation, *name);
        assert_eq!((&entry["action"], &entry["obstacles"]), (&json!("create"), &json!([])), "{entry:#}");
    }
    assert_in_order(&creation);
    for layer in &layers {
        apply(cluster, layer, &mut ids).await;
    }
    assert_made_as_planned(&creation, cluster, &ids);
    // The cluster's name now comes from the tags.
    assert_eq!(plan(cluster, "-f -", &manifests(&objects), 0).await["unchanged"], objects.len());

    let id_of = |name: Name| ids[&format!("{} default/{}", name.0.name.kind, name.1)].clone();
    let group = id_of(GROUP);
    cluster.ec2.stop_instances().instance_ids(id_of(INSTANCE)).send().await.unwrap();
    let mut table: Vec<(Name, Vec<_>)> = edits()
        .into_iter()
        .map(|(name, edits)| (name, edits.into_iter().map(|edit| edit.0).collect()))
        .collect();
    let [policy, role, ..] = services::ALL;
    table.push((policy, vec![json!({"policyDocument": services::allow("s3:PutObject")})]));
    table.push((
        role,
        vec![json!({"inlinePolicies": {"new": services::allow("s3:ListBucket")}, "policyRefs": null})],
    ));
    for round in 0..5 {
        let mut edited = Vec::new();
        for (name, patches) in &table {
            let object = objects.iter_mut().find(|(it, _)| it.1 == name.1).unwrap();
            // An object with more edits than there are rounds gets several at once.
            for patch in patches.chunks(patches.len().div_ceil(5)).nth(round).unwrap_or_default() {
                json_patch::merge(
                    &mut object.1,
                    &patch.to_string().replace("<web>", &group).parse().unwrap(),
                );
            }
            edited.push(object.clone());
        }
        let update = plan(cluster, "-f -", &manifests(&edited), 2).await;
        apply(cluster, &edited, &mut ids).await;
        assert_made_as_planned(&update, cluster, &ids);
    }

    let unlock = json!({"disableAPITermination": false, "disableAPIStop": false});
    cluster.edit(INSTANCE, unlock).await;
    cluster.ready(INSTANCE).await;
    let deletion = plan(cluster, "--delete -f -", &manifests(&objects), 2).await;
    cluster.kubectl(["delete", "--wait=false", "-f-"]).stdin(manifests(&objects)).run().await.unwrap();
    for (name, _) in objects.iter().rev() {
        assert_eq!(entry(&deletion, *name)["action"], "delete");
        cluster.gone(*name).await;
    }
    assert_made_as_planned(&deletion, cluster, &ids);
}

#[tokio::test]
async fn drift_refusals_and_mistakes_are_each_told_apart() {
    let cluster = &Cluster::with_ec2_crds().await;
    let controller = cluster.controller(&[]).await;
    let rule = |port, peer: Value| json!({"ipProtocol": "tcp", "fromPort": port, "toPort": port, "userIDGroupPairs": [peer]});
    let group = |name, rules: Vec<Value>| {
        (
            (GROUP.0, name),
            json!({"vpcRef": to(VPC.1), "name": name, "description": name, "ingressRules": rules}),
        )
    };
    let (vpc, subnet) = ((VPC, spec_of(VPC)), (SUBNET, spec_of(SUBNET)));
    let (objects, mut ids) =
        ([vpc.clone(), subnet, group("web", vec![rule(443, json!({}))])], BTreeMap::new());
    apply(cluster, &objects, &mut ids).await;

    // Both groups of a cycle let go before either is deleted.
    let cycle = [("c", "d"), ("d", "c")]
        .map(|(name, other)| group(name, vec![rule(1, json!({"groupRef": to(other)}))]));
    apply(cluster, &cycle, &mut ids).await;
    let ending = plan(cluster, "--delete -f -", &manifests(&cycle), 2).await;
    let operations =
        Vec::from_iter(ending["calls"].as_array().unwrap().iter().map(|it| it["operation"].clone()));
    let (revoke, delete) = ("RevokeSecurityGroupIngress", "DeleteSecurityGroup");
    assert_eq!(operations, [revoke, revoke, delete, delete]);
    cluster.kubectl(["delete", "-f-"]).stdin(manifests(&cycle)).run().await.unwrap();
    drop(controller);
    plan(cluster, "", "", 0).await;

    // New groups that refer to each other, and an old one that trades its rule for one about a new group.
    let peer = |name| json!({"groupRef": to(name)});
    let groups = [
        group("a", vec![rule(1, peer("b"))]),
        group("b", vec![rule(2, peer("a"))]),
        group("web", vec![rule(443, peer("a"))]),
    ];
    assert_in_order(&plan(cluster, "-f -", &manifests(&groups), 2).await);
    let (_, text, _) = run(cluster, "-f -", &manifests(&groups)).await;
    let web = &ids["SecurityGroup default/web"];
    let item =
        "spec.ingressRules: {fromPort: 443, ipProtocol: tcp, toPort: 443, userIDGroupPairs: [{groupID:";
    let shown = format!(
        "~ SecurityGroup default/web ({web}) will be updated in place\n    + {item} (new SecurityGroup default/a)}}]}}\n    - {item} {web}, userID: \"123456789012\"}}]}}\n"
    );
    assert!(text.contains(&shown) && !text.contains('\x1b'), "{text}");
    assert!(text.ends_with("Plan: 2 to create, 1 to update, 1 to remove from a resource.\n"), "{text}");

    // The API server refuses one edit, and the controller another. A third waits.
    let refused = [
        (VPC, json!({"cidrBlocks": ["10.1.0.0/16"]})),
        (SUBNET, json!({"vpcRef": to(VPC.1), "cidrBlock": "10.0.9.0/24"})),
        (PUBLIC, json!({"vpcRef": to("mian"), "cidrBlock": "10.0.2.0/24"})),
    ];
    let outcome = plan(cluster, "-f -", &manifests(&refused), 1).await;
    for (name, effect, words) in [
        (VPC, "refused", "cannot lose"),
        (SUBNET, "refused", "cidrBlock"),
        (PUBLIC, "waits", "mian does not exist"),
    ] {
        let obstacle = &entry(&outcome, name)["obstacles"][0];
        assert!(
            obstacle["effect"] == effect && obstacle["message"].as_str().unwrap().contains(words),
            "{obstacle}"
        );
    }
    let blocked = plan(cluster, "--delete -f -", &manifests(std::slice::from_ref(&vpc)), 2).await;
    assert_eq!(
        (&entry(&blocked, VPC)["obstacles"][0]["reason"], &blocked["calls"]),
        (&json!("StillReferenced"), &json!([]))
    );
    let retained = plan(cluster, "--delete -f - -- --deletion-policy=retain", &manifests(&objects), 2).await;
    assert_eq!((&entry(&retained, VPC)["action"], &retained["calls"]), (&json!("release"), &json!([])));

    // As ACK leaves it, with a stale field. An edit is planned, and the stale field stays held.
    let records = json!({"keelson.dev/spec-record": null, "keelson.dev/create-record": null});
    cluster.patch(SUBNET, json!({"metadata": {"annotations": records}, "spec": {"enableDNS64": true}})).await;
    let forget = r#"--patch={"status":{"createRecord":null}}"#;
    cluster
        .kubectl(["patch", "subnet", SUBNET.1, "--subresource=status", "--type=merge", forget])
        .run()
        .await
        .unwrap();
    let mut edited = spec_of(SUBNET);
    edited["mapPublicIPOnLaunch"] = json!(false);
    let beside = plan(cluster, "-f -", &manifests(&[(SUBNET, edited)]), 2).await;
    let paths = ["edits", "unmade"].map(|part| entry(&beside, SUBNET)[part][0]["path"].clone());
    assert_eq!(paths, ["spec.mapPublicIPOnLaunch", "spec.enableDNS64"], "{beside:#}");
    cluster
        .patch(SUBNET, json!({"metadata": {"annotations": {"keelson.dev/approve-held": "inherited"}}}))
        .await;

    // Present drift: an attribute turned off, and a subnet deleted long enough ago to be believed.
    let off = [("VpcId", ids["VPC default/main"].as_str()), ("EnableDnsHostnames.Value", "false")];
    cluster.gateway().ec2("ModifyVpcAttribute", &off).await.unwrap();
    cluster.ec2.delete_subnet().subnet_id(&ids["Subnet default/private"]).send().await.unwrap();
    let drift = plan(cluster, "-- --consistency-window-seconds=1", "", 2).await;
    assert_eq!(
        entry(&drift, VPC)["edits"],
        json!([{"path": "spec.enableDNSHostnames", "before": false, "after": true}])
    );
    assert_eq!(entry(&drift, SUBNET)["action"], "replace");
    plan(cluster, "-n kube-system", "", 0).await;

    // The same file as PowerShell saves it, among other kinds.
    let yaml =
        "# network\r\n---\r\n---\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a}\r\n---\r\n";
    let wide = format!("\u{feff}{yaml}{}", manifests(std::slice::from_ref(&vpc)));
    let path = cluster.directory().join("wide.yaml");
    std::fs::write(&path, Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    let clean = plan(cluster, "-f -", &manifests(std::slice::from_ref(&vpc)), 2).await;
    assert_eq!(plan(cluster, &format!("-f {}", path.display()), "", 2).await, clean);

    // No mistake may pass for "there are changes".
    let misspelt = manifests(&[(VPC, json!({"cidrBlock": []}))]);
    for (flags, input, words) in
        [("-f -", misspelt.as_str(), "spec.cidrBlock: there is no such field"), ("--file x", "", "--file")]
    {
        let (code, _, error) = run(cluster, flags, input).await;
        assert!(code == 1 && error.contains(words), "{error}");
    }
    cluster.gateway().inject("DescribeVpcs", keelson_sandbox::Fault::error("UnauthorizedOperation"));
    let denied = plan(cluster, "--cluster-name=sandbox", "", 1).await;
    assert!(entry(&denied, VPC)["obstacles"][0]["message"].as_str().unwrap().contains("ec2:DescribeVpcs"));
    cluster.gateway().clear_faults();

    // Whoever can annotate a namespace does not get the user's signed requests.
    let elsewhere = "services.k8s.aws/endpoint-url=https://127.0.0.1:9";
    cluster.kubectl(["annotate", "namespace", "default", elsewhere]).run().await.unwrap();
    let (code, text, _) = run(cluster, "", "").await;
    assert!(code == 1 && text.contains("pass it as --aws-endpoint-url"), "{text}");
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin() {
    let cluster = Cluster::with_ec2_crds().await;
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(KEELSON, folder.path().join("kubectl-keelson")).unwrap();
    let kubectl = |arguments: &str| cluster.kubectl(arguments.split(' ')).env("PATH", folder.path());
    assert!(kubectl("keelson plan --help").run().await.unwrap().contains("Usage: kubectl keelson plan"));
    let example =
        format!("keelson plan --cluster-name=prod -f {}/examples/network.yaml", env!("CARGO_MANIFEST_DIR"));
    let output = kubectl(&example).output().await.unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", output.stderr);
    assert!(include_str!("../../../docs/plan.md").contains(&output.stdout), "{}", output.stdout);
}
