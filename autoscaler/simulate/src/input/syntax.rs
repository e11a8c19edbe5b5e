//! From JSON or YAML to values, within the limits.

use std::collections::{HashMap, HashSet};
use std::fmt;

use anyhow::{Result, anyhow, bail};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::error::Category;
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::{Event, Parser};
use serde_saphyr::{Budget, Error, Options};

use super::{DEEPEST_NESTING, LARGEST_FILE_MIB, MOST_ALIASED_VALUES, MOST_YAML_VALUES};

/// A value for each document.
pub(super) fn parse(text: &str) -> Result<Vec<Value>> {
    // `cat` leaves the byte order marks of the files that it joins.
    let text = &text.replace("\n\u{feff}", "\n");
    // JSON has forms that YAML lacks: one object after another, as jq writes, and surrogate pairs.
    let stream = serde_json::Deserializer::from_str(text).into_iter::<Json>();
    let as_json = match stream.map(|json| Ok(json?.0)).collect::<serde_json::Result<Vec<_>>>() {
        Ok(values) => return Ok(values),
        Err(error) if error.classify() == Category::Data => bail!("{error}"),
        Err(error) => error,
    };
    if let Some(line) = line_of_excess_alias(text) {
        bail!("{} at line {line}", too_many_aliased());
    }
    serde_saphyr::from_str_multiple_with_options(text, yaml_options()).map_err(|error| {
        if let Some(limit) = limit_behind(&error) {
            let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            return anyhow!("{limit}{line}");
        }
        let opening = text.trim_start().strip_prefix(['{', '[']).map(str::trim_start);
        if opening.is_some_and(|rest| rest.starts_with(['"', '/'])) && !text.contains("\n---") {
            return anyhow!("it is not valid JSON: {as_json}");
        }
        let hint = if text.contains("{{") {
            " (if this is a Helm template, render it with `helm template` first)"
        } else {
            ""
        };
        // The parser's advice is for programmers.
        let error = error.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", "");
        anyhow!("it is not valid YAML: {error}{hint}")
    })
}

fn yaml_options() -> Options {
    let mut budget = Budget::default();
    budget.max_depth = DEEPEST_NESTING;
    budget.max_total_scalar_bytes = LARGEST_FILE_MIB << 20;
    budget.max_nodes = MOST_YAML_VALUES;
    budget.max_events = 2 * MOST_YAML_VALUES;
    // Each of these is a value or makes one, so the limits on values bound them.
    budget.max_documents = MOST_YAML_VALUES;
    budget.max_anchors = MOST_YAML_VALUES;
    budget.max_aliases = MOST_YAML_VALUES;
    budget.max_merge_keys = MOST_YAML_VALUES;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    (options.budget, options.with_snippet) = (Some(budget), false);
    options.alias_limits.max_total_replayed_events = MOST_ALIASED_VALUES;
    // Kubernetes reads YAML 1.1, in which a file mode such as 0644 is octal.
    options.legacy_octal_numbers = true;
    options
}

/// The limit that stopped the parser, if the file may well be valid.
fn limit_behind(error: &Error) -> Option<String> {
    use BudgetBreach as Breach;
    match error {
        Error::AliasError { error, .. } => limit_behind(error),
        Error::Budget { breach: Breach::Depth { .. }, .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            Some(too_deep())
        }
        Error::Budget { breach: Breach::RecordedAnchorEvents { .. }, .. }
        | Error::AliasReplayLimitExceeded { .. } => Some(too_many_aliased()),
        Error::Budget { breach: Breach::ScalarBytes { .. } | Breach::RecordedAnchorBytes { .. }, .. } => {
            Some(format!("its aliases expand to more than {LARGEST_FILE_MIB} MiB"))
        }
        Error::Budget { .. } => Some(format!("it has more than {MOST_YAML_VALUES} values")),
        // The scanner looks ahead through brackets, and has no error of its own for too many.
        other => other.to_string().starts_with("recursion limit exceeded").then(too_deep),
    }
}

/// Counts what aliases would expand to, without expanding them.
fn line_of_excess_alias(text: &str) -> Option<usize> {
    may_have_aliases(text).then_some(())?;
    let (mut sizes, mut open) = (HashMap::new(), Vec::new());
    let (mut values, mut aliased) = (0, 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::Scalar(..) => values += 1,
            Event::SequenceStart(_, anchor, ..) | Event::MappingStart(_, anchor, ..) => {
                open.push((anchor, values));
                values += 1;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                sizes.extend(open.pop().map(|(anchor, before)| (anchor, values - before)));
            }
            Event::Alias(anchor) => {
                let size = sizes.get(&anchor).copied().unwrap_or(1);
                (values, aliased) = (values + size, aliased + size);
                if aliased > MOST_ALIASED_VALUES {
                    return Some(span.start.line());
                }
            }
            _ => {}
        }
    }
    None
}

/// Spares a dump a second reading, though its commands have `&&` and `*`. The parser's own count stops
/// whatever this misses, but only as it expands it.
fn may_have_aliases(text: &str) -> bool {
    let names_after = |mark: char| {
        let names = text
            .split(mark)
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
        names.filter(|name| !name.is_empty())
    };
    let anchors: HashSet<_> = names_after('&').collect();
    names_after('*').any(|name| anchors.contains(name))
}

fn too_many_aliased() -> String {
    format!("its aliases expand to more than {MOST_ALIASED_VALUES} values")
}

fn too_deep() -> String {
    format!("it is nested more than {DEEPEST_NESTING} deep")
}

/// JSON under YAML's rules. Read as a plain `Value`, a repeated key would silently replace the first.
struct Json(Value);

#[derive(Clone, Copy)]
struct AtDepth(usize);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        AtDepth(0).deserialize(deserializer).map(Self)
    }
}

impl AtDepth {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.0 < DEEPEST_NESTING { Ok(Self(self.0 + 1)) } else { Err(E::custom(too_deep())) }
    }
}

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let within = self.deeper()?;
        std::iter::from_fn(|| items.next_element_seed(within).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let (within, mut object) = (self.deeper()?, Map::new());
        while let Some(key) = members.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format!("the key {key:?} is given twice")));
            }
            object.insert(key, members.next_value_seed(within)?);
        }
        Ok(object.into())
    }
}
