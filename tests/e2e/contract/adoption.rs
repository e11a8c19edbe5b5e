use keelson_runtime::kind::Unset;
use keelson_sandbox::{Fault, IMAGE_ID};

use super::*;
use crate::network::objects::{self, spec_of};

const POLICY: &str = "services.k8s.aws/adoption-policy";
const FIELDS: &str = "services.k8s.aws/adoption-fields";
const ADOPTED: &str = "services.k8s.aws/adopted";
const READ_ONLY: &str = "services.k8s.aws/read-only";

fn adopting((kind, _): Name<'_>, id: &str) -> Value {
    json!({"metadata": {"annotations": {POLICY: "adopt", FIELDS: json!({kind.id_field: id}).to_string()}}})
}

/// What a user must say besides the ID, because the CRD requires it and AWS does not read it back.
fn unread(name: Name<'_>) -> Option<Value> {
    let fields = name.0.fields.iter().filter(|field| field.read.is_none() && field.unset == Unset::Required);
    let given: Vec<_> = fields.map(|field| (field.name, spec_of(name)[field.name].take())).collect();
    (!given.is_empty()).then(|| given.into_iter().collect())
}

async fn ready_ids(cluster: &Cluster) -> Vec<String> {
    let mut ids = Vec::new();
    for (name, _) in objects::network() {
        ids.push(cluster.ready(name).await);
    }
    ids
}

/// Removes every object, and leaves its resource.
async fn lose_the_objects(cluster: &Cluster) {
    cluster.kubectl(["delete", "ec2", "--all", "--timeout=100s"]).run().await.unwrap();
    cluster.gateway().reset_calls();
}

#[tokio::test]
async fn every_kind_is_adopted_by_its_tags_or_by_id_with_no_write_but_tags_and_can_be_paused() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&["--deletion-policy=retain"]).await;
    let apply = async || {
        for (name, spec) in objects::network() {
            cluster.create(name, annotated(json!({POLICY: "adopt-or-create"}), spec)).await;
        }
        ready_ids(&cluster).await
    };
    let ids = apply().await;
    let (resources, retagged) = (cluster.resources().await, vec!["CreateTags"; ids.len()]);
    assert_eq!(cluster.get(VPC).await["metadata"]["annotations"][ADOPTED], Value::Null);

    lose_the_objects(&cluster).await;
    assert_eq!(apply().await, ids);
    for (name, spec) in objects::network() {
        let object = cluster.get(name).await;
        assert_eq!((&object["spec"], &object["metadata"]["annotations"][ADOPTED]), (&spec, &json!("true")));
    }
    assert_eq!(cluster.get(VPC).await["metadata"]["uid"], cluster.tags(&ids[0]).await["keelson.dev/uid"]);
    assert_eq!(cluster.writes(), retagged);

    lose_the_objects(&cluster).await;
    for ((name, _), id) in objects::network().into_iter().zip(&ids) {
        let mut manifest = adopting(name, id);
        if let Some(spec) = unread(name) {
            manifest["spec"] = spec;
        }
        cluster.create(name, manifest).await;
    }
    assert_eq!(ready_ids(&cluster).await, ids);
    assert_eq!(cluster.writes(), retagged);
    let (vpc, group) = (cluster.get(VPC).await, cluster.get(GROUP).await);
    for (field, value) in spec_of(VPC).as_object().unwrap() {
        assert_eq!(&vpc["spec"][field], value);
    }
    assert_eq!((&group["spec"]["vpcID"], &group["spec"]["tags"]), (&json!(ids[0]), &Value::Null));
    assert_eq!(group["spec"]["ingressRules"].as_array().unwrap().len(), 3);
    assert_eq!(cluster.get(TEMPLATE).await["spec"]["data"], spec_of(TEMPLATE)["data"]);
    assert_eq!(cluster.get(INSTANCE).await["spec"]["instanceType"], "m5.large");
    assert_eq!(vpc["metadata"]["generation"], 2);
    cluster.event(VPC, "Adopted").await;

    // From now on it is managed like any other, except that it is never made again.
    cluster.edit(GROUP, json!({"ingressRules": null})).await;
    cluster.ready(GROUP).await;
    assert_eq!(cluster.gateway().count("RevokeSecurityGroupIngress"), 1);
    let template = cluster.ready(TEMPLATE).await;
    cluster.ec2.delete_launch_template().launch_template_id(&template).send().await.unwrap();
    cluster.annotate(TEMPLATE, json!({"look": "again"})).await;
    assert!(cluster.not_ready(TEMPLATE, "ResourceMissing").await.contains("is not created again"));

    cluster.gateway().reset_calls();
    annotate_namespace(&cluster, "default", "keelson.dev/paused=true").await;
    cluster
        .kubectl(["annotate", "ec2", "--all", "services.k8s.aws/deletion-policy=delete"])
        .run()
        .await
        .unwrap();
    cluster.kubectl(["delete", "ec2", "--all", "--wait=false"]).run().await.unwrap();
    for (name, _) in objects::network().into_iter().filter(|(name, _)| name.1 != TEMPLATE.1) {
        assert!(cluster.not_ready(name, "Paused").await.contains("does not delete"));
    }
    assert_eq!((cluster.writes(), cluster.resources().await.len()), (Vec::new(), resources.len() - 1));
}

