//! Reading an object's spec: checking its values, and putting IDs in place of its references.

use keelson_api::reference::Reference as ReferenceValue;
use serde::Deserialize;
use serde_json::{Value, json};

use super::object::Object;
use crate::directory::{Listed, Needs, ObjectKey};
use crate::kind::{Change, Export, Reference};
use crate::path;
use crate::plan::{Desired, ITEM_LIMIT};
use crate::problem::{Problem, Reason};

/// One reference as it stands in a spec.
struct Use {
    declared: &'static Reference,
    /// Its path, with indexes.
    at: String,
    target: Option<ObjectKey>,
}

impl Use {
    /// The path of the member that takes the ID.
    fn filled(&self) -> String {
        let parent = self.at.rsplit_once('.').map(|(parent, _)| format!("{parent}.")).unwrap_or_default();
        format!("{parent}{}", self.declared.fills)
    }
}

fn uses(object: Object<'_>) -> Vec<Use> {
    let target = |declared: &Reference, at: &str| {
        let reference = ReferenceValue::deserialize(path::get(object.spec(), at)).ok()?;
        Some(ObjectKey::new(
            declared.target,
            reference.namespace().unwrap_or(object.namespace()),
            reference.name()?,
        ))
    };
    let of = |declared: &'static Reference| {
        let places = path::expand(object.spec(), declared.at).into_iter();
        places.map(move |at| Use { declared, target: target(declared, &at), at })
    };
    object.kind.references.iter().flat_map(of).collect()
}

pub fn targets(object: Object<'_>) -> Vec<ObjectKey> {
    uses(object).into_iter().filter_map(|used| used.target).collect()
}

/// The items of its exclusive sets, by ID or by reference.
pub fn exclusive_items(object: Object<'_>) -> Vec<Listed> {
    let mut listed = Vec::new();
    for (field, key) in object.kind.exclusive_sets() {
        // Such a list is refused, and comparing it with all others would hold them up.
        if object.spec()[field.name].as_array().is_some_and(|items| items.len() > ITEM_LIMIT) {
            continue;
        }
        let ids =
            path::all(&object.spec()[field.name], "[]").into_iter().filter_map(|item| path::text(item, key));
        listed.extend(ids.map(|id| Listed::Id(id.to_owned())));
        let references = uses(object).into_iter().filter(|used| path::head(&used.filled()) == field.name);
        listed.extend(references.filter_map(|used| used.target).map(Listed::Object));
    }
    listed
}

/// The references whose values must be read from their targets.
pub fn exports(object: Object<'_>) -> Vec<(ObjectKey, &'static Export)> {
    uses(object).into_iter().filter_map(|used| used.target.zip(used.declared.export.as_ref())).collect()
}

