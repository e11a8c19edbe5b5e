//! Objects that come back from a backup, and many that go at once.

use keelson_sandbox::wait_for;

use super::*;
use crate::harness::as_restored;

const ADOPT: &str = "services.k8s.aws/adoption-policy";

#[tokio::test]
async fn a_restore_into_any_cluster_neither_duplicates_nor_deletes() {
    let cluster = cluster(&[]).await;
    let controller = cluster.controller(&[]).await;
    cluster.create(VPC, json!({"spec": network()})).await;
    let id = cluster.ready(VPC).await;
    let backup = as_restored(cluster.get(VPC).await);
    controller.kill();
    cluster.patch(VPC, json!({"metadata": {"finalizers": null}})).await;
    cluster.delete(VPC).await;
    cluster.gateway().reset_calls();

    let mut of_ack = backup.clone();
    of_ack["metadata"]["annotations"] = json!({});
    let inherited = (VPC.0, "inherited");
    for name in ["elsewhere", "sandbox"] {
        let _controller = cluster.controller_of(name, &[]).await;
        cluster.create(VPC, backup.clone()).await;
        cluster.create(inherited, of_ack.clone()).await;
        assert!(cluster.not_ready(VPC, "NotOwned").await.starts_with(&id));
        assert!(cluster.not_ready(inherited, "NotOwned").await.contains("as after a restore"));
        if name == "elsewhere" {
            cluster.annotate(VPC, json!({ADOPT: "adopt-or-create"})).await;
            cluster
                .until(VPC, "to name the owner", |it| it.to_string().contains("belongs to the cluster"))
                .await;
        }
        for name in [VPC, inherited] {
            cluster.delete(name).await;
            cluster.gone(name).await;
        }
    }
    assert_eq!((cluster.writes(), cluster.resources().await), (Vec::new(), vec![id.clone()]));

    let _controller = cluster.controller(&[]).await;
    cluster.create(VPC, backup).await;
    cluster.annotate(VPC, json!({ADOPT: "adopt-or-create"})).await;
    assert_eq!(cluster.ready(VPC).await, id);
    cluster.create(inherited, of_ack).await;
    cluster.not_ready(inherited, "NotOwned").await;
    cluster.patch(inherited, json!({"metadata": {"finalizers": null}})).await;
    assert_ne!(cluster.ready(inherited).await, id);
}

#[tokio::test]
async fn too_many_deletions_wait_for_a_person_also_after_a_restart() {
    let cluster = cluster(&[]).await;
    let controller = cluster.controller(&["--max-deletions=2"]).await;
    let [first, second, kept, meant, late] = ["a", "b", "kept", "meant", "late"].map(|name| (VPC.0, name));
    for name in [first, second, kept, meant, late] {
        cluster.create(name, json!({"spec": network()})).await;
        cluster.ready(name).await;
    }
    let kept_id = cluster.ready(kept).await;
    for name in [first, second] {
        cluster.delete(name).await;
        cluster.gone(name).await;
    }
    for name in [kept, meant] {
        cluster.delete(name).await;
        cluster.not_ready(name, "TooManyDeletions").await;
    }

    controller.kill();
    let controller = cluster.controller(&["--max-deletions=2"]).await;
    let held = async |count: usize| {
        let metrics = async || controller.http("/metrics").1;
        wait_for("the gauge", metrics, |text| text.contains(&format!("keelson_deletions_held {count}")))
            .await
            .unwrap();
    };
    held(2).await;
    cluster.delete(late).await;
    let message = cluster.not_ready(late, "TooManyDeletions").await;
    assert_eq!(cluster.resources().await.len(), 3);

    cluster.annotate(kept, json!({"services.k8s.aws/deletion-policy": "retain"})).await;
    cluster.gone(kept).await;
    cluster.command("sh").args(["-c", message.split_once("run: ").unwrap().1]).run().await.unwrap();
    for name in [meant, late] {
        cluster.gone(name).await;
    }
    held(0).await;
    assert_eq!(cluster.resources().await, [kept_id]);
}
