//! Each value takes effect or is refused by name.

use super::*;

#[tokio::test]
async fn the_controller_takes_every_flag_that_values_can_give_it() {
    let cluster = whole_cluster().await;
    release(&cluster, CHART, &[]).await;
    let values = json!({
        "settings": {
            "clusterEndpoint": "https://127.0.0.1:1", "clusterCABundle": "UEVN", "isolatedVPC": true,
            "batchIdleDuration": "500ms", "batchMaxDuration": "1m30s",
            "vmMemoryOverheadPercent": 0.05, "reservedENIs": 0,
            "steerPods": false, "preferencePolicy": "Ignore", "minValuesPolicy": "BestEffort",
            "interruptionQueue": keelson_sandbox::INTERRUPTION_QUEUE, "amiRefreshInterval": "5m", "subnetRefreshInterval": "2m",
        },
        "aws": {
            "endpoint_url": cluster.aws_endpoint(), "identity_endpoint_url": cluster.aws_endpoint(),
            "allow_unsafe_aws_endpoint_urls": true, "http_client_timeout": "30s",
        },
        "installScope": "namespace", "watchNamespace": "default,keelson", "watchSelectors": "!skip",
        "enableCARM": true, "enableCrossNamespace": false, "featureGates": {"TeamLevelCARM": true},
        "deletionPolicy": "retain", "maxDeletions": 0, "tenancy": {"strict": true, "trustedNamespaces": ["default"]},
        "rivals": {"detect": false, "ignoredNamespaces": ["a", "b"]},
        "resourceTags": ["team=a b", "literal=$(POD_NAME)"],
        "reconcile": {
            "defaultResyncPeriod": 604_800, "defaultMaxConcurrentSyncs": 2, "consistencyWindow": 5,
            "resources": ["VPC"], "resourceResyncPeriods": {"VPC": 60}, "resourceMaxConcurrentSyncs": {"VPC": 1},
        },
        "leaderElection": {"enabled": false, "namespace": "default"},
        "log": {"level": "debug", "enable_development_logging": true},
        "deployment": {"replicas": 1, "containerPort": 9090, "healthProbePort": 9091},
    });
    let file = cluster.directory().join("values.json");
    fs::write(&file, values.to_string()).unwrap();
    release(&cluster, CHART, &["--values", file.to_str().unwrap()]).await;
    assert!(!log_with(&cluster, "VPC is running").await.contains("became the leader"));

    let deployment = get(&cluster, "deployment/keelson -n=keelson").await;
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
    // The sandbox mounts no volume, so a pod with a price table is only rendered.
    let priced = template(&cluster, &[REQUIRED, "--set=settings.priceTable=a"]).run().await.unwrap();
    let arguments = arguments + priced.lines().find(|line| line.contains("--price-table")).unwrap();
    let shadow = template(&cluster, &[REQUIRED, "--set=shadow=true"]).run().await.unwrap();
    assert!(!shadow.contains("kind: CustomResourceDefinition") && shadow.contains("- --shadow"));
    let arguments = arguments + "\"--shadow";
    let help = cluster.command(KEELSON).args(["run", "--help"]).run().await.unwrap();
    let manual = include_str!("../../../docs/configuration.md");
    let first_words = help.lines().filter_map(|line| line.trim().split([' ', '[']).next());
    for flag in first_words.filter(|word| word.starts_with("--")) {
        assert!(arguments.contains(&format!("\"{flag}")), "no value gives {flag}: {arguments}");
        assert!(manual.contains(&format!("`{flag}`")), "docs/configuration.md lacks {flag}");
    }

    let object = (&vpc::KIND, "kept");
    cluster.create(object, json!({"spec": {"cidrBlocks": ["10.0.0.0/16"]}})).await;
    let id = cluster.ready(object).await;
    let sent: Vec<_> = cluster.gateway().calls_of("CreateVpc").remove(0).parameters.into_values().collect();
    assert!(sent.contains(&"a b".to_owned()) && sent.contains(&"$(POD_NAME)".to_owned()), "{sent:?}");
    cluster.delete(object).await;
    cluster.gone(object).await;
    assert_eq!(cluster.resources().await, [id]);
    let log = log_with(&cluster, "VPC is running").await;
    assert!(!log.contains("cannot watch"), "the chart's RBAC lacks something: {log}");
}

