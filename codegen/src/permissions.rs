//! What IAM asks for a kind: the action of each call, and the `permissions` of its service.
//! docs/overrides.md describes their format.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use serde::Deserialize;

use crate::names;
use crate::resolve::{Fetch, Kind};

const TAG_TYPE: &str = "{tagType}";
/// `keelson iam-policy` fills these in.
const PLACEHOLDERS: [&str; 3] = ["{partition}", "{dnsSuffix}", "{account}"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Permission {
    pub calls: Vec<String>,
    pub why: String,
    #[serde(default)]
    pub actions: Vec<String>,
    #[serde(default)]
    pub resources: Vec<String>,
    pub named: Option<String>,
    #[serde(default)]
    pub conditions: BTreeMap<String, Vec<String>>,
}

/// All that one kind needs, each with its actions spelt out.
pub fn of_kind(service: &str, all: &[Permission], kind: &Kind, tag_type: &str) -> Vec<Permission> {
    let made = calls(kind);
    let mut plain = made.clone();
    let mut own = Vec::new();
    for mut permission in all.iter().cloned() {
        permission.calls.retain(|call| made.contains(call.as_str()));
        if permission.calls.is_empty() {
            continue;
        }
        if permission.actions.is_empty() {
            plain.retain(|call| permission.calls.iter().all(|narrowed| narrowed != call));
            permission.actions = permission.calls.iter().map(|call| format!("{service}:{call}")).collect();
        }
        permission.resources.iter_mut().for_each(|arn| *arn = arn.replace(TAG_TYPE, tag_type));
        own.push(permission);
    }
    let actions = plain.iter().map(|call| format!("{service}:{call}")).collect();
    let plain =
        Permission { why: "its calls".into(), actions, resources: vec!["*".into()], ..Permission::default() };
    [plain].into_iter().chain(own).collect()
}

/// `operations` are all that the service's generated code can send.
pub fn check<'a>(
    all: &[Permission],
    kinds: &[Kind],
    mut operations: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let made: BTreeSet<_> = kinds.iter().flat_map(calls).collect();
    if let Some(missed) = operations.find(|operation| !made.contains(operation)) {
        bail!("{missed} would be in no IAM policy: `calls` in the generator's permissions.rs overlooks it");
    }
    all.iter().try_for_each(|it| it.check(&made).with_context(|| format!("permissions: {:?}", it.why)))
}

fn calls(kind: &Kind) -> BTreeSet<&str> {
    let edits = kind.fields.iter().flat_map(|field| field.change.requests());
    let writes = edits.chain([&kind.create, &kind.delete]).chain(&kind.before_delete);
    let writes = writes.chain(kind.fields.iter().filter_map(|field| Some(&field.history.as_ref()?.remove)));
    let probes = kind.fields.iter().filter_map(|field| field.change.probe());
    let requests = writes.chain(probes).chain(kind.lookups.iter().filter_map(|lookup| lookup.each.as_ref()));
    let lookups = kind.lookups.iter().map(|lookup| match &lookup.fetch {
        Fetch::One(request) => &request.operation,
        Fetch::List(list) => &list.operation,
    });
    requests
        .map(|it| &it.operation)
        .chain(lookups)
        .chain([&kind.read.operation])
        .map(String::as_str)
        .collect()
}

impl Permission {
    fn check(&self, made: &BTreeSet<&str>) -> Result<()> {
        ensure!(!self.calls.is_empty(), "it names no call");
        if let Some(call) = self.calls.iter().find(|call| !made.contains(call.as_str())) {
            bail!("no kind calls {call}{}", names::suggestion(call, made.iter().copied()));
        }
        for action in &self.actions {
            let is_plain = |(service, name): (&str, &str)| {
                !service.is_empty() && !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric())
            };
            ensure!(
                action.split_once(':').is_some_and(is_plain),
                "{action} is not one action, as in iam:PassRole"
            );
        }
        ensure!(!self.resources.is_empty() || self.named.is_some(), "it needs `resources` or `named`");
        for arn in &self.resources {
            ensure!(
                arn == "*" || arn.starts_with("arn:{partition}:"),
                "{arn} must be * or start with arn:{{partition}}:"
            );
        }
        ensure!(self.named.as_ref().is_none_or(|it| it.contains(':')), "`named` must be as in iam:role/");
        let resources = self.resources.iter().map(|arn| arn.replace(TAG_TYPE, ""));
        for text in resources.chain(self.conditions.values().flatten().cloned()) {
            let rest = PLACEHOLDERS.iter().fold(text.clone(), |text, known| text.replace(known, ""));
            ensure!(!rest.contains(['{', '}']), "{text} has an unknown placeholder");
        }
        Ok(())
    }
}

impl ToTokens for Permission {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { why, actions, resources, .. } = self;
        let named = self.named.as_ref().map_or_else(|| quote!(None), |named| quote!(Some(#named)));
        let conditions = self.conditions.iter().map(|(key, values)| quote!((#key, &[#(#values),*])));
        tokens.extend(quote! {
            Permission {
                why: #why,
                actions: &[#(#actions),*],
                resources: &[#(#resources),*],
                named: #named,
                conditions: &[#(#conditions),*],
            }
        });
    }
}
