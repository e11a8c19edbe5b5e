//! From a file to its objects.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Source, syntax};
use crate::text::{printable, printable_error};

/// An object of any kind, as it was written.
#[derive(Clone, Debug)]
pub struct Document {
    /// What an error about it starts with: `app.yaml: document 2, Deployment web`.
    pub place: String,
    pub api_version: String,
    pub kind: String,
    pub body: Value,
}

/// The objects in a file, with lists unpacked. Empty documents are neither returned nor counted.
pub fn read_documents(source: &Source) -> Result<Vec<Document>> {
    let read = || {
        let mut documents = Vec::new();
        let bodies = syntax::parse(&source.text).with_context(|| source.name.clone())?;
        let is_empty = |body: &Value| body.is_null() || body.as_object().is_some_and(|map| map.is_empty());
        for (body, number) in bodies.into_iter().filter(|body| !is_empty(body)).zip(1..) {
            unpack(&format!("{}: document {number}", source.name), body, &mut documents)?;
        }
        Ok(documents)
    };
    read().map_err(printable_error)
}

fn unpack(position: &str, mut body: Value, documents: &mut Vec<Document>) -> Result<()> {
    // As `jq .items` writes.
    if let Value::Array(items) = body {
        let mut items = items.into_iter().zip(1..);
        return items
            .try_for_each(|(item, number)| unpack(&format!("{position}, item {number}"), item, documents));
    }
    ensure!(
        body.is_object(),
        "{position} is not a Kubernetes object, which has apiVersion, kind and metadata"
    );
    let text = |field: &str| {
        body[field].as_str().map(str::to_owned).with_context(|| format!("{position} has no {field}"))
    };
    let (kind, api_version) = (text("kind")?, text("apiVersion")?);
    if kind == "List" && !body["items"].is_array() {
        ensure!(body.get("items") == Some(&Value::Null), "{position} is a List, but has no list of items");
        return Ok(());
    }
    if body["items"].is_array() && (kind == "List" || body["metadata"]["name"].is_null()) {
        let mut items = body["items"].take();
        // In the API server's own lists, such as a PodList, the items do not repeat their kind.
        if let Some(kind) = kind.strip_suffix("List").filter(|kind| !kind.is_empty()) {
            for item in items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                item.entry("kind").or_insert_with(|| kind.into());
                item.entry("apiVersion").or_insert_with(|| api_version.as_str().into());
            }
        }
        return unpack(position, items, documents);
    }
    let name = body["metadata"]["name"].as_str().map(|name| format!(" {name}")).unwrap_or_default();
    let place = printable(&format!("{position}, {kind}{name}"));
    documents.push(Document { place, api_version, kind, body });
    Ok(())
}
