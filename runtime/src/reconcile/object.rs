//! What an object says apart from its spec. Objects are held as JSON, so one that is malformed never
//! keeps the others from being listed.

use std::collections::BTreeMap;

use keelson_api::condition::{self, Condition, READY, Status};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

use super::report::AWAITING;
use super::{DeletionPolicy, adoption, brakes, spec};
use crate::directory::{Entry, ObjectKey};
use crate::kind::Kind;
use crate::problem::{Problem, Reason};

/// The annotations that ACK defines, and keelson's that go with them.
pub mod annotation {
    pub const ADOPTED: &str = "services.k8s.aws/adopted";
    pub const ADOPTION_FIELDS: &str = "services.k8s.aws/adoption-fields";
    pub const ADOPTION_POLICY: &str = "services.k8s.aws/adoption-policy";
    pub const DELETION_POLICY: &str = "services.k8s.aws/deletion-policy";
    pub const IGNORE_FIELDS: &str = "keelson.dev/ignore-fields";
    pub const IGNORE_TAGS: &str = "keelson.dev/ignore-tags";
    pub const ONLY_ID: &str = "keelson.dev/only-id";
    pub const READ_ONLY: &str = "services.k8s.aws/read-only";
    pub const REGION: &str = "services.k8s.aws/region";

    pub const NAMESPACE_ACCOUNT: &str = "services.k8s.aws/owner-account-id";
    pub const NAMESPACE_ENDPOINT: &str = "services.k8s.aws/endpoint-url";
    pub const NAMESPACE_REGION: &str = "services.k8s.aws/default-region";
    pub const NAMESPACE_TEAM: &str = "services.k8s.aws/team-id";
}

pub type Annotations = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub kind: &'static Kind,
    pub raw: &'a DynamicObject,
}

