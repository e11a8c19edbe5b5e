//! A spec as ACK reads it: by comparing each field with AWS's value, letter for letter, set or not.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::compare;
use crate::kind::{Change, Field, Kind, TAGS, Unset};
use crate::manager::Resource;
use crate::path;

/// What `spec` means by leaving those of `names` unset: the field's default, or else whatever AWS has.
pub fn unset_values(kind: &Kind, spec: &Value, observed: &Resource, names: &[&str]) -> Map<String, Value> {
    let members = spec.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let given: BTreeSet<_> = members.map(|(member, _)| kind.field_of(member)).collect();
    let unset = kind.fields.iter().filter(|it| names.contains(&it.name) && !given.contains(it.name));
    let values = unset.filter_map(|field| {
        let meant = match field.unset {
            Unset::Default { json, unless } if unless.is_none_or(|flag| spec[flag] != true) => {
                json.parse().ok()
            }
            _ => listed(field, observed),
        };
        let value = (kind.check_spec)(json!({field.name: meant?})).ok()?[field.name].take();
        (value == false || !compare::is_blank(&value)).then(|| (field.name.to_owned(), value))
    });
    values.collect()
}

fn listed(field: &Field, observed: &Resource) -> Option<Value> {
    let Change::Set(set) = &field.change else { return Some(path::get(&observed.data, field.read?)) };
    let items = path::all(&observed.data, field.read?).into_iter();
    let counted = items.filter(|item| set.ignore.iter().all(|rule| rule.found_in(item).is_none()));
    Some(counted.flat_map(|item| path::all(item, set.value)).cloned().collect())
}

/// Whether the field is a list whose items keelson takes in several spellings.
pub fn has_spellings(field: &Field) -> bool {
    matches!(field.change, Change::Set(_)) && field.normalize.is_some() && field.name != TAGS
}

/// Each such field with a text that AWS does not list, such as the protocol `6` for `tcp`. Of a spec that is in
/// force, that can only be another spelling.
pub fn respelt<'a>(kind: &Kind, spec: &'a Value, observed: &Resource) -> Vec<(&'static str, &'a str)> {
    let listed = BTreeSet::from_iter(texts(&observed.data));
    let unlisted = |field: &Field| {
        let text = texts(&spec[field.name]).into_iter().find(|it| !it.is_empty() && !listed.contains(it))?;
        Some((field.name, text))
    };
    kind.fields.iter().filter(|field| has_spellings(field)).filter_map(unlisted).collect()
}

/// Without the names in references.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => {
            members.iter().filter(|(name, _)| !name.ends_with("Ref")).flat_map(|(_, it)| texts(it)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{WIDGET, widget};

    fn observed() -> Resource {
        let blocks = json!([{"block": "10.0.0.0/16"}, {"block": "10.9.0.0/16", "state": "disassociated"}]);
        widget(json!({"zone": "a", "parentID": "p-1", "public": true, "note": "", "blocks": blocks}))
    }

    #[test]
    fn named_fields_that_are_unset_get_their_default_and_not_a_drifted_value_or_else_what_aws_has() {
        let names = ["parentID", "public", "note", "blocks"];
        let filled = |spec| Value::from(unset_values(&WIDGET, &spec, &observed(), &names));
        assert_eq!(filled(json!({})), json!({"parentID": "p-1", "public": false, "blocks": ["10.0.0.0/16"]}));
        let given = json!({"parentRef": {"from": {"name": "p"}}, "public": true, "blocks": []});
        assert_eq!(filled(given), json!({}));
    }

    #[test]
    fn a_range_with_host_bits_is_respelt() {
        let [exact, loose] = ["10.0.0.0/16", "10.0.0.1/16"].map(|block| json!({"blocks": [block]}));
        assert_eq!(respelt(&WIDGET, &exact, &observed()), []);
        assert_eq!(respelt(&WIDGET, &loose, &observed()), [("blocks", "10.0.0.1/16")]);
    }
}
