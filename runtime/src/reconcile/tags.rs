//! The tags that keelson adds to those in a spec: its ownership tags, and the configured defaults.

use std::str::FromStr;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::object::Object;
use super::record::Record;
use crate::kind::Kind;
use crate::manager::Resource;
use crate::path;
use crate::plan::{Call, Desired};
use crate::problem::{Problem, Reason};
use crate::util::digest;

pub const CLUSTER: &str = "keelson.dev/cluster";
pub const OBJECT: &str = "keelson.dev/object";
pub const UID: &str = "keelson.dev/uid";

pub const OWN_PREFIX: &str = "keelson.dev/";
pub const FIELD: &str = crate::kind::TAGS;
/// A tag takes one more, but a filter does not.
const VALUE_LIMIT: usize = 255;
const VERSION_VARIABLE: &str = "%CONTROLLER_VERSION%";

/// A tag for every resource, written `key=value`. The value may hold ACK's `%VARIABLES%`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultTag {
    key: String,
    value: String,
}

impl DefaultTag {
    pub fn key(&self) -> &str {
        &self.key
    }
}

impl FromStr for DefaultTag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, _)) if is_reserved(key) => Err("keys under aws: and keelson.dev/ are reserved"),
            Some((key, value)) if !key.is_empty() => {
                Ok(Self { key: key.to_owned(), value: value.to_owned() })
            }
            _ => Err("it must be key=value"),
        }
    }
}

/// Whether AWS or keelson puts a tag there by itself.
pub fn is_ours(kind: &Kind, key: &str, defaults: &[DefaultTag]) -> bool {
    is_reserved(key) || defaults.iter().any(|tag| kind.tag_key(&tag.key) == kind.tag_key(key))
}

pub fn is_reserved(key: &str) -> bool {
    key.starts_with("aws:") || key.starts_with(OWN_PREFIX)
}

/// The value of the [`OBJECT`] tag: `namespace/name`, ending in a hash if that is too long.
pub fn object_name(object: Object<'_>) -> String {
    let name = format!("{}/{}", object.namespace(), object.name());
    if name.len() <= VALUE_LIMIT {
        return name;
    }
    let hash = digest(&json!(name));
    format!("{}/{hash}", &name[..name.floor_char_boundary(VALUE_LIMIT - hash.len() - 1)])
}

/// Whose resource the tags say it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    ThisObject,
    /// An object of this name that has another UID: in this cluster, or the one that it was restored from.
    Namesake,
    Other,
}

pub fn owner(resource: &Resource, cluster: &str, object: Object<'_>) -> Owner {
    let is_original = || Record::copied(object).is_some_and(|record| resource.tag(UID) == Some(&record.uid));
    let same_name = resource.tag(OBJECT) == Some(&object_name(object))
        && (resource.tag(CLUSTER) == Some(cluster) || is_original());
    match (resource.tag(UID) == Some(object.uid()), same_name) {
        // A UID is unique by itself, so a renamed cluster still finds what it was creating.
        (true, _) => Owner::ThisObject,
        (false, true) => Owner::Namesake,
        (false, false) => Owner::Other,
    }
}

/// Adds keelson's tags to the spec's. The user's value wins over a default.
pub fn add(
    desired: &mut Desired,
    object: Object<'_>,
    cluster: &str,
    defaults: &[DefaultTag],
    observed: Option<&Resource>,
) {
    let mut tags = desired.spec[FIELD].as_array().cloned().unwrap_or_default();
    let keys: Vec<String> = tags.iter().filter_map(|tag| tag["key"].as_str().map(str::to_owned)).collect();
    if let Some(key) = keys.iter().find(|key| is_reserved(key)) {
        let why = format!("the key {key:?} is reserved, like all under aws: and keelson.dev/");
        return desired.hold(FIELD, Problem::new(Reason::InvalidSpec, why).at("spec.tags"));
    }
    let keys: Vec<_> = keys.iter().map(|key| object.kind.tag_key(key)).collect();
    for default in defaults.iter().filter(|default| !keys.contains(&object.kind.tag_key(&default.key))) {
        // The version is written once, or every upgrade would retag every resource.
        let kept =
            observed.filter(|_| default.value.contains(VERSION_VARIABLE)).and_then(|it| it.tag(&default.key));
        let value = kept.map_or_else(|| expand(&default.value, object), str::to_owned);
        if !value.is_empty() {
            tags.push(json!({"key": default.key, "value": value}));
        }
    }
    let ownership = [(CLUSTER, cluster), (OBJECT, &object_name(object)), (UID, object.uid())];
    tags.extend(ownership.map(|(key, value)| json!({"key": key, "value": value})));
    desired.spec[FIELD] = json!(tags);
}