impl<'a> Object<'a> {
    pub fn api(self, client: &Client) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), self.namespace(), &self.kind.api_resource())
    }

    pub fn key(self) -> ObjectKey {
        ObjectKey::new(self.kind.name, self.namespace(), self.name())
    }

    pub fn namespace(self) -> &'a str {
        self.raw.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(self) -> &'a str {
        self.raw.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(self) -> &'a str {
        self.raw.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(self) -> Option<i64> {
        self.raw.metadata.generation
    }

    pub fn spec(self) -> &'a Value {
        &self.raw.data["spec"]
    }

    pub fn status(self) -> &'a Value {
        &self.raw.data["status"]
    }

    pub fn id(self) -> Option<&'a str> {
        let inherited = || self.kind.naming.as_ref()?.id_in(self.arn()?);
        self.status()[self.kind.id_field].as_str().or_else(inherited).filter(|id| !id.is_empty())
    }

    fn arn(self) -> Option<&'a str> {
        self.status()["ackResourceMetadata"]["arn"].as_str()
    }

    /// The ID of a resource that is its own, and not merely shown.
    pub fn owned_id(self) -> Option<&'a str> {
        self.id().filter(|_| self.has_finalizer())
    }

    pub fn annotation(self, name: &str) -> Option<&'a str> {
        self.raw.metadata.annotations.as_ref()?.get(name).map(String::as_str)
    }

    pub fn is_deleting(self) -> bool {
        self.raw.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(self) -> bool {
        self.raw.finalizers().contains(&self.kind.finalizer())
    }

    pub fn conditions(self) -> Vec<Condition> {
        let listed = self.status()["conditions"].as_array().into_iter().flatten();
        listed.filter_map(|condition| Condition::deserialize(condition).ok()).collect()
    }

    /// Why the present generation is not ready, if it is not.
    pub fn not_ready(self) -> Option<String> {
        let conditions = self.conditions();
        // An object that ACK manages names no generation, and under older releases has no Ready either.
        let ready =
            condition::find(&conditions, READY).or_else(|| condition::find(&conditions, condition::SYNCED));
        match ready.filter(|ready| {
            ready.observed_generation.is_none() || ready.observed_generation == self.generation()
        }) {
            Some(ready) if ready.status == Status::True => None,
            Some(ready) => Some(ready.message.clone()),
            None => Some("its latest spec has not been applied yet".to_owned()),
        }
    }

    /// Unlike [`Self::not_ready`], it does not trust a condition without a generation, as ACK and its CRDs leave them.
    pub fn is_surely_ready(self) -> bool {
        let conditions = self.conditions();
        condition::find(&conditions, READY).is_some_and(|ready| {
            ready.status == Status::True && ready.observed_generation == self.generation()
        })
    }

    pub fn entry(self) -> Entry {
        // A route that works must not be moved to a gateway that has failed either.
        let working =
            [Reason::Creating, Reason::Pending, Reason::Updating, Reason::ResourceFailed].map(Reason::as_str);
        let conditions = self.conditions();
        let is_busy =
            condition::find(&conditions, READY).is_some_and(|ready| working.contains(&ready.reason.as_str()));
        let awaited = condition::find(&conditions, AWAITING).map(|awaiting| awaiting.message.clone());
        let home =
            ["ownerAccountID", "region"].map(|name| self.status()["ackResourceMetadata"][name].as_str());
        let asks = !self.is_deleting() && self.is_read_only() == Ok(false);
        // Those that were written with its manifest mean the resource that it names, not the one that it has.
        let mistaken = self.owned_id().and_then(|own| adoption::refuse_all_but_named(self, own).err());
        let mistaken = mistaken.map(|problem| problem.message);
        Entry {
            uid: self.uid().to_owned(),
            created: self.raw.metadata.creation_timestamp.as_ref().map(|time| time.0),
            owns: self.has_finalizer(),
            id: self.id().map(str::to_owned),
            held: if self.kind.naming.is_some() { self.arn() } else { self.id() }.map(str::to_owned),
            home: home[0].zip(home[1]).map(|(account, region)| (account.to_owned(), region.to_owned())),
            not_ready: self.not_ready().or(mistaken.clone()),
            unsteady: self.not_ready().filter(|_| is_busy).or(awaited).or(mistaken),
            deleting: self.is_deleting(),
            paused: brakes::is_paused(self),
            is_tenant: false,
            lists: if asks { spec::exclusive_items(self) } else { Vec::new() },
        }
    }

    pub fn is_read_only(self) -> Result<bool, Problem> {
        self.flag(annotation::READ_ONLY)
    }

    /// A value that is neither true nor false is refused: a typo must not make a resource writable.
    pub(super) fn flag(self, name: &str) -> Result<bool, Problem> {
        match self.annotation(name).map(str::to_ascii_lowercase).as_deref() {
            Some("true") => Ok(true),
            None | Some("false") => Ok(false),
            Some(_) => Err(Problem::new(Reason::InvalidSpec, "must be true or false").at(name)),
        }
    }

    pub fn is_adopted(self) -> bool {
        self.annotation(annotation::ADOPTED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The resource that a read-only object shows.
    pub fn shown_id(self) -> Result<String, Problem> {
        let field = self.kind.id_field;
        let named = self.annotation(annotation::ADOPTION_FIELDS).map(|fields| {
            serde_json::from_str::<Annotations>(fields).ok().and_then(|mut fields| fields.remove(field))
        });
        named.unwrap_or_else(|| self.id().map(str::to_owned)).filter(|id| !id.is_empty()).ok_or_else(|| {
            let why = format!(r#"a read-only object must name its resource here, as {{"{field}": "..."}}"#);
            Problem::new(Reason::InvalidSpec, why).at(annotation::ADOPTION_FIELDS)
        })
    }

    /// As in ACK, any value but `delete` retains, so that a typo loses nothing.
    pub fn deletion_policy(self, namespace: &Annotations, default: DeletionPolicy) -> DeletionPolicy {
        let of_namespace =
            || namespace.get(&format!("{}/deletion-policy", self.kind.name.group)).map(String::as_str);
        let named = self.annotation(annotation::DELETION_POLICY).or_else(of_namespace);
        named.map_or(default, |policy| policy.parse().unwrap_or(DeletionPolicy::Retain))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{WIDGET, object};

    fn annotations(pairs: &[(&str, &str)]) -> Annotations {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn the_object_outranks_its_namespace_and_a_typo_retains() {
        let policy = |own: Value, namespace: &[(&str, &str)]| {
            let raw = object(json!({"metadata": {"annotations": own}}));
            Object { kind: &WIDGET, raw: &raw }
                .deletion_policy(&annotations(namespace), DeletionPolicy::Delete)
        };
        let retain = [("test.keelson.dev/deletion-policy", "retain")];
        assert_eq!(policy(json!({}), &[]), DeletionPolicy::Delete);
        assert_eq!(policy(json!({}), &retain), DeletionPolicy::Retain);
        assert_eq!(policy(json!({annotation::DELETION_POLICY: "delete"}), &retain), DeletionPolicy::Delete);
        assert_eq!(policy(json!({annotation::DELETION_POLICY: "Retian"}), &[]), DeletionPolicy::Retain);
    }
}
