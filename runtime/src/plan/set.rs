//! Lists whose items are added, changed and removed one by one. An item that is wanted and present is
//! never touched. A field that holds one value, such as an attachment, is a set of at most one.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Assumed, Call, Inputs, Moves, compare, documents, is_stand_in};
use crate::kind::{Edits, Field, Request, Scope, Set, Source};
use crate::manager::Resource;
use crate::path;
use crate::problem::{Problem, Reason};
use crate::util::shorten;

/// Above every quota that EC2 grants for rules, routes, entries and tags.
pub(crate) const ITEM_LIMIT: usize = 2000;
/// The lowest limit of the calls that take lists, which is that of a prefix list's entries.
const ITEMS_PER_CALL: usize = 100;

/// Starts the stand-in for an ID that a reference does not give yet.
pub const UNRESOLVED: &str = "(unresolved) ";

/// An item in its spec form, and as AWS lists it if it does.
type Item<'a> = (Value, &'a Value);

/// One set of one resource.
pub struct Items<'a> {
    pub field: &'a Field,
    pub set: &'a Set,
    pub observed: &'a Resource,
    pub scope: Scope<'a>,
}

impl<'a> Items<'a> {
    pub fn calls(&self, wanted: &Value, assumed: &Assumed) -> Result<Vec<Call>, Problem> {
        Ok(self.edit(self.differences(wanted)?, assumed))
    }

    pub fn moves(&self, wanted: &Value) -> Moves {
        let [added, _, removed] = self.differences(wanted).unwrap_or_default();
        Moves { joining: values(added), leaving: if self.keeps_all() { Vec::new() } else { values(removed) } }
    }

    /// Each item that would differ, as it is and as it would be. Null is for none.
    pub fn before_and_after(&self, wanted: &Value) -> Result<Vec<[Value; 2]>, Problem> {
        let ([added, changed, removed], listed) = (self.differences(wanted)?, self.listed(self.field.read));
        let present = |item: &Value| listed.get(&self.key_among(item, &listed)).map(|it| it.0.clone());
        let staying = values([added, changed].concat()).into_iter();
        let leaving = values(removed).into_iter().filter(|_| !self.keeps_all());
        let staying = staying.map(|item| [present(&item).unwrap_or_default(), item]);
        Ok(staying.chain(leaving.map(|item| [item, Value::Null])).collect())
    }

    /// Whether the item, or the resource that would take it, is yet to be created.
    fn is_foreseen(&self, item: &Value) -> bool {
        let ids = self.set.key.iter().filter_map(|at| path::text(item, at));
        ids.chain([self.observed.id.as_str()]).any(is_stand_in)
    }

    /// The items to add, to change and to remove.
    fn differences(&self, wanted: &Value) -> Result<[Vec<Item<'a>>; 3], Problem> {
        let (set, wanted) = (self.set, wanted.as_array().map_or(&[][..], Vec::as_slice));
        let mut unwanted = self.listed(self.field.read);
        let candidates = self.listed(set.candidates);
        let (mut added, mut changed) = (Vec::new(), Vec::new());
        let (open, resolved): (Vec<_>, Vec<_>) = wanted.iter().partition(|item| self.is_open(item));
        for item in resolved {
            let key = self.key_among(item, &unwanted);
            match (unwanted.remove(&key), candidates.get(&key)) {
                (Some((actual, _)), _) if self.is_settled(item, &actual) => {}
                (Some((_, found)), _) => changed.push((item.clone(), found)),
                (None, Some((_, found))) => added.push((item.clone(), *found)),
                (None, None) if set.candidates.is_none() || self.is_foreseen(item) => {
                    added.push((item.clone(), &Value::Null))
                }
                (None, None) => {
                    let why = format!("{item} does not exist where {} could use it", self.observed.id);
                    return Err(Problem::new(Reason::ResourceMissing, why));
                }
            }
        }
        unwanted.retain(|_, (actual, _)| !open.iter().any(|item| self.may_stand_for(item, actual)));
        let permanent = set.permanent.map(|at| path::get(&self.observed.data, at));
        let dropped = permanent.filter(|permanent| unwanted.remove(&parts(permanent, set.key)).is_some());
        // An empty list leaves the permanent item to AWS, as when it came from an address pool.
        if let Some(permanent) = dropped.filter(|_| !wanted.is_empty()) {
            let why = format!(
                "must include {permanent}, which {} was created with and cannot lose",
                self.observed.id
            );
            return Err(Problem::new(Reason::ImmutableField, why));
        }
        Ok([added, changed, unwanted.into_values().collect()])
    }

