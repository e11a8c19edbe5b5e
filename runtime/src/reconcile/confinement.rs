//! What an object may not claim or pass itself off as. Annotations, finalizers and status are in the hands of
//! whoever may write the object, so for a tenant only the tags in AWS count.

use serde_json::Value;

use super::object::Object;
use super::tags;
use crate::manager::Resource;
use crate::problem::{Problem, Reason};

/// ACK's default tag, which is all that names the owner of a resource that keelson has not tagged yet.
const ACK_NAMESPACE: &str = "services.k8s.aws/namespace";
/// By these, node classes find their subnets and groups, and the autoscaler its instances and templates.
const NODE_PREFIXES: [&str; 4] = ["karpenter.sh/", "karpenter.k8s.aws/", "kubernetes.io/cluster/", "eks:"];

pub fn refuse_resource_of_others(
    object: Object<'_>,
    resource: &Resource,
    cluster: &str,
) -> Result<(), Problem> {
    let namespace = match resource.tag(tags::OBJECT) {
        Some(name) => name.split('/').next(),
        None => resource.tag(ACK_NAMESPACE),
    };
    let is_in_cluster = resource.tag(tags::CLUSTER).is_none_or(|named| named == cluster);
    if resource.tag(tags::UID) == Some(object.uid())
        || (is_in_cluster && namespace == Some(object.namespace()))
    {
        return Ok(());
    }
    let why = format!(
        "{} is not this namespace's, and --strict-tenancy is on. Its owner can give it away with the tag {}={}",
        resource.id,
        tags::OBJECT,
        tags::object_name(object)
    );
    Err(Problem::new(Reason::NotOwned, why))
}

/// Looks at every list of tags, since a launch template has those of its instances deep inside.
pub fn refuse_forged_tags(object: Object<'_>, is_tenant: bool) -> Result<(), Problem> {
    let mut open: Vec<_> = members(object.spec()).map(|(name, value)| (name, 0, name, value)).collect();
    while let Some((field, depth, name, value)) = open.pop() {
        for tag in value.as_array().into_iter().flatten().filter(|_| name == tags::FIELD) {
            let key = tag["key"].as_str().unwrap_or_default();
            let folded = key.to_lowercase();
            let names_another = folded == ACK_NAMESPACE && tag["value"] != object.namespace();
            // At the top, such a key holds back the tags alone.
            let why = if folded.starts_with(tags::OWN_PREFIX) && (depth > 0 || !tags::is_reserved(key)) {
                "like all under keelson.dev/"
            } else if is_tenant && (names_another || NODE_PREFIXES.iter().any(|it| folded.starts_with(it))) {
                "because --strict-tenancy is on"
            } else {
                continue;
            };
            let why = format!("the key {key:?} is reserved, {why}");
            return Err(Problem::new(Reason::InvalidSpec, why).at(&format!("spec.{field}")));
        }
        let items = value.as_array().into_iter().flatten().map(|item| ("", item));
        open.extend(members(value).chain(items).map(|(name, value)| (field, depth + 1, name, value)));
    }
    Ok(())
}

fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{WIDGET, object, widget};

    #[test]
    fn a_tenant_gets_only_what_the_tags_give_to_its_namespace_in_this_cluster() {
        let raw = object(json!({}));
        let gets = |pairs: &[(&str, &str)]| {
            let tags: Vec<_> = pairs.iter().map(|(key, value)| json!({"key": key, "value": value})).collect();
            let resource = widget(json!({"tags": tags}));
            refuse_resource_of_others(Object { kind: &WIDGET, raw: &raw }, &resource, "prod").is_ok()
        };
        assert!(gets(&[(tags::UID, "uid-1")]));
        assert!(gets(&[(tags::OBJECT, "team/other"), (tags::CLUSTER, "prod")]));
        assert!(gets(&[(ACK_NAMESPACE, "team")]));
        assert!(!gets(&[]));
        assert!(!gets(&[(tags::OBJECT, "team-2/one"), (ACK_NAMESPACE, "team")]));
        assert!(!gets(&[(tags::OBJECT, "team/one"), (tags::CLUSTER, "staging")]));
    }

    #[test]
    fn ownership_tags_are_refused_at_any_depth_and_those_of_nodes_for_a_tenant() {
        let refused = |key: &str, value: &str| {
            let raw = object(json!({"spec": {"data": {"all": [{"tags": [{"key": key, "value": value}]}]}}}));
            [false, true]
                .map(|is_tenant| refuse_forged_tags(Object { kind: &WIDGET, raw: &raw }, is_tenant).is_err())
        };
        assert_eq!(refused("Keelson.dev/uid", "x"), [true, true]);
        assert_eq!(refused("karpenter.sh/discovery", "prod"), [false, true]);
        assert_eq!(refused(ACK_NAMESPACE, "other"), [false, true]);
        assert_eq!(refused(ACK_NAMESPACE, "team"), [false, false]);
    }
}
