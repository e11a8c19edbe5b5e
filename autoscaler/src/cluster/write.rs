//! Writes to the API server. Each reply goes into the cache, and each write names the version that
//! it was decided on, so a decision made on a stale object changes nothing.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use keelson_planner::PodKey;
use keelson_runtime::kubernetes::{self, KubernetesError};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Pod, UNFINISHED, Watched};
use crate::shared::Shared;

pub(super) const FIELD_MANAGER: &str = "keelson";

/// A kind that is cached in its own type.
pub trait Editable: Watched<Kept = Self> + PartialEq + Serialize {}

impl<K: Watched<Kept = K> + PartialEq + Serialize> Editable for K {}

#[derive(PartialEq)]
enum Part {
    Main,
    Status,
}

impl Shared {
    /// Applies `change` to a copy, and writes what differs: metadata and spec first, then status.
    pub async fn edit<K: Editable>(
        &self,
        object: &Arc<K>,
        change: impl FnOnce(&mut K),
    ) -> Result<Arc<K>, KubernetesError> {
        let mut wanted = K::clone(object);
        change(&mut wanted);
        self.write_over(object, wanted).await
    }

    async fn write_over<K: Editable>(&self, object: &Arc<K>, wanted: K) -> Result<Arc<K>, KubernetesError> {
        if self.is_preview() {
            K::store(&mut self.cluster()).amend(object.meta(), wanted.clone());
            return Ok(Arc::new(wanted));
        }
        let patch = (**object != wanted).then(|| merge_patch(&json!(**object), &json!(wanted)));
        let Some(Value::Object(mut main)) = patch.flatten() else {
            return Ok(object.clone());
        };
        let status = main.remove("status");
        let mut current = object.clone();
        if !main.is_empty() {
            current = self.patch(&*current, main.into(), Part::Main).await?;
        }
        if let Some(status) = status {
            current = self.patch(&*current, json!({"status": status}), Part::Status).await?;
        }
        Ok(current)
    }

