//! A reference page for a kind that no AWS model gives, from its CRD alone.

use std::fmt::Write;

use anyhow::Result;
use serde_json::Value;

use super::{NOTICE, page};

pub fn kind(crd: &Value) -> &str {
    text(&crd["spec"]["names"]["kind"])
}

pub fn description(crd: &Value) -> &str {
    text(&schema(crd)["description"])
}

pub fn api_version(crd: &Value) -> String {
    format!("{}/{}", text(&crd["spec"]["group"]), text(&stored_version(crd)["name"]))
}

pub fn of(crd: &Value) -> Result<String> {
    let mut page = format!("<!-- {NOTICE} -->\n\n# {}\n\n{}\n\n", kind(crd), description(crd));
    let scope = if crd["spec"]["scope"] == "Cluster" { "no namespace" } else { "a namespace" };
    writeln!(page, "It is in `{}`, and has {scope}.", api_version(crd))?;
    for (title, part) in [("Spec", "spec"), ("Status", "status")] {
        let rows = fields("", &schema(crd)["properties"][part]);
        if !rows.is_empty() {
            writeln!(page, "\n## {title}\n")?;
            page::table(&mut page, rows)?;
        }
    }
    Ok(page)
}

/// The path, type and meaning of each field inside an object.
fn fields(prefix: &str, object: &Value) -> Vec<(String, String, String)> {
    let mut rows = Vec::new();
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let is_required = object["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        rows.push((format!("{prefix}{name}"), type_name(field), meaning(field, is_required)));
        match field.get("items") {
            // Every kind has the same.
            Some(_) if name == "conditions" => {}
            Some(item) => rows.extend(fields(&format!("{prefix}{name}[]."), item)),
            None => rows.extend(fields(&format!("{prefix}{name}."), field)),
        }
    }
    rows
}

fn type_name(field: &Value) -> String {
    match (field.get("items"), field.get("additionalProperties"), field["type"].as_str()) {
        (Some(item), ..) => format!("list of {}", type_name(item)),
        (_, Some(value), _) => format!("map of {}", type_name(value)),
        (.., Some(name)) => name.to_owned(),
        _ if field["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        _ => "any JSON".to_owned(),
    }
}

fn meaning(field: &Value, is_required: bool) -> String {
    let mut sentences = vec![text(&field["description"]).replace('\n', " ")];
    if let Some(values) = field.get("items").unwrap_or(field)["enum"].as_array() {
        let values: Vec<_> = values.iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).collect();
        sentences.push(format!("One of {}.", values.join(", ")));
    }
    match field.get("default") {
        Some(default) => {
            sentences.push(format!("The default is `{}`.", default.to_string().trim_matches('"')))
        }
        None if is_required => sentences.push("Required.".to_owned()),
        None => {}
    }
    sentences.join(" ").trim().to_owned()
}

fn stored_version(crd: &Value) -> &Value {
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions.find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

fn schema(crd: &Value) -> &Value {
    &stored_version(crd)["schema"]["openAPIV3Schema"]
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
