//! A reference page for each kind, and their index.

use std::fmt::Write;

use anyhow::Result;
use serde_json::Value;

use super::{NOTICE, crd_page, describe};
use crate::names;
use crate::resolve::{Kind, Service, Source, Type};

pub fn file_name(kind: &str) -> String {
    format!("{}.md", names::snake(kind).replace('_', "-"))
}

pub fn index(services: &[Service], own_crds: &[Value]) -> Result<String> {
    let mut page = format!(
        "<!-- {NOTICE} -->\n\n# Kinds\n\n[AWS resources](../resources.md) says what holds for the kinds of every service.\n"
    );
    for service in services {
        writeln!(page, "\n## {}/{}\n\n| Kind | Is |\n|---|---|", service.group, service.version)?;
        for kind in &service.kinds {
            writeln!(page, "| [{}]({}) | {} |", kind.name, file_name(&kind.name), kind.description)?;
        }
    }
    writeln!(
        page,
        "\n## The autoscaler's kinds, and those that all services share\n\n| Kind | In | Is |\n|---|---|---|"
    )?;
    for crd in own_crds {
        let (kind, version) = (crd_page::kind(crd), crd_page::api_version(crd));
        writeln!(page, "| [{kind}]({}) | {version} | {} |", file_name(kind), crd_page::description(crd))?;
    }
    Ok(page)
}

pub fn of(service: &Service, kind: &Kind) -> Result<String> {
    let mut page = format!("<!-- {NOTICE} -->\n\n# {}\n\n{}\n\n", kind.name, kind.description);
    writeln!(
        page,
        "It is in `{}/{}`, and its ID is `status.{}`. It is created with {}, read with {} and deleted with {}.",
        service.group,
        service.version,
        kind.id_field,
        kind.create.operation,
        kind.read.operation,
        kind.delete.operation
    )?;
    if let Some(states) = &kind.states {
        writeln!(page, "It can be Ready while its state is {}.", states.ready.join(" or "))?;
    }
    if let Some(naming) = &kind.naming {
        let incarnation = &naming.incarnation;
        let link = "../services.md#names";
        writeln!(
            page,
            "Its ID is a [name]({link}), and `status.{incarnation}` tells those apart that have had it."
        )?;
    }
    if !kind.used_by.is_empty() {
        let nouns: Vec<_> = kind.used_by.iter().map(|(noun, _)| noun.as_str()).collect();
        writeln!(page, "Its deletion waits while any {} uses it.", nouns.join(" or "))?;
    }
    for (member, source) in &kind.delete.input {
        if let Source::Annotation(name) = source {
            writeln!(page, "The annotation `{name}: \"true\"` deletes it with `{member}`.")?;
        }
    }
    let mut rows = Vec::new();
    for field in &kind.fields {
        let about = describe::field(service, kind, field);
        rows.push((field.name.clone(), type_name(service, &field.r#type), about));
    }
    for reference in &kind.references {
        let r#type = if reference.is_list { "list of references" } else { "reference" };
        rows.push((
            format!("{}{}", reference.parent, reference.name),
            r#type.to_owned(),
            describe::reference(reference),
        ));
    }
    rows.sort();
    writeln!(
        page,
        "\n## Spec\n\n`kubectl explain {}.spec --api-version={}/{} --recursive` lists the inner fields.\n",
        kind.plural, service.group, service.version
    )?;
    table(&mut page, rows)?;
    writeln!(
        page,
        "\n## Status\n\nBesides `conditions`, `ackResourceMetadata`, `createRecord` and `specRecord`:\n"
    )?;
    let rows = kind
        .status
        .iter()
        .map(|(name, it)| (name.clone(), type_name(service, &it.r#type), describe::status_field(it)));
    table(&mut page, rows)?;
    Ok(page)
}

pub fn table(page: &mut String, rows: impl IntoIterator<Item = (String, String, String)>) -> Result<()> {
    writeln!(page, "| Field | Type | Meaning |\n|---|---|---|")?;
    for (name, r#type, about) in rows {
        let about = about.replace("See <", "[Reference](").replace(">.", ")").replace('|', "\\|");
        writeln!(page, "| `{name}` | {type} | {about} |")?;
    }
    Ok(())
}

fn type_name(service: &Service, r#type: &Type) -> String {
    match r#type {
        Type::List(item) => format!("list of {}", type_name(service, item)),
        Type::Map(value) => format!("map of {}", type_name(service, value)),
        Type::Secret(_) => "key of a Secret".to_owned(),
        Type::Document => "any JSON".to_owned(),
        Type::Struct(shape) => format!("[object]({})", describe::address(service, shape)),
        other => other.json().to_owned(),
    }
}
