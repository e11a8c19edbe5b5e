//! Switches, attachments and the other ways in which a field can be changed.

use serde_json::json;

use super::*;
use crate::fixture::{PLAIN, widget};
use crate::kind::Source::{Found, Item, Items, Observed, Removed};
use crate::kind::{Edits, Set, Unset};
use crate::kind::{Request, Switch};
use crate::problem::Reason;

const LINKS: Set = Set {
    exclusive: false,
    value: "id",
    key: &[""],
    changeable: &[],
    ignore: &[],
    permanent: None,
    filled_in: false,
    blocking: &[],
    keep_all_if: None,
    candidates: None,
    empty_before_delete: true,
    edits: Edits::Together(Request { operation: "Update", input: &[("add", Items), ("remove", Removed)] }),
};

static GADGET: Kind = Kind {
    fields: &[
        Field::new(
            "light",
            Change::Switch(Switch {
                at: "light.on",
                on_when: &["on", "warming"],
                on: &[
                    Request { operation: "TurnOn", input: &[] },
                    Request { operation: "Open", input: &[("blind", Observed("blind"))] },
                ],
                off: &[Request { operation: "TurnOff", input: &[] }],
            }),
        )
        .read("light"),
        Field::new(
            "sealed",
            Change::Switch(Switch {
                at: "sealed",
                on_when: &["true"],
                on: &[Request { operation: "Seal", input: &[] }],
                off: &[],
            }),
        )
        .read("seals[]?"),
        Field::new("entries", Change::Set(Set { empty_before_delete: false, ..LINKS })).read("entries[]"),
        Field::new(
            "host",
            Change::Set(Set {
                edits: Edits::Apart {
                    add: Request { operation: "Attach", input: &[("id", Item(""))] },
                    change: None,
                    remove: Request { operation: "Detach", input: &[("id", Item(""))] },
                    remove_first: true,
                },
                ..LINKS
            }),
        )
        .read("hosts[]")
        .unset(Unset::Empty),
        Field::new(
            "guests",
            Change::Set(Set {
                candidates: Some("nearby[]"),
                edits: Edits::Apart {
                    add: Request { operation: "Take", input: &[("link", Found("link"))] },
                    change: None,
                    remove: Request { operation: "Return", input: &[("link", Found("link"))] },
                    remove_first: false,
                },
                ..LINKS
            }),
        )
        .read("guests[]")
        .after("entries"),
    ],
    references: &[],
    ..PLAIN
};

fn desired(spec: Value) -> Desired {
    Desired::new(spec, "uid/1".into()).settled(&GADGET, "w-1", "us-east-1")
}

fn planned(spec: Value, observed: Value) -> Plan {
    plan(&GADGET, &desired(spec), &widget(observed), &Fingerprints::new())
}

fn words(calls: &[Call]) -> Vec<String> {
    calls.iter().map(|call| format!("{} {}", call.operation, call.input).replace('"', "")).collect()
}

fn calls(spec: Value, observed: Value) -> Vec<String> {
    words(&planned(spec, observed).calls)
}

#[test]
fn a_switch_is_flipped_only_from_the_other_side_and_skips_calls_with_nothing_to_act_on() {
    let light = |on| json!({"light": {"on": on}});
    assert_eq!(calls(light(true), json!({"light": "off", "blind": "b"})), ["TurnOn {}", "Open {blind:b}"]);
    assert_eq!(calls(light(true), json!({"light": "off"})), ["TurnOn {}"]);
    assert_eq!(calls(light(false), json!({"light": "warming"})), ["TurnOff {}"]);
    for (spec, state) in [(light(true), "Warming"), (light(false), "off"), (json!({}), "on")] {
        assert_eq!(calls(spec, json!({"light": state})), [""; 0]);
    }
}

#[test]
fn false_does_not_undo_a_switch_that_has_no_way_back() {
    assert_eq!(calls(json!({"sealed": true}), json!({})), ["Seal {}"]);
    let plan = planned(json!({"sealed": false}), json!({"seals": [1]}));
    assert_eq!((plan.calls, plan.problems), (Vec::new(), Vec::new()));
}

#[test]
fn the_other_members_of_a_switch_cannot_be_edited() {
    let created_with = desired(json!({"light": {"on": false, "watts": 5}})).fingerprints(&GADGET);
    let edited = |watts| {
        plan(
            &GADGET,
            &desired(json!({"light": {"on": true, "watts": watts}})),
            &widget(json!({})),
            &created_with,
        )
    };
    assert_eq!(words(&edited(5).calls), ["TurnOn {}"]);
    assert_eq!(edited(6).problems[0].reason, Reason::ImmutableField);
}

