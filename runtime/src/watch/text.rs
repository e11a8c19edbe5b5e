//! An object as its JSON text. That is a fifth of its parsed size, costs little to receive, and cannot fail the
//! list or watch that it came in.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// Asked for a newtype of this name, serde_json hands over the text as it came.
const AS_TEXT: &str = "$serde_json::private::RawValue";

#[derive(Clone, Debug)]
pub struct Text {
    /// Only the name, namespace, UID and version.
    metadata: ObjectMeta,
    json: String,
    managed_fields: Range<usize>,
}

impl Text {
    fn new(json: String) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow)]
            metadata: Identity<'a>,
        }

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity<'a> {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
            #[serde(borrow)]
            managed_fields: Option<&'a RawValue>,
        }

        let Identity { name, namespace, uid, resource_version, managed_fields } =
            serde_json::from_str::<Head<'_>>(&json)?.metadata;
        let place = managed_fields.map(RawValue::get).map(|part| {
            let start = part.as_ptr().addr() - json.as_ptr().addr();
            start..start + part.len()
        });
        Ok(Self {
            metadata: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() },
            json,
            managed_fields: place.unwrap_or_default(),
        })
    }

    /// Stands for an object that is gone.
    pub(super) fn named(metadata: ObjectMeta) -> Self {
        Self { json: json!({"metadata": metadata}).to_string(), metadata, managed_fields: 0..0 }
    }

    pub fn managed_fields(&self) -> &str {
        &self.json[self.managed_fields.clone()]
    }

    /// They are often half of an object.
    pub fn drop_managed_fields(&mut self) {
        let Range { start, end } = std::mem::take(&mut self.managed_fields);
        if start < end {
            self.json.replace_range(start..end, "null");
        }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// Any JSON is such an object, unless it is nested too deeply. Then only its name is.
    pub(super) fn to_object(&self) -> DynamicObject {
        let named = |_| DynamicObject { types: None, metadata: self.metadata.clone(), data: Value::Null };
        self.parse().unwrap_or_else(named)
    }

    /// The error has no line and column, since nobody sees this text.
    pub fn parse<K: DeserializeOwned>(&self) -> Result<K, String> {
        serde_json::from_str(&self.json).map_err(|error| {
            let (why, place) =
                (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
            why.strip_suffix(&place).unwrap_or(&why).to_owned()
        })
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = deserializer.deserialize_newtype_struct(AS_TEXT, AnyJson)?;
        Self::new(Box::<str>::from(json).into()).map_err(D::Error::custom)
    }
}

/// `RawValue` alone fails where serde has buffered the input, as it does when a watch event's type comes last.
struct AnyJson;

impl<'de> Visitor<'de> for AnyJson {
    type Value = Box<RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, text: A) -> Result<Self::Value, A::Error> {
        Box::deserialize(MapAccessDeserializer::new(text))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, buffered: D) -> Result<Self::Value, D::Error> {
        to_raw_value(&Value::deserialize(buffered)?).map_err(D::Error::custom)
    }
}

impl Resource for Text {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt;
    use kube::api::{ObjectList, WatchEvent};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn added(line: &str) -> Text {
        match serde_json::from_str(line).unwrap() {
            WatchEvent::Added(text) => text,
            other => panic!("{other:?}"),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_the_managed_fields_go_whatever_the_order_and_the_other_text(
            noise in "(\"managedFields\":|[\\[\\]{}\",\\\\é]|null){0,8}",
            is_type_first: bool,
        ) {
            let kept = json!({"name": "a", "uid": "1", "annotations": {"managedFields": noise}});
            let mut object = json!({"data": {"managedFields": noise}, "metadata": kept});
            let wanted: ConfigMap = serde_json::from_value(object.clone()).unwrap();
            object["metadata"]["managedFields"] = json!([{"manager": noise}]);
            let mut text = added(&match is_type_first {
                true => format!(r#"{{"type": "ADDED", "object": {object:#}}}"#),
                false => format!(r#"{{"object": {object}, "type": "ADDED"}}"#),
            });
            prop_assert_eq!((text.name_any(), text.uid()), ("a".to_owned(), Some("1".to_owned())));
            prop_assert_eq!(text.parse::<Value>().unwrap(), object);
            prop_assert!(text.managed_fields().contains("manager"));
            text.drop_managed_fields();
            text.drop_managed_fields();
            prop_assert_eq!((text.parse::<ConfigMap>().unwrap(), text.managed_fields()), (wanted, ""));
        }
    }

    #[test]
    fn a_malformed_or_deep_object_does_not_fail_its_list() {
        let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
        let list = format!(
            r#"{{"metadata": {{}}, "items": [{{"metadata": {{}}, "data": 1}}, {{"metadata": {{}}, "x": {deep}}}]}}"#
        );
        let items = serde_json::from_str::<ObjectList<Text>>(&list).unwrap().items;
        assert_eq!(items[0].parse::<ConfigMap>().unwrap_err(), "invalid type: integer `1`, expected a map");
        assert_eq!(items[1].parse::<Value>().unwrap_err(), "recursion limit exceeded");
    }
}
