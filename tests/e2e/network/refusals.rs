use super::*;

#[tokio::test]
async fn a_bad_manifest_is_refused_at_admission_or_gets_a_condition_that_names_the_field() {
    let cluster = Cluster::with_ec2_crds().await;
    let _controller = cluster.controller(&[]).await;
    let [vpc] = build(&cluster, [VPC]).await;

    for (spec, named) in [
        ("{}", "spec.cidrBlocks: Required value"),
        ("{cidrBlocks: 10.0.0.0/16}", "spec.cidrBlocks"),
        ("{cidrBlocks: [10.0.0.0/16], enableDnsSupport: true}", "spec.enableDnsSupport"),
    ] {
        let manifest = format!(
            "{{apiVersion: ec2.services.k8s.aws/v1alpha1, kind: VPC, metadata: {{name: bad}}, spec: {spec}}}"
        );
        let error = cluster.apply(&format!("---\n{manifest}")).await.unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }

    let block = json!(["10.9.0.0/16"]);
    let rule = |rule: Value| json!({"vpcID": vpc, "name": "g", "description": "g", "egressRules": [rule]});
    let cases = [
        (
            VPC,
            json!({"cidrBlocks": ["10.0.0/16"]}),
            "InvalidSpec",
            "spec.cidrBlocks: \"10.0.0/16\" is not a CIDR",
        ),
        (
            VPC,
            json!({"cidrBlocks": ["10.0.0.0/8"]}),
            "InvalidRequest",
            "spec.cidrBlocks: ec2:CreateVpc was refused",
        ),
        (
            VPC,
            json!({"cidrBlocks": block, "ipv4NetmaskLength": 1u64 << 40}),
            "InvalidSpec",
            "spec.ipv4NetmaskLength: ",
        ),
        (
            VPC,
            json!({"cidrBlocks": block, "tags": [{"value": "v"}]}),
            "InvalidSpec",
            "spec.tags: a tag has no key",
        ),
        (
            ROUTES,
            json!({"vpcID": vpc, "routes": [{"gatewayID": "igw-1"}]}),
            "InvalidSpec",
            "spec.routes: route 0 needs exactly one destination",
        ),
        (
            ACL,
            json!({"vpcID": vpc, "entries": [{"ruleNumber": 40000}]}),
            "InvalidSpec",
            "spec.entries: entry 0 has ruleNumber 40000",
        ),
        (
            NAT,
            json!({"subnetID": "subnet-0badbad", "connectivityType": "private"}),
            "NotFoundInAWS",
            "spec.subnetID: ",
        ),
        (
            ENDPOINT,
            json!({"vpcID": vpc, "serviceName": "com.amazonaws.s3"}),
            "Rejected",
            "spec.serviceName: ",
        ),
        (SUBNET, Value::Null, "InvalidSpec", "spec.vpcID: is required, or spec.vpcRef"),
        (
            SUBNET,
            json!({"vpcID": vpc, "vpcRef": to(VPC.1)}),
            "InvalidSpec",
            "spec.vpcRef: cannot be given together",
        ),
        (
            SUBNET,
            json!({"vpcID": "vpc-0badbad", "cidrBlock": "10.0.0.0/24"}),
            "NotFoundInAWS",
            "spec.vpcID: ",
        ),
        (
            GROUP,
            rule(json!({"ipProtocol": "tcp", "ipRanges": [{"cidrIP": "0.0.0.0/0"}]})),
            "InvalidSpec",
            "spec.egressRules: rule 0",
        ),
        (INSTANCE, json!({"imageID": IMAGE_ID, "maxCount": 2}), "InvalidSpec", "spec.maxCount: must be 1"),
        (
            INSTANCE,
            json!({"imageID": IMAGE_ID, "userData": "#!/bin/sh"}),
            "InvalidSpec",
            "spec.userData: the value must be base64",
        ),
    ];
    for (number, ((kind, _), spec, reason, start)) in cases.into_iter().enumerate() {
        let name = (kind, &*format!("bad-{number}"));
        cluster.create(name, if spec.is_null() { json!({}) } else { json!({"spec": spec}) }).await;
        let message = cluster.not_ready(name, reason).await;
        assert!(message.starts_with(start), "{message}");
    }
    for (annotation, value) in [("region", "EU West"), ("adoption-policy", "take")] {
        let (name, key) = ((VPC.0, annotation), format!("services.k8s.aws/{annotation}"));
        cluster.create(name, json!({"metadata": {"annotations": {&key: value}}, "spec": spec_of(VPC)})).await;
        assert!(cluster.not_ready(name, "InvalidSpec").await.starts_with(&key));
    }
    assert_eq!(cluster.resources().await, [&*vpc]);

    // One field is read back and one is not. The edit beside them still goes ahead.
    let edit = json!({"instanceTenancy": "dedicated", "amazonProvidedIPv6CIDRBlock": true, "tags": [{"key": "new", "value": "1"}]});
    cluster.edit(VPC, edit).await;
    let message = cluster.not_ready(VPC, "ImmutableField").await;
    assert!(
        message.contains("spec.instanceTenancy: ") && message.contains("spec.amazonProvidedIPv6CIDRBlock: "),
        "{message}"
    );
    assert_eq!(cluster.tags(&vpc).await["new"], "1");
    cluster.edit(VPC, json!({"instanceTenancy": "default", "amazonProvidedIPv6CIDRBlock": null})).await;
    cluster.ready(VPC).await;

    // A route that AWS refuses loses neither its table nor the routes beside it.
    let [gateway] = build(&cluster, [GATEWAY]).await;
    let both = json!([
        {"destinationCIDRBlock": "10.9.0.0/16", "natGatewayID": "nat-0badbad"},
        {"destinationCIDRBlock": "0.0.0.0/0", "gatewayID": gateway},
    ]);
    cluster.create(ROUTES, json!({"spec": {"vpcRef": to(VPC.1), "routes": both}})).await;
    assert!(cluster.not_ready(ROUTES, "NotFoundInAWS").await.starts_with("spec.routes: ec2:CreateRoute"));
    assert_eq!(routes(&cluster, ROUTES).await, [format!("0.0.0.0/0 {gateway}")]);

    cluster.kubectl(["delete", "ec2", "--all", "--timeout=100s"]).run().await.unwrap();
    assert_eq!(cluster.resources().await, [""; 0]);
}
