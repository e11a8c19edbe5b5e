use keelson_sandbox::Fault;

use super::*;

/// Edits a spec, and returns the writes that it took to be ready again.
async fn edited(cluster: &Cluster, name: Name<'_>, spec: Value) -> Vec<String> {
    cluster.gateway().reset_calls();
    cluster.edit(name, spec).await;
    cluster.ready(name).await;
    cluster.writes()
}

#[tokio::test]
async fn every_sort_of_edit_reaches_aws_with_just_the_calls_that_it_needs() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    let [vpc, subnet, group, template, instance] =
        build(&cluster, [VPC, SUBNET, GROUP, TEMPLATE, INSTANCE]).await;

    let spec = json!({"cidrBlocks": ["10.0.0.0/16", "10.2.0.0/16"], "enableDNSHostnames": null, "tags": [{"key": "cost"}]});
    let calls = [
        "CreateTags",
        "DeleteTags",
        "AssociateVpcCidrBlock",
        "DisassociateVpcCidrBlock",
        "ModifyVpcAttribute",
    ];
    assert_eq!(edited(&cluster, VPC, spec).await, calls);
    let tags = cluster.tags(&vpc).await;
    assert_eq!((tags.get("team"), &*tags["cost"]), (None, ""));

    let mut tables = Vec::new();
    for _ in 0..2 {
        tables.push(
            cluster
                .ec2
                .create_route_table()
                .vpc_id(&vpc)
                .send()
                .await
                .unwrap()
                .route_table
                .unwrap()
                .route_table_id,
        );
    }
    assert_eq!(edited(&cluster, SUBNET, json!({"routeTables": [tables[0]]})).await, ["AssociateRouteTable"]);
    assert_eq!(
        edited(&cluster, SUBNET, json!({"routeTables": [tables[1]]})).await,
        ["ReplaceRouteTableAssociation"]
    );
    let spec = json!({"routeTables": null, "hostnameType": "resource-name"});
    assert_eq!(edited(&cluster, SUBNET, spec).await, ["ModifySubnetAttribute", "DisassociateRouteTable"]);
    let listed =
        cluster.ec2.describe_subnets().subnet_ids(&subnet).send().await.unwrap().subnets.unwrap().remove(0);
    assert_eq!(
        listed.private_dns_name_options_on_launch.unwrap().hostname_type.unwrap().as_str(),
        "resource-name"
    );

    let spec =
        json!({"data": {"blockDeviceMappings": null}, "versionDescription": "no disk", "defaultVersion": 2});
    assert_eq!(
        edited(&cluster, TEMPLATE, spec).await,
        ["CreateLaunchTemplateVersion", "ModifyLaunchTemplate"]
    );
    let default =
        cluster.ec2.describe_launch_template_versions().launch_template_id(&template).versions("$Default");
    let default = default.send().await.unwrap().launch_template_versions.unwrap().remove(0);
    assert_eq!((default.version_number(), default.version_description()), (Some(2), Some("no disk")));
    assert_eq!(default.launch_template_data().unwrap().block_device_mappings(), []);
    assert_eq!(cluster.get(TEMPLATE).await["status"]["latestVersion"], 2);

    let spec = json!({"securityGroupIDs": [group], "metadataOptions": {"httpPutResponseHopLimit": 3}});
    assert_eq!(
        edited(&cluster, INSTANCE, spec).await,
        ["ModifyInstanceAttribute", "ModifyInstanceMetadataOptions"]
    );
    let reply = cluster.ec2.describe_instances().instance_ids(&instance).send().await.unwrap();
    let listed = &reply.reservations()[0].instances()[0];
    assert_eq!(
        listed.security_groups().iter().map(|it| it.group_id().unwrap()).collect::<Vec<_>>(),
        [&group]
    );
    assert_eq!(listed.metadata_options().unwrap().http_put_response_hop_limit(), Some(3));

    cluster.edit(INSTANCE, json!({"instanceType": "m5.xlarge", "userData": "IyEvYmluL3No"})).await;
    let message = cluster.not_ready(INSTANCE, "Rejected").await;
    assert!(
        message.starts_with(
            "spec.instanceType: ec2:ModifyInstanceAttribute was refused: IncorrectInstanceState"
        ),
        "{message}"
    );
    cluster.ec2.stop_instances().instance_ids(&instance).send().await.unwrap();
    cluster.ready(INSTANCE).await;
    let status = &cluster.get(INSTANCE).await["status"];
    assert_eq!((&status["instanceType"], &status["state"]["name"]), (&json!("m5.xlarge"), &json!("stopped")));
}

#[tokio::test]
async fn a_grant_that_stays_is_never_revoked_even_while_aws_throttles_or_refuses() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    let [_, group] = build(&cluster, [VPC, GROUP]).await;
    let https = |ranges: Value| json!({"ingressRules": [{"ipProtocol": "tcp", "fromPort": 443, "toPort": 443, "ipRanges": ranges}]});
    let kept = json!({"cidrIP": "10.2.0.0/16", "description": "moved"});

    cluster.gateway().inject("AuthorizeSecurityGroupIngress", Fault::error("RequestLimitExceeded"));
    cluster.edit(GROUP, https(json!([kept, {"cidrIP": "10.4.0.0/16"}]))).await;
    assert!(cluster.not_ready(GROUP, "Throttled").await.starts_with("spec.ingressRules: "));
    assert_eq!(cluster.gateway().count("RevokeSecurityGroupIngress"), 0);
    cluster.gateway().clear_faults();
    cluster.ready(GROUP).await;
    assert_eq!(grants(&cluster, &group).await, ["in tcp 443 10.2.0.0/16 moved", "in tcp 443 10.4.0.0/16"]);

    // A rule that the spec has dropped is closed although its successor is refused.
    cluster.gateway().inject("AuthorizeSecurityGroupIngress", Fault::error("InvalidParameterValue"));
    cluster.edit(GROUP, https(json!([kept, {"cidrIP": "10.5.0.0/16"}]))).await;
    cluster.not_ready(GROUP, "InvalidRequest").await;
    assert_eq!(grants(&cluster, &group).await, ["in tcp 443 10.2.0.0/16 moved"]);

    let revoked: Vec<_> = cluster
        .gateway()
        .calls()
        .into_iter()
        .filter(|call| call.action == "RevokeSecurityGroupIngress")
        .collect();
    assert_eq!(revoked.len(), 2);
    assert!(!format!("{revoked:?}").contains("10.2.0.0"), "{revoked:?}");
}
