//! The merge patch that applying a manifest comes to: what it sets, and what it set last time and now lacks.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Helm, Flux and Argo CD add these to what they apply, and will again.
const STAMPS: [&str; 6] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/tracking-id",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
];

pub fn patch(live: &DynamicObject, content: &Value) -> Value {
    let (last, mut patch) = (last_applied(live), content.clone());
    let mut dropped = json!({"metadata": {}});
    for part in ["labels", "annotations"] {
        // Others' labels stay even when the manifest has none left.
        let keys = removals(&last["metadata"][part], &content["metadata"][part]);
        let keys = keys.map(without_stamps);
        keys.into_iter().for_each(|keys| dropped["metadata"][part] = keys);
    }
    removals(&last["spec"], &content["spec"]).into_iter().for_each(|members| dropped["spec"] = members);
    overlay(&mut patch, dropped);
    patch
}

fn without_stamps(mut keys: Value) -> Value {
    keys.as_object_mut()
        .into_iter()
        .for_each(|keys| keys.retain(|key, _| !STAMPS.iter().any(|it| key.starts_with(it))));
    keys
}

/// kubectl keeps it in an annotation. For server-side apply and Helm, the API server keeps its fields.
fn last_applied(live: &DynamicObject) -> Value {
    if let Some(last) = live.annotations().get(LAST_APPLIED).and_then(|it| serde_json::from_str(it).ok()) {
        return last;
    }
    let mut fields = json!({});
    for entry in live.managed_fields() {
        let applies = entry.operation.as_deref() == Some("Apply") || entry.manager.as_deref() == Some("helm");
        if let Some(owned) = entry.fields_v1.as_ref().filter(|owned| applies && owned.0["f:spec"].is_object())
        {
            overlay(&mut fields, named_members(&owned.0));
        }
    }
    fields
}

fn named_members(owned: &Value) -> Value {
    let members = owned.as_object().into_iter().flatten();
    members.filter_map(|(name, inner)| Some((name.strip_prefix("f:")?, named_members(inner)))).collect()
}

/// A null for each member that `last` has and `now` lacks.
fn removals(last: &Value, now: &Value) -> Option<Value> {
    let removal = |(name, old): (&String, &Value)| match &now[name] {
        Value::Null => Some((name.clone(), Value::Null)),
        Value::Object(_) => Some((name.clone(), removals(old, &now[name])?)),
        _ => None,
    };
    let members: serde_json::Map<_, _> = last.as_object()?.iter().filter_map(removal).collect();
    (!members.is_empty()).then(|| members.into())
}

/// Unlike a merge patch, it keeps nulls.
fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(name, value)| overlay(base.entry(name).or_insert(Value::Null), value));
        }
        (base, top) => *base = top,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(metadata: Value) -> Value {
        let spec = json!({"kept": 1, "dropped": 2, "others": 3, "deep": {"dropped": 4, "list": [1, 2]}});
        let mut live = json!({"metadata": metadata, "spec": spec});
        live["metadata"]["labels"] = json!({"mine": "a", "theirs": "b", "meta.helm.sh/a": "c"});
        let content = json!({"metadata": {}, "spec": {"kept": 5, "deep": {"list": [3]}}});
        let patch = patch(&serde_json::from_value(live.clone()).unwrap(), &content);
        json_patch::merge(&mut live, &patch);
        json!([live["metadata"]["labels"], live["spec"]])
    }

    #[test]
    fn only_what_was_applied_before_is_removed_whichever_way_it_was_applied() {
        let expected =
            json!([{"theirs": "b", "meta.helm.sh/a": "c"}, {"kept": 5, "others": 3, "deep": {"list": [3]}}]);
        let last =
            json!({"metadata": {"labels": {"mine": "a"}}, "spec": {"dropped": 2, "deep": {"dropped": 4}}});
        assert_eq!(applied(json!({"annotations": {LAST_APPLIED: last.to_string()}})), expected);
        let own = json!({
            "f:metadata": {"f:labels": {"f:mine": {}, "f:meta.helm.sh/a": {}}},
            "f:spec": {".": {}, "f:dropped": {}, "f:deep": {"f:dropped": {}}},
        });
        let managers = json!([
            {"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": own},
            {"manager": "kubectl-edit", "operation": "Update", "fieldsV1": {"f:spec": {"f:others": {}}}},
        ]);
        assert_eq!(applied(json!({"managedFields": managers})), expected);
    }
}
