use keelson_sandbox::wait_for;

use super::*;

/// Deletes a resource as the console would. It fails while something still uses the resource.
async fn delete_in_aws(cluster: &Cluster, name: Name<'_>, id: &str) -> bool {
    let (action, member) = (name.0.delete.operation, id_member(name));
    let is_list = name.0.delete.input.iter().any(|(place, _)| place.contains('['));
    let parameter =
        format!("{}{}{}", member[..1].to_uppercase(), &member[1..], if is_list { ".1" } else { "" });
    let (parameter, id) = if name.1 == PLACEMENT.1 { ("GroupName", name.1) } else { (&*parameter, id) };
    cluster.gateway().ec2(action, &[(parameter, id)]).await.is_ok()
}

async fn created_again(cluster: &Cluster, name: Name<'_>, old: &str) -> String {
    cluster.until(name, "to be created again", |it| it["status"][name.0.id_field] != *old).await;
    cluster.ready(name).await
}

#[tokio::test]
async fn what_is_changed_or_deleted_outside_is_put_back_and_referrers_follow() {
    let cluster = Cluster::with_ec2_crds().await;
    let flags = [EVERY_SECOND, "--consistency-window-seconds=2"];
    let controller = cluster.controller(&[]).await;
    create_all(&cluster, &network()).await;
    let ids = all_ready(&cluster).await;
    let [vpc, subnet, group, instance, table] = [
        id_of(&cluster, VPC).await,
        id_of(&cluster, SUBNET).await,
        id_of(&cluster, GROUP).await,
        id_of(&cluster, INSTANCE).await,
        id_of(&cluster, ROUTES).await,
    ];
    cluster.edit(INSTANCE, json!({"securityGroupIDs": [group]})).await;
    cluster.ready(INSTANCE).await;
    let declared = (grants(&cluster, &group).await, routes(&cluster, ROUTES).await);
    controller.terminate().await.unwrap();

    let aws =
        async |action, parameters: &[(&str, &str)]| cluster.gateway().ec2(action, parameters).await.unwrap();
    let other =
        aws("CreateSecurityGroup", &[("GroupName", "x"), ("GroupDescription", "x"), ("VpcId", &vpc)]).await;
    let other = other.text("groupId");
    aws("ModifyInstanceAttribute", &[("InstanceId", &instance), ("GroupId.1", other)]).await;
    aws("StopInstances", &[("InstanceId.1", &instance)]).await;
    aws("ModifySubnetAttribute", &[("SubnetId", &subnet), ("MapPublicIpOnLaunch.Value", "false")]).await;
    let ssh = cluster.ec2.authorize_security_group_ingress().group_id(&group).ip_protocol("tcp");
    ssh.from_port(22).to_port(22).cidr_ip("0.0.0.0/0").send().await.unwrap();
    let gateway = id_of(&cluster, GATEWAY).await;
    let bypass = [("RouteTableId", &*table), ("DestinationCidrBlock", "0.0.0.0/0"), ("GatewayId", &gateway)];
    aws("ReplaceRoute", &bypass).await;
    for id in &ids {
        aws("CreateTags", &[("ResourceId.1", id), ("Tag.1.Key", "team"), ("Tag.1.Value", "x")]).await;
    }

    let controller = cluster.controller(&flags).await;
    for (name, _) in network() {
        assert!(cluster.event(name, "DriftCorrected").await.contains("spec.tags"), "{}", name.1);
    }
    for (name, field) in [
        (SUBNET, "spec.mapPublicIPOnLaunch"),
        (GROUP, "spec.ingressRules"),
        (ROUTES, "spec.routes (ReplaceRoute)"),
        (INSTANCE, "spec.securityGroupIDs"),
    ] {
        assert!(cluster.event(name, "DriftCorrected").await.contains(field), "{field}");
    }
    assert_eq!((grants(&cluster, &group).await, routes(&cluster, ROUTES).await), declared);
    assert_eq!(cluster.tags(&vpc).await["team"], "a&b <\"ü\">");
    assert_eq!(described(&cluster, INSTANCE).await.texts("groupSet/item/groupId"), [&group]);
    cluster
        .until(INSTANCE, "to show that it is stopped", |it| it["status"]["state"]["name"] == "stopped")
        .await;
    aws("DeleteSecurityGroup", &[("GroupId", other)]).await;
    cluster.edit(INSTANCE, json!({"securityGroupIDs": null})).await;

    // Routes move to the successors of their targets, and are never missing meanwhile.
    cluster.gateway().reset_calls();
    let mut lost = Vec::new();
    for name in [NAT, EGRESS, PEERING] {
        lost.push((name, id_of(&cluster, name).await));
        assert!(delete_in_aws(&cluster, name, &id_of(&cluster, name).await).await);
    }
    for (name, old) in lost {
        let new = created_again(&cluster, name, &old).await;
        let listed = async || routes(&cluster, ROUTES).await.concat();
        wait_for("the route to follow", listed, |routes| routes.contains(&new)).await.unwrap();
    }
    assert_eq!(["CreateRoute", "DeleteRoute"].map(|action| cluster.gateway().count(action)), [0, 0]);
    all_ready(&cluster).await;
    controller.terminate().await.unwrap();

    // Everything goes, and everything comes back.
    let mut old = Vec::new();
    for (name, _) in network().into_iter().rev() {
        old.push((name, id_of(&cluster, name).await));
    }
    let sweep = async || {
        let detach = [("InternetGatewayId", &*gateway), ("VpcId", &vpc)];
        drop(cluster.gateway().ec2("DetachInternetGateway", &detach).await);
        let left = cluster.resources().await;
        for (name, id) in old.iter().filter(|(_, id)| left.contains(id)) {
            delete_in_aws(&cluster, *name, id).await;
        }
        left
    };
    wait_for("an empty account", sweep, Vec::is_empty).await.unwrap();
    let _controller = cluster.controller(&["--consistency-window-seconds=2"]).await;
    for (name, id) in old.iter().rev() {
        created_again(&cluster, *name, id).await;
    }
    assert_eq!(all_ready(&cluster).await, cluster.resources().await);
    assert_eq!(described(&cluster, NAT).await.text("subnetId"), id_of(&cluster, PUBLIC).await);
    assert!(routes(&cluster, ROUTES).await.contains(&format!("0.0.0.0/0 {}", id_of(&cluster, NAT).await)));
}
