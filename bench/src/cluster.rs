//! Applying objects and waiting on them, as an administrator.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tokio::time::timeout;

const APPLIES_AT_ONCE: usize = 8;

pub struct Cluster {
    pub client: Client,
    pub deadline: Duration,
}

impl Cluster {
    /// Strictly, so that a field which one controller's CRD lacks is not dropped in silence.
    pub async fn apply(&self, objects: &[Value]) -> Result<()> {
        let parameters = PatchParams::apply("keelson-bench").force().validation_strict();
        let apply = async |object: &Value| {
            let (name, kind) = (text(&object["metadata"]["name"]), resource(object));
            let api: Api<DynamicObject> = match object["metadata"]["namespace"].as_str() {
                Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind),
                None => Api::all_with(self.client.clone(), &kind),
            };
            let applied = api.patch(name, &parameters, &Patch::Apply(object)).await;
            applied.map(drop).with_context(|| format!("cannot apply {} {name}", kind.kind))
        };
        let all = stream::iter(objects).map(apply).buffer_unordered(APPLIES_AT_ONCE).try_collect();
        timeout(self.deadline, all).await.context("the API server did not take the manifests in time")?
    }

    /// Returns when all of `objects` are ready at once. It watches, since polling would load the API server.
    pub async fn until_ready(&self, objects: &[Value]) -> Result<()> {
        let kinds: HashSet<_> = objects.iter().map(resource).collect();
        let mut changes = stream::select_all(kinds.into_iter().map(|kind| {
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind);
            let changes = watcher(api, watcher::Config::default()).default_backoff().applied_objects();
            changes.map_ok(move |object| (format!("{} {}", kind.kind, object.name_any()), object)).boxed()
        }));
        let key = |object: &Value| format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
        let wanted: HashSet<_> = objects.iter().map(key).collect();
        let mut unready: BTreeMap<_, _> =
            wanted.iter().map(|key| (key.clone(), "not seen".to_owned())).collect();
        let mut last_error = String::new();
        let watching = async {
            while !unready.is_empty()
                && let Some(change) = changes.next().await
            {
                match change {
                    Ok((key, object)) if wanted.contains(&key) => {
                        match lack(&object.data, object.metadata.generation) {
                            Some(lack) => unready.insert(key, lack),
                            None => unready.remove(&key),
                        };
                    }
                    Ok(_) => {}
                    Err(error) => last_error = format!("\n  the watch failed: {error}"),
                }
            }
        };
        let _ = timeout(self.deadline, watching).await;
        if unready.is_empty() {
            return Ok(());
        }
        let some: String =
            unready.iter().take(10).map(|(key, lack)| format!("\n  {key}: {lack:.400}")).collect();
        let (count, total) = (unready.len(), objects.len());
        Err(anyhow!("{count} of {total} objects were not ready after {:?}:{some}{last_error}", self.deadline))
    }
}

/// What keeps an object from being ready. A Deployment is ready with exactly the pods that it asks for.
pub fn lack(object: &Value, generation: Option<i64>) -> Option<String> {
    let status = &object["status"];
    if let Some(wanted) = object["spec"]["replicas"].as_u64() {
        let [all, ready] = ["replicas", "readyReplicas"].map(|field| status[field].as_u64().unwrap_or(0));
        let is_ready =
            (all, ready) == (wanted, wanted) && status["observedGeneration"].as_i64() == generation;
        return (!is_ready).then(|| format!("{ready} of {all} pods are ready, and it asks for {wanted}"));
    }
    let conditions = status["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let is_ready = conditions.iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
    let describe =
        |it: &Value| format!("{}={} {}", text(&it["type"]), text(&it["status"]), text(&it["message"]));
    (!is_ready).then(|| format!("{:?}", conditions.iter().map(describe).collect::<Vec<_>>()))
}

pub fn resource(object: &Value) -> ApiResource {
    let version = text(&object["apiVersion"]);
    let (group, version) = version.split_once('/').unwrap_or(("", version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text(&object["kind"])))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_is_ready_with_neither_more_nor_fewer_pods_than_it_now_asks_for() {
        let is_ready = |all, ready, observed| {
            let status = json!({"replicas": all, "readyReplicas": ready, "observedGeneration": observed});
            lack(&json!({"spec": {"replicas": 2}, "status": status}), Some(5)).is_none()
        };
        assert!(is_ready(2, 2, 5));
        assert!(!is_ready(2, 1, 5) && !is_ready(4, 2, 5) && !is_ready(2, 2, 4));
    }

    #[test]
    fn any_other_object_says_why_it_is_not_ready() {
        let with = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status, "message": "no VPC"}]}});
        assert_eq!(lack(&with("True"), None), None);
        assert!(lack(&with("False"), None).unwrap().contains("no VPC"));
        assert!(lack(&json!({}), None).is_some());
    }
}
