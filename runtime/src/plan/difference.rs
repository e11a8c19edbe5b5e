//! The calls that close the difference in one field.

use serde_json::{Value, json};

use super::compare::Likeness;
use super::set::Items;
use super::{Assumed, Call, Desired, Fingerprints, Inputs};
use super::{compare, documents, history};
use crate::kind::{Change, Field, Kind, Request, Scope, Switch, is_among};
use crate::manager::Resource;
use crate::path;
use crate::problem::{Problem, Reason};
use crate::util::{digest, shorten};

pub struct Difference<'a> {
    pub kind: &'a Kind,
    pub field: &'a Field,
    pub desired: &'a Desired,
    pub observed: &'a Resource,
}

impl Difference<'_> {
    pub fn calls(&self, created_with: &Fingerprints, assumed: &Assumed) -> Result<Vec<Call>, Problem> {
        let wanted = &self.desired.spec[self.field.name];
        let (request, settled) = match &self.field.change {
            Change::Fixed(_) | Change::Unsupported => return Ok(Vec::new()),
            Change::Set(set) => {
                return Items { field: self.field, set, observed: self.observed, scope: self.scope() }
                    .calls(wanted, assumed);
            }
            Change::Switch(switch) => {
                return self
                    .refuse_edit(&self.desired.immutable_part(self.field), created_with)
                    .map(|()| self.flip(switch));
            }
            Change::Immutable => return self.refuse_edit(wanted, created_with).map(|()| Vec::new()),
            Change::Modify(request) => (request, compare::holds(wanted, &self.actual(self.field))),
            Change::Replace(request) => (request, compare::same(wanted, &self.actual_as_spec())),
        };
        let settled = settled || documents::agree(self.field, wanted, &self.actual(self.field));
        let Some(call) = self.call(request).filter(|_| !settled) else { return Ok(Vec::new()) };
        Ok(history::make_room(self.field, self.observed).into_iter().chain([call]).collect())
    }

    pub fn flip(&self, switch: &Switch) -> Vec<Call> {
        let actual = self.actual(self.field);
        let is_on =
            is_among(&actual.as_str().map_or_else(|| actual.to_string(), str::to_owned), switch.on_when);
        let requests = match path::get(&self.desired.spec, switch.at).as_bool() {
            Some(true) if !is_on => switch.on,
            Some(false) if is_on => switch.off,
            _ => &[],
        };
        let useful = requests.iter().filter(|request| request.has_subject(&self.observed.data));
        useful.filter_map(|request| self.call(request)).collect()
    }

    fn refuse_edit(&self, wanted: &Value, created_with: &Fingerprints) -> Result<(), Problem> {
        // What a switch reads back is its state, and says nothing of its other members.
        let actual = if matches!(self.field.change, Change::Switch(_)) {
            Value::Null
        } else {
            self.actual(self.field)
        };
        let why = match compare::likeness(wanted, &actual) {
            Likeness::Same => return Ok(()),
            _ if documents::agree(self.field, wanted, &actual) => return Ok(()),
            Likeness::Unknown if created_with.get(self.field.name) == Some(&digest(wanted)) => return Ok(()),
            Likeness::Unknown if compare::is_blank(wanted) && !created_with.contains_key(self.field.name) => {
                return Ok(());
            }
            Likeness::Unknown => "it was created with another value".to_owned(),
            Likeness::Different => format!("it has {}", shorten(&actual.to_string(), 200)),
        };
        let message = format!(
            "cannot be changed on {}, and {why}. Undo the edit, or delete the object and apply it again",
            self.observed.id
        );
        Err(Problem::new(Reason::ImmutableField, message))
    }

    /// Nothing, while another field that the call would send is held back.
    fn call(&self, request: &Request) -> Option<Call> {
        if request.spec_fields().any(|name| self.desired.is_held(name)) {
            return None;
        }
        // The same step from the same state has the same token, so a repeat after a crash or a
        // lagging read makes no second version.
        let sent =
            self.kind.fields.iter().filter(|field| request.spec_fields().any(|name| name == field.name));
        let step: Vec<_> =
            sent.map(|field| json!([self.actual(field), self.desired.spec[field.name]])).collect();
        let token = digest(&json!([self.desired.revision, self.observed.data, step]));
        Some(Inputs { token: &token, ..Inputs::about(self.observed, &self.desired.spec) }.call(request))
    }

    pub fn actual(&self, field: &Field) -> Value {
        let raw = field.read.map(|read| path::get(&self.observed.data, read)).unwrap_or_default();
        match field.normalize {
            Some(normalize) if !raw.is_null() => normalize(raw.clone(), &self.scope()).unwrap_or(raw),
            _ => raw,
        }
    }

    /// Without the members that only replies have.
    pub fn actual_as_spec(&self) -> Value {
        let actual = self.actual(self.field);
        let checked = (self.kind.check_spec)(json!({self.field.name: actual}));
        checked.map_or(actual, |mut spec| spec[self.field.name].take())
    }

    pub fn scope(&self) -> Scope<'_> {
        self.desired.scope(&self.observed.id)
    }
}
