//! IAM's policy language. What is not emulated is refused when a policy is read, never ignored.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

/// One question to IAM. A call may raise several.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub action: String,
    /// Nothing where the sandbox does not know the ARN. The caller then has the benefit of the doubt.
    pub resource: Option<String>,
    /// By key in lower case.
    context: BTreeMap<String, Vec<String>>,
}

impl Access {
    pub fn new(action: &str, resource: Option<String>) -> Self {
        Self { action: action.to_owned(), resource, context: BTreeMap::new() }
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.context.entry(key.to_lowercase()).or_default().push(value.to_owned());
        self
    }
}

/// A later one outranks an earlier.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Decision {
    Allowed,
    NotAllowed,
    Denied,
}

#[derive(Debug)]
pub(super) struct Policy(Vec<Statement>);

#[derive(Debug)]
struct Statement {
    allows: bool,
    actions: Patterns,
    resources: Patterns,
    conditions: Vec<Condition>,
}

#[derive(Debug)]
struct Patterns {
    any_of: Vec<String>,
    negated: bool,
}

#[derive(Debug)]
struct Condition {
    key: String,
    values: Vec<String>,
    comparison: Comparison,
    negated: bool,
    quantifier: Option<Quantifier>,
    if_exists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Comparison {
    Equals,
    EqualsIgnoringCase,
    Like,
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quantifier {
    All,
    Any,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct WrittenStatement {
    #[serde(rename = "Sid")]
    _sid: Option<String>,
    effect: String,
    action: Option<Value>,
    not_action: Option<Value>,
    resource: Option<Value>,
    not_resource: Option<Value>,
    #[serde(default)]
    condition: BTreeMap<String, BTreeMap<String, Value>>,
}

impl Policy {
    /// Reads one or more documents, which count together as those of one role do.
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(!text.contains("${"), "the sandbox does not emulate policy variables");
        ensure!(!text.trim().is_empty(), "the policy is empty");
        let mut statements = Vec::new();
        for document in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
            let document = document.context("the policy is not JSON")?;
            for written in each(document.get("Statement").context("the policy has no Statement")?) {
                let statement =
                    WrittenStatement::deserialize(written).map_err(Into::into).and_then(Statement::new);
                statements.push(statement.with_context(|| format!("statement {}", statements.len() + 1))?);
            }
        }
        Ok(Self(statements))
    }

    pub fn decide(&self, access: &Access) -> Decision {
        let applying = self.0.iter().filter(|statement| statement.applies_to(access));
        let decisions =
            applying.map(|statement| if statement.allows { Decision::Allowed } else { Decision::Denied });
        decisions.max().unwrap_or(Decision::NotAllowed)
    }

    /// Whether the resource's tags could matter. Reading them takes a call to moto.
    pub fn looks_at_tags(&self, access: &Access) -> bool {
        self.0.iter().any(|it| it.conditions.iter().any(Condition::is_on_the_resource) && it.concerns(access))
    }

    /// The keys that the statements about this access ask for, and that it lacks.
    pub fn missing_keys(&self, access: &Access) -> Vec<&str> {
        let conditions = self.0.iter().filter(|it| it.concerns(access)).flat_map(|it| &it.conditions);
        conditions.map(|it| it.key.as_str()).filter(|key| !access.context.contains_key(*key)).collect()
    }

    pub fn allowed_actions(&self) -> impl Iterator<Item = &str> {
        let statements = self.0.iter().filter(|it| it.allows && !it.actions.negated);
        statements.flat_map(|it| &it.actions.any_of).map(String::as_str)
    }
}

impl Statement {
    fn new(written: WrittenStatement) -> Result<Self> {
        ensure!(matches!(&*written.effect, "Allow" | "Deny"), "Effect must be Allow or Deny");
        let conditions = written.condition.iter().flat_map(|(operator, keys)| {
            keys.iter().map(move |(key, values)| Condition::new(operator, key, values))
        });
        Ok(Self {
            allows: written.effect == "Allow",
            actions: Patterns::new("Action", written.action, written.not_action)?,
            resources: Patterns::new("Resource", written.resource, written.not_resource)?,
            conditions: conditions.collect::<Result<_>>()?,
        })
    }

    fn concerns(&self, access: &Access) -> bool {
        self.actions.admit(|entry| is_action(entry, &access.action))
            && match &access.resource {
                Some(arn) => self.resources.admit(|entry| is_like(entry, arn)),
                None => self.allows || self.resources.any_of == ["*"] && !self.resources.negated,
            }
    }

    fn applies_to(&self, access: &Access) -> bool {
        let holds = |condition: &Condition| match access.resource.is_none() && condition.is_on_the_resource()
        {
            true => self.allows,
            false => condition.holds(access),
        };
        self.concerns(access) && self.conditions.iter().all(holds)
    }
}

impl Patterns {
    fn new(name: &str, plain: Option<Value>, negated: Option<Value>) -> Result<Self> {
        match (plain, negated) {
            (Some(value), None) => Ok(Self { any_of: texts(&value)?, negated: false }),
            (None, Some(value)) => Ok(Self { any_of: texts(&value)?, negated: true }),
            _ => bail!("it needs either {name} or Not{name}"),
        }
    }