    /// An item's key, as AWS spells it if it lists the item.
    fn key_among(&self, item: &Value, listed: &BTreeMap<String, Item<'a>>) -> String {
        let key = parts(item, self.set.key);
        if self.field.fold.is_none() || listed.contains_key(&key) {
            return key;
        }
        let wanted = folded(self.field, item, self.set.key);
        let respelt =
            listed.iter().find(|(_, (actual, _))| folded(self.field, actual, self.set.key) == wanted);
        respelt.map_or(key, |(key, _)| key.clone())
    }

    /// In their spec form.
    pub fn present(&self) -> Vec<Value> {
        self.listed(self.field.read).into_values().map(|(item, _)| item).collect()
    }

    /// The calls that remove the present items that `chosen` picks.
    pub fn removals(&self, chosen: impl Fn(&Value) -> bool) -> Vec<Call> {
        let removed = self.listed(self.field.read).into_values().filter(|(item, _)| chosen(item));
        self.edit([Vec::new(), Vec::new(), removed.collect()], &Assumed::default())
    }

    fn keeps_all(&self) -> bool {
        self.set.keep_all_if.is_some_and(|at| path::get(&self.observed.data, at) == true)
    }

    fn is_open(&self, wanted: &Value) -> bool {
        self.set.key.iter().chain(self.set.changeable).any(|at| is_unresolved(wanted, at))
    }

    /// Whether a present item might be the one that an unresolved item means.
    fn may_stand_for(&self, open: &Value, actual: &Value) -> bool {
        self.set.key.iter().all(|at| match is_unresolved(open, at) {
            true => !path::all(actual, at).is_empty(),
            false => parts(open, &[at]) == parts(actual, &[at]),
        })
    }

    fn is_settled(&self, wanted: &Value, actual: &Value) -> bool {
        let counts = |at: &&str| !self.set.filled_in || !path::all(wanted, at).is_empty();
        self.set.changeable.iter().copied().filter(counts).all(|at| {
            parts(wanted, &[at]) == parts(actual, &[at])
                // With no key, the one item is itself the name.
                || (self.set.key.is_empty() && folded(self.field, wanted, &[at]) == folded(self.field, actual, &[at]))
                || documents::agree(self.field, &path::get(wanted, at), &path::get(actual, at))
        })
    }

    fn edit(&self, [added, changed, removed]: [Vec<Item<'_>>; 3], assumed: &Assumed) -> Vec<Call> {
        let removed = if self.keeps_all() { Vec::new() } else { removed };
        match &self.set.edits {
            Edits::Apart { add, change, remove, remove_first } => {
                let blocks = |(_, found): &Item<'_>| {
                    self.set.blocking.iter().any(|rule| rule.found_in(found).is_some())
                };
                let (blocking, granting) = removed.into_iter().partition(blocks);
                let opening =
                    self.send(remove, blocking).into_iter().map(|call| Call { opens_access: true, ..call });
                let probe =
                    self.field.probe.and_then(|probe| self.send(probe, added.clone()).pop()).map(Box::new);
                let removals = self.send(remove, granting).into_iter().chain(opening);
                let removals = removals.map(|call| Call { probe: probe.clone(), ..call }).collect();
                let additions =
                    [self.send(add, added), self.send(change.as_ref().unwrap_or(add), changed)].concat();
                if *remove_first { [removals, additions] } else { [additions, removals] }.concat()
            }
            Edits::Together(request) => {
                let (added, removed) = (values([added, changed].concat()), values(removed));
                // Removals wait for the last of the additions.
                let waiting = added.len().div_ceil(ITEMS_PER_CALL).saturating_sub(1);
                let removals = std::iter::repeat_n(&[][..], waiting).chain(batches(&removed));
                let calls = batches(&added).zip(removals).map_while(|both| self.together(request, both));
                // The rest follows once AWS shows this one.
                calls.filter(|call| !assumed.has_made(call)).take(1).collect()
            }
        }
    }

