//! What a claim keeps of the pool or class that it was made from, so that a changed hash can be explained.
//! Records are stored, so the way a value is written must never change.

use std::collections::BTreeSet;
use std::fmt;

use keelson_api::karpenter::names::annotation;
use keelson_api::karpenter::{ClaimTemplate, EC2NodeClassSpec, NodeClaim};
use keelson_runtime::util::digest;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::cluster::ClaimExt;
use crate::identity::{self, HASH_VERSION};

/// Starts a text that stands for a value which is secret or large.
const DIGEST_MARK: char = '#';
const LONGEST_TEXT: usize = 100;
/// In bytes of JSON. A larger list or map is recorded as one digest.
const LARGEST_PART: usize = 2048;
const TAGS: &str = "tags";

/// A pool's template or a class's spec, as claims are stamped with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub hash: String,
    fields: Value,
    keys: &'static Keys,
}

/// The annotations that hold a stamp, and where its fields are in their object.
#[derive(Debug, PartialEq)]
struct Keys {
    hash: &'static str,
    version: &'static str,
    record: &'static str,
    root: &'static str,
}

const OF_POOL: Keys = Keys {
    hash: annotation::POOL_HASH,
    version: annotation::POOL_HASH_VERSION,
    record: annotation::POOL_FIELDS,
    root: "spec.template",
};
const OF_CLASS: Keys = Keys {
    hash: annotation::CLASS_HASH,
    version: annotation::CLASS_HASH_VERSION,
    record: annotation::CLASS_FIELDS,
    root: "spec",
};

/// Who made a claim's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Karpenter or nobody, so the hash says nothing here.
    Foreign,
    /// A release that did not look for drift, or this one for a claim that it took over and has yet to judge.
    Unrecorded,
    Recorded,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub field: String,
    old: Value,
    new: Value,
}

impl Stamp {
    pub fn of_pool(template: &ClaimTemplate) -> Self {
        Self::new(&identity::hashed_template(template), &OF_POOL)
    }

    pub fn of_class(spec: &EC2NodeClassSpec) -> Self {
        Self::new(&identity::hashed_class(spec), &OF_CLASS)
    }

    fn new(hashed: &Value, keys: &'static Keys) -> Self {
        let field = |(name, value): (&String, &Value)| match name.as_str() {
            "userData" => (name.clone(), concealed(value)),
            // Each key is needed to remove its tag in place. EC2 allows 50.
            TAGS => (name.clone(), abridged_parts(value)),
            _ => (name.clone(), abridged(value)),
        };
        let fields = hashed.as_object().into_iter().flatten().map(field).collect();
        Self { hash: digest(hashed), fields, keys }
    }

    pub fn annotations(&self) -> [(String, String); 3] {
        let record = json!({"hash": self.hash, "fields": self.fields});
        [
            (self.keys.hash.to_owned(), self.hash.clone()),
            (self.keys.version.to_owned(), HASH_VERSION.to_owned()),
            (self.keys.record.to_owned(), record.to_string()),
        ]
    }

    /// Gives the claim the hash alone. A record is what says that it has been judged.
    pub fn put_unrecorded(&self, claim: &mut NodeClaim) {
        let [hash, version, (record, _)] = self.annotations();
        claim.annotations_mut().extend([hash, version]);
        claim.annotations_mut().remove(&record);
    }

    /// The record for a claim that has none. Its fields are known only if nothing has changed since.
    pub fn late_record(&self, claim: &NodeClaim) -> (String, String) {
        let [.., (key, record)] = self.annotations();
        (key, if self.is_on(claim) { record } else { "{}".to_owned() })
    }

    pub fn origin(&self, claim: &NodeClaim) -> Origin {
        let [hash, version, record] =
            [self.keys.hash, self.keys.version, self.keys.record].map(|key| claim.annotation(key));
        match record {
            _ if version != Some(HASH_VERSION) || hash.is_none() => Origin::Foreign,
            None => Origin::Unrecorded,
            Some(_) => Origin::Recorded,
        }
    }

