//! `keelson crds`, on a cluster with no CRDs, with older and newer ones, and with ones that have a past.

use super::*;

const POOLS: &str = "nodepools.karpenter.sh";

#[tokio::test]
async fn check_names_each_difference_and_apply_mends_it() {
    let cluster = &Cluster::bare().await;
    let run = async |arguments: &str| keelson(cluster, &format!("crds {arguments} --kinds VPC,Subnet")).await;
    let repair = "repair: `keelson crds apply --kinds VPC,Subnet`";
    assert_says(&run("check").await, false, &["vpcs.ec2.services.k8s.aws: missing", repair, "4 of 4 CRDs"]);
    assert_says(&run("apply --no-shared").await, true, &["vpcs.ec2.services.k8s.aws: created"]);
    assert_eq!(list(cluster, "crds").await.len(), 2);
    assert_says(
        &run("apply").await,
        true,
        &["vpcs.ec2.services.k8s.aws: unchanged", "fieldexports.services.k8s.aws: created"],
    );
    assert_says(&run("check").await, true, &["All 4 CRDs"]);

    let mut printed = parse(&run("print --no-shared").await.1);
    printed.sort_by_key(|crd| crd["metadata"]["name"].to_string());
    spec_fields(&mut printed[0]).remove("mapPublicIPOnLaunch").unwrap();
    spec_fields(&mut printed[1]).insert("later".to_owned(), json!({"type": "string"}));
    for crd in printed {
        cluster.apply(&crd.to_string()).await.unwrap();
    }
    let expected = ["outdated: ", "lacks spec.mapPublicIPOnLaunch", "newer: ", "adds spec.later", "2 of 4"];
    assert_says(&run("check").await, false, &expected);
    assert_says(&run("apply").await, false, &["nothing was changed", "--allow-downgrade"]);
    assert_says(&run("check").await, false, &expected);
    assert_says(&run("apply --allow-downgrade").await, true, &["subnets.ec2.services.k8s.aws: updated"]);

    assert_says(&keelson(cluster, "crds apply").await, true, &[]);
    assert_says(&keelson(cluster, "crds check --context sandbox").await, true, &[]);
    assert_says(&keelson(cluster, "crds check --context other").await, false, &["the context other"]);
    assert_says(
        &keelson(cluster, "crds print --groups ec3").await,
        false,
        &["the groups are autoscaler, ec2"],
    );
}

#[tokio::test]
async fn a_crd_with_a_past_is_repaired_for_every_way_of_applying() {
    let cluster = &Cluster::bare().await;
    let run =
        async |arguments: &str| keelson(cluster, &format!("crds {arguments} --groups autoscaler")).await;
    let printed = run("print").await.1;
    let own = parse(&printed).into_iter().find(|crd| crd["metadata"]["name"] == POOLS).unwrap();
    let install = async |stored: &str, conversion: Value| {
        let mut crd = own.clone();
        let versions = ["v1", "v1beta1"].map(|name| {
            let mut version = own["spec"]["versions"][0].clone();
            (version["name"], version["storage"]) = (json!(name), json!(name == stored));
            version
        });
        crd["metadata"]["annotations"] = json!({});
        (crd["spec"]["versions"], crd["spec"]["conversion"]) = (json!(versions), conversion);
        let apply = cluster.kubectl(["apply", "--server-side", "--field-manager=karpenter", "--filename=-"]);
        apply.stdin(crd.to_string()).run().await.unwrap();
        cluster.run(&format!("wait --timeout=100s --for=condition=Established crd/{POOLS}")).await;
    };
    let apply_pool = async |version: &str| {
        let mut pool = parse(POOL).remove(1);
        pool["apiVersion"] = json!(format!("karpenter.sh/{version}"));
        let apply = cluster.kubectl(["apply", "--server-side", "--filename=-"]).stdin(pool.to_string());
        apply.run().await.map(drop).map_err(|error| error.to_string())
    };
    let none = json!({"strategy": "None"});
    install("v1beta1", none.clone()).await;
    wait_for("the pool", async || apply_pool("v1beta1").await, Result::is_ok).await.unwrap().unwrap();
    let before = get(cluster, "nodepool/example").await;
    assert_says(&run("apply").await, false, &["stores its objects as v1beta1", "nothing was changed"]);

    // Its webhook has gone while an object is still stored as v1beta1.
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:9/convert"}});
    let webhook = json!({"strategy": "Webhook", "webhook": webhook});
    install("v1", webhook.clone()).await;
    let expected =
        ["status.storedVersions lists v1beta1", "conversion webhook", "--groups autoscaler --repair-only`"];
    assert_says(&run("check").await, false, &expected);
    let refusal = cluster.apply(&own.to_string()).await.unwrap_err().to_string();
    assert!(refusal.contains("storedVersions"), "{refusal}");
    let is_unreadable = async || cluster.kubectl(["get", "nodepools"]).run().await.is_err();
    wait_for("the webhook to be asked", is_unreadable, |it| *it).await.unwrap();
    assert_says(&run("apply --repair-only").await, false, &["keeps its stored versions"]);

    install("v1", none).await;
    wait_for("the pool to be readable", is_unreadable, |it| !it).await.unwrap();
    assert_says(
        &run("apply --repair-only").await,
        true,
        &["only v1 is stored now (objects written again: 1)"],
    );

    // With the webhook dead again, the pool can be read only because it is really stored as v1.
    install("v1", webhook).await;
    assert_eq!(get(cluster, "nodepool/example").await["spec"], before["spec"]);
    assert_says(&run("apply --repair-only").await, true, &["removed the conversion webhook"]);

    for flags in [&[][..], &["--server-side", "--force-conflicts"]] {
        cluster.kubectl(["apply", "--filename=-"]).args(flags).stdin(printed.as_str()).run().await.unwrap();
    }
    release(cluster, CHART, &["--set=groups.ec2=false,controller.enabled=false", "--take-ownership"]).await;
    assert_says(&run("check").await, true, &[]);
    assert_says(
        &run("apply --take-ownership").await,
        true,
        &["nodepools.karpenter.sh: taken over from Helm\n"],
    );
    assert_eq!(list(cluster, "crds --selector=app.kubernetes.io/managed-by").await, [Value::Null; 0]);
    apply_pool("v1").await.unwrap();
    let after = get(cluster, "nodepool/example").await;
    assert_eq!((&after["metadata"]["uid"], &after["spec"]), (&before["metadata"]["uid"], &before["spec"]));
}