    fn admit(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.any_of.iter().any(|entry| matches(entry)) != self.negated
    }
}

impl Condition {
    fn new(operator: &str, key: &str, values: &Value) -> Result<Self> {
        let (quantifier, rest) = match operator.split_once(':') {
            Some(("ForAllValues", rest)) => (Some(Quantifier::All), rest),
            Some(("ForAnyValue", rest)) => (Some(Quantifier::Any), rest),
            _ => (None, operator),
        };
        let name = rest.strip_suffix("IfExists").unwrap_or(rest);
        let comparison = match name {
            "StringEquals" | "StringNotEquals" => Comparison::Equals,
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" | "Bool" => Comparison::EqualsIgnoringCase,
            "StringLike" | "StringNotLike" | "ArnLike" | "ArnNotLike" | "ArnEquals" | "ArnNotEquals" => {
                Comparison::Like
            }
            "Null" => Comparison::Null,
            _ => bail!("the sandbox does not emulate the operator {operator}"),
        };
        let (negated, if_exists) = (name.contains("Not"), name != rest);
        Ok(Self {
            key: key.to_lowercase(),
            values: texts(values)?,
            comparison,
            negated,
            quantifier,
            if_exists,
        })
    }

    fn is_on_the_resource(&self) -> bool {
        self.key.contains(":resourcetag/")
    }

    fn holds(&self, access: &Access) -> bool {
        let given = access.context.get(&self.key);
        if self.comparison == Comparison::Null {
            return self.values.contains(&given.is_none().to_string());
        }
        let passes = |value: &String| {
            let matches = |wanted: &String| match self.comparison {
                Comparison::Like => is_like(wanted, value),
                Comparison::EqualsIgnoringCase => wanted.eq_ignore_ascii_case(value),
                Comparison::Equals | Comparison::Null => wanted == value,
            };
            self.values.iter().any(matches) != self.negated
        };
        match (given, self.quantifier) {
            (None, None) => self.if_exists || self.negated,
            (None, Some(quantifier)) => self.if_exists || quantifier == Quantifier::All,
            (Some(values), Some(Quantifier::All)) => values.iter().all(passes),
            (Some(values), _) => values.iter().any(passes),
        }
    }
}

/// A list of one may be written as that one.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn texts(value: &Value) -> Result<Vec<String>> {
    let text = |item: &Value| match item {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(flag) => Ok(flag.to_string()),
        other => bail!("{other} is not text"),
    };
    each(value).iter().map(text).collect()
}

fn is_action(pattern: &str, action: &str) -> bool {
    match pattern.contains(['*', '?']) {
        true => is_like(&pattern.to_lowercase(), &action.to_lowercase()),
        false => pattern.eq_ignore_ascii_case(action),
    }
}

/// With `*` for any text and `?` for any character.
fn is_like(pattern: &str, text: &str) -> bool {
    let text: Vec<_> = text.chars().collect();
    // Whether the pattern so far matches each prefix of the text.
    let mut matched: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for wanted in pattern.chars() {
        if wanted == '*' {
            (1..matched.len()).for_each(|length| matched[length] |= matched[length - 1]);
        } else {
            matched.rotate_right(1);
            matched[0] = false;
            matched[1..]
                .iter_mut()
                .zip(&text)
                .for_each(|(it, found)| *it &= wanted == '?' || wanted == *found);
        }
    }
    matched[text.len()]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(statements: Value) -> Result<Policy> {
        Policy::parse(&json!({"Version": "2012-10-17", "Statement": statements}).to_string())
    }

    #[test]
    fn a_deny_outranks_an_allow_and_nothing_is_allowed_by_default() {
        let policy = policy(json!([
            {"Effect": "Allow", "Action": "EC2:Delete*", "Resource": "arn:aws:ec2:*:*:vpc/vpc-?"},
            {"Effect": "Deny", "NotAction": "ec2:DeleteTags", "Resource": "*/vpc-2"},
        ]))
        .unwrap();
        let decide =
            |action, id: &str| policy.decide(&Access::new(action, Some(format!("arn:aws:ec2:r:1:vpc/{id}"))));
        assert_eq!(decide("ec2:DeleteVpc", "vpc-1"), Decision::Allowed);
        assert_eq!(decide("ec2:DeleteVpc", "vpc-11"), Decision::NotAllowed);
        assert_eq!(decide("ec2:CreateVpc", "vpc-1"), Decision::NotAllowed);
        assert_eq!(decide("ec2:DeleteVpc", "vpc-2"), Decision::Denied);
        assert_eq!(decide("ec2:DeleteTags", "vpc-2"), Decision::Allowed);
    }

    #[test]
    fn operators_treat_missing_and_repeated_keys_as_iam_does() {
        let given: [&[&str]; 4] = [&[], &["a"], &["z"], &["a", "z"]];
        for (operator, wanted, expected) in [
            ("StringEquals", "a", [false, true, false, true]),
            ("StringEqualsIfExists", "a", [true, true, false, true]),
            ("StringNotEquals", "a", [true, false, true, true]),
            ("StringLike", "*", [false, true, true, true]),
            ("ForAllValues:StringEquals", "a", [true, true, false, false]),
            ("ForAnyValue:StringNotEquals", "a", [false, false, true, true]),
            ("Null", "false", [false, true, true, true]),
        ] {
            let condition = Condition::new(operator, "aws:TagKeys", &json!(wanted)).unwrap();
            let access = |values: &[&str]| {
                values.iter().fold(Access::new("a:B", None), |it, value| it.with("aws:tagkeys", value))
            };
            assert_eq!(given.map(|values| condition.holds(&access(values))), expected, "{operator}");
        }
    }

    #[test]
    fn what_is_not_emulated_is_refused() {
        for (statement, why) in [
            (json!({"Effect": "Allow", "Action": "*"}), "statement 1: it needs either Resource"),
            (json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Principal": "*"}), "Principal"),
            (json!({"Effect": "Allow", "Action": "*", "Resource": "${aws:username}"}), "variables"),
            (
                json!({"Effect": "Deny", "Action": "*", "Resource": "*", "Condition": {"IpAddress": {"a": "b"}}}),
                "IpAddress",
            ),
        ] {
            let error = format!("{:#}", policy(statement).unwrap_err());
            assert!(error.contains(why), "{error}");
        }
    }
}
