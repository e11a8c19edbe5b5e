use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::fixture::{WIDGET, widget};
use crate::problem::Reason;

fn desired(spec: Value) -> Desired {
    Desired::new(spec, "uid/1".into()).settled(&WIDGET, "w-1", "us-east-1")
}

fn planned(spec: Value, observed: Value) -> Plan {
    plan(&WIDGET, &desired(spec), &widget(observed), &Fingerprints::new())
}

fn calls(plan: &Plan) -> Vec<String> {
    plan.calls.iter().map(|call| format!("{} {}", call.operation, call.input)).collect()
}

fn messages(problems: &[Problem]) -> Vec<&str> {
    problems.iter().map(|problem| problem.message.as_str()).collect()
}

#[test]
fn an_unset_field_is_unmanaged_a_default_or_empty_as_it_declares() {
    let plan = planned(json!({}), json!({"zone": "a", "note": "x", "public": true, "rules": [{"port": 22}]}));
    assert_eq!(calls(&plan), [r#"Modify {"public":false}"#, r#"RemoveRules {"rules":[{"port":22}]}"#]);
    assert_eq!(plan.problems, []);
}

#[test]
fn a_refused_edit_names_its_field_and_the_other_edits_go_ahead() {
    let plan = planned(json!({"zone": "b", "public": true}), json!({"zone": "a"}));
    assert_eq!(calls(&plan), [r#"Modify {"public":true}"#]);
    assert!(plan.problems[0].message.starts_with(r#"spec.zone: cannot be changed on w-1, and it has "a""#));
}

#[test]
fn a_field_that_is_not_read_back_is_compared_with_what_was_sent() {
    let created_with = desired(json!({"seed": 1})).fingerprints(&WIDGET);
    let problems =
        |seed| plan(&WIDGET, &desired(json!({"seed": seed})), &widget(json!({})), &created_with).problems;
    assert_eq!(problems(1), []);
    assert_eq!(problems(2)[0].reason, Reason::ImmutableField);
}

#[test]
fn a_value_that_cannot_take_effect_holds_its_field_back() {
    let spec = json!({
        "count": 2, "later": true, "blocks": ["10.0.0.0"],
        "rules": [{"port": 1, "description": "a"}, {"port": 1, "description": "b"}],
    });
    assert_eq!(
        messages(&desired(spec.clone()).problems),
        [
            "spec.count: must be 1",
            "spec.later: is not supported yet",
            r#"spec.blocks: "10.0.0.0" is not a CIDR block such as 10.0.0.0/16"#,
            r#"spec.rules: cannot hold both {"description":"a","port":1} and {"description":"b","port":1}"#,
        ]
    );
    assert_eq!(planned(spec, json!({"rules": [{"port": 22}]})).calls, []);
    assert_eq!(desired(json!({"count": 1, "later": false})).problems, []);
}

#[test]
fn a_replaced_value_ignores_order_and_reply_members_but_sees_a_removed_member() {
    let observed = json!({"data": {"groups": ["b", "a"], "public": false, "state": "applied", "none": []}});
    assert_eq!(planned(json!({"data": {"groups": ["a", "b"], "public": false}}), observed.clone()).calls, []);
    assert_eq!(planned(json!({"data": {"groups": ["a", "b"]}}), observed).calls.len(), 1);
}

#[test]
fn fields_of_one_version_share_a_call_whose_token_follows_the_step() {
    let step = |from: i32| {
        planned(json!({"data": {"size": 9}, "note": "new"}), json!({"data": {"size": from}})).calls
    };
    assert_eq!(step(1).len(), 1);
    assert_eq!(step(1)[0].place(), "spec.data, spec.note");
    assert_eq!(step(1)[0].input["token"], step(1)[0].input["token"]);
    assert_ne!(step(1)[0].input["token"], step(2)[0].input["token"]);
}

#[test]
fn a_set_removes_by_what_aws_lists_and_keeps_its_permanent_item() {
    let observed = json!({"firstBlock": "10.0.0.0/16", "blocks": [
        {"block": "10.0.0.0/16", "link": "l-0"},
        {"block": "10.1.0.0/16", "link": "l-1"},
        {"block": "10.2.0.0/16", "link": "l-2", "state": "disassociated"},
    ]});
    let plan = |blocks: Value| planned(json!({"blocks": blocks}), observed.clone());
    assert_eq!(
        calls(&plan(json!(["10.0.0.7/16", "10.2.0.0/16"]))),
        [r#"AddBlock {"block":"10.2.0.0/16"}"#, r#"RemoveBlock {"link":"l-1"}"#]
    );
    let moved = plan(json!(["10.9.0.0/16"]));
    assert_eq!(moved.calls, []);
    assert!(moved.problems[0].message.starts_with(r#"spec.blocks: must include "10.0.0.0/16""#));
}

#[test]
fn breaking_a_cycle_removes_only_the_items_that_name_the_others() {
    let observed =
        widget(json!({"rules": [{"port": 1, "peerID": "w-2"}, {"port": 1, "peerID": "w-3"}, {"port": 2}]}));
    let calls = plan_release(&WIDGET, &desired(json!({})), &observed, &["w-2".into()]);
    assert_eq!(calls.len(), 1);
    assert_eq!(calls[0].input, json!({"rules": [{"port": 1, "peerID": "w-2"}]}));
}

#[test]
fn a_message_from_aws_is_traced_to_the_fields_that_it_quotes() {
    let desired = desired(json!({"zone": "us-east-1z", "note": "valid", "data": {"sizes": ["huge"]}}));
    let quoted = |message| desired.quoted_in(message, ["zone", "note", "data"].into_iter());
    assert_eq!(quoted("The zone us-east-1z. It is not valid."), ["spec.zone"]);
    assert_eq!(quoted("Value (huge) is not valid in us-east-1"), ["spec.data.sizes"]);
}

#[test]
fn an_unresolved_item_keeps_only_what_it_may_stand_for() {
    let mut asked = Desired::new(json!({}), String::new());
    let unknown = asked.leave_open("rules", Problem::new(Reason::ReferenceNotFound, "missing"));
    asked.spec["rules"] = json!([{"port": 22, "peerID": unknown}, {"port": 80}]);
    let observed = widget(
        json!({"rules": [{"port": 22}, {"port": 22, "peerID": "w-2"}, {"port": 23, "peerID": "w-2"}]}),
    );
    let plan = plan(&WIDGET, &asked.settled(&WIDGET, "w-1", ""), &observed, &Fingerprints::new());
    let removed = r#"RemoveRules {"rules":[{"port":22},{"peerID":"w-2","port":23}]}"#;
    assert_eq!(calls(&plan), [r#"AddRules {"rules":[{"port":80}]}"#, removed]);
    assert_eq!(plan.calls[1].singly.len(), 2);
}

#[test]
fn blank_values_from_templates_count_as_unset() {
    let plan =
        planned(json!({"zone": "", "seed": false, "data": {}}), json!({"zone": "a", "data": {"size": 1}}));
    assert_eq!((plan.calls, plan.problems), (Vec::new(), Vec::new()));
}

type Rules = BTreeMap<u64, String>;

fn as_json(rules: &Rules) -> Value {
    json!({"rules": rules.iter().map(|(port, text)| json!({"port": port, "description": text})).collect::<Value>()})
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_set_converges_in_one_plan_and_never_lacks_an_item_that_stays(
        before in prop::collection::btree_map(0..12u64, "[ab]?", 0..10),
        after in prop::collection::btree_map(0..12u64, "[ab]?", 0..10),
    ) {
        let mut rules = before.clone();
        for call in planned(as_json(&after), as_json(&before)).calls {
            if call.operation == "RemoveRules" {
                prop_assert!(after.keys().all(|port| rules.contains_key(port)), "removed before adding");
            }
            for rule in call.input["rules"].as_array().unwrap() {
                let (port, text) = (rule["port"].as_u64().unwrap(), rule["description"].as_str().unwrap().to_owned());
                match call.operation {
                    "AddRules" => prop_assert!(rules.insert(port, text).is_none()),
                    "ChangeRules" => prop_assert!(rules.insert(port, text.clone()).is_some_and(|old| old != text)),
                    _ => prop_assert!(rules.remove(&port).is_some() && !after.contains_key(&port)),
                }
            }
        }
        prop_assert_eq!(&rules, &after);
        prop_assert_eq!(planned(as_json(&after), as_json(&rules)).calls, []);
    }
}
