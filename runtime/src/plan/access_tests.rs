//! A kind with grants and limits, edited from every spec to every other.

use serde_json::json;

use super::*;
use crate::fixture::{PLAIN, widget};
use crate::fold;
use crate::kind::Request;
use crate::kind::Source::{Item, Spec};
use crate::kind::{Access, Edits, Set, Source, Unset};
use crate::problem::Reason;

const ITEM: &[(&str, Source)] = &[("item", Item(""))];

const fn set(key: &'static [&'static str], changeable: &'static [&'static str]) -> Change {
    Change::Set(Set {
        value: "",
        key,
        changeable,
        ignore: &[],
        permanent: None,
        filled_in: false,
        candidates: None,
        blocking: &[],
        keep_all_if: None,
        empty_before_delete: false,
        exclusive: false,
        edits: Edits::Apart {
            add: Request { operation: "Add", input: ITEM },
            change: None,
            remove: Request { operation: "Remove", input: ITEM },
            remove_first: false,
        },
    })
}

static ROLE: Kind = Kind {
    fields: &[
        Field::new("fence", set(&[], &[""]))
            .read("fence")
            .unset(Unset::Empty)
            .fold(fold::case)
            .access(Access::Limits),
        Field::new("own", set(&[""], &[]))
            .read("own[]")
            .unset(Unset::Empty)
            .fold(fold::case)
            .access(Access::Grants),
        Field::new("lent", set(&[""], &[])).read("lent[]").unset(Unset::Empty).access(Access::Grants),
        Field::new("users", Change::Modify(Request { operation: "Set", input: &[("item", Spec("users"))] }))
            .read("users")
            .access(Access::Limits),
    ],
    ..PLAIN
};

/// `held` stands for the fields that a baseline withholds.
fn planned(desired: &Desired, state: &Value, held: &[&str]) -> Plan {
    let (desired, observed) = (desired.settled(&ROLE, "w-1", ""), widget(state.clone()));
    let mut plan = plan(&ROLE, &desired, &observed, &Fingerprints::new());
    plan.calls.retain(|call| !held.contains(&call.fields[0]));
    plan.keep_access_in_order(&ROLE, &desired, &observed);
    plan
}

fn asking(spec: &Value) -> Desired {
    Desired::new(spec.clone(), String::new())
}

fn make(call: &Call, state: &mut Value) {
    let item = &call.input["item"];
    match (&mut state[call.fields[0]], call.operation) {
        (Value::Array(items), "Add") => items.push(item.clone()),
        (Value::Array(items), _) => items.retain(|it| it != item),
        (one, "Remove") => *one = Value::Null,
        (one, _) => *one = item.clone(),
    }
}

/// A grant is a letter and a number, a fence the letters that it lets through, and a user a letter too.
fn allows(state: &Value, (user, action): (char, char)) -> bool {
    let has = |value: &Value, letter| value.as_str().is_some_and(|it| it.contains(letter));
    has(&state["users"], user)
        && (state["fence"].is_null() || has(&state["fence"], action))
        && ["own[]", "lent[]"].iter().flat_map(|at| path::all(state, at)).any(|it| has(it, action))
}

fn specs() -> Vec<Value> {
    let mut specs = Vec::new();
    for fence in [None, Some("a"), Some("ab")] {
        for (own, lent) in
            [(&[][..], &[][..]), (&["a1"], &[]), (&[], &["a2"]), (&["b1"], &["a2"]), (&["b1"], &[])]
        {
            specs.extend(
                ["x", "xy"].map(|users| json!({"fence": fence, "own": own, "lent": lent, "users": users})),
            );
        }
    }
    specs
}

#[test]
fn no_state_on_the_way_allows_more_than_both_ends_or_less_unless_a_limit_is_swapped() {
    let specs = specs();
    for (old, new) in specs.iter().flat_map(|old| specs.iter().map(move |new| (old, new))) {
        let swaps =
            ["fence", "users"].map(|it| old[it] != new[it] && !old[it].is_null() && !new[it].is_null());
        // Of two swaps, one has to be first.
        let (may_exceed, may_lack) = (swaps == [true; 2], swaps.contains(&true));
        for held in [&[][..], &["fence"], &["own"], &["lent"], &["users"]] {
            let mut state = old.clone();
            // The last call of each plan, as if all before it had been refused.
            while let Some(call) = planned(&asking(new), &state, held).calls.pop() {
                make(&call, &mut state);
                for asked in [('x', 'a'), ('x', 'b'), ('y', 'a'), ('y', 'b')] {
                    let [before, now, after] = [old, &state, new].map(|it| allows(it, asked));
                    assert!(may_exceed || !now || before || after, "{old} to {new} exceeds at {state}");
                    assert!(may_lack || now || !before || !after, "{old} to {new} lacks at {state}");
                }
            }
            assert!(!held.is_empty() || state == *new, "{old} to {new} ends at {state}");
        }
    }
}

#[test]
fn a_removal_waits_for_a_reference_in_another_set_and_says_so() {
    let mut desired = asking(&json!({}));
    let unknown = desired.leave_open("lent", Problem::new(Reason::ReferenceNotReady, "not yet"));
    desired.spec["lent"] = json!([unknown]);
    let plan = planned(&desired, &json!({"own": ["a1"]}), &[]);
    let waits = Problem::new(Reason::ReferenceNotReady, "spec.own (Remove) must wait for spec.lent");
    assert_eq!((plan.calls, plan.problems), (Vec::new(), vec![waits]));
}

#[test]
fn another_spelling_of_a_name_is_no_difference_where_the_field_says_so() {
    let state = json!({"fence": "Ab", "own": ["A1"], "lent": ["A2"]});
    let spec = json!({"fence": "aB", "own": ["a1", "A1"], "lent": ["a2"]});
    assert_eq!(planned(&asking(&spec), &state, &[]).unsettled, ["lent"]);
    // Should AWS list both after all, the other must not hide behind the wanted one.
    let calls = planned(&asking(&json!({"own": ["a1"]})), &json!({"own": ["a1", "A1"]}), &[]).calls;
    assert_eq!((calls.len(), calls[0].operation, &calls[0].input["item"]), (1, "Remove", &json!("A1")));
}
