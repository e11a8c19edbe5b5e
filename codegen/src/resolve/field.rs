//! Spec fields: their types, where AWS reads them back, and what an edit does.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::request::{self, Scope};
use super::shapes::{Place, Shapes, Side, Spelling, head};
use super::{Access, Change, Field, History, Member, Normalize, Source, Switch, Type, Unset, secrets, set};
use crate::{names, overrides};

/// The functions in `keelson_runtime::normalize` that take a field.
const NORMAL_FORMS: [&str; 4] = ["base64", "cidr", "other_regions", "tags"];

/// A field whose type is known, which is all that the other fields need of it.
pub struct Draft {
    pub written: overrides::Field,
    pub member: Option<Member>,
    pub r#type: Type,
}

fn scalar(written: overrides::Scalar) -> Type {
    match written {
        overrides::Scalar::Boolean => Type::Boolean,
        overrides::Scalar::Integer => Type::Long,
        overrides::Scalar::String => Type::String,
        overrides::Scalar::Map => Type::Map(Box::new(Type::String)),
    }
}

impl Draft {
    /// A field that the create call lacks has the type of the member that its update fills.
    pub fn new(shapes: &mut Shapes<'_>, written: overrides::Field, member: Option<Member>) -> Result<Self> {
        let update = written
            .modify
            .as_ref()
            .or(written.replace.as_ref())
            .or(written.set.as_ref().and_then(|set| set.add.as_ref().or(set.update.as_ref())));
        let r#type = match (&member, written.r#type, update) {
            (None, None, _) if written.items.is_some() => Type::list(set::item_type(shapes, &written)?),
            (Some(_), Some(_), _) => bail!("its type comes from the model"),
            (Some(member), None, _) => member.r#type.clone(),
            (None, Some(written), _) => scalar(written),
            (None, None, None) => {
                bail!("it is no member of the create call, and has neither an update nor a type")
            }
            (None, None, Some(update)) => {
                let fills = |(_, value): &(String, &Value)| {
                    ["$value", "$item", "$items", "$added"].iter().any(|it| value == it)
                };
                let leaf = request::leaves(&update.with).into_iter().find(fills);
                let (path, value) =
                    leaf.context("its update uses none of $value, $item, $items and $added")?;
                let r#type = shapes.use_path(&update.call, Side::Input, &path)?.each;
                if value == "$item" { Type::list(r#type) } else { r#type }
            }
        };
        Ok(Self { written, member, r#type })
    }

    pub fn finish(
        self,
        shapes: &mut Shapes<'_>,
        spec: &Type,
        observation: &Type,
        created_with: bool,
    ) -> Result<Field> {
        let read = self.read(shapes, observation)?;
        let change = self.change(shapes, spec, observation, read.as_ref())?;
        match (&change, &read) {
            (Change::Modify(_) | Change::Replace(_) | Change::Switch(_), None) => {
                bail!("an update needs `read`, or it could never settle")
            }
            (Change::Immutable, _) if !created_with => {
                bail!("no call sends it, so it would have no effect")
            }
            (Change::Modify(_), _) if matches!(self.r#type, Type::Map(_)) => {
                bail!("modify would not notice a key that is left out, so a map needs replace or set")
            }
            (Change::Set(_) | Change::Switch(_), _) | (_, None) => {}
            // A hook may turn one shape into the other, and AWS may list one value among others.
            _ if self.written.normalize.as_deref().is_some_and(|name| name.starts_with("hooks::")) => {}
            (Change::Immutable, Some(read)) if read.each == self.r#type => {}
            (_, Some(read)) => shapes.check_fits(&self.r#type, &read.whole()).context("read")?,
        }
        let observed =
            change.requests().into_iter().flat_map(|request| &request.input).filter_map(|(_, source)| {
                match source {
                    Source::Observed(at) => Some(at),
                    _ => None,
                }
            });
        let candidates = if let Change::Set(set) = &change { set.candidates.as_ref() } else { None };
        let read_from = read.as_ref().map(|read| head(&read.json));
        let history = self.history(shapes, observation, &change).context("history")?;
        let holds_text = self.r#type == Type::String
            || (self.written.set.is_some() && *self.r#type.innermost() == Type::String);
        ensure!(self.written.compare.is_none() || holds_text, "compare needs a string, or a set of strings");
        ensure!(self.written.fold.is_none() || self.written.set.is_some(), "fold needs a set");
        self.check_access(&change)?;
        let needs = observed.chain(candidates).chain(history.as_ref().map(|it| &it.at));
        let needs = needs.map(|at| head(at)).filter(|name| Some(*name) != read_from);
        Ok(Field {
            needs: needs.map(str::to_owned).collect(),
            history,
            compare: self.written.compare,
            fold: self.written.fold,
            access: self.written.access,
            secrets: secrets::of_field(shapes, &self.written.name, &self.r#type)?,
            initially: self.initially(shapes, observation).context("initially")?,
            unset: self.unset(shapes, spec)?,
            normalize: self.written.normalize.as_deref().map(normalize).transpose()?,
            read: read
                .map(|read| read.json)
                .filter(|_| !matches!(change, Change::Fixed(_) | Change::Unsupported)),
            name: self.written.name,
            after: self.written.after,
            description: self.written.description,
            r#type: self.r#type,
            member: self.member,
            change,
        })
    }

    fn initially(&self, shapes: &mut Shapes<'_>, observation: &Type) -> Result<Vec<(String, String)>> {
        let leaf = |(path, value): (&String, &Value)| {
            let place = shapes.walk(observation, path, Spelling::Model)?;
            let fits = match place.each {
                Type::Boolean => value.is_boolean(),
                Type::Integer | Type::Long => value.is_i64(),
                _ => value.is_string(),
            };
            ensure!(fits && !place.json.contains("[]"), "{path} cannot hold {value}");
            Ok((place.json, value.to_string()))
        };
        self.written.initially.iter().map(leaf).collect()
    }

    /// The runtime tells what a call does to access by whether it is a set's `remove`.
    fn check_access(&self, change: &Change) -> Result<()> {
        let apart = self.written.set.as_ref().filter(|set| set.update.is_none() && !set.remove_first);
        let holds_one = apart.is_some_and(|set| set.key.as_ref().is_some_and(Vec::is_empty));
        match self.written.access {
            Some(Access::Grants) => {
                ensure!(apart.is_some(), "access: grants needs a set with add and remove, and no removeFirst")
            }
            Some(Access::Limits) => ensure!(
                holds_one || matches!(change, Change::Modify(_) | Change::Replace(_)),
                "access: limits needs modify, replace or a set whose key is []"
            ),
            None => {}
        }
        Ok(())
    }

    fn history(
        &self,
        shapes: &mut Shapes<'_>,
        observation: &Type,
        change: &Change,
    ) -> Result<Option<History>> {
        let Some(written) = &self.written.history else { return Ok(None) };
        ensure!(matches!(change, Change::Modify(_) | Change::Replace(_)), "it needs modify or replace");
        ensure!(written.limit > 1, "limit must leave room for a version beside the one in force");
        let versions = shapes.walk(observation, &written.at, Spelling::Model).context("at")?;
        ensure!(versions.json.ends_with("[]"), "at must end in []");
        let current = shapes.walk(&versions.each, &written.current, Spelling::Model).context("current")?;
        ensure!(current.each == Type::Boolean, "current must be a boolean");
        let scope = Scope { item: Some(&versions.each), observation: Some(observation), ..Scope::default() };
        Ok(Some(History {
            number: shapes.walk(&versions.each, &written.number, Spelling::Model).context("number")?.json,
            remove: request::request(shapes, &written.remove, scope).context("remove")?,
            at: versions.json,
            current: current.json,
            limit: written.limit,
        }))
    }

    /// Without `read`, a member of the same name counts if it has all the field's parts.
    fn read(&self, shapes: &mut Shapes<'_>, observation: &Type) -> Result<Option<Place>> {
        if let Some(path) = &self.written.read {
            return shapes.walk(observation, path, Spelling::Model).map(Some).context("read");
        }
        let name = self.member.as_ref().map_or(&self.written.name, |member| &member.json);
        let namesake = shapes.walk(observation, name, Spelling::Json).ok();
        // AWS adds to lists and maps and fills in their items, so they read back only where the overrides say so.
        let usable = self.written.reads_back != Some(false) && *self.r#type.innermost() == self.r#type;
        Ok(namesake.filter(|place| usable && shapes.check_fits(&self.r#type, &place.each).is_ok()))
    }

    fn change(
        &self,
        shapes: &mut Shapes<'_>,
        spec: &Type,
        observation: &Type,
        read: Option<&Place>,
    ) -> Result<Change> {
        let written = &self.written;
        let scope = Scope {
            spec: Some(spec),
            field: Some(&written.name),
            observation: Some(observation),
            ..Scope::default()
        };
        let mut changes = Vec::new();
        if let Some(call) = &written.modify {
            changes.push(Change::Modify(self.update(shapes, call, scope).context("modify")?));
        }
        if let Some(call) = &written.replace {
            changes.push(Change::Replace(self.update(shapes, call, scope).context("replace")?));
        }
        if let Some(set) = &written.set {
            let holds_one = *self.r#type.innermost() == self.r#type;
            let found = read
                .filter(|read| holds_one || read.json.ends_with("[]"))
                .context("a set needs a `read` that ends in []")?;
            let item = match &self.r#type {
                Type::Map(_) => {
                    let is_pair =
                        set.key.as_ref().is_some_and(|key| key.len() == 1) && set.changeable.len() == 1;
                    ensure!(
                        is_pair && set.value.is_empty(),
                        "set: a map needs one key and one changeable member"
                    );
                    &found.each
                }
                other => other.item().unwrap_or(other),
            };
            let scope = Scope { item: Some(item), found: Some(&found.each), ..scope };
            changes.push(Change::Set(Box::new(set::resolve(shapes, written, set, scope).context("set")?)));
        }
        if let Some(switch) = &written.switch {
            changes.push(Change::Switch(self.switch(shapes, switch, scope).context("switch")?));
        }
        if let Some(value) = &written.fixed {
            changes.push(Change::Fixed(self.checked(value).context("fixed")?));
        }
        changes.extend(written.unsupported.then_some(Change::Unsupported));
        ensure!(
            changes.len() <= 1,
            "give at most one of modify, replace, set, switch, fixed and unsupported"
        );
        Ok(changes.pop().unwrap_or(Change::Immutable))
    }

    fn switch(
        &self,
        shapes: &mut Shapes<'_>,
        written: &overrides::Switch,
        scope: Scope<'_>,
    ) -> Result<Switch> {
        let inner = written.at.as_deref().unwrap_or_default();

        let is_boolean = shapes.walk(&self.r#type, inner, Spelling::Json)?.each == Type::Boolean;
        ensure!(is_boolean, "the field, or its member `at`, must be a boolean");
        let mut requests = |calls: &[overrides::Request]| {
            calls.iter().map(|call| request::request(shapes, call, scope)).collect::<Result<_>>()
        };
        Ok(Switch {
            at: format!("{}.{inner}", self.written.name).trim_end_matches('.').to_owned(),
            on_when: written.on_when.clone(),
            on: requests(&written.turn_on)?,
            off: requests(&written.turn_off)?,
        })
    }

    /// Fails unless the call sends the whole field, so that a member which AWS adds cannot be edited in vain.
    fn update(
        &self,
        shapes: &mut Shapes<'_>,
        call: &overrides::Request,
        scope: Scope<'_>,
    ) -> Result<super::Request> {
        let request = request::request(shapes, call, scope)?;
        let sends = |path: &str| {
            request
                .input
                .iter()
                .any(|(_, source)| matches!(source, Source::Spec(it) | Source::SpecAsText(it) if it == path))
        };
        let name = &self.written.name;
        if !sends(name) {
            let members = shapes.members(&self.r#type).ok().context("it does not send the field")?;
            if let Some(unsent) =
                members.iter().find(|it| !it.removed && !sends(&format!("{name}.{}", it.json)))
            {
                bail!("it does not send {name}.{}", unsent.json);
            }
        }
        Ok(request)
    }

    fn unset(&self, shapes: &mut Shapes<'_>, spec: &Type) -> Result<Unset> {
        let written = &self.written;
        if let Some(flag) = &written.unless {
            ensure!(written.default.is_some(), "`unless` needs a default");
            ensure!(
                shapes.walk(spec, flag, Spelling::Json)?.each == Type::Boolean && head(flag) == flag,
                "`unless` must name a boolean field"
            );
        }
        Ok(match (written.required, written.unset, &written.default) {
            (true, None, None) => Unset::Required,
            (false, Some(overrides::Unset::Empty), None) if written.set.is_some() => Unset::Empty,
            (false, Some(_), None) => bail!("only a set can be empty"),
            (false, None, Some(value)) => Unset::Default {
                value: self.checked(value).context("default")?,
                unless: written.unless.clone(),
            },
            (false, None, None)
                if written.fixed.is_none() && self.member.as_ref().is_some_and(|it| it.required) =>
            {
                Unset::Required
            }
            (false, None, None) => Unset::Unmanaged,
            _ => bail!("give at most one of required, unset and default"),
        })
    }

    fn checked(&self, value: &Value) -> Result<Value> {
        match (value, self.r#type.json()) {
            (Value::String(text), "string") => {
                request::check_values(&self.r#type, std::slice::from_ref(text))?
            }
            (Value::Bool(_), "boolean") => {}
            (number, "integer") if number.is_i64() => {}
            (_, wanted) => bail!("{value} is not of type {wanted}"),
        }
        Ok(value.clone())
    }
}

fn normalize(name: &str) -> Result<Normalize> {
    if NORMAL_FORMS.contains(&name) {
        return Ok(Normalize::Runtime(name.to_owned()));
    }
    let suggestion = names::suggestion(name, NORMAL_FORMS);
    hook(name)
        .map(Normalize::Hook)
        .with_context(|| format!("normalize must be a hook or one of {NORMAL_FORMS:?}{suggestion}"))
}

pub fn hook(name: &str) -> Result<String> {
    let function =
        name.strip_prefix("hooks::").filter(|function| syn::parse_str::<syn::Ident>(function).is_ok());
    function.map(str::to_owned).with_context(|| format!("{name} is not hooks::<function>"))
}