/// Undoes [`add`]: the tags that keelson would add are left as the resource has them. `asked` is the user's spec.
pub fn leave_ours_as_found(
    kind: &Kind,
    desired: &mut Desired,
    asked: &Value,
    defaults: &[DefaultTag],
    observed: &Resource,
) {
    let mut tags = asked[FIELD].as_array().cloned().unwrap_or_default();
    let is_added = |tag: &&Value| {
        let key = tag["key"].as_str().unwrap_or_default();
        let mut given = path::all(asked, "tags[].key").into_iter().filter_map(Value::as_str);
        is_ours(kind, key, defaults)
            && !key.starts_with("aws:")
            && !given.any(|given| kind.tag_key(given) == kind.tag_key(key))
    };
    tags.extend(path::all(&observed.data, "tags[]").into_iter().filter(is_added).cloned());
    desired.spec[FIELD] = json!(tags);
}

/// Names the tag of a call that has only one.
pub fn place(call: &Call) -> String {
    match ["tags[].key", "tagKeys[]"].map(|at| path::all(&call.input, at)).concat()[..] {
        [key] => format!("{} {key}", call.place()),
        _ => call.place(),
    }
}

fn expand(template: &str, object: Object<'_>) -> String {
    let label = |name: &str| object.raw.labels().get(name).map_or("", String::as_str);
    let variables = [
        ("%CONTROLLER_SERVICE%", object.kind.service),
        (VERSION_VARIABLE, env!("CARGO_PKG_VERSION")),
        ("%K8S_NAMESPACE%", object.namespace()),
        ("%K8S_RESOURCE_NAME%", object.name()),
        ("%K8S_RESOURCE_KIND%", object.kind.name.kind),
        ("%MANAGED_BY%", label("app.kubernetes.io/managed-by")),
        ("%KRO_VERSION%", label("kro.run/kro-version")),
    ];
    variables.into_iter().fold(template.to_owned(), |text, (variable, value)| text.replace(variable, value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{WIDGET, object, widget};

    fn tagged(tags: Value, defaults: &[&str], observed: Option<&Resource>) -> Desired {
        let raw = object(json!({}));
        let defaults: Vec<_> = defaults.iter().map(|tag| tag.parse().unwrap()).collect();
        let mut desired = Desired::new(json!({"tags": tags}), String::new());
        add(&mut desired, Object { kind: &WIDGET, raw: &raw }, "prod", &defaults, observed);
        desired
    }

    #[test]
    fn the_user_outranks_a_default_and_the_version_stays_as_first_written() {
        let defaults = ["team=x", "ns=%K8S_NAMESPACE%", "by=%MANAGED_BY%", "version=%CONTROLLER_VERSION%"];
        let observed =
            widget(json!({"tags": [{"key": "version", "value": "old"}, {"key": "ns", "value": "old"}]}));
        let desired = tagged(json!([{"key": "team", "value": "mine"}]), &defaults, Some(&observed));
        let pairs = desired.spec["tags"].as_array().unwrap().iter();
        let pairs: Vec<_> =
            pairs.map(|tag| format!("{}={}", tag["key"], tag["value"]).replace('"', "")).collect();
        let ownership = ["keelson.dev/cluster=prod", "keelson.dev/object=team/one", "keelson.dev/uid=uid-1"];
        assert_eq!(pairs, [["team=mine", "ns=team", "version=old"], ownership].concat());
    }

    #[test]
    fn an_ownership_tag_cannot_be_set_from_a_spec() {
        assert!(tagged(json!([{"key": UID, "value": "forged"}]), &[], None).is_held("tags"));
    }

    #[test]
    fn long_names_fit_a_tag_and_stay_distinct() {
        let [first, second] = ["a", "b"].map(|end| {
            let mut raw = object(json!({}));
            raw.metadata.name = Some("n".repeat(252) + end);
            object_name(Object { kind: &WIDGET, raw: &raw })
        });
        assert_eq!(first.len(), VALUE_LIMIT);
        assert_ne!(first, second);
    }
}
