//! Where the model that the generator works from differs from the one that AWS publishes, so that a
//! newer model cannot break what exists. `cargo codegen bump` keeps the file, `amendments.yaml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::model::{Member, Model, Shape};
use crate::resolve::Service;
use crate::resolve::visit::visit;
pub use crate::resolve::visit::{Visitor, visit_inside};
use crate::{names, yaml};

pub const FILE: &str = "amendments.yaml";
/// Starts the name of what only these amendments have.
pub const FORMER: &str = "Former";
const HEADER: &str = "# Kept by `cargo codegen bump`. docs/bumping.md says what may be edited.";
const SCALARS: [(&str, Shape); 9] = [
    ("string", Shape::String),
    ("boolean", Shape::Boolean),
    ("integer", Shape::Integer { max: None }),
    ("long", Shape::Long),
    ("float", Shape::Float),
    ("double", Shape::Double),
    ("timestamp", Shape::Timestamp),
    ("blob", Shape::Blob),
    ("document", Shape::Document),
];
const COLLECTION_DEPTH: usize = 8;

/// Each key is `Shape.Member`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Amendments {
    /// Members that AWS has and no kind gets, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub withheld: BTreeMap<String, String>,
    /// Members that AWS has removed and a CRD keeps, each with its type, such as `list of string`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub removed: BTreeMap<String, String>,
    /// The JSON names of removed members that do not follow the rule.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub renames: BTreeMap<String, String>,
}

impl Amendments {
    pub fn read(folder: &Path) -> Result<Self> {
        yaml::read_or_default(&folder.join(FILE))
    }

    pub fn to_yaml(&self) -> Result<String> {
        Ok(format!("{HEADER}\n{}", serde_saphyr::to_string(self)?))
    }

    pub fn applied_to(&self, model: &Model) -> Result<Model> {
        let mut model = model.clone();
        for id in self.withheld.keys() {
            let (members, name) = owner(&mut model, id).context("withheld")?;
            if members.remove(name).is_none() {
                let suggestion = names::suggestion(name, members.keys().map(String::as_str));
                bail!("withheld: the model has no member {id}{suggestion}");
            }
        }
        for (id, written) in &self.removed {
            self.restore(&mut model, id, written).with_context(|| format!("removed: {id}"))?;
        }
        Ok(model)
    }

    /// Fails if AWS requires a withheld member in something that the service sends. `model` is AWS's own.
    pub fn check_none_is_required(&self, model: &Model, service: &Service) -> Result<()> {
        let is_sent = |shape: &str| {
            let mut operations = service.operations.iter().filter_map(|it| model.operations.get(&it.name));
            service.structs.get(shape).is_some_and(|it| it.sent)
                || operations.any(|it| it.input.as_deref() == Some(shape))
        };
        let is_required = |id: &&String| {
            id.split_once('.').is_some_and(|(shape, member)| {
                is_sent(shape)
                    && model.members(shape).and_then(|it| it.get(member)).is_some_and(|it| it.required)
            })
        };
        let required = Vec::from_iter(self.withheld.keys().filter(is_required).map(String::as_str));
        ensure!(
            required.is_empty(),
            "withheld: AWS requires {}, so calls would fail. Make room for each in the overrides, and delete its line",
            required.join(", ")
        );
        Ok(())
    }

    fn restore(&self, model: &mut Model, id: &str, written: &str) -> Result<()> {
        let plain = written.trim_start_matches("secret ");
        let shape = add_shape(model, plain, COLLECTION_DEPTH)?;
        if let Some((former, _)) = id.split_once('.').filter(|(shape, _)| shape.starts_with(FORMER)) {
            add_shape(model, former, COLLECTION_DEPTH)?;
        }
        let (members, name) = owner(model, id)?;
        names::check_identifier(name)?;
        self.renames.get(id).map_or(Ok(()), |json| names::check_identifier(json))?;
        let member = Member { shape, sensitive: plain != written, removed: true, ..Member::default() };
        members.insert(name.to_owned(), member);
        Ok(())
    }

