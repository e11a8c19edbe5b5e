use super::*;

const PAUSED: &str = "keelson.dev/paused";
const PROTECTED: &str = "keelson.dev/protect-from-deletion";

/// With the default resync, so that only a wake can explain each step.
#[tokio::test]
async fn brakes_stop_every_write_report_drift_and_lift_without_a_restart() {
    let cluster = cluster(&["team"]).await;
    let _controller = cluster.controller(&[]).await;
    let [edited, doomed, new] = ["team/edited", "team/doomed", "team/new"].map(|name| (VPC.0, name));
    for name in [edited, doomed] {
        cluster.create(name, json!({"spec": network()})).await;
    }
    let (id, _) = (cluster.ready(edited).await, cluster.ready(doomed).await);

    cluster.gateway().reset_calls();
    set_tag(&cluster, &id, "incident", "by hand").await;
    cluster.annotate(edited, json!({PAUSED: "true"})).await;
    assert!(cluster.not_ready(edited, "Paused").await.ends_with("to match spec.tags (DeleteTags)"));

    // The controller's own namespace is `default` here.
    annotate_namespace(&cluster, "default", &format!("{PAUSED}=incident 42")).await;
    let object =
        cluster.until(doomed, "to say so", |it| stored_condition(it, "Paused")["status"] == "True").await;
    assert_eq!(stored_condition(&object, "Ready")["status"], "True");
    cluster.delete(doomed).await;
    cluster.create(new, json!({"spec": network()})).await;
    assert!(cluster.not_ready(doomed, "Paused").await.contains("the controller's namespace default"));
    assert!(cluster.not_ready(new, "Paused").await.ends_with("does not create the resource"));

    annotate_namespace(&cluster, "team", &format!("{PAUSED}=true")).await;
    annotate_namespace(&cluster, "default", &format!("{PAUSED}-")).await;
    for name in [doomed, new] {
        cluster
            .until(name, "to name its namespace", |it| it.to_string().contains("on the namespace team"))
            .await;
    }
    assert_eq!(cluster.writes(), [""; 0]);

    annotate_namespace(&cluster, "team", &format!("{PAUSED}=false")).await;
    cluster.gone(doomed).await;
    let created = cluster.ready(new).await;
    assert!(cluster.tags(&id).await.contains_key("incident"));
    cluster.annotate(edited, json!({PAUSED: null, PROTECTED: "true"})).await;
    cluster.ready(edited).await;
    assert!(!cluster.tags(&id).await.contains_key("incident"));

    cluster.delete(edited).await;
    assert!(cluster.not_ready(edited, "Protected").await.starts_with(PROTECTED));
    assert!(cluster.resources().await.contains(&id));
    cluster.annotate(edited, json!({PROTECTED: null})).await;
    cluster.gone(edited).await;
    assert_eq!(cluster.resources().await, [created]);
}
