//! Whether an installed CRD is older than this controller. The API server drops the fields that its CRD lacks
//! without a word, so what a unit writes there would never be read back.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use keelson_api::schema::Outline;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::kubernetes;
use crate::supervisor::UnitError;
use crate::util::name_some;

const REPAIR: &str = "`helm upgrade` or `keelson crds apply` updates it";
const NAMED_FIELDS: usize = 12;

/// The CRDs that this controller was built with, by name.
#[derive(Deserialize)]
pub struct Schemas(BTreeMap<String, Expected>);

#[derive(Deserialize)]
struct Expected {
    version: String,
    /// Parsed only for a comparison, since that is ten times the size.
    fields: Box<RawValue>,
}

/// A CRD as the cluster has it.
#[derive(Debug)]
pub(crate) struct Installed {
    pub outline: Outline,
    pub missing: Vec<String>,
}

impl Schemas {
    /// Takes the `outlines.json` that the generator writes.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// Fails if the CRD lacks a `vital` path.
    pub(crate) async fn read(
        &self,
        client: &Client,
        name: &str,
        vital: &[&str],
    ) -> Result<Installed, UnitError> {
        let resource = ApiResource::erase::<CustomResourceDefinition>(&());
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let crd = kubernetes::call(&format!("read the CRD {name}"), api.get(name)).await?;
        Ok(self.compare(name, &crd.data, vital)?)
    }

    fn compare(&self, name: &str, crd: &Value, vital: &[&str]) -> Result<Installed, String> {
        let Expected { version, fields } =
            self.0.get(name).ok_or_else(|| format!("the CRD {name} is not known"))?;
        let outline = Outline::of_crd(crd, version)
            .ok_or_else(|| format!("the CRD {name} does not serve the version {version}. {REPAIR}"))?;
        let lost: Vec<_> = vital.iter().filter(|path| outline.at(path).is_none()).collect();
        if !lost.is_empty() {
            let lost = name_some(&lost, NAMED_FIELDS);
            return Err(format!(
                "the CRD {name} lacks {lost}, without which nothing is safe to do. {REPAIR}"
            ));
        }
        let fields = serde_json::from_str(fields.get()).map_err(|why| why.to_string())?;
        Ok(Installed { missing: outline.lacks(&Outline::from_json(&fields)), outline })
    }
}

impl Installed {
    pub fn warning(&self, name: &str) -> Option<String> {
        let missing = name_some(&self.missing, NAMED_FIELDS);
        (!self.missing.is_empty()).then(|| {
            format!("the CRD {name} is older than this controller, which works without {missing}. {REPAIR}")
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_field_is_named_and_only_a_vital_one_or_the_version_stops_the_unit() {
        let built_in = json!({"w": {"version": "v1", "fields": {"status": {"id": 0, "state": 0}}}});
        let schemas = Schemas::parse(&built_in.to_string()).unwrap();
        let compare = |version: &str, field: &str| {
            let status = json!({"type": "object", "properties": {field: {"type": "string"}}});
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"status": status}}});
            let crd = json!({"spec": {"versions": [{"name": version, "served": true, "schema": schema}]}});
            schemas.compare("w", &crd, &["status.id"])
        };
        assert_eq!(compare("v1", "id").unwrap().missing, ["status.state"]);
        assert!(compare("v1", "state").unwrap_err().starts_with("the CRD w lacks status.id,"));
        assert!(compare("v1beta1", "id").unwrap_err().contains("does not serve the version v1."));
    }
}
