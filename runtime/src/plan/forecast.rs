//! What is taken to be true after calls that were only rehearsed, so that the next ones can be planned.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::{Value, json};

use super::Call;
use crate::kind::{Change, Field, Kind, Source, TAGS, Unset};
use crate::manager::{Phase, Resource};
use crate::path;

const STAND_IN: &str = "(new ";

/// Takes the place of a value that AWS has yet to choose for `owner`.
pub fn stand_in(owner: &impl Display) -> String {
    format!("{STAND_IN}{owner})")
}

pub fn is_stand_in(text: &str) -> bool {
    text.starts_with(STAND_IN)
}

/// The effects that an observation does not show.
#[derive(Clone, Debug, Default)]
pub struct Assumed {
    fingerprints: BTreeSet<String>,
    fields: BTreeSet<&'static str>,
}

impl Assumed {
    pub fn add_call(&mut self, call: &Call) {
        self.fingerprints.insert(call.fingerprint());
    }

    /// A new resource has every field that its create call sent whole.
    pub fn add_create(&mut self, kind: &Kind) {
        self.fields.extend(kind.create.spec_fields().filter(|name| sent_item(kind, name).is_none()));
    }

    pub(super) fn settles(&self, field: &Field) -> bool {
        self.fields.contains(field.name)
    }

    pub(super) fn has_made(&self, call: &Call) -> bool {
        !self.fingerprints.is_empty() && self.fingerprints.contains(&call.fingerprint())
    }
}

/// What AWS would list after a create from `spec`, as far as the calls that follow depend on it.
pub fn newborn(kind: &Kind, id: &str, spec: &Value) -> Resource {
    let literal = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let mut data = json!({TAGS: spec[TAGS]});
    for field in kind.fields {
        field.initially.iter().for_each(|(at, json)| path::set(&mut data, at, literal(json)));
        let Some(read) = field.read else { continue };
        let is_sent = kind.create.spec_fields().any(|name| name == field.name);
        let (at, value) = match (&field.change, &field.unset, sent_item(kind, field.name)) {
            (Change::Set(set), _, Some(item)) => (format!("{read}.{}", set.value), path::get(spec, item)),
            (Change::Set(_) | Change::Switch(_), ..) => continue,
            _ if is_sent => (read.to_owned(), spec[field.name].clone()),
            (_, Unset::Default { json, unless }, _) if unless.is_none_or(|flag| spec[flag] != true) => {
                (read.to_owned(), literal(json))
            }
            _ => continue,
        };
        if !value.is_null() {
            path::set(&mut data, &at, value);
        }
    }
    path::set(&mut data, kind.read.key, json!(id));
    Resource { id: id.to_owned(), phase: Phase::Ready, data }
}

/// The path of the one item of a list that the create call takes, such as a VPC's first block.
fn sent_item(kind: &Kind, field: &str) -> Option<&'static str> {
    kind.create.input.iter().find_map(|(_, source)| match source {
        Source::Spec(at) if at.strip_suffix("[0]") == Some(field) => Some(*at),
        _ => None,
    })
}
