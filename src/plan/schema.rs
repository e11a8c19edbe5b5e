//! What a CRD does to an object that is stored under it: which fields it has, and their defaults.

use anyhow::{Context, Result, bail};
use keelson_api::schema::Outline;
use kube::api::ApiResource;
use serde_json::{Value, json};

pub struct Schema {
    root: Value,
    pub outline: Outline,
}

impl Schema {
    pub fn built_in(resource: &ApiResource) -> Result<Self> {
        let crd = serde_saphyr::from_str(crate::crds::text_of(&crd_name(resource))?)?;
        Self::of_crd(&crd, resource)
    }

    pub fn of_crd(crd: &Value, resource: &ApiResource) -> Result<Self> {
        let unserved = || format!("the CRD {} does not serve {}", crd_name(resource), resource.version);
        let outline = Outline::of_crd(crd, &resource.version).with_context(unserved)?;
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        let version = versions.find(|it| it["name"] == resource.version).with_context(unserved)?;
        Ok(Self { root: version["schema"]["openAPIV3Schema"].clone(), outline })
    }

    pub fn refuse_unknown_fields(&self, spec: &Value) -> Result<()> {
        self.outline.at("spec").map_or(Ok(()), |outline| refuse_unknown(outline, spec, "spec"))
    }

    pub fn fill_in_defaults(&self, object: &mut Value) {
        fill_in(&json!({"properties": {"spec": self.root["properties"]["spec"]}}), object);
    }
}

pub fn crd_name(resource: &ApiResource) -> String {
    format!("{}.{}", resource.plural, resource.group)
}

fn refuse_unknown(outline: &Outline, value: &Value, path: &str) -> Result<()> {
    match (outline, value) {
        (Outline::List(item), Value::Array(items)) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, it)| refuse_unknown(item, it, &format!("{path}[{index}]"))),
        (Outline::Members(known), Value::Object(members)) => members.iter().try_for_each(|(name, member)| {
            let path = format!("{path}.{name}");
            if let Some(outline) = known.get(name) {
                return refuse_unknown(outline, member, &path);
            }
            let distance =
                |other: &&String| strsim::damerau_levenshtein(&other.to_lowercase(), &name.to_lowercase());
            let near = known.keys().min_by_key(distance).filter(|near| distance(near) <= 2);
            bail!(
                "{path}: there is no such field{}",
                near.map(|it| format!(". Did you mean {it}?")).unwrap_or_default()
            )
        }),
        _ => Ok(()),
    }
}

/// Like the API server, it drops nulls first, and fills in no member of an object that is absent.
fn fill_in(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(&schema["items"], item)),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            for (name, member) in schema["properties"].as_object().into_iter().flatten() {
                if !member["default"].is_null() {
                    members.entry(name).or_insert_with(|| member["default"].clone());
                }
                members.get_mut(name).into_iter().for_each(|value| fill_in(member, value));
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::manifests::Sort;

    #[test]
    fn a_pool_gets_the_defaults_that_the_api_server_would_give_it() {
        let mut pool = json!({"spec": {"weight": null, "template": {"spec": {}}}});
        Schema::built_in(&Sort::Pool.resource()).unwrap().fill_in_defaults(&mut pool);
        assert_eq!(pool["spec"]["template"]["spec"], json!({"expireAfter": "720h"}));
        assert_eq!(pool["spec"]["disruption"]["budgets"], json!([{"nodes": "10%"}]));
        assert!(pool["spec"].get("weight").is_none());
    }
}