#[tokio::test]
async fn bad_values_are_refused_by_name_and_good_ones_shape_the_pod() {
    let cluster = &Cluster::bare().await;
    for (values, expected) in [
        ("aws.region=", "aws.region is required"),
        ("settings.clusterName=", "settings.clusterName is required"),
        ("setings.isolatedVPC=true", "setings"),
        ("deployment.replica=2", "'replica' not allowed"),
        ("metrics.serviceMonitor.enable=true", "'enable' not allowed"),
        ("resources.limits.memroy=1Gi", "memroy"),
        ("deletionPolicy=keep", "deletionPolicy"),
        ("settings.batchIdleDuration=5", "batchIdleDuration"),
        ("serviceAccount.create=false", "serviceAccount.name is required"),
        (r"serviceAccount.annotations.eks\.amazonaws\.com/role-arn=keelson", "role-arn"),
        ("leaderElection.enabled=false", "needs leaderElection.enabled"),
        ("groups.ec3=true", "groups.ec3 is not a group: they are autoscaler, ec2"),
        ("groups.ec2=false,groups.autoscaler=false", "nothing is chosen"),
        ("reconcile.resources={VCP}", "reconcile.resources names VCP"),
        ("crds.install=false,controller.enabled=false", "nothing to install"),
        ("tenancy.trustedNamespaces={a}", "needs tenancy.strict"),
        ("watchNamespace=a", "needs installScope: namespace"),
        ("proxy.noProxy={a}", "needs proxy.url"),
        ("proxy.url=http://squid.proxy.svc:3128", "dnsPolicy: ClusterFirst"),
    ] {
        let output = template(cluster, &[REQUIRED, "--set", values]).output().await.unwrap();
        assert_says(&(output.status.success(), output.stderr), false, &[expected]);
    }
    let old = template(cluster, &[REQUIRED, "--kube-version=1.28.9"]).output().await.unwrap();
    assert!(old.stderr.contains("requires kubeVersion"), "{old:?}");

    let in_zone = json!({"key": "zone", "operator": "Exists"});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let role = "arn:aws-cn:iam::123456789012:role/keelson";
    let manifests = template(
        cluster,
        &[
            REQUIRED,
            "--kube-version=1.29.15-eks-1234567",
            &format!("--set-json=deployment.affinity={affinity}"),
            &format!(
                "--set-json=serviceAccount={}",
                json!({"name": "own", "annotations": {"eks.amazonaws.com/role-arn": role}})
            ),
            "--set=crds.install=false,aws.credentials.secretName=keys,image.tag=next,image.pullSecrets={pull}",
            r#"--set-json=settings.priceTable="name,usd_per_hour\nm5.large,0.1\n""#,
            "--set=aws.caBundle.configMapName=roots,proxy.url=http://127.0.0.1:9,proxy.noProxy={a.example,10.0.0.0/8}",
        ],
    );
    cluster.apply(&manifests.run().await.unwrap()).await.unwrap();
    assert_eq!(
        get(cluster, "serviceaccount/own").await["metadata"]["annotations"]["eks.amazonaws.com/role-arn"],
        role
    );
    let deployment = get(cluster, "deployment/keelson").await;
    let pod = &deployment["spec"]["template"]["spec"];
    let required = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let off_pools = json!({"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"});
    assert_eq!(required["nodeSelectorTerms"], json!([{"matchExpressions": [in_zone, off_pools]}]));
    for (pointer, expected) in [
        ("/serviceAccountName", "own"),
        ("/volumes/0/configMap/name", "keelson-prices"),
        ("/volumes/1/secret/secretName", "keys"),
        ("/volumes/2/configMap/name", "roots"),
        ("/volumes/2/configMap/items/0/path", "bundle.pem"),
        ("/containers/0/volumeMounts/0/mountPath", "/etc/keelson/prices"),
        ("/containers/0/volumeMounts/2/mountPath", "/etc/keelson/ca"),
        ("/containers/0/image", "keelson:next"),
        ("/imagePullSecrets/0/name", "pull"),
        ("/topologySpreadConstraints/0/labelSelector/matchLabels/app.kubernetes.io~1instance", "keelson"),
    ] {
        assert_eq!(pod.pointer(pointer).unwrap(), expected, "{pointer}");
    }
    assert!(
        pod["containers"][0]["args"].to_string().contains("--price-table=/etc/keelson/prices/prices.csv")
    );
    assert_eq!(
        get(cluster, "configmap/keelson-prices").await["data"]["prices.csv"],
        "name,usd_per_hour\nm5.large,0.1\n"
    );
    let variables = pod["containers"][0]["env"].as_array().unwrap();
    for (name, value) in [
        ("AWS_CA_BUNDLE", "/etc/keelson/ca/bundle.pem"),
        ("HTTPS_PROXY", "http://127.0.0.1:9"),
        ("NO_PROXY", "a.example,10.0.0.0/8"),
    ] {
        assert!(variables.contains(&json!({"name": name, "value": value})), "{name}: {variables:?}");
    }
}
