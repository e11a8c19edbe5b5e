//! Joins a model, its SDK and the overrides into one resolved model, in which every operation, path
//! and type has been checked. The emitters decide nothing, and an error names where it arose.

mod field;
mod kind;
mod lookup;
mod naming;
mod request;
mod secrets;
mod set;
mod shapes;
mod status;
mod types;
pub mod visit;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use self::shapes::Shapes;
pub use self::types::*;
use crate::model::Model;
use crate::overrides::Overrides;
use crate::sdk::Sdk;
use crate::{names, permissions};

pub fn service(overrides: &Overrides, model: &Model, sdk: &Sdk) -> Result<Service> {
    let settings = &overrides.service;
    for (key, name) in [("name", &settings.name), ("sdk", &settings.sdk)] {
        names::check_identifier(&name.replace('-', "_")).with_context(|| format!("service.yaml: {key}"))?;
    }
    let mut shapes = Shapes::new(model, sdk, settings)?;
    let mut kinds: Vec<Kind> = Vec::new();
    for (file, kind) in &overrides.kinds {
        let repeated = kinds.iter().any(|other| other.name == kind.kind || other.plural == kind.plural);
        ensure!(!repeated, "{}: another file has the same kind or plural", file.display());
        kinds.push(kind::resolve(&mut shapes, settings, kind).with_context(|| file.display().to_string())?);
    }
    for (file, kind) in overrides.kinds.iter().map(|(file, _)| file).zip(&kinds) {
        let known = || kinds.iter().map(|kind| kind.name.as_str());
        let mut targets =
            kind.references.iter().filter(|it| it.export.is_none()).map(|it| it.target.as_str());
        if let Some(target) = targets.find(|target| known().all(|name| name != *target)) {
            bail!(
                "{}: references: there is no kind {target}{}",
                file.display(),
                names::suggestion(target, known())
            );
        }
    }
    let operations = shapes.operations()?;
    let names = operations.iter().map(|operation| operation.name.as_str());
    permissions::check(&settings.permissions, &kinds, names).context("service.yaml")?;
    for ((_, written), kind) in overrides.kinds.iter().zip(&mut kinds) {
        kind.permissions =
            permissions::of_kind(&settings.name, &settings.permissions, kind, &written.tag_type);
    }
    let mut reach = Reach { shapes: &mut shapes, structs: BTreeMap::new() };
    for operation in &operations {
        reach.members(&operation.input, |it| &mut it.sent).with_context(|| operation.name.clone())?;
        reach.members(&operation.output, |it| &mut it.received).with_context(|| operation.name.clone())?;
    }
    for kind in &kinds {
        // Some shapes are only in a spec or a status, and no call carries them whole.
        let types = kind.fields.iter().map(|it| &it.r#type).chain(kind.status.values().map(|it| &it.r#type));
        types
            .into_iter()
            .try_for_each(|it| reach.r#type(it, |it| &mut it.stored))
            .with_context(|| kind.name.clone())?;
    }
    let mut structs = reach.structs;
    for reference in kinds.iter().flat_map(|kind| &kind.references) {
        let holder = reference.holder.as_ref().and_then(|shape| structs.get_mut(shape));
        if let Some(holder) = holder {
            holder.references.insert(reference.name.clone(), reference.is_list);
        }
    }
    Ok(Service {
        name: settings.name.clone(),
        group: settings.group.clone(),
        version: settings.version.clone(),
        sdk: settings.sdk.clone(),
        reference: settings.reference.clone(),
        missing_in_sdk: shapes.missing_in_sdk,
        kinds,
        operations,
        structs,
    })
}

/// Collects the structures that the used members lead to, and the direction in which each is converted.
struct Reach<'a, 'b> {
    shapes: &'a mut Shapes<'b>,
    structs: BTreeMap<String, Struct>,
}

impl Reach<'_, '_> {
    fn members(&mut self, members: &[Member], direction: fn(&mut Struct) -> &mut bool) -> Result<()> {
        members.iter().try_for_each(|member| {
            let direction: fn(&mut Struct) -> &mut bool =
                if member.removed { |it| &mut it.stored } else { direction };
            self.r#type(&member.r#type, direction).with_context(|| member.name.clone())
        })
    }

    fn r#type(&mut self, r#type: &Type, direction: fn(&mut Struct) -> &mut bool) -> Result<()> {
        match r#type {
            Type::Unsupported(what) => bail!("{what} cannot be part of an object"),
            Type::List(inner) | Type::Map(inner) | Type::Secret(inner) => self.r#type(inner, direction),
            Type::Struct(shape) => {
                let found = self.shapes.structure(shape)?;
                let known = self.structs.entry(shape.clone()).or_insert_with(|| Struct::clone(&found));
                if !std::mem::replace(direction(known), true) {
                    self.members(&found.members, direction)?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