    pub fn is_on(&self, claim: &NodeClaim) -> bool {
        claim.annotation(self.keys.hash) == Some(&self.hash)
    }

    /// What is different from the claim's record. Empty if that is missing, or is not of the claim's hash.
    pub fn changes_since(&self, claim: &NodeClaim) -> Vec<Change> {
        let mut changes = Vec::new();
        self.recorded(claim).inspect(|old| compare(self.keys.root, old, &self.fields, &mut changes));
        changes
    }

    /// The keys of the tags that were added, changed or removed, provided that nothing else was.
    pub fn tags_changed_since(&self, claim: &NodeClaim) -> Option<BTreeSet<String>> {
        let (old, new) = (&self.recorded(claim)?, &self.fields);
        let differing = |old: &Value, new: &Value| {
            BTreeSet::from_iter(keys_of(old, new).into_iter().filter(|key| old[key] != new[key]).cloned())
        };
        differing(old, new).iter().eq([TAGS]).then(|| differing(&old[TAGS], &new[TAGS]))
    }

    fn recorded(&self, claim: &NodeClaim) -> Option<Value> {
        let mut record: Value = serde_json::from_str(claim.annotation(self.keys.record)?).ok()?;
        let is_of_its_hash = record["hash"].as_str() == claim.annotation(self.keys.hash);
        record.get_mut("fields").filter(|fields| is_of_its_hash && fields.is_object()).map(Value::take)
    }
}

impl Change {
    pub fn is_of_tags(&self) -> bool {
        self.field.starts_with("spec.tags")
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Value| match value {
            Value::Null => Some("unset".to_owned()),
            Value::String(text) if text.starts_with(DIGEST_MARK) => None,
            Value::Array(_) | Value::Object(_) => None,
            _ => Some(value.to_string()),
        };
        match shown(&self.old).zip(shown(&self.new)) {
            Some((old, new)) => write!(f, "{} from {old} to {new}", self.field),
            None => f.write_str(&self.field),
        }
    }
}

fn concealed(value: &Value) -> Value {
    format!("{DIGEST_MARK}{}", digest(value)).into()
}

fn abridged(value: &Value) -> Value {
    match value {
        Value::String(text) if text.len() > LONGEST_TEXT || text.starts_with(DIGEST_MARK) => concealed(value),
        _ => Some(abridged_parts(value))
            .filter(|short| short.to_string().len() <= LARGEST_PART)
            .unwrap_or_else(|| concealed(value)),
    }
}

fn abridged_parts(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(abridged).collect(),
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), abridged(it))).collect(),
        _ => value.clone(),
    }
}

/// A list or map that one side lacks counts as empty there, so that its fields are named.
fn compare(field: &str, old: &Value, new: &Value, changes: &mut Vec<Change>) {
    let found = changes.len();
    match (old, new) {
        _ if old == new => return,
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            for key in keys_of(old, new) {
                let is_plain = key.chars().all(|it| it.is_ascii_alphanumeric());
                let inner = if is_plain { format!("{field}.{key}") } else { format!("{field}[{key:?}]") };
                compare(&inner, &old[key], &new[key], changes);
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let length = |list: &Value| list.as_array().map_or(0, Vec::len);
            for index in 0..length(old).max(length(new)) {
                compare(&format!("{field}[{index}]"), &old[index], &new[index], changes);
            }
        }
        _ => {}
    }
    if changes.len() == found {
        changes.push(Change { field: field.to_owned(), old: old.clone(), new: new.clone() });
    }
}

