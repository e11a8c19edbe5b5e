//! A kind's module: its spec and status types, and the `Kind` that the runtime's manager works from.

use std::collections::BTreeSet;

use anyhow::Result;
use heck::{ToShoutySnakeCase, ToUpperCamelCase};
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};

use super::tokens::optional;
use super::{describe, rust};
use crate::names;
use crate::resolve::{Access, Change, Compare, Export, Field, Fold, Kind, Normalize, Service, Type, Unset};

/// What a module may import from `keelson_runtime::kind`.
const KIND_TYPES: [&str; 21] = [
    "Access",
    "Change",
    "Edits",
    "Export",
    "Fetch",
    "Field",
    "History",
    "Kind",
    "List",
    "Lookup",
    "Paging",
    "Permission",
    "Reference",
    "Request",
    "Select",
    "Set",
    "Source",
    "States",
    "Switch",
    "Unset",
    "Values",
];

pub fn file(service: &Service, kind: &Kind) -> Result<String> {
    let mut description = vec![descriptor(service, kind)];
    description.extend(kind.fields.iter().filter(|field| has_calls(field)).map(|field| {
        let (name, value) = (constant(field), field_value(field));
        quote!(const #name: Field = #value;)
    }));
    let mut mentioned = BTreeSet::new();
    description.iter().for_each(|tokens| identifiers(tokens.clone(), &mut mentioned));
    let imported = KIND_TYPES.into_iter().filter(|name| mentioned.contains(*name)).map(rust::ident);
    let normalize = kind
        .fields
        .iter()
        .any(|it| matches!(it.normalize, Some(Normalize::Runtime(_))))
        .then(|| quote!(normalize));
    let document = kind.fields.iter().any(|it| it.compare.is_some()).then(|| quote!(document,));
    let fold = kind.fields.iter().any(|it| it.fold.is_some()).then(|| quote!(fold,));
    let naming =
        kind.naming.is_some().then(|| quote! { use keelson_runtime::naming::{InArn, Naming, Part}; });
    let form = mentioned.contains("Form").then(|| quote! { use keelson_runtime::secret::Form; });
    let imports = quote! {
        use keelson_runtime::directory::KindName;
        use keelson_runtime::kind::{#(#imported),*};
        #naming
        #form
        use keelson_runtime::{convert, #document #fold #normalize};
        use serde::{Deserialize, Serialize};
    };
    let parts = [
        imports,
        quote!(
            use crate::types;
        ),
        spec(service, kind),
        status(service, kind),
    ];
    rust::file(&kind.description, parts.into_iter().chain(description))
}

fn identifiers(tokens: TokenStream, found: &mut BTreeSet<String>) {
    for token in tokens {
        match token {
            TokenTree::Ident(ident) => drop(found.insert(ident.to_string())),
            TokenTree::Group(group) => identifiers(group.stream(), found),
            _ => {}
        }
    }
}

fn type_name(kind: &Kind, suffix: &str) -> String {
    kind.name.to_upper_camel_case() + suffix
}

fn documented(name: &str, about: &str, r#type: &TokenStream) -> TokenStream {
    let (about, field) = (rust::doc(about), rust::field(&names::snake(name), name, r#type));
    quote!(#about #field)
}

fn spec(service: &Service, kind: &Kind) -> TokenStream {
    let fields = kind.fields.iter().map(|field| {
        documented(
            &field.name,
            &describe::field(service, kind, field),
            &rust::r#type(service, &quote!(types::), &field.r#type),
        )
    });
    let references = kind.references.iter().filter(|it| it.parent.is_empty());
    let references = references
        .map(|it| documented(&it.name, &describe::reference(it), &rust::reference_type(it.is_list)));
    rust::public_struct(&type_name(kind, "Spec"), "What the resource should be.", fields.chain(references))
}

fn status(service: &Service, kind: &Kind) -> TokenStream {
    let fields = kind.status.iter().map(|(name, field)| {
        rust::field(&names::snake(name), name, &rust::r#type(service, &quote!(types::), &field.r#type))
    });
    rust::public_struct(
        &type_name(kind, "Status"),
        "What AWS has: the status fields that are this kind's own.",
        fields,
    )
}

fn descriptor(service: &Service, kind: &Kind) -> TokenStream {
    let Kind { name, plural, id_field, created_id, not_found, create, read, before_delete, delete, .. } =
        kind;
    let Service { name: service_name, group, version, .. } = service;
    let natural_key = kind.natural_key.iter().map(|(field, filter)| quote!((#field, #filter)));
    let (spec, arn, states) =
        (rust::ident(&type_name(kind, "Spec")), optional(&kind.arn), optional(&kind.states));
    let (lookups, failures) = (&kind.lookups, optional(&kind.failures));
    let Kind { filters_by_tag, one_change_at_a_time, global, .. } = kind;
    let (naming, used_by) =
        (optional(&kind.naming), kind.used_by.iter().map(|(noun, at)| quote!((#noun, #at))));
    let fields =
        kind.fields.iter().map(|field| if has_calls(field) { constant(field) } else { field_value(field) });
    let references = kind.references.iter().map(|it| {
        let (at, fills, target) = (
            format!("{}{}{}", it.parent, it.name, if it.is_list { "[]" } else { "" }),
            &it.fills,
            &it.target,
        );
        let group = it.export.as_ref().map_or(group, |export| &export.group);
        let export = optional(&it.export.as_ref().map(|Export { version, plural, at, .. }| quote!(Export { version: #version, plural: #plural, at: #at })));
        quote!(Reference { at: #at, fills: #fills, target: KindName { group: #group, kind: #target }, export: #export })
    });
    let status = kind
        .status
        .iter()
        .filter_map(|(name, field)| field.source.as_ref().map(|(at, _)| quote!((#name, #at))));
    let permissions = &kind.permissions;
    quote! {
        pub static KIND: Kind = Kind {
            service: #service_name,
            name: KindName { group: #group, kind: #name },
            version: #version,
            plural: #plural,
            check_spec: convert::through::<#spec>,
            id_field: #id_field,
            arn: #arn,
            naming: #naming,
            global: #global,
            create: #create,
            created_id: #created_id,
            read: #read,
            filters_by_tag: #filters_by_tag,
            lookups: &[#(#lookups),*],
            used_by: &[#(#used_by),*],
            before_delete: &[#(#before_delete),*],
            delete: #delete,
            not_found: &[#(#not_found),*],
            natural_key: &[#(#natural_key),*],
            failures: #failures,
            states: #states,
            one_change_at_a_time: #one_change_at_a_time,
            fields: &[#(#fields),*],
            references: &[#(#references),*],
            status: &[#(#status),*],
            permissions: &[#(#permissions),*],
        };
    }
}

/// Such fields are long, and read better as constants of their own.
fn has_calls(field: &Field) -> bool {
    !field.change.requests().is_empty()
}

fn constant(field: &Field) -> TokenStream {
    rust::ident(&format!("{}_FIELD", names::snake(&field.name).to_shouty_snake_case())).into_token_stream()
}

fn field_value(field: &Field) -> TokenStream {
    let name = &field.name;
    let change = match &field.change {
        Change::Immutable => quote!(Change::Immutable),
        Change::Modify(request) => quote!(Change::Modify(#request)),
        Change::Replace(request) => quote!(Change::Replace(#request)),
        Change::Set(set) => quote!(Change::Set(#set)),
        Change::Switch(switch) => quote!(Change::Switch(#switch)),
        Change::Fixed(value) => {
            let json = value.to_string();
            quote!(Change::Fixed(#json))
        }
        Change::Unsupported => quote!(Change::Unsupported),
    };
    let read = field.read.as_ref().map(|path| quote!(.read(#path)));
    let after = field.after.as_ref().map(|name| quote!(.after(#name)));
    let initially = field.initially.iter().map(|(path, json)| quote!((#path, #json)));
    let initially = (!field.initially.is_empty()).then(|| quote!(.initially(&[#(#initially),*])));
    let needs = &field.needs;
    let needs = (!needs.is_empty()).then(|| quote!(.needs(&[#(#needs),*])));
    let unset = match &field.unset {
        Unset::Unmanaged => quote!(),
        Unset::Required => quote!(.unset(Unset::Required)),
        Unset::Empty => quote!(.unset(Unset::Empty)),
        Unset::Default { value, unless } => {
            let (json, unless) = (value.to_string(), optional(unless));
            quote!(.unset(Unset::Default { json: #json, unless: #unless }))
        }
    };
    let normalize = field.normalize.as_ref().map(|normalize| {
        let (module, function) = match normalize {
            Normalize::Runtime(function) => (quote!(normalize), rust::ident(function)),
            Normalize::Hook(function) => (quote!(crate::hooks), rust::ident(function)),
        };
        quote!(.normalize(#module::#function))
    });
    let meaning = field.compare.map(|compare| match compare {
        Compare::Json => quote!(.meaning(document::json)),
        Compare::Policy => quote!(.meaning(document::policy)),
    });
    let fold = field.fold.map(|fold| match fold {
        Fold::Case => quote!(.fold(fold::case)),
        Fold::Arn => quote!(.fold(fold::arn)),
    });
    let access = field.access.map(|access| match access {
        Access::Grants => quote!(.access(Access::Grants)),
        Access::Limits => quote!(.access(Access::Limits)),
    });
    let map =
        matches!((&field.r#type, &field.change), (Type::Map(_), Change::Set(_))).then(|| quote!(.map()));
    let history = field.history.as_ref().map(|history| quote!(.history(&#history)));
    let probe = field.change.probe().map(|probe| quote!(.probe(&#probe)));
    let secrets = field.secrets.iter().map(|(at, form)| quote!((#at, #form)));
    let secrets = (!field.secrets.is_empty()).then(|| quote!(.secrets(&[#(#secrets),*])));
    quote!(Field::new(#name, #change) #read #needs #after #initially #unset #normalize #meaning #fold #access #map #history #probe #secrets)
}
