//! One kind. Its spec is the create call's input plus the fields that the overrides add, and its status
//! is what the read call lists.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::field::Draft;
use super::request::{self, Scope};
use super::shapes::{Shapes, Side, Spelling, head, invented};
use super::{Kind, Reference, Request, Source, States, Type, lookup, naming, secrets, status};
use crate::{names, overrides};

pub fn resolve(
    shapes: &mut Shapes<'_>,
    service: &overrides::Service,
    written: &overrides::Kind,
) -> Result<Kind> {
    let added = written.fields.iter().map(|field| &field.name).chain(written.lookups.keys());
    let added = added.chain(written.status.add.keys());
    for name in [&written.kind, &written.plural, &written.id].into_iter().chain(added) {
        ensure!(!name.starts_with('_'), "the name {name:?} must start with a letter");
        names::check_identifier(name)?;
    }
    let (read, item) = request::list(shapes, &written.read).context("read")?;
    ensure!(!written.read.key.is_empty(), "read: `key` must say where an item has its ID");
    let (lookups, observation) = lookup::all(shapes, written, &item)?;
    let drafts = drafts(shapes, service, written)?;
    let spec = drafts.iter().map(|draft| invented(&draft.written.name, draft.r#type.clone())).collect();
    let spec = shapes.invent(format!("the spec of {}", written.kind), spec);
    let create = create(shapes, service, written, &drafts, &spec).context("create")?;
    let mut fields = Vec::new();
    for draft in drafts {
        let place = format!("field {}", draft.written.name);
        let sends_it =
            |(_, source): &(_, Source)| matches!(source, Source::Spec(at) if *at == draft.written.name);
        let created_with = create.input.iter().any(sends_it);
        let mut field = draft.finish(shapes, &spec, &observation, created_with).context(place)?;
        let earlier = |name: &String| fields.iter().any(|other: &super::Field| other.name == *name);
        ensure!(
            field.after.as_ref().is_none_or(earlier),
            "field {}: `after` must name an earlier field",
            field.name
        );
        field.needs.retain(|name| written.lookups.contains_key(name));
        fields.push(field);
    }
    for name in written.natural_key.keys() {
        let is_read = fields.iter().any(|field| field.name == *name && field.read.is_some());
        ensure!(is_read, "naturalKey: {name} is not a field that AWS reads back");
    }
    let references = written.references.iter().map(|(path, target)| reference(shapes, &spec, path, target));
    let references = references.collect::<Result<_>>().context("references")?;
    let status = status::fields(shapes, service, written, &item, &observation).context("status")?;
    secrets::check_only_created(&fields)?;
    let naming = naming::resolve(written, &read, &fields, &status).context("naming")?;
    let scope = Scope { observation: Some(&item), deletes: true, ..Scope::default() };
    let delete = request::request(shapes, &written.delete, scope).context("delete")?;
    let before_delete = written.before_delete.iter().map(|call| request::request(shapes, call, scope));
    let before_delete = before_delete.collect::<Result<_>>().context("beforeDelete")?;
    let mut failures = None;
    for write in fields.iter().flat_map(|field| field.change.requests()).chain([&create, &delete]) {
        if let Some(at) = &service.failures {
            failures = shapes
                .use_if_present(&write.operation, Side::Output, at)?
                .map(|place| place.json)
                .or(failures);
        }
    }
    Ok(Kind {
        filters_by_tag: written.read.filters_by_tag != Some(false) && !read.filters.is_empty(),
        global: service.global,
        used_by: lookup::used_by(shapes, written, &observation).context("usedBy")?,
        naming,
        one_change_at_a_time: written.one_change_at_a_time,
        before_delete,
        failures,
        name: written.kind.clone(),
        plural: written.plural.clone(),
        description: written.description.clone(),
        id_field: written.id.clone(),
        arn: written
            .arn
            .as_ref()
            .map(|arn| shapes.walk(&item, arn, Spelling::Model))
            .transpose()
            .context("arn")?
            .map(|it| it.json),
        created_id: shapes
            .use_path(&written.create.call, Side::Output, &written.create.id)
            .context("create: id")?
            .json,
        delete,
        not_found: written.not_found.clone(),
        natural_key: written.natural_key.clone().into_iter().collect(),
        states: written.states.as_ref().map(|it| states(shapes, it, &item)).transpose().context("states")?,
        columns: status::columns(shapes, written, &status).context("columns")?,
        create,
        read,
        lookups,
        fields,
        references,
        status,
        permissions: Vec::new(),
    })
}

/// Tags come first, so that a resource is marked as owned before anything else about it changes. Then
/// come the fields that the overrides name, in their order, and then the rest of the create's members.
fn drafts(
    shapes: &mut Shapes<'_>,
    service: &overrides::Service,
    written: &overrides::Kind,
) -> Result<Vec<Draft>> {
    let input = shapes.message(&written.create.call, Side::Input).context("create")?;
    for omitted in &written.create.omit {
        shapes.walk(&input, omitted, Spelling::Model).context("create: omit")?;
    }
    let token = shapes.token(&written.create.call)?;
    let filled = written.create.with.keys().chain(service.tags.create.keys()).chain(&token);
    let taken: BTreeSet<_> =
        filled.chain(&service.omit).chain(&written.create.omit).map(|path| head(path)).collect();
    let mut members = shapes.members(&input)?;
    members.retain(|member| !taken.contains(member.name.as_str()));

    let mut drafts: Vec<Draft> = Vec::new();
    let mut tags = service.tags.field.clone();
    if let Some((set, calls)) = tags.set.as_mut().zip(written.tags.clone()) {
        (set.add, set.remove) = (Some(calls.add), Some(calls.remove));
        tags.fold = calls.fold.or(tags.fold);
    }
    for field in [&tags].into_iter().chain(&written.fields) {
        let is_its =
            |it: &super::Member| field.member.as_ref().map_or(it.json == field.name, |name| it.name == *name);
        let member = members.iter().position(is_its).map(|index| members.remove(index));
        if let (Some(name), None) = (&field.member, &member) {
            let suggestion = names::suggestion(name, members.iter().map(|it| it.name.as_str()));
            bail!("field {}: {} has no free member {name}{suggestion}", field.name, written.create.call);
        }
        let suggestion = if member.is_none() {
            names::suggestion(&field.name, members.iter().map(|it| it.json.as_str()))
        } else {
            String::new()
        };
        let draft = Draft::new(shapes, field.clone(), member);
        drafts.push(draft.map_err(|error| anyhow::anyhow!("field {}: {error:#}{suggestion}", field.name))?);
    }
    for member in members {
        let field = overrides::Field { name: member.json.clone(), ..overrides::Field::default() };
        drafts.push(Draft::new(shapes, field, Some(member))?);
    }
    let mut seen = BTreeSet::new();
    if let Some(repeated) = drafts.iter().find(|draft| !seen.insert(&draft.written.name)) {
        bail!("two fields are named {}", repeated.written.name);
    }
    Ok(drafts)
}

fn create(
    shapes: &mut Shapes<'_>,
    service: &overrides::Service,
    written: &overrides::Kind,
    drafts: &[Draft],
    spec: &Type,
) -> Result<Request> {
    let mut with = written.create.with.clone();
    with.extend(service.tags.create.clone());
    // A map that is a set gets its entries afterwards, by the set's own calls.
    let sent = drafts.iter().filter(|it| it.written.set.is_none() || !matches!(it.r#type, Type::Map(_)));
    with.extend(sent.filter_map(|it| {
        Some((it.member.as_ref()?.name.clone(), json!(format!("$spec.{}", it.written.name))))
    }));
    with.extend(shapes.token(&written.create.call)?.map(|token| (token, json!("$token"))));
    let scope = Scope { spec: Some(spec), tag_type: Some(&written.tag_type), ..Scope::default() };
    let mut request =
        request::request(shapes, &overrides::Request { call: written.create.call.clone(), with }, scope)?;
    // The runtime holds a set of at most one as a list.
    for draft in drafts.iter().filter(|it| it.written.set.is_some() && it.r#type.item().is_none()) {
        let name = &draft.written.name;
        for (_, source) in request.input.iter_mut().filter(|(_, it)| *it == Source::Spec(name.clone())) {
            *source = Source::Spec(format!("{name}[0]"));
        }
    }
    Ok(request)
}

fn reference(
    shapes: &mut Shapes<'_>,
    spec: &Type,
    path: &str,
    target: &overrides::Target,
) -> Result<Reference> {
    let filled = shapes.walk(spec, path, Spelling::Json)?.each;
    let is_list = filled.item().is_some();
    ensure!(
        *filled.item().unwrap_or(&filled) == Type::String && !path.ends_with(']'),
        "{path} must be a field that holds IDs"
    );
    let (parent, fills) = path.split_at(path.rfind('.').map_or(0, |dot| dot + 1));
    let holder = match shapes.walk(spec, parent, Spelling::Json)?.each {
        Type::Struct(shape) if !parent.is_empty() => Some(shape),
        _ => None,
    };
    let name = names::reference(fills, is_list);
    let (target, export) = match target {
        overrides::Target::Kind(kind) => (kind.clone(), None),
        overrides::Target::Export(export) => (export.kind.clone(), Some(export.clone())),
    };
    Ok(Reference {
        parent: parent.to_owned(),
        holder,
        name,
        is_list,
        fills: fills.to_owned(),
        target,
        export,
    })
}

fn states(shapes: &mut Shapes<'_>, written: &overrides::States, item: &Type) -> Result<States> {
    let overrides::States { at, ready, awaiting, leaving, gone, failed, why, busy, retry } = written;
    let place = shapes.walk(item, at, Spelling::Model)?;
    [ready, awaiting, leaving, gone, failed]
        .into_iter()
        .try_for_each(|values| request::check_values(&place.each, values))?;
    let why =
        why.as_ref().map(|at| shapes.walk(item, at, Spelling::Model)).transpose()?.map(|place| place.json);
    let busy = request::values(shapes, item, busy)?;
    Ok(States {
        at: place.json,
        ready: ready.iter().chain(awaiting).cloned().collect(),
        awaiting: awaiting.clone(),
        leaving: leaving.clone(),
        gone: gone.clone(),
        failed: failed.clone(),
        why,
        busy,
        retry: request::values(shapes, item, retry)?,
    })
}
