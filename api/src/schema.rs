//! Which fields a CRD has. The API server drops all others without a word, in reads as in writes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Every object has these, whether its schema lists them or not.
const ENVELOPE: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The fields of a schema, without their types or descriptions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outline {
    /// A scalar, a map, or a part where the server keeps whatever it is given.
    #[default]
    Whole,
    List(Box<Outline>),
    Members(BTreeMap<String, Outline>),
}

impl Outline {
    /// Nothing if the CRD does not serve that version.
    pub fn of_crd(crd: &Value, version: &str) -> Option<Self> {
        let mut versions = crd["spec"]["versions"].as_array()?.iter();
        let served = versions.find(|it| it["name"] == version && it["served"] == true)?;
        Some(Self::of_schema(&served["schema"]["openAPIV3Schema"]))
    }

    fn of_schema(schema: &Value) -> Self {
        let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true
            || !schema["additionalProperties"].is_null();
        match schema["type"].as_str() {
            Some("array") if !is_open => Self::List(Box::new(Self::of_schema(&schema["items"]))),
            Some("object") if !is_open => {
                let members = schema["properties"].as_object().into_iter().flatten();
                Self::Members(members.map(|(name, it)| (name.clone(), Self::of_schema(it))).collect())
            }
            _ => Self::Whole,
        }
    }

    /// The compact form: an object for members, a list of one for items, and 0 for all else.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Whole => json!(0),
            Self::List(item) => json!([item.to_json()]),
            Self::Members(members) => members.iter().map(|(name, it)| (name.clone(), it.to_json())).collect(),
        }
    }

    pub fn from_json(compact: &Value) -> Self {
        match compact {
            Value::Array(_) => Self::List(Box::new(Self::from_json(&compact[0]))),
            Value::Object(members) => {
                Self::Members(members.iter().map(|(name, it)| (name.clone(), Self::from_json(it))).collect())
            }
            _ => Self::Whole,
        }
    }

    /// The paths that `other` has and this lacks, such as `spec.routes[].gatewayRef`. The parts of a
    /// missing field are not listed.
    pub fn lacks(&self, other: &Self) -> Vec<String> {
        let mut paths = Vec::new();
        self.collect_lacking(other, "", &mut paths);
        paths.retain(|path| !ENVELOPE.contains(&path.as_str()));
        paths
    }

    fn collect_lacking(&self, other: &Self, at: &str, paths: &mut Vec<String>) {
        match (self, other) {
            (Self::List(own), Self::List(other)) => own.collect_lacking(other, &format!("{at}[]"), paths),
            (Self::Members(own), Self::Members(others)) => {
                for (name, other) in others {
                    let path = if at.is_empty() { name.clone() } else { format!("{at}.{name}") };
                    match own.get(name) {
                        Some(own) => own.collect_lacking(other, &path, paths),
                        None => paths.push(path),
                    }
                }
            }
            _ => {}
        }
    }

    /// The part at a path of names joined by dots, if the server keeps anything there.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |outline, name| outline.member(name))
    }

    fn member(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Whole => Some(self),
            Self::List(item) => item.member(name),
            Self::Members(members) => members.get(name),
        }
    }

    /// Drops what the server would drop.
    pub fn prune(&self, value: &mut Value) {
        match (self, value) {
            (Self::List(item), Value::Array(items)) => items.iter_mut().for_each(|it| item.prune(it)),
            (Self::Members(kept), Value::Object(members)) => {
                members.retain(|name, member| kept.get(name).inspect(|it| it.prune(member)).is_some());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    fn outline(rule: Value) -> Outline {
        let labels = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let spec = object(json!({"rules": {"type": "array", "items": object(rule)}, "labels": labels}));
        let schema = json!({"openAPIV3Schema": object(json!({"spec": spec}))});
        let crd = json!({"spec": {"versions": [{"name": "v1", "served": true, "schema": schema}]}});
        assert_eq!(Outline::of_crd(&crd, "v2"), None);
        Outline::of_crd(&crd, "v1").unwrap()
    }

    #[test]
    fn an_older_schema_lacks_and_prunes_just_the_newer_fields() {
        let port = json!({"type": "integer"});
        let older = outline(json!({"port": port}));
        let newer = outline(json!({"port": port, "peerRef": object(json!({"name": {"type": "string"}}))}));
        assert_eq!(older.lacks(&newer), ["spec.rules[].peerRef"]);
        assert_eq!(newer.lacks(&older), [""; 0]);
        assert_eq!(Outline::from_json(&newer.to_json()), newer);
        assert!(older.at("spec.labels.any").is_some() && older.at("spec.rules.peerRef").is_none());

        let mut stored =
            json!({"spec": {"rules": [{"port": 1, "peerRef": {"name": "a"}}], "labels": {"a": "b"}}});
        older.prune(&mut stored);
        assert_eq!(stored, json!({"spec": {"rules": [{"port": 1}], "labels": {"a": "b"}}}));
    }
}