/// A field with a bad reference is held back. A spec that cannot be read at all is an error.
pub fn desired(
    object: Object<'_>,
    resolve: impl Fn(&ObjectKey, Option<&Export>, Needs) -> Result<String, Problem>,
) -> Result<Desired, Problem> {
    let given = if object.spec().is_null() { json!({}) } else { object.spec().clone() };
    let checked = (object.kind.check_spec)(given.clone())
        .map_err(|why| Problem::new(Reason::InvalidSpec, format!("spec.{why}")))?;
    if let Some(at) = first_dropped(&given, &checked) {
        let why = "is not known to this release of keelson, which is older than the CRD";
        return Err(Problem::new(Reason::NotSupported, why).at(&format!("spec{at}")));
    }
    let mut desired =
        Desired::new(checked, format!("{}/{}", object.uid(), object.generation().unwrap_or_default()));
    let is_ready = object.is_surely_ready();
    for used in uses(object) {
        let filled = used.filled();
        let field = path::head(&filled);
        // What is set after creation needs less, which lets security groups refer to each other.
        let builds_on_it =
            object.id().is_none() && object.kind.create.spec_fields().any(|sent| sent == field);
        let needs = if builds_on_it {
            Needs::Ready
        } else if is_ready {
            Needs::Id
        } else {
            Needs::Steady
        };
        let id = match &used.target {
            None => Err(Problem::new(Reason::InvalidSpec, "needs from.name")),
            Some(_) if path::all(&given, &filled).iter().any(|id| **id != json!([]) && *id != "") => {
                Err(Problem::new(Reason::InvalidSpec, format!("cannot be given together with spec.{filled}")))
            }
            Some(target) => resolve(target, used.declared.export.as_ref(), needs),
        };
        let is_set =
            object.kind.fields.iter().any(|it| it.name == field && matches!(it.change, Change::Set(_)));
        let id = match id.map_err(|problem| problem.at(&format!("spec.{}", used.at))) {
            // Holding the whole list back would keep open what the spec has dropped.
            Err(problem) if is_set && problem.reason.is_about_a_reference() => {
                Ok(desired.leave_open(field, problem))
            }
            other => other,
        };
        match id {
            Ok(id) if used.declared.at.ends_with("[]") => {
                path::set(&mut desired.spec, &format!("{filled}[]"), json!(id))
            }
            Ok(id) => path::set(&mut desired.spec, &filled, json!(id)),
            Err(problem) => desired.hold(field, problem),
        }
    }
    for declared in object.kind.references {
        for at in path::expand(&given, declared.at.trim_end_matches("[]")) {
            path::remove(&mut desired.spec, &at);
        }
    }
    Ok(desired)
}

/// The path of a member that `given` has and `kept` lacks.
fn first_dropped(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Null => None,
        _ if kept.is_null() => Some(String::new()),
        Value::Object(members) => members
            .iter()
            .find_map(|(name, member)| Some(format!(".{name}{}", first_dropped(member, &kept[name])?))),
        Value::Array(items) => {
            let mut items = items.iter().enumerate();
            items.find_map(|(index, item)| Some(format!("[{index}]{}", first_dropped(item, &kept[index])?)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{WIDGET, object};

    fn read(spec: Value) -> Result<Desired, Problem> {
        let raw = object(json!({"spec": spec}));
        desired(Object { kind: &WIDGET, raw: &raw }, |target, _, needs| match target.name.as_str() {
            "missing" => Err(Problem::new(Reason::ReferenceNotFound, format!("{target} does not exist"))),
            name => Ok(format!("{}/{name} {needs:?}", target.namespace)),
        })
    }

    fn to(name: &str) -> Value {
        json!({"from": {"name": name}})
    }

    #[test]
    fn references_become_ids_at_any_depth_and_only_those_of_the_create_need_readiness() {
        let spec = json!({
            "parentRef": {"from": {"name": "p", "namespace": "other"}},
            "rules": [{"port": 1}, {"peerRef": to("q")}],
            "blockRefs": [to("a"), to("b")],
        });
        let resolved = json!({
            "parentID": "other/p Ready",
            "rules": [{"port": 1}, {"peerID": "team/q Steady"}],
            "blocks": ["team/a Steady", "team/b Steady"],
        });
        assert_eq!(read(spec).unwrap().spec, resolved);
    }

    #[test]
    fn a_bad_reference_holds_its_field_back_and_is_named() {
        let spec = json!({"parentID": "w-9", "parentRef": to("p"), "rules": [{"peerRef": to("missing")}], "blockRefs": [{}]});
        let desired = read(spec).unwrap();
        assert!(["parentID", "rules", "blocks"].iter().all(|field| desired.is_incomplete(field)));
        assert_eq!(
            desired.problems.iter().map(Problem::to_string).collect::<Vec<_>>(),
            [
                "spec.parentRef: cannot be given together with spec.parentID",
                "spec.rules[0].peerRef: Widget team/missing does not exist",
                "spec.blockRefs[0]: needs from.name",
            ]
        );
    }

    #[test]
    fn a_field_from_a_newer_crd_is_refused_and_not_dropped() {
        let problem = read(json!({"data": {"state": "x"}})).unwrap_err();
        assert!(problem.message.starts_with("spec.data.state: is not known"), "{problem}");
    }
}