fn keys_of<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a String> {
    [old, new].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixture;

    fn stamp(spec: Value) -> Stamp {
        Stamp::of_class(&fixture::class_with(spec).spec)
    }

    fn stamped(stamp: &Stamp) -> NodeClaim {
        let mut claim = fixture::claim("a", &fixture::RUNNING, json!({}));
        claim.annotations_mut().extend(stamp.annotations());
        claim
    }

    fn said(old: Value, new: Value) -> Vec<String> {
        stamp(new).changes_since(&stamped(&stamp(old))).iter().map(Change::to_string).collect()
    }

    #[test]
    fn a_change_names_its_field_and_its_values_but_never_user_data() {
        let disk = |size| json!({"blockDeviceMappings": [{"ebs": {"volumeSize": size}}]});
        let size = "spec.blockDeviceMappings[0].ebs.volumeSize";
        assert_eq!(said(disk("20Gi"), disk("50Gi")), [format!(r#"{size} from "20Gi" to "50Gi""#)]);
        assert_eq!(said(json!({}), disk("50Gi")), [format!(r#"{size} from unset to "50Gi""#)]);
        assert_eq!(said(json!({"tags": {"a/b": "c"}}), json!({})), [r#"spec.tags["a/b"] from "c" to unset"#]);
        assert_eq!(said(json!({"userData": "hunter2"}), json!({"userData": "x"})), ["spec.userData"]);
        assert!(!stamp(json!({"userData": "hunter2"})).annotations()[2].1.contains("hunter2"));
    }

    #[test]
    fn the_record_is_pinned_and_a_large_field_takes_little_room() {
        let record = |spec| serde_json::from_str::<Value>(&stamp(spec).annotations()[2].1).unwrap();
        let small = record(json!({"userData": "a", "tags": {"b": "c"}}));
        assert_eq!(small["fields"]["userData"], "#ac8d8342bbb2362d13f0a559");
        assert_eq!(
            (&small["fields"]["tags"], &small["fields"]["role"]),
            (&json!({"b": "c"}), &json!("nodes"))
        );
        let large = |last: u32| json!({"kubelet": {"list": Vec::from_iter(0..last)}});
        assert!(record(large(9000)).to_string().len() < 500);
        assert_eq!(said(large(9000), large(9001)), ["spec.kubelet.list"]);
    }

    #[test]
    fn a_record_that_is_broken_or_of_another_hash_explains_nothing() {
        let (old, new) = (stamp(json!({})), stamp(json!({"tags": {"a": "b"}})));
        let wrong_shape = json!({"hash": old.hash, "fields": []}).to_string();
        for (key, value) in [
            (OF_CLASS.hash, "other"),
            (OF_CLASS.record, "{"),
            (OF_CLASS.record, "7"),
            (OF_CLASS.record, &wrong_shape),
        ] {
            let mut claim = stamped(&old);
            claim.annotations_mut().insert(key.into(), value.into());
            assert_eq!((new.changes_since(&claim), new.tags_changed_since(&claim)), (Vec::new(), None));
        }
    }

    fn specs() -> impl Strategy<Value = Value> {
        let text = || prop_oneof![Just(String::new()), "[a#]", Just("x".repeat(200))];
        let map = || prop::collection::btree_map("[ab.]", text(), 0..3);
        let rest = prop::option::weighted(0.3, (prop::option::of(text()), map()));
        (map(), rest).prop_map(|(tags, rest)| {
            let (user_data, kubelet) = rest.unwrap_or_default();
            json!({"tags": tags, "userData": user_data, "kubelet": kubelet})
        })
    }

    proptest! {
        #![proptest_config(fixture::seeded())]

        #[test]
        fn a_field_is_named_exactly_when_the_hash_differs(old in specs(), new in specs()) {
            let (claim, now) = (stamped(&stamp(old.clone())), stamp(new.clone()));
            prop_assert_eq!(now.is_on(&claim), now.changes_since(&claim).is_empty());

            let keys = ["a", "b", "."].into_iter().filter(|key| old["tags"][key] != new["tags"][key]);
            let keys = BTreeSet::from_iter(keys.map(str::to_owned));
            let only_tags = !keys.is_empty() && ["userData", "kubelet"].iter().all(|it| old[it] == new[it]);
            prop_assert_eq!(now.tags_changed_since(&claim), only_tags.then_some(keys));
        }
    }
}
