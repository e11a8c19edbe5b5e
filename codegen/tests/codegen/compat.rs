use keelson_codegen::compat::{breaks, contracts};
use serde_json::{Value, json};

use crate::fixture::*;

fn crd(spec: &Value) -> Value {
    json!({"metadata": {"name": "c"}, "spec": {"scope": "Cluster", "names": {"kind": "C"}, "versions": [
        {"name": "v1", "served": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}},
    ]}})
}

fn found(old: &Value, new: &Value) -> String {
    let all = breaks(&contracts([old.clone()]), &contracts([new.clone()]));
    Vec::from_iter(all.iter().map(|it| format!("{} {}", it.place, it.what))).join("\n")
}

#[test]
fn a_stricter_schema_is_a_break_and_the_way_back_is_none() {
    let text = json!({"type": "string"});
    let rule = |rule: &str| json!({"x-kubernetes-validations": [{"rule": rule}]});
    for (loose, strict, why) in [
        (json!({"properties": {"a": {"properties": {"b": text}}}}), json!({}), ".a is gone"),
        (json!({"items": {"properties": {"a": text}}}), json!({"items": {}}), "[].a is gone"),
        (
            json!({"properties": {"a": text}}),
            json!({"properties": {"a": text}, "required": ["a"]}),
            ".a is now required",
        ),
        (json!({"enum": ["a", "b"]}), json!({"enum": ["a"]}), r#" has lost "b" from its enum"#),
        (json!({}), json!({"enum": ["a"]}), r#" has gained the enum ["a"]"#),
        (json!({"maxItems": 9}), json!({"maxItems": 8}), " has changed its maxItems from 9 to 8"),
        (json!({}), json!({"minimum": 0}), " has gained the minimum 0"),
        (
            json!({"additionalProperties": {}}),
            json!({"additionalProperties": {"pattern": "a"}}),
            r#"{} has gained the pattern "a""#,
        ),
        (json!({"nullable": true}), json!({}), " has lost the nullable true"),
        (
            json!({"format": "int64"}),
            json!({"format": "int32"}),
            r#" has changed its format from "int64" to "int32""#,
        ),
        (json!({}), rule("a"), " has a new or stricter rule: a"),
        (rule("a || (b || c) || d"), rule("a || d"), " has a new or stricter rule: a || d"),
    ] {
        assert_eq!(found(&crd(&loose), &crd(&strict)), format!("v1.spec{why}"));
        assert_eq!(found(&crd(&strict), &crd(&loose)), "", "{why}");
    }
}

#[test]
fn what_is_not_known_to_be_safe_is_a_break_and_a_new_field_may_have_any_rule() {
    let base = json!({"type": "object", "properties": {"a": {"type": "string", "default": "x"}}});
    let check = |edit: &dyn Fn(&mut Value)| {
        let mut spec = base.clone();
        edit(&mut spec);
        found(&crd(&base), &crd(&spec))
    };
    let with_rule = |rule: &str| {
        check(&|spec| {
            spec["properties"]["b"] = json!({"properties": {"c": {"pattern": "c"}}, "required": ["c"]});
            spec["x-kubernetes-validations"] = json!([{"rule": rule}]);
        })
    };
    assert_eq!(with_rule("!has(self.b) || self.a == 'y'"), "");
    for rule in [
        "!has(self.a) || self.b",
        "(!has(self.b) || x) && y",
        "x || !has(self.b) || y ? z : false",
        "a == ' || !has(self.b) || '",
    ] {
        assert_has(&with_rule(rule), &["stricter rule"]);
    }
    assert_eq!(check(&|it| it["description"] = json!("Words.")), "");
    assert_has(&check(&|it| it["properties"]["a"]["default"] = json!("y")), &["changed its default"]);
    assert_has(&check(&|it| it["x-kubernetes-map-type"] = json!("atomic")), &["has gained"]);
    assert_eq!(
        check(&|it| *it = json!({"type": "string"})),
        r#"v1.spec has changed its type from "object" to "string""#
    );

    let mut other = crd(&base);
    (other["spec"]["scope"], other["spec"]["versions"][0]["served"]) = (json!("Namespaced"), json!(false));
    assert_eq!(
        found(&crd(&base), &other),
        "crd has changed its scope from \"Cluster\" to \"Namespaced\"\nv1 is gone"
    );
    assert_eq!(breaks(&contracts([other]), &contracts([]))[0].to_string(), "c: crd is gone");
}

#[test]
fn one_break_does_not_hide_another_at_its_place() {
    let rules = json!({"x-kubernetes-validations": [{"rule": "a"}, {"rule": "b"}]});
    assert_has(&found(&crd(&json!({})), &crd(&rules)), &["rule: a", "rule: b"]);
    let old = json!({"properties": {"a": {"type": "string"}}});
    let new = json!({"properties": {"a": {"type": "integer"}}, "required": ["a"]});
    assert_has(&found(&crd(&old), &crd(&new)), &["has changed its type", "is now required"]);
}

#[test]
fn a_recorded_release_fails_the_check_until_the_break_is_undone_or_accepted() {
    let checkout = Checkout::new(&shop(), &shop());
    assert_has(&checkout.run(&["release"]).unwrap(), &["write codegen/released/nodepools.karpenter.sh.yaml"]);
    checkout.run(&["--check"]).unwrap();

    checkout.replace(SHELF, "references:\n  parentID: Shelf", "");
    let before = checkout.snapshot();
    for arguments in [&["--check"][..], &[], &["release"]] {
        assert_has(
            &checkout.run(arguments).unwrap_err(),
            &["shelves.shop.example.com: v1alpha1.spec.parentRef is gone"],
        );
    }
    assert_eq!(checkout.snapshot(), before);

    checkout.accept("v1alpha1.spec.parentRef is now required", "That is another break.");
    assert_has(&checkout.run(&[]).unwrap_err(), &["spec.parentRef is gone"]);
    checkout.accept("v1alpha1.spec.parentRef is gone", "It never worked.");
    checkout.run(&[]).unwrap();
    checkout.write("codegen/released/version", "0.0.1");
    assert_has(&checkout.run(&["--check"]).unwrap_err(), &["records 0.0.1: run `cargo codegen release`"]);
    assert_has(&checkout.run(&["release"]).unwrap(), &[&format!("remove {ACCEPTED}")]);
    checkout.run(&["--check"]).unwrap();
}
