//! Puts what watches and writes have shown into the cache.

use keelson_runtime::watch::{Event, Text};
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};

use super::Watched;
use super::store::{Change, Store};
use crate::shared::Shared;

type Put<T> = fn(&mut Store<T>, &ObjectMeta, Result<T, String>) -> Option<Change<T>>;

impl Shared {
    /// Takes the API server's reply to a write into the cache.
    pub(super) fn remember<K: Watched>(&self, object: K) {
        // Taking the last finalizer off a deleted object removes it, unless it is a pod in its grace period.
        let meta = object.meta();
        let is_gone = meta.deletion_timestamp.is_some()
            && meta.finalizers.as_ref().is_none_or(Vec::is_empty)
            && meta.deletion_grace_period_seconds.is_none_or(|seconds| seconds == 0);
        if is_gone { self.forget::<K>(meta) } else { self.put(&identity(meta), Ok(object), Store::put) }
    }

    /// Puts an object in the cache that the cluster does not have, or not like this.
    pub fn suppose<K: Watched>(&self, mut object: K) {
        object.meta_mut().resource_version = None;
        self.put(&identity(object.meta()), Ok(object), Store::put);
    }

    pub(super) fn forget<K: Watched>(&self, meta: &ObjectMeta) {
        let cluster = &mut *self.cluster();
        if let Some(change) = K::store(cluster).remove(meta) {
            K::changed(&change, cluster, self);
        }
    }

    /// A version that the cache has already is not parsed. That is most of a new list, and each echo of a write.
    pub(super) fn apply<K: Watched>(&self, event: Event<Text>) {
        match event {
            Event::Init => K::store(&mut self.cluster()).begin_list(),
            Event::InitApply(text) if K::store(&mut self.cluster()).keep_listed(text.meta()) => {}
            Event::InitApply(text) => self.read::<K>(text, Store::put_listed),
            Event::Apply(text) if K::store(&mut self.cluster()).has_passed(text.meta()) => {}
            Event::Apply(text) => self.read::<K>(text, Store::put),
            Event::Delete(text) => self.forget::<K>(text.meta()),
            Event::InitDone => {
                let cluster = &mut *self.cluster();
                K::store(cluster).end_list().iter().for_each(|change| K::changed(change, cluster, self));
                self.wake.listed.notify_one();
            }
        }
    }

    pub(super) fn read<K: Watched>(&self, mut text: Text, put: Put<K::Kept>) {
        if !K::reads(text.managed_fields()) {
            text.drop_managed_fields();
        }
        let object = text.parse::<K>();
        if let Err(why) = &object {
            let message =
                format!("the {} {} cannot be read: {why}", K::kind(&()), super::store::key(text.meta()));
            tracing::warn!("{message}");
            self.warn(&text.object_ref(&ApiResource::erase::<K>(&())), "Unreadable", &message);
        }
        self.put(text.meta(), object, put);
    }

    fn put<K: Watched>(&self, meta: &ObjectMeta, object: Result<K, String>, put: Put<K::Kept>) {
        let cluster = &mut *self.cluster();
        let kept = object.map(|object| object.keep(cluster));
        if let Some(change) = put(K::store(cluster), meta, kept) {
            K::changed(&change, cluster, self);
        }
    }
}

fn identity(ObjectMeta { name, namespace, uid, resource_version, .. }: &ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        name: name.clone(),
        namespace: namespace.clone(),
        uid: uid.clone(),
        resource_version: resource_version.clone(),
        ..ObjectMeta::default()
    }
}
