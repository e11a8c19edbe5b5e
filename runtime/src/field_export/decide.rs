//! What an export should write, and where.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keelson_api::field_export::{FieldExportSpec, TargetKind};
use serde_json::Value;

use super::query::Query;
use crate::kubernetes::is_name;
use crate::path;
use crate::problem::{Problem, Reason};

#[derive(Debug)]
pub struct Export {
    query: Query,
    pub kind: TargetKind,
    pub namespace: String,
    pub name: String,
    pub key: String,
}

impl Export {
    /// `border` is what keeps it from writing to another namespace, if anything does.
    pub fn new(
        spec: &FieldExportSpec,
        namespace: &str,
        name: &str,
        border: Option<&str>,
    ) -> Result<Self, Problem> {
        let invalid = |place: &str, why: &str| Problem::new(Reason::InvalidSpec, why).at(place);
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let export = Self {
            query: spec.from.path.parse().map_err(|why: String| invalid("spec.from.path", &why))?,
            kind: spec.to.kind,
            namespace: given(&spec.to.namespace).unwrap_or_else(|| namespace.to_owned()),
            name: spec.to.name.clone(),
            key: given(&spec.to.key).unwrap_or_else(|| format!("{namespace}.{name}")),
        };
        let names = [
            ("from.resource.name", &spec.from.resource.name),
            ("to.name", &export.name),
            ("to.namespace", &export.namespace),
        ];
        if let Some((place, name)) = names.into_iter().find(|(_, name)| !is_name(name)) {
            return Err(invalid(
                &format!("spec.{place}"),
                &format!("{name:?} cannot be the name of an object"),
            ));
        }
        if !is_name(&export.key.replace('_', "-")) {
            return Err(invalid(
                "spec.to.key",
                "must be at most 253 letters, digits, dots, dashes and underscores",
            ));
        }
        if let Some(border) = border.filter(|_| export.namespace != namespace) {
            return Err(invalid("spec.to.namespace", &format!("is another namespace, and {border}")));
        }
        Ok(export)
    }

    /// The value as the target stores it. `about` names the source. The value may be secret, so no
    /// message quotes it.
    pub fn value(&self, source: &Value, about: &str) -> Result<String, Problem> {
        let waits = |why: &str| Problem::new(Reason::ReferenceNotReady, format!("{about} {why}"));
        let conditions = path::all(source, "status.conditions[]");
        let is_current = |it: &Value| it["observedGeneration"] == source["metadata"]["generation"];
        if !conditions.iter().any(|it| it["type"] == "Ready" && it["status"] == "True" && is_current(it)) {
            return Err(waits("is not ready"));
        }
        let text = match self.query.first(source) {
            Some(Value::String(text)) => text.clone(),
            Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
            Some(Value::Array(_) | Value::Object(_)) => {
                let why = "must lead to a string, a number or a boolean";
                return Err(Problem::new(Reason::InvalidSpec, why).at("spec.from.path"));
            }
            Some(Value::Null) | None => return Err(waits("has no value at spec.from.path")),
        };
        Ok(if self.kind == TargetKind::Secret { BASE64_STANDARD.encode(text) } else { text })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn export(path: &str, to: Value, cross_namespace: bool) -> Result<Export, Problem> {
        let spec =
            json!({"from": {"resource": {"group": "g", "kind": "K", "name": "n"}, "path": path}, "to": to});
        Export::new(
            &serde_json::from_value(spec).unwrap(),
            "team",
            "one",
            (!cross_namespace).then_some("that is off"),
        )
    }

    #[test]
    fn only_a_single_value_of_a_ready_generation_is_exported() {
        let source = |generation| {
            let ready = json!({"type": "Ready", "status": "True", "observedGeneration": 1});
            json!({"metadata": {"generation": generation}, "status": {"count": 7, "conditions": [ready]}})
        };
        let value = |path, kind, generation| {
            let export = export(path, json!({"kind": kind, "name": "t"}), false).unwrap();
            assert_eq!(export.key, "team.one");
            export.value(&source(generation), "it").map_err(|problem| problem.reason)
        };
        assert_eq!(value(".status.count", "configmap", 1), Ok("7".into()));
        assert_eq!(value(".status.count", "secret", 1), Ok("Nw==".into()));
        assert_eq!(value(".status.count", "secret", 2), Err(Reason::ReferenceNotReady));
        assert_eq!(value(".status.none", "secret", 1), Err(Reason::ReferenceNotReady));
        assert_eq!(value(".status", "secret", 1), Err(Reason::InvalidSpec));
    }

    #[test]
    fn a_target_that_is_no_name_or_out_of_reach_is_refused() {
        let place = |to| export(".", to, false).unwrap_err().message.split(':').next().unwrap().to_owned();
        assert_eq!(place(json!({"kind": "secret", "name": "../../other/secrets/t"})), "spec.to.name");
        assert_eq!(place(json!({"kind": "secret", "name": "t", "key": "a b"})), "spec.to.key");
        assert_eq!(place(json!({"kind": "secret", "name": "t", "namespace": "other"})), "spec.to.namespace");
        assert!(export(".", json!({"kind": "secret", "name": "t", "namespace": "other"}), true).is_ok());
    }
}
