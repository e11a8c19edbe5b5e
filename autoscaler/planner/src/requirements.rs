//! The algebra of label requirements. A requirement is the set of states that one label may be in:
//! some values, and perhaps absent. So every operator has an exact form, and so has any intersection.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use keelson_api::karpenter;
use keelson_api::wording::name_some;

use crate::labels::{self, Labels};

/// A message lists this many values and counts the rest.
const VALUES_SHOWN: usize = 8;

/// One entry of a `requirements` or `matchExpressions` list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expression {
    pub key: String,
    /// `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt`, `Lt`, `Gte` or `Lte`.
    pub operator: String,
    pub values: Vec<String>,
    pub min_values: Option<usize>,
}

impl Expression {
    pub fn new(key: &str, operator: &str, values: &[&str]) -> Self {
        let values = values.iter().map(ToString::to_string).collect();
        Self { key: key.to_owned(), operator: operator.to_owned(), values, min_values: None }
    }

    pub fn from_k8s(requirement: &karpenter::Requirement) -> Self {
        Self {
            key: requirement.key.clone(),
            operator: format!("{:?}", requirement.operator),
            values: requirement.values.clone(),
            min_values: requirement.min_values.and_then(|count| count.try_into().ok()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    #[error("{key}: {operator:?} is none of In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte and Lte")]
    UnknownOperator { key: String, operator: String },
    #[error("{key}: {operator} needs exactly one integer, and has {values:?}")]
    NotOneInteger { key: String, operator: String, values: Vec<String> },
}

/// What one label may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    values: Values,
    may_be_absent: bool,
    /// How many different values a node's fallback types must keep between them.
    min_values: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Values {
    Only(BTreeSet<String>),
    /// The bounds are inclusive, and rule out whatever is not an integer.
    AllBut {
        excluded: BTreeSet<String>,
        bounds: Option<(i64, i64)>,
    },
}

impl Requirement {
    pub fn one_of<S: Into<String>>(values: impl IntoIterator<Item = S>) -> Self {
        let values = Values::Only(values.into_iter().map(Into::into).collect());
        Self { values, may_be_absent: false, min_values: None }
    }

    pub fn none_of<S: Into<String>>(values: impl IntoIterator<Item = S>) -> Self {
        let values = Values::AllBut { excluded: values.into_iter().map(Into::into).collect(), bounds: None };
        Self { values, may_be_absent: true, min_values: None }
    }

    pub fn parse(expression: &Expression) -> Result<Self, RequirementError> {
        let Expression { key, operator, values, min_values } = expression;
        let integer = || {
            let integer = if let [only] = values.as_slice() { only.parse::<i64>().ok() } else { None };
            integer.ok_or_else(|| RequirementError::NotOneInteger {
                key: key.clone(),
                operator: operator.clone(),
                values: values.clone(),
            })
        };
        let nothing = || Values::Only(BTreeSet::new());
        let any = |bounds| Values::AllBut { excluded: BTreeSet::new(), bounds };
        let at_least = |low| any(Some((low, i64::MAX)));
        let at_most = |high| any(Some((i64::MIN, high)));
        let (values, may_be_absent) = match operator.as_str() {
            "In" => (Self::one_of(values).values, false),
            "NotIn" => (Self::none_of(values).values, true),
            "Exists" => (any(None), false),
            "DoesNotExist" => (nothing(), true),
            "Gt" => (integer()?.checked_add(1).map_or_else(nothing, at_least), false),
            "Lt" => (integer()?.checked_sub(1).map_or_else(nothing, at_most), false),
            "Gte" => (at_least(integer()?), false),
            "Lte" => (at_most(integer()?), false),
            _ => {
                return Err(RequirementError::UnknownOperator {
                    key: key.clone(),
                    operator: operator.clone(),
                });
            }
        };
        Ok(Self { values, may_be_absent, min_values: *min_values })
    }

    /// Whether a label with this value, or with `None` its absence, meets the requirement.
    pub fn allows(&self, value: Option<&str>) -> bool {
        match (value, &self.values) {
            (None, _) => self.may_be_absent,
            (Some(value), Values::Only(values)) => values.contains(value),
            (Some(value), Values::AllBut { excluded, bounds }) => {
                let within =
                    |(low, high)| value.parse().is_ok_and(|number: i64| low <= number && number <= high);
                !excluded.contains(value) && bounds.is_none_or(within)
            }
        }
    }

    pub fn allows_only_absence(&self) -> bool {
        self.may_be_absent && matches!(self.values, Values::Only(_))
    }

    pub(crate) fn absent() -> Self {
        Self { values: Values::Only(BTreeSet::new()), may_be_absent: true, min_values: None }
    }

    pub(crate) fn present() -> Self {
        Self { may_be_absent: false, ..Self::none_of::<String>([]) }
    }

    /// The values, if there is a list of them.
    pub(crate) fn listed(&self) -> Option<impl Iterator<Item = &str>> {
        match &self.values {
            Values::Only(values) => Some(values.iter().map(String::as_str)),
            Values::AllBut { .. } => None,
        }
    }

    /// Whether whatever meets this meets `other`.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        self.intersection(other) == *self
    }

    pub fn min_values(&self) -> Option<usize> {
        self.min_values
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let allowed_by = |values: &BTreeSet<String>, filter: &Self| {
            Values::Only(values.iter().filter(|value| filter.allows(Some(value))).cloned().collect())
        };
        let values = match (&self.values, &other.values) {
            (Values::Only(values), _) => allowed_by(values, other),
            (_, Values::Only(values)) => allowed_by(values, self),
            (Values::AllBut { excluded, bounds }, Values::AllBut { excluded: more, bounds: others }) => {
                let both = bounds.zip(*others).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1)));
                Values::AllBut { excluded: excluded | more, bounds: both.or(*bounds).or(*others) }
            }
        };
        Self {
            values,
            may_be_absent: self.may_be_absent && other.may_be_absent,
            min_values: self.min_values.max(other.min_values),
        }
    }

    /// A state that meets the requirement, if there is one: absent where that will do, else the
    /// first value, else the allowed integer nearest to zero.
    pub fn choose(&self) -> Option<Option<String>> {
        if self.may_be_absent {
            return Some(None);
        }
        let value = match &self.values {
            Values::Only(values) => values.first().cloned(),
            Values::AllBut { excluded, bounds } => {
                // A label's value cannot start with a minus sign.
                let (low, high) = bounds.unwrap_or((0, i64::MAX));
                (low.max(0)..=high).map(|number| number.to_string()).find(|value| !excluded.contains(value))
            }
        };
        value.map(Some)
    }

    /// Operators and values that together mean this requirement.
    fn clauses(&self) -> Vec<(&'static str, Vec<String>)> {
        let list = |values: &BTreeSet<String>| values.iter().cloned().collect();
        let (excluded, bounds) = match &self.values {
            _ if self.allows_only_absence() => return vec![("DoesNotExist", Vec::new())],
            Values::Only(values) => return vec![("In", list(values))],
            Values::AllBut { excluded, bounds } => (excluded, *bounds),
        };
        let mut clauses = Vec::new();
        match bounds {
            None if self.may_be_absent => return vec![("NotIn", list(excluded))],
            None => clauses.push(("Exists", Vec::new())),
            Some((low, high)) => {
                match low {
                    1.. => clauses.push(("Gt", vec![(low - 1).to_string()])),
                    i64::MIN if high < i64::MAX => {}
                    _ => clauses.push(("Gte", vec![low.to_string()])),
                }
                clauses.extend(high.checked_add(1).map(|above| ("Lt", vec![above.to_string()])));
            }
        }
        if !excluded.is_empty() {
            clauses.push(("NotIn", list(excluded)));
        }
        clauses
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(operator, values): (&str, Vec<String>)| match operator {
            "In" | "NotIn" => format!("{operator} [{}]", abridged(&values)),
            _ => values.first().map_or_else(|| operator.to_owned(), |bound| format!("{operator} {bound}")),
        };
        f.write_str(&self.clauses().into_iter().map(describe).collect::<Vec<_>>().join(" and "))
    }
}

