//! From what is needed to few statements, in documents that IAM takes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

/// IAM's limits, in characters besides white space: one managed policy, and all of a role's inline ones.
pub const MANAGED_LIMIT: usize = 6144;
pub const INLINE_LIMIT: usize = 10_240;

pub const NONE_LIKE: &str = "ForAllValues:StringNotLike";
pub const IS_ABSENT: &str = "Null";

type Texts = BTreeSet<String>;
/// By operator and key.
type Conditions = BTreeMap<(&'static str, String), Texts>;

/// Allows each action on each resource, where every condition holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub why: String,
    pub actions: Texts,
    pub resources: Texts,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statement {
    effect: &'static str,
    action: Vec<String>,
    resource: Vec<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    condition: Value,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Document {
    version: &'static str,
    statement: Vec<Statement>,
}

impl Grant {
    pub fn new(why: &str, actions: &[&str]) -> Self {
        Self { why: why.to_owned(), actions: texts(actions), ..Self::default() }
    }

    pub fn on(mut self, resources: impl IntoIterator<Item = impl ToString>) -> Self {
        self.resources.extend(texts(resources));
        self
    }

    /// The key must match one of the values, which may have wildcards.
    pub fn when(mut self, key: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = texts(values);
        let operator = if values.iter().any(|it| it.contains('*')) { "StringLike" } else { "StringEquals" };
        self.conditions.insert((operator, key.to_owned()), values);
        self
    }

    /// Each value that the key has must be among these.
    pub fn only(mut self, key: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.conditions.insert(("ForAllValues:StringEquals", key.to_owned()), texts(values));
        self
    }

    /// The key must have values, and none may match these, which may have wildcards.
    pub fn but_not(mut self, key: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.conditions.insert((NONE_LIKE, key.to_owned()), texts(values));
        self.conditions.insert((IS_ABSENT, key.to_owned()), texts(["false"]));
        self
    }

    fn covers(&self, action: &str, resource: &str, conditions: &Conditions) -> bool {
        self.actions.contains(action)
            && (self.resources.contains("*") || self.resources.contains(resource))
            && self.conditions.iter().all(|(key, own)| {
                conditions.get(key).is_some_and(|it| {
                    if key.0 == NONE_LIKE { it.is_superset(own) } else { it.is_subset(own) }
                })
            })
    }
}

/// Statements that allow exactly what the grants do, less each part that another covers.
pub fn statements(grants: &[Grant]) -> Vec<Statement> {
    let mut resources = BTreeMap::<(&String, &Conditions), BTreeSet<&String>>::new();
    for grant in grants {
        for (action, resource) in
            grant.actions.iter().flat_map(|it| grant.resources.iter().map(move |on| (it, on)))
        {
            let is_wider = |other: &Grant| {
                let reaches_further = resource != "*" && other.resources.contains("*");
                other.covers(action, resource, &grant.conditions)
                    && (reaches_further || other.conditions != grant.conditions)
            };
            if !grants.iter().any(is_wider) {
                resources.entry((action, &grant.conditions)).or_default().insert(resource);
            }
        }
    }
    let mut actions = BTreeMap::<_, Vec<String>>::new();
    for ((action, conditions), resources) in resources {
        actions.entry((resources, conditions)).or_default().push(action.clone());
    }
    let statement = |((resources, conditions), action): ((BTreeSet<&String>, &Conditions), _)| {
        let mut condition = Value::Null;
        for ((operator, key), values) in conditions {
            condition[operator][key] = if values.len() == 1 { json!(values.first()) } else { json!(values) };
        }
        Statement { effect: "Allow", action, resource: resources.into_iter().cloned().collect(), condition }
    };
    actions.into_iter().map(statement).collect()
}

impl Document {
    pub fn new(statement: Vec<Statement>) -> Self {
        Self { version: "2012-10-17", statement }
    }

    /// As IAM counts it.
    pub fn compact(&self) -> String {
        json!(self).to_string()
    }

    pub fn pretty(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

/// Documents that each fit a managed policy, where `size` measures a document's compact text.
pub fn split(statements: &[Statement], size: impl Fn(&str) -> usize) -> Result<Vec<Document>> {
    let fits = |statements: Vec<Statement>| size(&Document::new(statements).compact()) <= MANAGED_LIMIT;
    let mut parts: Vec<Vec<Statement>> = Vec::new();
    let mut waiting: Vec<_> = statements.iter().rev().cloned().collect();
    while let Some(statement) = waiting.pop() {
        let alone = vec![statement.clone()];
        if let Some(part) = parts.iter_mut().find(|part| fits([part.as_slice(), &alone].concat())) {
            part.push(statement);
        } else if fits(alone.clone()) {
            parts.push(alone);
        } else {
            waiting.extend(halves(statement)?);
        }
    }
    Ok(parts.into_iter().map(Document::new).collect())
}

fn halves(mut first: Statement) -> Result<[Statement; 2]> {
    let weight = |items: &[String]| (items.len() > 1, items.concat().len());
    let mut second = first.clone();
    if weight(&first.action) > weight(&first.resource) && first.action.len() > 1 {
        second.action = first.action.split_off(first.action.len() / 2);
    } else {
        ensure!(
            first.resource.len() > 1,
            "the statement for {} alone is too large for IAM",
            first.action.concat()
        );
        second.resource = first.resource.split_off(first.resource.len() / 2);
    }
    Ok([second, first])
}

fn texts(items: impl IntoIterator<Item = impl ToString>) -> Texts {
    items.into_iter().map(|item| item.to_string()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ACTIONS: [&str; 3] = ["a:A", "a:B", "a:C"];

    fn grant() -> impl Strategy<Value = Grant> {
        let values = || subsequence(vec!["1", "2"], 0..=2);
        (subsequence(ACTIONS.to_vec(), 1..=3), subsequence(vec!["*", "x", "y"], 0..=2), values(), values())
            .prop_map(|(actions, resources, k, l)| {
                let conditions = [("k", k), ("l", l)].into_iter().filter(|(_, values)| !values.is_empty());
                conditions
                    .fold(Grant::new("", &actions).on(resources), |it, (key, values)| it.when(key, values))
            })
    }

    fn has(list: &Value, item: &str) -> bool {
        list == item || list.as_array().is_some_and(|list| list.iter().any(|it| it == item))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn merging_and_splitting_allow_neither_more_nor_less(grants in prop::collection::vec(grant(), 0..8)) {
            // At this scale, a part holds little more than one statement.
            let size = |text: &str| text.len() * 40;
            let parts: Vec<_> = split(&statements(&grants), size).unwrap().iter().map(|it| json!(it)).collect();
            prop_assert!(parts.iter().all(|part| size(&part.to_string()) <= MANAGED_LIMIT));
            for case in 0..81 {
                let (action, resource) = (ACTIONS[case % 3], ["x", "y", "z"][case / 3 % 3]);
                let given = |key: &str| ["1", "2", "3"][if key == "k" { case / 9 % 3 } else { case / 27 }];
                let granted = grants.iter().any(|it| {
                    it.actions.contains(action)
                        && it.resources.iter().any(|it| it == "*" || it == resource)
                        && it.conditions.iter().all(|((_, key), values)| values.contains(given(key)))
                });
                let stated = parts.iter().flat_map(|part| part["Statement"].as_array().unwrap()).any(|it| {
                    let mut conditions = it["Condition"]["StringEquals"].as_object().into_iter().flatten();
                    has(&it["Action"], action)
                        && (has(&it["Resource"], "*") || has(&it["Resource"], resource))
                        && conditions.all(|(key, values)| has(values, given(key)))
                });
                prop_assert_eq!(granted, stated, "case {}", case);
            }
        }
    }
}
