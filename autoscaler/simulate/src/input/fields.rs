//! From an object to its type, as strictly as kubectl would.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, anyhow, bail};
use keelson_api::quantity::{Quantity, QuantityError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Document;
use crate::text::printable_error;

/// The maps of quantities. YAML may give a number for any quantity.
const QUANTITY_MAPS: [&str; 11] = [
    "requests",
    "limits",
    "capacity",
    "allocatable",
    "overhead",
    "podFixed",
    "default",
    "defaultRequest",
    "max",
    "min",
    "maxLimitRequestRatio",
];
/// The single quantities, each after the field that holds it.
const QUANTITIES: [(&str, &str); 2] = [("emptyDir", "sizeLimit"), ("resourceFieldRef", "divisor")];

const MOST_UNKNOWN_FIELDS: usize = 20;

pub struct Typed<T> {
    pub object: T,
    /// The paths of the fields that the type does not have, up to twenty.
    pub unknown_fields: Vec<String>,
}

/// The way from the top of an object to one of its values.
#[derive(Clone, Default)]
struct Path<'a>(Vec<Step<'a>>);

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

impl Document {
    /// The object without its status. An error names the path, to follow [`Document::place`].
    pub fn typed<T: DeserializeOwned + Serialize>(&self) -> Result<Typed<T>> {
        let members = self.body.as_object().into_iter().flatten().filter(|(name, _)| *name != "status");
        typed(&members.map(|(name, value)| (name.clone(), value.clone())).collect()).map_err(printable_error)
    }

    /// A Node's size, which its status holds.
    pub(crate) fn size<T: DeserializeOwned + Serialize>(&self) -> Result<T> {
        let status = &self.body["status"];
        let size = serde_json::json!({"capacity": status["capacity"], "allocatable": status["allocatable"]});
        Ok(typed(&serde_json::json!({"status": size}))?.object)
    }
}

fn typed<T: DeserializeOwned + Serialize>(written: &Value) -> Result<Typed<T>> {
    let body = tidied(written, &mut Path::default())?;
    let object: T = match serde_path_to_error::deserialize(&body) {
        Ok(object) => object,
        Err(error) if error.path().iter().next().is_none() => bail!("{}", error.inner()),
        Err(error) => bail!("{}: {}", error.path(), error.inner()),
    };
    let mut dropped = Vec::new();
    find_dropped(&body, &serde_json::to_value(&object)?, &mut Path::default(), &mut dropped);
    // Asking the type reads the whole object again, so a field is asked about once, whichever item has it.
    let mut answers = BTreeMap::new();
    let unknown = dropped.iter().filter(|(path, value)| {
        !is_empty(value) || *answers.entry(path.fields()).or_insert_with(|| ignores::<T>(&body, path))
    });
    let unknown_fields = unknown.take(MOST_UNKNOWN_FIELDS).map(|(path, _)| path.to_string()).collect();
    Ok(Typed { object, unknown_fields })
}

/// Without nulls, which the API server drops too, and with quantities checked and as text.
fn tidied<'a>(value: &'a Value, path: &mut Path<'a>) -> Result<Value> {
    for (name, _) in value.as_object().into_iter().flatten().filter(|(_, member)| member.is_null()) {
        path.0.push(Step::Field(name));
        path.check_null()?;
        path.0.pop();
    }
    let mut within = |step, value| {
        path.0.push(step);
        let tidy = tidied(value, path);
        path.0.pop();
        tidy
    };
    match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| within(Step::Item(index), item)).collect()
        }
        Value::Object(members) => (members.iter().filter(|(_, member)| !member.is_null()))
            .map(|(name, member)| Ok((name.clone(), within(Step::Field(name), member)?)))
            .collect(),
        Value::Number(_) | Value::String(_) if path.is_of_quantity() => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match text.parse::<Quantity>() {
                Err(why @ QuantityError::Malformed(_)) => Err(anyhow!("{path}: {why}")),
                // One that is beyond counting is refused only where it is counted.
                _ => Ok(text.into()),
            }
        }
        _ => Ok(value.clone()),
    }
}

fn find_dropped<'a>(
    given: &'a Value,
    kept: &Value,
    path: &mut Path<'a>,
    found: &mut Vec<(Path<'a>, &'a Value)>,
) {
    let mut within = |step, given, kept: Option<&Value>| {
        path.0.push(step);
        match kept {
            Some(kept) => find_dropped(given, kept, path, found),
            None => found.push((path.clone(), given)),
        }
        path.0.pop();
    };
    match (given, kept) {
        (Value::Array(given), Value::Array(kept)) => {
            for (index, (given, kept)) in given.iter().zip(kept).enumerate() {
                within(Step::Item(index), given, Some(kept));
            }
        }
        (Value::Object(given), Value::Object(kept)) => {
            given.iter().for_each(|(name, value)| within(Step::Field(name), value, kept.get(name)));
        }
        _ => {}
    }
}

/// Whether a type may leave the value out though it has the field.
fn is_empty(value: &Value) -> bool {
    value == false
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

/// No flag, list or map can be read from a fraction, so a type that takes one there lacks the field.
fn ignores<T: DeserializeOwned>(body: &Value, path: &Path<'_>) -> bool {
    let mut probe = body.clone();
    let field = path.0.iter().try_fold(&mut probe, |value, step| match *step {
        Step::Field(name) => value.get_mut(name),
        Step::Item(index) => value.get_mut(index),
    });
    if let Some(field) = field {
        *field = 0.5.into();
    }
    T::deserialize(&probe).is_ok()
}

impl<'a> Path<'a> {
    fn fields(&self) -> Vec<&'a str> {
        self.0
            .iter()
            .filter_map(|step| if let Step::Field(name) = step { Some(*name) } else { None })
            .collect()
    }

    /// Within braces, YAML reads a slip such as `{cpu:4}` or `{cpu: 0,5}` as a key that has no value.
    fn check_null(&self) -> Result<()> {
        match self.0[..] {
            // AWS allows colons in their keys.
            [.., Step::Field("tags"), _] => Ok(()),
            [.., Step::Field(name)] if name.contains(':') => bail!("{self}: put a space after the colon"),
            [.., Step::Field(name)]
                if self.is_of_quantity() && name.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                bail!("{self}: it has no value: write a quantity with a point, and no comma")
            }
            _ => Ok(()),
        }
    }

    fn is_of_quantity(&self) -> bool {
        matches!(self.0[..], [.., Step::Field(holder), Step::Field(name)]
            if QUANTITY_MAPS.contains(&holder) || QUANTITIES.contains(&(holder, name)))
            && !self.is_in_schema()
    }

    /// A CRD's schema has the names of such maps too, but only describes them.
    fn is_in_schema(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Field("openAPIV3Schema")))
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Field(name) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, name.escape_debug()),
            Step::Item(index) => write!(f, "[{index}]"),
        })
    }
}
