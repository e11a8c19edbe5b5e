//! The objects of one kind as compressed text, each with what is remembered of it. A new list changes them in place, so
//! there is never a second copy.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use tokio::sync::oneshot;

use super::memory::Memory;
use crate::watch::Text;

/// `namespace/name`.
pub type Key = Arc<str>;

pub fn key(namespace: &str, name: &str) -> Key {
    format!("{namespace}/{name}").into()
}

pub fn key_of(object: &Text) -> Key {
    key(object.meta().namespace.as_deref().unwrap_or_default(), &object.name_any())
}

#[derive(Default)]
pub struct Cache {
    objects: HashMap<Key, Cached>,
    /// Counts the lists that have begun.
    list: u32,
}

pub struct Cached {
    pub packed: Packed,
    pub uid: Box<str>,
    /// A pass takes it out while it runs.
    pub memory: Option<Box<Memory>>,
    /// Someone has changed it since its last pass began.
    pub is_edited: bool,
    /// Dropped with this version, which tells a pass that waits for a turn.
    pub on_change: Option<oneshot::Sender<()>>,
    version: Option<Box<str>>,
    list: u32,
}

/// It is read only a few times in each resync period, and is under half the size of the text.
#[derive(Clone)]
pub struct Packed(Arc<[u8]>);

impl Packed {
    fn of(object: &Text) -> Self {
        let mut bytes = Vec::new();
        // Reading from memory cannot fail.
        let _ = DeflateEncoder::new(object.json().as_bytes(), Compression::new(2)).read_to_end(&mut bytes);
        Self(bytes.into())
    }

    pub fn unpack(&self) -> Option<DynamicObject> {
        let mut json = String::new();
        DeflateDecoder::new(&*self.0).read_to_string(&mut json).ok()?;
        serde_json::from_str(&json).ok()
    }
}

impl Cache {
    pub fn get(&mut self, key: &str) -> Option<&mut Cached> {
        self.objects.get_mut(key)
    }

    /// The stored copy of a key, for others to share.
    pub fn known(&self, key: &str) -> Option<Key> {
        self.objects.get_key_value(key).map(|(key, _)| key.clone())
    }

    /// Returns what it replaces. An object made again under the same name is another object, and has no memory.
    pub fn put(&mut self, object: &Text) -> Option<Packed> {
        let (key, uid) = (key_of(object), object.uid().unwrap_or_default().into());
        let old = self.objects.get_mut(&key);
        let replaced = old.as_ref().map(|old| old.packed.clone());
        let is_edited = old.as_ref().is_some_and(|old| old.is_edited);
        let memory = old.filter(|old| old.uid == uid).and_then(|old| old.memory.take());
        let version = object.resource_version().map(Box::from);
        self.objects.insert(
            key,
            Cached {
                packed: Packed::of(object),
                uid,
                memory,
                is_edited,
                on_change: None,
                version,
                list: self.list,
            },
        );
        replaced
    }

    pub fn remove(&mut self, object: &Text) {
        self.objects.remove(&key_of(object));
    }

    pub fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// Counts an object towards the list in progress if this very version is stored, and returns whether it is.
    pub fn keep_listed(&mut self, object: &Text) -> bool {
        let (uid, version) = (object.meta().uid.as_deref(), object.meta().resource_version.as_deref());
        let is_same = |old: &&mut Cached| {
            Some(&*old.uid) == uid && version.is_some() && old.version.as_deref() == version
        };
        self.objects.get_mut(&key_of(object)).filter(is_same).map(|old| old.list = self.list).is_some()
    }

    /// Drops what the list did not have.
    pub fn end_list(&mut self) {
        self.objects.retain(|_, object| object.list == self.list);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(name: &str, uid: &str, version: &str) -> Text {
        let metadata = json!({"namespace": "n", "name": name, "uid": uid, "resourceVersion": version});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_new_list_drops_what_it_lacks_and_memory_stays_with_the_uid() {
        let (mut cache, names) = (Cache::default(), ["same", "edited", "made again", "deleted"]);
        for name in names {
            assert!(cache.put(&object(name, "1", "5")).is_none());
            cache.get(&key("n", name)).unwrap().memory = Some(Box::default());
        }
        cache.begin_list();
        assert!(cache.keep_listed(&object("same", "1", "5")));
        for changed in [object("edited", "1", "4"), object("made again", "2", "5")] {
            assert!(!cache.keep_listed(&changed) && cache.put(&changed).is_some());
        }
        cache.end_list();
        assert_eq!(cache.get("n/edited").unwrap().packed.unpack().unwrap().resource_version().unwrap(), "4");
        let remembered = names.map(|name| cache.get(&key("n", name)).map(|it| it.memory.is_some()));
        assert_eq!(remembered, [Some(true), Some(true), Some(false), None]);
    }
}