    /// Records a member of `old` as removed, with the structures that it holds. `name` is what the CRD calls
    /// it, and `json` gives that for the members inside.
    pub fn keep(
        &mut self,
        id: &str,
        name: String,
        member: &Member,
        old: &Model,
        json: &dyn Fn(&str) -> Option<String>,
    ) {
        let mut open = vec![(id.to_owned(), Some(name), member)];
        while let Some((id, name, member)) = open.pop() {
            let (written, inner) = written_type(old, &member.shape);
            let secret = if member.sensitive { "secret " } else { "" };
            if self.removed.insert(id.clone(), format!("{secret}{written}")).is_some() {
                continue;
            }
            self.renames.extend(name.filter(|name| *name != names::json(member_of(&id))).map(|it| (id, it)));
            for (name, member) in old.members(inner).into_iter().flatten() {
                open.push((format!("{}.{name}", former(inner)), json(&format!("{inner}.{name}")), member));
            }
        }
    }
}

pub fn member_of(id: &str) -> &str {
    id.rsplit('.').next().unwrap_or(id)
}

pub fn former(name: &str) -> String {
    let capital = name.chars().take(1).flat_map(char::to_uppercase).chain(name.chars().skip(1));
    format!("{FORMER}{}", capital.collect::<String>().trim_start_matches(FORMER))
}

fn owner<'a, 'b>(model: &'a mut Model, id: &'b str) -> Result<(&'a mut BTreeMap<String, Member>, &'b str)> {
    let (shape, member) = id.split_once('.').with_context(|| format!("{id} must be Shape.Member"))?;
    if model.members(shape).is_none() {
        bail!(
            "the model has no structure {shape}{}",
            names::suggestion(shape, model.shapes.keys().map(String::as_str))
        );
    }
    match model.shapes.get_mut(shape) {
        Some(Shape::Structure(members) | Shape::Union(members)) => Ok((members, member)),
        _ => bail!("{shape} has no members"),
    }
}

/// A shape's type in words, and the shape that its lists and maps end in.
fn written_type<'a>(model: &'a Model, shape: &'a str) -> (String, &'a str) {
    let within = |sort: &str, inner: &'a str| {
        let (written, inner) = written_type(model, inner);
        (format!("{sort} of {written}"), inner)
    };
    match model.shapes.get(shape) {
        Some(Shape::List(item)) => within("list", item),
        Some(Shape::Map { value, .. }) => within("map", value),
        Some(Shape::Structure(_) | Shape::Union(_)) => (former(shape), shape),
        Some(Shape::Integer { .. }) => ("integer".to_owned(), shape),
        other => {
            let scalar = SCALARS.into_iter().find(|(_, it)| Some(it) == other);
            (scalar.map_or("string", |(name, _)| name).to_owned(), shape)
        }
    }
}

/// Adds the shape that a type in words stands for, and gives its name.
fn add_shape(model: &mut Model, written: &str, depth: usize) -> Result<String> {
    let depth = depth.checked_sub(1).context("its lists and maps lie too deep")?;
    let (name, shape) = match written.split_once(" of ") {
        Some(("list", item)) => (written.to_owned(), Shape::List(add_shape(model, item, depth)?)),
        Some(("map", value)) => {
            let (key, value) = (add_shape(model, "string", 1)?, add_shape(model, value, depth)?);
            (written.to_owned(), Shape::Map { key, value })
        }
        _ if written.starts_with(FORMER) => {
            names::check_identifier(written)?;
            (written.to_owned(), Shape::Structure(BTreeMap::new()))
        }
        _ => match SCALARS.into_iter().find(|(name, _)| *name == written) {
            Some((name, shape)) => (format!("plain {name}"), shape),
            None => {
                bail!("there is no type {written:?}{}", names::suggestion(written, SCALARS.map(|it| it.0)))
            }
        },
    };
    model.shapes.entry(name.clone()).or_insert(shape);
    Ok(name)
}

/// Takes the removed members out of the calls, and notes where an input could still hold one.
pub fn bar_from_calls(service: &mut Service) {
    for operation in &mut service.operations {
        let mut removed = Vec::new();
        for member in &operation.input {
            visit(&service.structs, "", member, &mut |path, _, it| {
                removed.extend(it.removed.then(|| path.to_owned()))
            });
        }
        operation.removed = removed;
        operation.input.retain(|member| !member.removed);
        operation.output.retain(|member| !member.removed);
    }
}
