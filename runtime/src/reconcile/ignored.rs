//! The tags and fields that an object leaves to others.

use serde_json::{Value, json};

use super::object::Object;
use super::object::annotation::{IGNORE_FIELDS, IGNORE_TAGS};
use super::tags;
use crate::kind::{Change, Kind};
use crate::manager::Resource;
use crate::plan::Desired;
use crate::problem::{Problem, Reason};

pub struct Ignored<'a> {
    kind: &'static Kind,
    /// Each may end in `*`.
    keys: Vec<&'a str>,
    fields: Vec<&'a str>,
}

impl<'a> Ignored<'a> {
    pub fn of(object: Object<'a>) -> Self {
        let list = |name| {
            object.annotation(name).unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty())
        };
        let (all_tags, fields): (Vec<_>, _) = list(IGNORE_FIELDS)
            .map(|field| field.strip_prefix("spec.").unwrap_or(field))
            .partition(|field| *field == tags::FIELD);
        // The ownership tags are kept up even then.
        Self {
            kind: object.kind,
            keys: list(IGNORE_TAGS).chain(all_tags.first().map(|_| "*")).collect(),
            fields,
        }
    }

    /// A misspelt name stops the pass, which would otherwise undo what it was meant to leave alone.
    pub fn check(&self, object: Object<'_>) -> Result<(), Problem> {
        let invalid = |place, why: String| Err(Problem::new(Reason::InvalidSpec, why).at(place));
        let fields = object.kind.fields;
        if let Some(key) = self.keys.iter().find(|key| key.trim_end_matches('*').contains('*')) {
            return invalid(IGNORE_TAGS, format!("{key:?} may have a * only at its end"));
        }
        if let Some(name) = self.fields.iter().find(|name| fields.iter().all(|field| field.name != **name)) {
            return invalid(
                IGNORE_FIELDS,
                format!("{name:?} is not a top-level spec field that holds a value"),
            );
        }
        for field in fields.iter().filter(|field| !self.fields.contains(&field.name)) {
            if let Change::Modify(request) | Change::Replace(request) = &field.change
                && let Some(name) = request.spec_fields().find(|name| self.fields.contains(name))
            {
                return invalid(
                    IGNORE_FIELDS,
                    format!("{name} is sent in one call with {}: name both", field.name),
                );
            }
        }
        Ok(())
    }

    /// Makes a settled spec agree with the resource in what is ignored.
    pub fn leave_alone(&self, desired: &mut Desired, observed: &Resource) {
        for field in &self.fields {
            desired.spec[*field] = Value::Null;
        }
        let is_ignored = |tag: &Value| {
            let key = self.kind.tag_key(tag["key"].as_str().unwrap_or_default());
            let matches =
                |named: String| named.strip_suffix('*').map_or(key == named, |start| key.starts_with(start));
            !tags::is_reserved(&key) && self.keys.iter().map(|named| self.kind.tag_key(named)).any(matches)
        };
        let Some(wanted) = desired.spec.get_mut(tags::FIELD).and_then(Value::as_array_mut) else { return };
        wanted.retain(|tag| !is_ignored(tag));
        let present =
            observed.data[tags::FIELD].as_array().into_iter().flatten().filter(|tag| is_ignored(tag));
        wanted.extend(
            present.map(|tag| json!({"key": tag["key"], "value": tag["value"].as_str().unwrap_or_default()})),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{WIDGET, object, widget};

    fn left(annotations: Value) -> Result<Value, String> {
        let raw = object(json!({"metadata": {"annotations": annotations}}));
        let (object, tag) =
            (Object { kind: &WIDGET, raw: &raw }, |key, value| json!({"key": key, "value": value}));
        let wanted = json!({"public": true, "tags": [tag("cost", "spec"), tag(tags::UID, "own")]});
        let observed =
            widget(json!({"tags": [tag("cost", "aws"), tag("org:a", "1"), tag(tags::UID, "old")]}));
        let (ignored, mut desired) = (Ignored::of(object), Desired::new(wanted, String::new()));
        ignored.check(object).map_err(|problem| problem.message)?;
        ignored.leave_alone(&mut desired, &observed);
        Ok(json!([desired.spec["public"], crate::path::get(&desired.spec, "tags[].value")]))
    }

    #[test]
    fn ignored_tags_stay_as_aws_has_them_but_ownership_tags_never_do() {
        assert_eq!(left(json!({IGNORE_TAGS: "org:*"})), Ok(json!([true, ["spec", "own", "1"]])));
        assert_eq!(left(json!({IGNORE_TAGS: "cost, org"})), Ok(json!([true, ["own", "aws"]])));
        assert_eq!(left(json!({IGNORE_FIELDS: "spec.public,tags"})), Ok(json!([null, ["own", "aws", "1"]])));
    }

    #[test]
    fn a_name_that_could_not_take_effect_is_refused() {
        assert!(left(json!({IGNORE_TAGS: "*:cost"})).unwrap_err().contains("only at its end"));
        assert!(left(json!({IGNORE_FIELDS: "pubilc"})).unwrap_err().contains("\"pubilc\" is not"));
        assert!(left(json!({IGNORE_FIELDS: "data"})).unwrap_err().contains("one call with note"));
    }
}
