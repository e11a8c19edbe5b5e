//! Which calls bring a resource to its spec. Everything here is pure.

mod access;
#[cfg(test)]
mod access_tests;
#[cfg(test)]
mod change_tests;
mod compare;
mod desired;
mod difference;
mod documents;
mod edits;
mod forecast;
mod history;
pub(crate) mod literal;
mod map;
mod observed;
mod request;
mod set;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::desired::{Desired, Fingerprints};
use self::difference::Difference;
pub use self::edits::{Edit, edits};
pub use self::forecast::{Assumed, is_stand_in, newborn, stand_in};
pub use self::observed::spec_of;
pub use self::request::{Call, Inputs};
pub(crate) use self::set::ITEM_LIMIT;
use self::set::Items;
use crate::kind::{Change, Field, Kind};
use crate::manager::Resource;
use crate::path;
use crate::problem::Problem;

#[derive(Debug, Default)]
pub struct Plan {
    /// In order. Within a field, what adds comes before what removes, so that no gap opens, unless the set
    /// must have its removals first.
    pub calls: Vec<Call>,
    /// The differences that no call can close.
    pub problems: Vec<Problem>,
    /// The fields that differ, and those that are not compared until another has stopped differing.
    pub unsettled: Vec<&'static str>,
}

/// The items that a plan would add to a set and take out of it, in their spec form.
#[derive(Debug, Default)]
pub struct Moves {
    pub joining: Vec<Value>,
    pub leaving: Vec<Value>,
}

/// `created_with` tells whether a field that AWS does not read back has been edited.
pub fn plan(kind: &Kind, desired: &Desired, observed: &Resource, created_with: &Fingerprints) -> Plan {
    plan_assuming(kind, desired, observed, created_with, &Assumed::default())
}

/// What would be left to do once `assumed` had taken effect.
pub fn plan_assuming(
    kind: &Kind,
    desired: &Desired,
    observed: &Resource,
    created_with: &Fingerprints,
    assumed: &Assumed,
) -> Plan {
    let mut plan = Plan::default();
    for field in kind.fields.iter().filter(|field| desired.manages(field.name) && !assumed.settles(field)) {
        let is_open =
            |name| desired.is_incomplete(name) || plan.calls.iter().any(|call| call.fields.contains(&name));
        if field.after.is_some_and(is_open) {
            plan.unsettled.push(field.name);
            continue;
        }
        let waits_for_a_sibling = matches!(&field.change, Change::Modify(request) | Change::Replace(request)
            if request.spec_fields().any(|name| desired.is_held(name)));
        let calls = Difference { kind, field, desired, observed }.calls(created_with, assumed);
        match calls.map(|calls| Vec::from_iter(calls.into_iter().filter(|call| !assumed.has_made(call)))) {
            Ok(calls) if calls.is_empty() && !waits_for_a_sibling => continue,
            Ok(calls) => calls.into_iter().for_each(|call| plan.push(call.for_field(field.name))),
            Err(problem) => plan.problems.push(problem.at(&format!("spec.{}", field.name))),
        }
        plan.unsettled.push(field.name);
    }
    plan
}

/// With `wanted` in place of the field's value. There are none if [`plan`] would refuse that.
pub fn moves(field: &Field, wanted: &Value, desired: &Desired, observed: &Resource) -> Moves {
    let Change::Set(set) = &field.change else { return Moves::default() };
    Items { field, set, observed, scope: desired.scope(&observed.id) }.moves(wanted)
}

/// The calls that must come before a deletion. They empty the sets that AWS wants empty, and remove the
/// items that name `cycle`: the resources that wait for this one's deletion as it waits for theirs.
pub fn plan_release(kind: &Kind, desired: &Desired, observed: &Resource, cycle: &[String]) -> Vec<Call> {
    let mut calls = Vec::new();
    // In reverse, since later fields build on earlier ones.
    for field in kind.fields.iter().rev().filter(|field| is_released(kind, field, cycle)) {
        calls.extend(history::clear(field, observed));
        let Change::Set(set) = &field.change else { continue };
        let parts = |item: &Value| {
            [set.key, set.changeable]
                .concat()
                .into_iter()
                .flat_map(|at| path::all(item, at))
                .cloned()
                .collect::<Vec<_>>()
        };
        let goes = |item: &Value| {
            set.empty_before_delete || parts(item).iter().any(|part| cycle.iter().any(|id| part == id))
        };
        let items = Items { field, set, observed, scope: desired.scope(&observed.id) };
        calls.extend(items.removals(goes).into_iter().map(|call| call.for_field(field.name)));
    }
    calls
}

/// Whether [`plan_release`] looks at a field.
pub fn is_released(kind: &Kind, field: &Field, cycle: &[String]) -> bool {
    let refers =
        || kind.references.iter().any(|it| it.fills == field.name || path::head(it.at) == field.name);
    field.history.is_some()
        || matches!(&field.change, Change::Set(set) if set.empty_before_delete || (!cycle.is_empty() && refers()))
}

impl Plan {
    /// Fields that share a call, such as those of a template version, get it once.
    fn push(&mut self, call: Call) {
        match self.calls.iter_mut().find(|planned| planned.fingerprint() == call.fingerprint()) {
            Some(planned) => planned.fields.extend(call.fields),
            None => self.calls.push(call),
        }
    }
}