    /// Edits the object of this name as it is by now. One that is gone is no error.
    pub async fn edit_latest<K: Editable>(
        &self,
        name: &str,
        change: impl Fn(&mut K),
    ) -> Result<(), KubernetesError> {
        const RETRIES: usize = 4;
        let (mut latest, mut retries) = (K::store(&mut self.cluster()).get(name).cloned(), 0..RETRIES);
        while let Some(object) = latest {
            let mut wanted = K::clone(&object);
            change(&mut wanted);
            match self.write_over(&object, wanted).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {
                    latest = self.read_afresh(name).await?
                }
                Err(error) if !error.is_not_found() => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    pub async fn create<K: Editable>(&self, object: &K) -> Result<Arc<K>, KubernetesError> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let doing = format!("create a {}", K::kind(&()));
        match kubernetes::call(&doing, self.api::<K>().create(&params, object)).await {
            // It may exist all the same, and a watch that lags would let a second one be made.
            Err(error) if error.status.is_none_or(|status| status >= 500) && object.meta().name.is_some() => {
                self.read_afresh(&object.name_any()).await.ok().flatten().ok_or(error)
            }
            outcome => Ok(self.keep(outcome?)),
        }
    }

    /// Asks for deletion, which finalizers may hold up. An object that is gone is no error.
    pub async fn delete<K: Editable>(&self, object: &K) -> Result<(), KubernetesError> {
        let preconditions = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        let params = DeleteParams::default().preconditions(preconditions);
        let doing = format!("delete the {} {}", K::kind(&()), object.name_any());
        match kubernetes::call(&doing, self.api::<K>().delete(&object.name_any(), &params)).await {
            Ok(reply) => match reply.left().filter(|held| !held.finalizers().is_empty()) {
                Some(held) => self.remember(held),
                None => self.forget::<K>(object.meta()),
            },
            Err(error) if error.is_not_found() => self.forget::<K>(object.meta()),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub async fn add_finalizer<K: Editable>(
        &self,
        object: &Arc<K>,
        name: &str,
    ) -> Result<Arc<K>, KubernetesError> {
        if has_finalizer(&**object, name) {
            return Ok(object.clone());
        }
        self.edit(object, |object| object.finalizers_mut().push(name.to_owned())).await
    }

    pub async fn remove_finalizer<K: Editable>(
        &self,
        object: &Arc<K>,
        name: &str,
    ) -> Result<(), KubernetesError> {
        if !has_finalizer(&**object, name) {
            return Ok(());
        }
        match self.edit(object, |object| object.finalizers_mut().retain(|other| other != name)).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Sets or clears `status.nominatedNodeName`. It does nothing if the pod has meanwhile gone, been
    /// bound or been nominated by preemption. A version would not do as the precondition, because the
    /// scheduler rewrites a pending pod's condition all the time.
    pub async fn nominate(&self, pod: &Pod, node: Option<&str>) -> Result<(), KubernetesError> {
        const FIELD: &str = "/status/nominatedNodeName";
        let doing = format!("set the nominated node of the pod {}", pod.key());
        let operations = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": pod.uid},
            {"op": "test", "path": "/spec/nodeName", "value": null},
            {"op": "test", "path": FIELD, "value": pod.steered_to},
            {"op": "add", "path": FIELD, "value": node.unwrap_or_default()},
        ]));
        let patch = Patch::<()>::Json(
            operations.map_err(|why| KubernetesError::new(&doing, &kube::Error::SerdeError(why)))?,
        );
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = Api::<core::Pod>::namespaced(self.context.kube.clone(), &pod.key().namespace);
        match kubernetes::call(&doing, api.patch_status(&pod.key().name, &params, &patch)).await {
            Ok(written) => self.remember(written),
            Err(error) if matches!(error.status, Some(404 | 409 | 422)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A strategic merge patch of a pod's metadata. It fails if the name is another pod's by now.
    pub async fn patch_pod(&self, pod: &Pod, mut metadata: Value) -> Result<(), KubernetesError> {
        metadata["uid"] = json!(pod.uid);
        let (doing, patch) =
            (format!("update the pod {}", pod.key()), Patch::Strategic(json!({"metadata": metadata})));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = Api::<core::Pod>::namespaced(self.context.kube.clone(), &pod.key().namespace);
        self.remember(kubernetes::call(&doing, api.patch(&pod.key().name, &params, &patch)).await?);
        Ok(())
    }

    /// Reads past the cache, and brings the cache up to date.
    pub async fn read_afresh<K: Editable>(&self, name: &str) -> Result<Option<Arc<K>>, KubernetesError> {
        let doing = format!("read the {} {name}", K::kind(&()));
        Ok(kubernetes::call(&doing, self.api::<K>().get_opt(name)).await?.map(|object| self.keep(object)))
    }

    /// The same for a pod, by a list of one: the controller has no right to get pods.
    pub async fn read_pod_afresh(&self, pod: &Pod) -> Result<(), KubernetesError> {
        let PodKey { namespace, name } = pod.key();
        let api = Api::<core::Pod>::namespaced(self.context.kube.clone(), namespace);
        let params = ListParams::default().fields(&format!("metadata.name={name},{UNFINISHED}"));
        let found = kubernetes::call(&format!("read the pod {}", pod.key()), api.list(&params)).await?;
        match found.into_iter().next() {
            Some(latest) => self.remember(latest),
            None => self.forget::<core::Pod>(&ObjectMeta {
                name: Some(name.to_string()),
                namespace: Some(namespace.to_string()),
                uid: Some(pod.uid.to_string()),
                ..ObjectMeta::default()
            }),
        }
        Ok(())
    }

    pub fn api<K: Watched>(&self) -> Api<K> {
        Api::all(self.context.kube.clone())
    }

    async fn patch<K: Editable>(
        &self,
        object: &K,
        mut patch: Value,
        part: Part,
    ) -> Result<Arc<K>, KubernetesError> {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let (api, name, patch) =
            (object.api_for(self.context.kube.clone()), object.name_any(), Patch::Merge(patch));
        let doing = format!("update the {} {name}", K::kind(&()));
        let reply = if part == Part::Status {
            let _turn = self.status_writers.acquire().await;
            kubernetes::call(&doing, api.patch_status(&name, &params, &patch)).await
        } else {
            kubernetes::call(&doing, api.patch(&name, &params, &patch)).await
        };
        if reply.as_ref().is_err_and(KubernetesError::is_not_found) {
            self.forget::<K>(object.meta());
        }
        reply.map(|written| self.keep(written))
    }

    fn keep<K: Editable>(&self, mut reply: K) -> Arc<K> {
        reply.meta_mut().managed_fields = None;
        self.remember(reply.clone());
        Arc::new(reply)
    }
}

pub fn has_finalizer(object: &impl ResourceExt, name: &str) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == name)
}

/// The JSON merge patch that turns `old` into `new`, if they differ.
fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter_map(|(key, value)| {
        Some((key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_differs() {
        let old = json!({"labels": {"same": "1", "gone": "2"}, "list": [1, 2], "kept": {"a": 1}});
        let new = json!({"labels": {"same": "1", "new": "3"}, "list": [1], "kept": {"a": 1}});
        assert_eq!(merge_patch(&old, &new), Some(json!({"labels": {"gone": null, "new": "3"}, "list": [1]})));
        assert_eq!(merge_patch(&old, &old), None);
    }
}
