//! Which objects this process acts on. Those that only the labels leave out are still watched, so that
//! references to them resolve and their resources are not adopted.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::{Expression, Selector, SelectorExt};

/// Anybody's Deployment can hold one, and comparing two takes time by the cube of their terms.
const LENGTH_LIMIT: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// With none, every namespace.
    pub namespaces: BTreeSet<String>,
    pub labels: LabelSelector,
}

impl Scope {
    pub fn includes(&self, object: &DynamicObject) -> bool {
        self.watches(object.metadata.namespace.as_deref().unwrap_or_default())
            && self.labels.0.matches(object.labels())
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }
}

/// As `kubectl --selector` takes it.
#[derive(Clone, Debug, Default)]
pub struct LabelSelector(Selector);

impl LabelSelector {
    /// Whether no labels can match both.
    pub fn excludes(&self, other: &Self) -> bool {
        let terms: Vec<_> = self.0.clone().into_iter().chain(other.0.clone()).collect();
        terms.iter().map(mentions).any(|(key, _)| {
            let own: Vec<_> = terms.iter().filter(|term| mentions(term).0 == key).collect();
            // No term can name a space, so it stands for every other value.
            let values = own.iter().flat_map(|term| mentions(term).1).chain([" "]);
            let mut labels = values
                .map(|value| BTreeMap::from([(key.to_owned(), value.to_owned())]))
                .chain([BTreeMap::new()]);
            !labels.any(|labels| own.iter().all(|term| term.matches(&labels)))
        })
    }
}

fn mentions(term: &Expression) -> (&str, Vec<&str>) {
    match term {
        Expression::In(key, values) | Expression::NotIn(key, values) => {
            (key, values.iter().map(String::as_str).collect())
        }
        Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value.as_str()]),
        Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LENGTH_LIMIT {
            return Err(format!("a selector has at most {LENGTH_LIMIT} bytes"));
        }
        let mut in_list = false;
        let terms = text.split(|character| {
            in_list = character == '(' || (in_list && character != ')');
            character == ',' && !in_list
        });
        let terms = terms.map(str::trim).filter(|term| !term.is_empty());
        let expressions = terms.map(|term| {
            expression(term)
                .ok_or_else(|| format!("{term:?} is not a term such as a=b, a!=b, a in (b,c), a or !a"))
        });
        expressions.collect::<Result<_, _>>().map(Self)
    }
}

fn expression(term: &str) -> Option<Expression> {
    let value = |text: &str| {
        let plain = text.trim().chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
        plain.then(|| text.trim().to_owned())
    };
    let key = |text: &str| value(text).filter(|key| !key.is_empty());
    if let Some((start, list)) = term.split_once('(') {
        let values = list.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>()?;
        return match start.trim_end().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(match (term.split_once("!="), term.split_once("==").or(term.split_once('='))) {
        (Some((name, other)), _) => Expression::NotEqual(key(name)?, value(other)?),
        (None, Some((name, wanted))) => Expression::Equal(key(name)?, value(wanted)?),
        (None, None) if term.starts_with('!') => Expression::DoesNotExist(key(&term[1..])?),
        (None, None) => Expression::Exists(key(term)?),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::object;

    #[test]
    fn selectors_exclude_each_other_only_if_some_label_cannot_suit_both() {
        let exclude =
            |[one, other]: [&str; 2]| one.parse::<LabelSelector>().unwrap().excludes(&other.parse().unwrap());
        for pair in [["a=1", "a=2"], ["a=1,b", "a!=1"], ["a", "!a"], ["a in (1,2)", "a notin (1,2,3)"]] {
            assert!(exclude(pair), "{pair:?}");
        }
        for pair in
            [["", ""], ["a=1", ""], ["a=1", "b=2"], ["a!=1", "!a"], ["a", "a!=1"], ["a in (1,2)", "a!=1"]]
        {
            assert!(!exclude(pair), "{pair:?}");
        }
    }

    #[test]
    fn selectors_mean_what_they_mean_to_kubectl() {
        let raw = object(json!({"metadata": {"labels": {"tier": "web", "a.b/c": ""}}}));
        let includes =
            |text: &str| Scope { labels: text.parse().unwrap(), ..Scope::default() }.includes(&raw);
        for text in
            ["", "tier=web", "tier == web, a.b/c", "tier in (db, web),!x", "x!=1", "x notin (1)", "a.b/c="]
        {
            assert!(includes(text), "{text}");
        }
        for text in ["tier=db", "tier!=web", "!tier", "x", "tier notin (db,web)", "tier=web,x in (1)"] {
            assert!(!includes(text), "{text}");
        }
        for text in ["=a", "a in b", "a in (b", "a b", "a>1", "!", "a=b=c"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_fuzzed_selector_never_excludes_another_that_matches_the_same_labels() {
        let (raw, own) =
            (object(json!({"metadata": {"labels": {"tier": "web"}}})), "tier=web".parse().unwrap());
        keelson_fuzz::fuzz(
            &["tier in (db, web),!x", "tier == web, a.b/c!=1", "x notin (1),tier"],
            3000,
            |text| {
                let Ok(labels) = text.parse::<LabelSelector>() else { return };
                assert!(!(labels.excludes(&own) && Scope { labels, ..Scope::default() }.includes(&raw)));
            },
        );
    }
}
