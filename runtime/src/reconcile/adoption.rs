//! What an object's adoption annotations ask for, and whether a resource may be taken.

use keelson_api::karpenter::names::tag::NODE_CLASS;
use serde_json::{Value, json};

use super::object::annotation::{ADOPTION_FIELDS, ADOPTION_POLICY, ONLY_ID, READ_ONLY};
use super::object::{Annotations, Object};
use super::{DefaultTag, Scope, tags};
use crate::kind::Change;
use crate::manager::Resource;
use crate::problem::{Problem, Reason};
use crate::{path, plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// The resource must exist, and the spec is filled in from it.
    Adopt,
    /// The spec stays, and is applied to the resource if there is one.
    AdoptOrCreate,
}

#[derive(Debug, PartialEq)]
pub struct Adoption {
    pub policy: Policy,
    pub id: Option<String>,
    /// No resource but that of `id` will do.
    pub only_id: bool,
    /// The other adoption fields, which are spec fields.
    pub fields: Annotations,
}

impl Adoption {
    pub fn of(object: Object<'_>) -> Result<Option<Self>, Problem> {
        let invalid = |place, why: String| Problem::new(Reason::InvalidSpec, why).at(place);
        let given = |name| object.annotation(name).filter(|value| !value.trim().is_empty());
        let only_id = object.flag(ONLY_ID)?;
        let policy = match given(ADOPTION_POLICY) {
            Some("adopt") => Policy::Adopt,
            Some("adopt-or-create") => Policy::AdoptOrCreate,
            Some(_) => return Err(invalid(ADOPTION_POLICY, "must be adopt or adopt-or-create".to_owned())),
            // Creating would make a second resource beside the one that is named.
            None if given(ADOPTION_FIELDS).is_some() && !object.is_read_only()? => {
                return Err(invalid(ADOPTION_FIELDS, format!("needs {ADOPTION_POLICY} or {READ_ONLY}")));
            }
            None if only_id => return Err(invalid(ONLY_ID, format!("needs {ADOPTION_POLICY}"))),
            None => return Ok(None),
        };
        let id_field = object.kind.id_field;
        let form = format!(r#"a JSON object of strings, such as {{"{id_field}": "..."}}"#);
        let mut fields: Annotations = serde_json::from_str(given(ADOPTION_FIELDS).unwrap_or("{}"))
            .map_err(|_| invalid(ADOPTION_FIELDS, format!("must be {form}")))?;
        let id = fields.remove(id_field).filter(|id| !id.is_empty());
        if let Some(key) = fields.keys().find(|key| object.kind.fields.iter().all(|field| field.name != *key))
        {
            return Err(invalid(ADOPTION_FIELDS, format!("has the unknown key {key:?}. It must be {form}")));
        }
        if policy == Policy::Adopt && id.is_none() {
            return Err(invalid(ADOPTION_FIELDS, format!("adopt needs the resource's ID here, in {form}")));
        }
        if only_id && id.is_none() {
            return Err(invalid(ONLY_ID, format!("needs {id_field} in {ADOPTION_FIELDS}")));
        }
        Ok(Some(Self { policy, id, only_id, fields }))
    }

    /// `spec`, with the adoption fields laid over it.
    pub fn over(&self, spec: &Value) -> Value {
        let mut spec = spec.clone();
        self.fields.iter().for_each(|(name, value)| path::set(&mut spec, name, json!(value)));
        spec
    }

    /// The spec that `adopt` writes. It lacks the tags that keelson adds by itself.
    pub fn spec(
        &self,
        object: Object<'_>,
        resource: &Resource,
        region: &str,
        defaults: &[DefaultTag],
    ) -> Result<Value, Problem> {
        let (kind, given) = (object.kind, object.spec());
        let mut spec = plan::spec_of(kind, resource, region, &self.over(given))?;
        if let Some(Value::Array(mut kept)) = path::remove(&mut spec, tags::FIELD) {
            kept.retain(|tag| !tags::is_ours(kind, tag["key"].as_str().unwrap_or_default(), defaults));
            if !kept.is_empty() {
                spec[tags::FIELD] = json!(kept);
            }
        }
        // A reference stays where it can change nothing, or applying the manifest again would give both forms.
        for reference in kind.references.iter().filter(|reference| !given[reference.at].is_null()) {
            if kind
                .fields
                .iter()
                .any(|it| it.name == reference.fills && matches!(it.change, Change::Immutable))
            {
                path::remove(&mut spec, reference.fills);
                spec[reference.at] = given[reference.at].clone();
            }
        }
        Ok(spec)
    }
}

/// Under `only-id`, refuses an object whose resource `own` is not surely the one that it names.
pub fn refuse_all_but_named(object: Object<'_>, own: &str) -> Result<(), Problem> {
    if !object.flag(ONLY_ID)? {
        return Ok(());
    }
    let named = Adoption::of(object)?.and_then(|adoption| adoption.id).unwrap_or_default();
    if object.kind.is_same_id(&named, own) {
        return Ok(());
    }
    let why = format!(
        "names {named}, but this object has {own}. Apply its earlier manifest again, and give this one another name"
    );
    Err(Problem::new(Reason::InvalidSpec, why).at(ADOPTION_FIELDS))
}

pub fn is_live(resource: &Resource) -> bool {
    !resource.phase.is_ending()
}

/// The one live resource among those that were found `by` something.
pub fn only(mut found: Vec<Resource>, by: &str, id_field: &str) -> Result<Option<Resource>, Problem> {
    found.retain(is_live);
    if found.len() < 2 {
        return Ok(found.pop());
    }
    let ids: Vec<_> = found.iter().map(|resource| resource.id.as_str()).collect();
    let why = format!("{} all match by {by}. Name one as {id_field} in {ADOPTION_FIELDS}", ids.join(", "));
    Err(Problem::new(Reason::NotOwned, why))
}

/// Refuses a resource whose tags give it an owner that this process cannot see.
pub fn refuse_foreign(resource: &Resource, cluster: &str, scope: &Scope) -> Result<(), Problem> {
    let object = resource.tag(tags::OBJECT).unwrap_or_default();
    let why = match (resource.tag(tags::CLUSTER), resource.tag(NODE_CLASS)) {
        (_, Some(class)) => format!("belongs to the nodes of the EC2NodeClass {class:?}"),
        (Some(other), _) if other != cluster => format!(
            "belongs to the cluster {other:?}. If that no longer manages it, remove its tag {}",
            tags::CLUSTER
        ),
        _ if object.split_once('/').is_some_and(|(namespace, _)| !scope.watches(namespace)) => format!(
            "belongs to {object:?}, whose namespace is not watched. If that object is gone, remove its tag {}",
            tags::OBJECT
        ),
        _ => return Ok(()),
    };
    Err(Problem::new(Reason::NotOwned, format!("{} {why}", resource.id)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{WIDGET, object, widget};

    fn read(policy: &str, fields: &str) -> Result<Option<Adoption>, String> {
        let raw =
            object(json!({"metadata": {"annotations": {ADOPTION_POLICY: policy, ADOPTION_FIELDS: fields}}}));
        Adoption::of(Object { kind: &WIDGET, raw: &raw }).map_err(|problem| problem.message)
    }

    #[test]
    fn annotations_that_would_end_in_a_second_resource_are_refused() {
        assert_eq!(read("", ""), Ok(None));
        assert_eq!(read("adopt-or-create", "").unwrap().unwrap().id, None);
        assert_eq!(read("adopt", r#"{"widgetID": "w-1", "seed": "s"}"#).unwrap().unwrap().fields.len(), 1);
        for (policy, fields, says) in [
            ("Adopt", "", "must be adopt or"),
            ("", r#"{"widgetID": "w-1"}"#, "needs services.k8s.aws/adoption-policy"),
            ("adopt", "{}", "needs the resource's ID"),
            ("adopt-or-create", r#"{"widgetId": "w-1"}"#, "unknown key \"widgetId\""),
            ("adopt-or-create", r#"{"widgetID": 1}"#, "a JSON object of strings"),
        ] {
            assert!(read(policy, fields).unwrap_err().contains(says), "{says}");
        }
    }

    #[test]
    fn only_id_refuses_another_resource_and_any_doubt_about_which_is_meant() {
        let refusal = |only_id, fields| {
            let annotations =
                json!({ADOPTION_POLICY: "adopt-or-create", ADOPTION_FIELDS: fields, ONLY_ID: only_id});
            let raw = object(json!({"metadata": {"annotations": annotations}}));
            refuse_all_but_named(Object { kind: &WIDGET, raw: &raw }, "w-1").err().map(|it| it.message)
        };
        let (own, other) = (r#"{"widgetID": "w-1"}"#, r#"{"widgetID": "w-2"}"#);
        assert_eq!([refusal("true", own), refusal("false", other)], [None, None]);
        for (only_id, fields, says) in [
            ("true", other, "names w-2, but this object has w-1"),
            ("true", "{}", "needs widgetID"),
            ("true", "w-1", "a JSON object"),
            ("yes", own, "true or false"),
        ] {
            assert!(refusal(only_id, fields).unwrap().contains(says), "{says}");
        }
    }

    #[test]
    fn two_live_matches_are_both_named() {
        let found = |state| vec![widget(json!({})), widget(json!({"widgetID": "w-2", "state": state}))];
        assert_eq!(only(found("deleting"), "name", "id").unwrap().unwrap().id, "w-1");
        assert!(
            only(found("available"), "name", "id").unwrap_err().message.starts_with("w-1, w-2 all match")
        );
    }

    #[test]
    fn what_another_cluster_or_the_autoscaler_owns_is_not_taken() {
        let tagged = |key, value| {
            refuse_foreign(
                &widget(json!({"tags": [{"key": key, "value": value}]})),
                "prod",
                &Scope::default(),
            )
        };
        assert!(tagged(tags::CLUSTER, "prod").is_ok());
        assert!(tagged(tags::CLUSTER, "staging").is_err());
        assert!(tagged(NODE_CLASS, "default").is_err());
    }
}