    fn together(&self, request: &Request, (added, removed): (&[Value], &[Value])) -> Option<Call> {
        let call =
            |items: &[Value], removed: &[Value]| Inputs { items, removed, ..self.inputs() }.call(request);
        let apart =
            added.chunks(1).map(|item| call(item, &[])).chain(removed.first().map(|_| call(&[], removed)));
        match apart.collect::<Vec<_>>() {
            singly if singly.len() > 1 => Some(Call { singly, ..call(added, removed) }),
            mut one_or_none => one_or_none.pop(),
        }
    }

    fn send(&self, request: &Request, items: Vec<Item<'_>>) -> Vec<Call> {
        let per_call = if request.takes(&Source::Items) { ITEMS_PER_CALL } else { 1 };
        let (items, found): (Vec<_>, Vec<_>) = items.into_iter().unzip();

        let call = |(items, found): (&'_ [Value], _)| {
            let singly = items
                .chunks(1)
                .filter(|_| items.len() > 1)
                .map(|item| Inputs { items: item, ..self.inputs() }.call(request));
            Call { singly: singly.collect(), ..Inputs { items, found, ..self.inputs() }.call(request) }
        };
        items.chunks(per_call).zip(found.into_iter().step_by(per_call)).map(call).collect()
    }

    fn inputs(&self) -> Inputs<'a> {
        Inputs::about(self.observed, self.scope.spec)
    }

    /// By key.
    fn listed(&self, at: Option<&str>) -> BTreeMap<String, Item<'a>> {
        let counts = |found: &&Value| self.set.ignore.iter().all(|rule| rule.found_in(found).is_none());
        let mut listed = BTreeMap::new();
        for found in at.into_iter().flat_map(|at| path::all(&self.observed.data, at)).filter(counts) {
            let list = Value::Array(path::all(found, self.set.value).into_iter().cloned().collect());
            let normal =
                self.field.normalize.map_or(Ok(list.clone()), |normalize| normalize(list, &self.scope));
            // What has no normal form cannot be declared either, so it is left alone.
            let Ok(Value::Array(items)) = normal else { continue };
            listed.extend(items.into_iter().map(|item| (parts(&item, self.set.key), (item, found))));
        }
        listed
    }
}

/// A set's value as a list.
pub fn as_list(value: Value) -> Value {
    match value {
        Value::Array(_) | Value::Null => value,
        _ if compare::is_blank(&value) => Value::Array(Vec::new()),
        one => Value::Array(vec![one]),
    }
}

/// Drops exact repeats, and refuses two items that cannot both hold.
pub fn distinct(field: &Field, set: &Set, items: Value) -> Result<Value, String> {
    let Value::Array(items) = items else { return Err("must be a list".to_owned()) };
    if items.len() > ITEM_LIMIT {
        return Err(format!("comes to {} items, and the limit is {ITEM_LIMIT}", items.len()));
    }
    let mut seen = BTreeMap::new();
    let mut kept: Vec<Value> = Vec::new();
    for item in items {
        let index = *seen.entry(folded(field, &item, set.key)).or_insert(kept.len());
        match kept.get(index) {
            None => kept.push(item),
            Some(first) if parts(first, set.changeable) == parts(&item, set.changeable) => {}
            Some(first) => {
                let [first, second] = [first, &item].map(|item| shorten(&item.to_string(), 300));
                return Err(format!("cannot hold both {first} and {second}"));
            }
        }
    }
    Ok(Value::Array(kept))
}

fn is_unresolved(item: &Value, at: &str) -> bool {
    path::text(item, at).is_some_and(|id| id.starts_with(UNRESOLVED))
}

fn values(items: Vec<Item<'_>>) -> Vec<Value> {
    items.into_iter().map(|(item, _)| item).collect()
}

/// Empty ones follow the last without end.
fn batches(items: &[Value]) -> impl Iterator<Item = &[Value]> {
    items.chunks(ITEMS_PER_CALL).chain(std::iter::repeat(&[][..]))
}

/// The named parts of an item, as comparable text. An empty string counts as absent.
fn parts(item: &Value, paths: &[&str]) -> String {
    let part =
        |at: &&str| path::all(item, at).into_iter().filter(|part| *part != "").cloned().collect::<Value>();
    paths.iter().map(part).collect::<Value>().to_string()
}

/// Like [`parts`], and equal for all spellings of a name.
fn folded(field: &Field, item: &Value, paths: &[&str]) -> String {
    let Some(fold) = field.fold else { return parts(item, paths) };
    paths.iter().map(|at| path::text(item, at).map(fold)).collect::<Value>().to_string()
}
