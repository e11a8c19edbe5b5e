//! The fields of every CRD, which the controller compares with those of the installed ones. It is far quicker
//! to read at each start than the CRDs are.

use anyhow::{Context, Result};
use keelson_api::schema::Outline;
use serde_json::{Value, json};

use crate::resolve::Service;

pub fn file(services: &[Service]) -> Result<String> {
    let mut lines = super::crds(services).map(|crd| line(&crd)).collect::<Result<Vec<_>>>()?;
    lines.sort();
    Ok(format!("{{\n{}\n}}\n", lines.join(",\n")))
}

fn line(crd: &Value) -> Result<String> {
    let (name, version) = (&crd["metadata"]["name"], &crd["spec"]["versions"][0]["name"]);
    let outline = version.as_str().and_then(|version| Outline::of_crd(crd, version));
    let outline = outline.with_context(|| format!("the CRD {name} serves no version"))?;
    Ok(format!("{name}: {}", json!({"version": version, "fields": outline.to_json()})))
}