pub(crate) fn abridged(values: &[String]) -> String {
    name_some(values, VALUES_SHOWN)
}

/// Requirements that must all hold, by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirements(BTreeMap<String, Requirement>);

impl Requirements {
    pub fn parse(expressions: impl IntoIterator<Item = Expression>) -> Result<Self, RequirementError> {
        let mut requirements = Self::default();
        for expression in expressions {
            requirements.require(&expression.key, Requirement::parse(&expression)?);
        }
        Ok(requirements)
    }

    /// Requires exactly these labels, as a node selector does.
    pub fn from_labels(labels: &Labels) -> Self {
        let mut requirements = Self::default();
        for (key, value) in labels {
            requirements.require(key, Requirement::one_of([value]));
        }
        requirements
    }

    /// Narrows what `key`, under its stable spelling, may be.
    pub fn require(&mut self, key: &str, requirement: Requirement) {
        let key = labels::canonical(key);
        let narrowed = self.get(key).map(|known| known.intersection(&requirement));
        self.0.insert(key.to_owned(), narrowed.unwrap_or(requirement));
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for (key, requirement) in other.iter() {
            both.require(key, requirement.clone());
        }
        both
    }

    /// Lowers a key's `minValues` to `count`. Returns whether it was higher.
    pub(crate) fn cap_min_values(&mut self, key: &str, count: usize) -> bool {
        let higher = self.0.get_mut(key).filter(|requirement| requirement.min_values > Some(count));
        higher.map(|requirement| requirement.min_values = Some(count).filter(|count| *count > 0)).is_some()
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Requirement)> {
        self.0.iter().map(|(key, requirement)| (key.as_str(), requirement))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.iter().all(|(key, requirement)| requirement.allows(label(key)))
    }

    pub fn to_expressions(&self) -> Vec<Expression> {
        let expressions = self.iter().flat_map(|(key, requirement)| {
            requirement.clauses().into_iter().map(move |(operator, values)| Expression {
                key: key.to_owned(),
                operator: operator.to_owned(),
                values,
                min_values: requirement.min_values,
            })
        });
        expressions.collect()
    }
}
