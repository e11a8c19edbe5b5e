//! Which pods a rule of affinity or spread is about.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::labels::Labels;
use crate::requirements::{Expression, Requirement, RequirementError};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Unlike in node requirements, keys here have no aliases.
type Clauses = Vec<(String, Requirement)>;

/// The default selects nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector {
    pods: Clauses,
    namespaces: Vec<String>,
    namespace_selector: Option<Clauses>,
}

/// All that a selector reads of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity<'a> {
    pub namespace: &'a str,
    pub namespace_labels: Option<&'a Labels>,
    pub labels: &'a Labels,
}

impl Selector {
    pub(super) fn new(
        pods: &LabelSelector,
        namespaces: Vec<String>,
        namespace_selector: Option<&LabelSelector>,
    ) -> Result<Self, RequirementError> {
        Ok(Self {
            pods: clauses(pods)?,
            namespaces,
            namespace_selector: namespace_selector.map(clauses).transpose()?,
        })
    }

    /// As a PodDisruptionBudget selects.
    pub fn in_namespace(pods: &LabelSelector, namespace: &str) -> Result<Self, RequirementError> {
        Self::new(pods, vec![namespace.to_owned()], None)
    }

    /// Narrows to pods that share, or that lack, the owner's value of each key. Doing so again after
    /// the API server has is harmless.
    pub(super) fn with_keys(mut self, own: &Labels, same: &[String], different: &[String]) -> Self {
        let valued = |key: &String| Some((key.clone(), own.get(key)?));
        self.pods
            .extend(same.iter().filter_map(valued).map(|(key, value)| (key, Requirement::one_of([value]))));
        self.pods.extend(
            different.iter().filter_map(valued).map(|(key, value)| (key, Requirement::none_of([value]))),
        );
        self.pods.sort();
        self.pods.dedup();
        self
    }

    pub(super) fn reads_no_label(&self) -> bool {
        self.pods.is_empty()
    }

    pub fn matches(&self, pod: Identity<'_>) -> bool {
        let of_namespace = |key: &str| match key {
            NAMESPACE_NAME => Some(pod.namespace),
            _ => pod.namespace_labels?.get(key).map(String::as_str),
        };
        let selects = |clauses: &Clauses| clauses.iter().all(|(key, rule)| rule.allows(of_namespace(key)));
        (self.namespaces.iter().any(|listed| listed == pod.namespace)
            || self.namespace_selector.as_ref().is_some_and(selects))
            && self.pods.iter().all(|(key, rule)| rule.allows(pod.labels.get(key).map(String::as_str)))
    }

    /// A key, and values of which every matching pod has one. Selectors can be indexed by it.
    pub(crate) fn handle(&self) -> Option<(&str, Vec<&str>)> {
        let listed = self.pods.iter().filter(|(_, rule)| !rule.allows(None));
        listed.filter_map(|(key, rule)| Some((key.as_str(), rule.listed()?.collect()))).next()
    }
}

fn clauses(selector: &LabelSelector) -> Result<Clauses, RequirementError> {
    let labels = selector
        .match_labels
        .iter()
        .flatten()
        .map(|(key, value)| Ok((key.clone(), Requirement::one_of([value]))));
    let expressions = selector.match_expressions.iter().flatten().map(|expression| {
        let expression = Expression {
            key: expression.key.clone(),
            operator: expression.operator.clone(),
            values: expression.values.clone().unwrap_or_default(),
            min_values: None,
        };
        Requirement::parse(&expression).map(|requirement| (expression.key, requirement))
    });
    labels.chain(expressions).collect()
}
