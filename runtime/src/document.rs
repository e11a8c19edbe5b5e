//! What JSON documents mean, so that they are compared by that and not as text. AWS reads them back in
//! another layout, and rewrites some of their parts.

use serde_json::{Map, Value, json};

use crate::aws::arn::Arn;

/// What AWS fills in where a policy has no version.
const DEFAULT_VERSION: &str = "2008-10-17";

/// JSON in which neither layout nor any order counts.
pub fn json(text: &str) -> Result<Value, String> {
    parse(text).map(unordered)
}

/// An IAM policy. Spellings count as the same only where IAM's grammar says that they are.
pub fn policy(text: &str) -> Result<Value, String> {
    let policy = each_member(parse(text)?, |name, value| match name {
        "Version" if value == DEFAULT_VERSION => Value::Null,
        "Statement" => each_item(value, statement),
        _ => value,
    });
    Ok(unordered(policy))
}

fn statement(statement: Value) -> Value {
    each_member(statement, |name, value| match name {
        "Sid" if value == "" => Value::Null,
        "Action" | "NotAction" => each_item(value, |action| each_text(action, str::to_ascii_lowercase)),
        "Resource" | "NotResource" => each_item(value, |resource| resource),
        "Principal" | "NotPrincipal" => {
            let principals = if value == "*" { json!({"AWS": "*"}) } else { value };
            each_member(principals, |_, names| each_item(names, |name| each_text(name, principal)))
        }
        "Condition" if value == json!({}) => Value::Null,
        "Condition" => each_member(value, |_, keys| each_member(keys, |_, values| each_item(values, quoted))),
        _ => value,
    })
}

/// AWS replaces an account's ID by the ARN of its root.
fn principal(name: &str) -> String {
    match Arn::parse(name) {
        Some(Arn { service: "iam", region: "", account, resource: "root", .. }) => account.to_owned(),
        _ => name.to_owned(),
    }
}

/// Quotation marks are optional around numbers and booleans.
fn quoted(value: Value) -> Value {
    if value.is_number() || value.is_boolean() { json!(value.to_string()) } else { value }
}

fn parse(text: &str) -> Result<Value, String> {
    match serde_json::from_str(text) {
        Ok(Value::Object(members)) => Ok(Value::Object(members)),
        Ok(_) => Err("must be a JSON object".to_owned()),
        Err(error) => Err(format!("is not JSON: {error}")),
    }
}

/// Drops the members that come out null.
fn each_member(value: Value, change: impl Fn(&str, Value) -> Value) -> Value {
    let Value::Object(members) = value else { return value };
    let changed = members.into_iter().map(|(name, member)| {
        let member = change(&name, member);
        (name, member)
    });
    Value::Object(changed.filter(|(_, member)| !member.is_null()).collect::<Map<_, _>>())
}

/// One value stands for a list of one.
fn each_item(value: Value, change: impl Fn(Value) -> Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(change).collect(),
        one => json!([change(one)]),
    }
}

fn each_text(value: Value, change: impl Fn(&str) -> String) -> Value {
    value.as_str().map(change).map_or(value, Value::String)
}

fn unordered(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(unordered).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            Value::Array(items)
        }
        Value::Object(members) => {
            let mut members: Map<_, _> =
                members.into_iter().map(|(name, it)| (name, unordered(it))).collect();
            members.sort_keys();
            Value::Object(members)
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(statement: &Value) -> Value {
        policy(&json!({"Version": "2012-10-17", "Statement": statement}).to_string()).unwrap()
    }

    #[test]
    fn spellings_that_iam_takes_for_the_same_are_the_same() {
        for (left, right) in [
            (
                json!({"Action": "s3:GetObject"}),
                json!([{"Sid": "", "Action": ["S3:getobject"], "Condition": {}}]),
            ),
            (json!({"Principal": "*"}), json!({"Principal": {"AWS": ["*"]}})),
            (json!({"Principal": {"AWS": "123"}}), json!({"Principal": {"AWS": "arn:aws:iam::123:root"}})),
            (json!({"Condition": {"Bool": {"k": true}}}), json!({"Condition": {"Bool": {"k": ["true"]}}})),
        ] {
            assert_eq!(of(&left), of(&right), "{left}");
        }
    }

    #[test]
    fn no_version_is_the_older_one() {
        assert_eq!(policy("{}"), policy(r#"{"Version": "2008-10-17"}"#));
        assert_ne!(policy("{}"), policy(r#"{"Version": "2012-10-17"}"#));
    }

    #[test]
    fn whatever_changes_access_or_a_label_differs() {
        for (left, right) in [
            (json!({"Resource": "arn:aws:s3:::a"}), json!({"Resource": "arn:aws:s3:::A"})),
            (json!({"Action": "a:b"}), json!({"NotAction": "a:b"})),
            (
                json!({"Principal": {"AWS": "123"}}),
                json!({"Principal": {"AWS": "arn:aws:iam::123:role/root"}}),
            ),
            (json!({"Principal": "*"}), json!({"Principal": {"Service": "*"}})),
            (
                json!({"Condition": {"StringEquals": {"k": "a"}}}),
                json!({"Condition": {"StringEquals": {"k": "A"}}}),
            ),
            (json!({"Sid": "a"}), json!({"Sid": "b"})),
        ] {
            assert_ne!(of(&left), of(&right), "{left}");
        }
        assert!(policy("[]").is_err() && json("{").unwrap_err().starts_with("is not JSON"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn order_never_counts_and_a_further_action_always_does(
            actions in prop::collection::vec(prop::collection::vec("[a-c]:[a-c]", 1..4), 1..5),
        ) {
            let statements = |actions: &[Vec<String>]| actions.iter().map(|it| json!({"Action": it})).collect::<Value>();
            let mut other: Vec<Vec<_>> = actions.iter().rev().map(|it| it.iter().rev().cloned().collect()).collect();
            prop_assert_eq!(of(&statements(&actions)), of(&statements(&other)));
            other[0].push("z:z".to_owned());
            prop_assert_ne!(of(&statements(&actions)), of(&statements(&other)));
        }
    }
}