#[tokio::test]
async fn nothing_is_taken_unasked_in_doubt_or_from_a_live_owner() {
    let cluster = cluster(&[]).await;
    let _controller = cluster.controller(&[]).await;
    let vpc = hand_made_vpc(&cluster).await;
    let group = cluster.ec2.create_security_group().vpc_id(&vpc).group_name("web").description("web");
    let group = group.send().await.unwrap().group_id.unwrap();
    let template = [("LaunchTemplateName", "base"), ("LaunchTemplateData.ImageId", IMAGE_ID)];
    cluster.gateway().ec2("CreateLaunchTemplate", &template).await.unwrap();
    let before = cluster.resources().await;

    let mut shown = adopting(VPC, &vpc);
    shown["metadata"]["annotations"][READ_ONLY] = json!("true");
    cluster.create(VPC, shown).await;
    assert_eq!(cluster.ready(VPC).await, vpc);
    let object = cluster.get(VPC).await;
    assert_eq!(object["spec"]["cidrBlocks"], json!(["10.5.0.0/16"]));
    assert_eq!((&object["metadata"]["finalizers"], cluster.writes()), (&Value::Null, Vec::new()));

    // A name clash is not ownership, until the object asks for it.
    cluster.create(GROUP, json!({"spec": spec_of(GROUP)})).await;
    assert!(cluster.not_ready(GROUP, "Rejected").await.contains("adopt-or-create"));
    assert!(cluster.writes().iter().all(|action| action == "CreateSecurityGroup"));
    cluster.annotate(GROUP, json!({POLICY: "adopt-or-create"})).await;
    assert_eq!(cluster.ready(GROUP).await, group);
    cluster.create(TEMPLATE, annotated(json!({POLICY: "adopt-or-create"}), spec_of(TEMPLATE))).await;
    assert!(before.contains(&cluster.ready(TEMPLATE).await));

    let rival = (GROUP.0, "rival");
    cluster.create(rival, adopting(rival, &group)).await;
    assert!(cluster.not_ready(rival, "NotOwned").await.contains("belongs to SecurityGroup default/web"));
    cluster.delete(rival).await;
    cluster.gone(rival).await;
    assert_eq!(cluster.resources().await, before);

    let (twin, copy) = (hand_made_vpc(&cluster).await, hand_made_vpc(&cluster).await);
    for id in [&twin, &copy] {
        set_tag(&cluster, id, "keelson.dev/cluster", "sandbox").await;
        set_tag(&cluster, id, "keelson.dev/object", "default/twin").await;
    }
    cluster.create((VPC.0, "twin"), annotated(json!({POLICY: "adopt-or-create"}), network())).await;
    let message = cluster.not_ready((VPC.0, "twin"), "NotOwned").await;
    assert!(message.contains(&twin) && message.contains(&copy), "{message}");
    cluster.delete((VPC.0, "twin")).await;
    set_tag(&cluster, &copy, "keelson.dev/cluster", "staging").await;
    for (name, id, reason) in [("foreign", &*copy, "NotOwned"), ("absent", "vpc-0badbad", "ResourceMissing")]
    {
        cluster.create((VPC.0, name), adopting(VPC, id)).await;
        assert!(cluster.not_ready((VPC.0, name), reason).await.starts_with(id));
    }
    assert_eq!(cluster.gateway().count("CreateVpc"), 0);

    // A VPC that another account shares: it has another owner, and its default group cannot be seen.
    let listed = format!(
        "<DescribeVpcsResponse><vpcSet><item><vpcId>{vpc}</vpcId><ownerId>999999999999</ownerId>\
         <state>available</state><cidrBlock>10.5.0.0/16</cidrBlock><cidrBlockAssociationSet><item>\
         <cidrBlock>10.5.0.0/16</cidrBlock></item></cidrBlockAssociationSet></item></vpcSet></DescribeVpcsResponse>"
    );
    cluster.gateway().inject("DescribeVpcs", Fault::Reply { body: listed.clone() });
    cluster
        .gateway()
        .inject("DescribeSecurityGroups", Fault::Reply { body: "<DescribeSecurityGroupsResponse/>".into() });
    cluster.gateway().reset_calls();
    let shared = (VPC.0, "shared");
    cluster.create(shared, adopting(shared, &vpc)).await;
    assert_eq!(cluster.ready(shared).await, vpc);
    assert_eq!(cluster.writes(), [""; 0]);
    cluster.gateway().clear_faults();
    cluster.gateway().inject("DescribeVpcs", Fault::Reply { body: listed });
    let guest = (GROUP.0, "guest");
    let spec = json!({"vpcRef": {"from": {"name": shared.1}}, "name": "guest", "description": "guest"});
    cluster.create(guest, json!({"spec": spec})).await;
    cluster.ready(guest).await;
    assert_eq!(cluster.gateway().calls_of("CreateSecurityGroup")[0].parameters["VpcId"], vpc);
}