#[test]
fn one_call_swaps_items_and_a_long_list_loses_nothing_until_all_is_added() {
    let observed = || json!({"entries": [{"id": "a"}, {"id": "b"}]});
    assert_eq!(calls(json!({"entries": ["b", "c"]}), observed()), ["Update {add:[c],remove:[a]}"]);
    assert_eq!(calls(json!({"entries": ["b"]}), observed()), ["Update {remove:[a]}"]);
    assert_eq!(calls(json!({"entries": ["b", "a"]}), observed()), [""; 0]);
    let [first] = &planned(json!({"entries": Vec::from_iter(0..101)}), observed()).calls[..] else {
        panic!()
    };
    assert_eq!((first.input["add"].as_array().unwrap().len(), &first.input["remove"]), (100, &Value::Null));
}

#[test]
fn a_place_for_one_is_vacated_first() {
    let attached = || json!({"hosts": [{"id": "old"}]});
    assert_eq!(calls(json!({"host": "new"}), attached()), ["Detach {id:old}", "Attach {id:new}"]);
    assert_eq!(calls(json!({"host": ""}), attached()), ["Detach {id:old}"]);
    assert_eq!(calls(json!({"host": "old"}), attached()), [""; 0]);
}

#[test]
fn an_addition_uses_what_its_candidate_has_and_an_item_without_one_is_named() {
    let observed = || json!({"guests": [{"id": "a", "link": "1"}], "nearby": [{"id": "b", "link": "2"}]});
    assert_eq!(calls(json!({"guests": ["b"]}), observed()), ["Take {link:2}", "Return {link:1}"]);
    let plan = planned(json!({"guests": ["c"]}), observed());
    assert_eq!(plan.calls, []);
    assert!(plan.problems[0].message.starts_with(r#"spec.guests: "c" does not exist"#));
}

#[test]
fn a_field_waits_while_the_one_that_it_comes_after_differs_or_is_held() {
    let spec = || json!({"entries": ["e"], "guests": ["b"]});
    let observed = |entries: Value| json!({"entries": entries, "nearby": [{"id": "b", "link": "2"}]});
    assert_eq!(calls(spec(), observed(json!([]))), ["Update {add:[e]}"]);
    assert_eq!(calls(spec(), observed(json!([{"id": "e"}]))), ["Take {link:2}"]);
    let mut held = desired(spec());
    held.hold("entries", Problem::new(Reason::InvalidSpec, "bad"));
    assert_eq!(plan(&GADGET, &held, &widget(observed(json!([]))), &Fingerprints::new()).calls, []);
}

#[test]
fn before_a_deletion_only_the_sets_in_its_way_are_emptied_in_reverse_order() {
    let observed =
        json!({"entries": [{"id": "e"}], "hosts": [{"id": "h"}], "guests": [{"id": "g", "link": "1"}]});
    let calls = plan_release(&GADGET, &desired(json!({"host": "h"})), &widget(observed), &[]);
    assert_eq!(words(&calls), ["Return {link:1}", "Detach {id:h}"]);
}

#[test]
fn a_refused_swap_can_be_sent_apart_with_the_removals_last() {
    let calls = planned(json!({"entries": ["a", "b"]}), json!({"entries": [{"id": "c"}, {"id": "d"}]})).calls;
    assert_eq!(words(&calls[0].singly), ["Update {add:[a]}", "Update {add:[b]}", "Update {remove:[c,d]}"]);
}

#[test]
fn removing_what_blocks_traffic_is_marked_and_a_default_resource_loses_nothing() {
    static GUARDED: Kind = Kind {
        fields: &[Field::new(
            "entries",
            Change::Set(Set {
                blocking: &[crate::kind::Values { at: "action", any_of: &["deny"] }],
                keep_all_if: Some("isDefault"),
                edits: Edits::Apart {
                    add: Request { operation: "Add", input: &[] },
                    change: None,
                    remove: Request { operation: "Remove", input: &[("id", Item(""))] },
                    remove_first: false,
                },
                ..LINKS
            }),
        )
        .read("entries[]")],
        ..PLAIN
    };
    let removals = |is_default: bool| {
        let entries = json!([{"id": "a", "action": "deny"}, {"id": "b", "action": "allow"}]);
        let observed = widget(json!({"entries": entries, "isDefault": is_default}));
        let desired = Desired::new(json!({"entries": []}), String::new()).settled(&GUARDED, "w-1", "");
        let calls = plan(&GUARDED, &desired, &observed, &Fingerprints::new()).calls;
        calls.iter().map(|call| format!("{} {}", call.input["id"], call.opens_access)).collect::<Vec<_>>()
    };
    assert_eq!(removals(false), [r#""b" false"#, r#""a" true"#]);
    assert_eq!(removals(true), [""; 0]);
}
