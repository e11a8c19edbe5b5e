//! What the reconciler makes of an object, for the commands that explain it. Nothing here acts.

use std::cell::RefCell;
use std::collections::BTreeSet;

use keelson_api::condition::Condition;
use kube::api::DynamicObject;

use super::brakes::{self, Pause};
use super::object::{Annotations, Object};
pub use super::tags::is_reserved as is_reserved_tag;
use super::{Settings, spec};
use crate::accounts::Namespace;
use crate::directory::{Directory, Entry, Needs, ObjectKey};
use crate::kind::Kind;
use crate::problem::Problem;

#[derive(Clone, Copy)]
pub struct View<'a>(Object<'a>);

impl<'a> View<'a> {
    pub fn new(kind: &'static Kind, raw: &'a DynamicObject) -> Self {
        Self(Object { kind, raw })
    }

    pub fn kind(self) -> &'static Kind {
        self.0.kind
    }

    pub fn raw(self) -> &'a DynamicObject {
        self.0.raw
    }

    pub fn key(self) -> ObjectKey {
        self.0.key()
    }

    /// Its ID, readiness and ownership, as other objects see them.
    pub fn entry(self) -> Entry {
        self.0.entry()
    }

    pub fn conditions(self) -> Vec<Condition> {
        self.0.conditions()
    }

    pub fn targets(self) -> Vec<ObjectKey> {
        spec::targets(self.0)
    }

    /// How far along each target must be for the next pass, or why the spec cannot be read.
    pub fn needs(self) -> Result<Vec<(ObjectKey, Needs)>, Problem> {
        let asked = RefCell::new(Vec::new());
        spec::desired(self.0, |target, _, needs| {
            asked.borrow_mut().push((target.clone(), needs));
            Ok(String::new())
        })?;
        Ok(asked.into_inner())
    }

    /// Whether a reference to it resolves.
    pub fn meets(self, needs: Needs) -> bool {
        self.entry().usable_id(&self.key(), needs).is_ok()
    }

    /// Each namespace is a name and its annotations: the object's own, then the controller's.
    pub fn pause(self, namespaces: [(&str, Annotations); 2]) -> Option<String> {
        let [own, system] = namespaces.map(|(name, annotations)| Namespace {
            name: name.to_owned(),
            annotations,
            ..Namespace::default()
        });
        Pause::of(brakes::is_paused(self.0), &own, &system).map(|pause| pause.message())
    }

    pub fn protection(self) -> Option<Problem> {
        brakes::refuse_protected(self.0).err()
    }

    /// Whether deleting it leaves its resource in place, by its own and its namespace's annotations.
    pub fn is_retained(self, namespace: &Annotations, default: super::DeletionPolicy) -> bool {
        self.0.is_read_only() == Ok(true)
            || self.0.deletion_policy(namespace, default) == super::DeletionPolicy::Retain
    }

    /// Enters it and the references that the settings allow, as its kind's watch does. One that is not allowed
    /// must not hold up its target's deletion.
    pub fn enter_under(self, settings: &Settings, directory: &Directory) {
        let (key, namespace) = (self.key(), self.0.namespace());
        let may_cross = settings.border(namespace).is_none();
        let allowed = |target: &ObjectKey| may_cross || target.namespace == namespace;
        directory.set_references(&key, self.targets().into_iter().filter(allowed));
        directory.publish(&key, Entry { is_tenant: settings.tenancy.is_tenant(namespace), ..self.entry() });
    }

    /// Enters it with all its references, for a kind whose settings are not known.
    pub fn enter(self, directory: &Directory) {
        directory.publish(&self.key(), self.entry());
        directory.set_references(&self.key(), self.targets());
    }

    /// The referrers that its deletion waits for. Those that in turn wait for it are not among them.
    pub fn holders(self, directory: &Directory) -> BTreeSet<ObjectKey> {
        &directory.referrers(&self.key()) - &directory.leaving_targets(&self.key())
    }
}
