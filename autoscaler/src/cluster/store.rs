//! The objects of one kind. Both a watch and our own writes feed it and the newer version wins, so a
//! lagging watch cannot hide what was just written.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use kube::api::ObjectMeta;

/// How many deletions are remembered, so that a late reply to a write cannot bring an object back.
const TOMBSTONES: usize = 256;

pub struct Store<T> {
    entries: BTreeMap<String, Entry<T>>,
    group_of: fn(&T) -> Option<&str>,
    groups: HashMap<String, BTreeSet<String>>,
    gone: VecDeque<String>,
    /// Counts the lists that have begun.
    list: u64,
    listed: bool,
    listing: bool,
}

struct Entry<T> {
    uid: String,
    version: Option<u64>,
    list: u64,
    /// An object that cannot be read keeps its place, so that it is not taken for deleted.
    object: Result<Arc<T>, String>,
}

/// The versions on either side of a change. An unreadable one counts as absent.
pub struct Change<T> {
    pub key: String,
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T> Change<T> {
    pub fn versions(&self) -> impl Iterator<Item = &T> {
        self.old.as_deref().into_iter().chain(self.new.as_deref())
    }
}

pub fn key(meta: &ObjectMeta) -> String {
    let name = meta.name.as_deref().unwrap_or_default();
    meta.namespace.as_ref().map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

fn version(meta: &ObjectMeta) -> Option<u64> {
    meta.resource_version.as_deref()?.parse().ok()
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self::grouped_by(|_| None)
    }
}

impl<T> Store<T> {
    pub fn grouped_by(group_of: fn(&T) -> Option<&str>) -> Self {
        let (entries, groups, gone) = Default::default();
        Self { entries, group_of, groups, gone, list: 0, listed: false, listing: false }
    }

    pub fn get(&self, key: &str) -> Option<&Arc<T>> {
        self.entries.get(key)?.object.as_ref().ok()
    }

    pub fn uid(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|entry| entry.uid.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.entries.values().filter_map(|entry| entry.object.as_ref().ok())
    }

    /// Each object with its key, which is `name` or `namespace/name`.
    pub fn keyed(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.entries.iter().filter_map(|(key, entry)| Some((key.as_str(), entry.object.as_ref().ok()?)))
    }

    pub fn group<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        self.groups.get(group).into_iter().flatten().filter_map(|key| self.get(key))
    }

    /// Each object that cannot be read, and why.
    pub fn unreadable(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries
            .iter()
            .filter_map(|(key, entry)| Some((key.as_str(), entry.object.as_ref().err()?.as_str())))
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// While this holds, objects that were deleted during a disconnect are still there.
    pub fn is_listing(&self) -> bool {
        self.listing
    }

    pub fn begin_list(&mut self) {
        self.listing = true;
        self.list += 1;
    }

    /// Takes an object from the list in progress. It is newer than anything stored before the list
    /// began, even with a lower version, as after etcd was restored.
    pub fn put_listed(&mut self, meta: &ObjectMeta, object: Result<T, String>) -> Option<Change<T>> {
        if let Some(entry) = self.entries.get_mut(&key(meta)).filter(|entry| entry.list < self.list) {
            entry.version = None;
        }
        self.put(meta, object)
    }

    /// Counts an object towards the list in progress if this very version is stored, and returns whether it is.
    pub fn keep_listed(&mut self, meta: &ObjectMeta) -> bool {
        // One that could not be read is read again, since a new CRD changes what is served under the same version.
        let is_same = |entry: &&mut Entry<T>| {
            entry.object.is_ok()
                && Some(&entry.uid) == meta.uid.as_ref()
                && entry.version.is_some()
                && entry.version == version(meta)
        };
        self.entries.get_mut(&key(meta)).filter(is_same).map(|entry| entry.list = self.list).is_some()
    }

    /// Whether this version or a later one is stored.
    pub fn has_passed(&self, meta: &ObjectMeta) -> bool {
        let stored = self.entries.get(&key(meta)).and_then(|entry| entry.version);
        stored.zip(version(meta)).is_some_and(|(stored, new)| new <= stored)
    }

    /// Drops what the list did not have.
    pub fn end_list(&mut self) -> Vec<Change<T>> {
        (self.listed, self.listing) = (true, false);
        let missing: Vec<_> =
            self.entries.iter().filter(|(_, e)| e.list < self.list).map(|(k, _)| k.clone()).collect();
        missing.into_iter().map(|key| self.replace(key, None)).collect()
    }

    pub fn put(&mut self, meta: &ObjectMeta, object: Result<T, String>) -> Option<Change<T>> {
        let (key, uid, version) = (key(meta), meta.uid.clone().unwrap_or_default(), version(meta));
        if self.gone.contains(&uid) || self.has_passed(meta) {
            return None;
        }
        Some(self.replace(key, Some(Entry { uid, version, list: self.list, object: object.map(Arc::new) })))
    }

    /// Changes an object here alone, unless a newer version has come. The next one undoes that.
    pub fn amend(&mut self, meta: &ObjectMeta, object: T) {
        let (key, version) = (key(meta), version(meta));
        if let Some(entry) = self.entries.get(&key).filter(|entry| entry.version == version) {
            let entry =
                Entry { uid: entry.uid.clone(), version, list: entry.list, object: Ok(Arc::new(object)) };
            self.replace(key, Some(entry));
        }
    }

    pub fn remove(&mut self, meta: &ObjectMeta) -> Option<Change<T>> {
        let (key, uid) = (key(meta), meta.uid.clone().unwrap_or_default());
        let is_stored = self.uid(&key) == Some(&uid);
        self.gone.truncate(TOMBSTONES - 1);
        self.gone.push_front(uid);
        is_stored.then(|| self.replace(key, None))
    }

    fn replace(&mut self, key: String, entry: Option<Entry<T>>) -> Change<T> {
        let new = entry.as_ref().and_then(|entry| entry.object.clone().ok());
        let old = match entry {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(&key),
        };
        let old = old.and_then(|entry| entry.object.ok());
        if let Some(group) = old.as_deref().and_then(self.group_of)
            && self.groups.get_mut(group).is_some_and(|keys| keys.remove(&key) && keys.is_empty())
        {
            self.groups.remove(group);
        }
        if let Some(group) = new.as_deref().and_then(self.group_of) {
            self.groups.entry(group.to_owned()).or_default().insert(key.clone());
        }
        Change { key, old, new }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(name: &str, uid: &str, version: u64) -> ObjectMeta {
        let (name, uid, resource_version) = (Some(name.into()), Some(uid.into()), Some(version.to_string()));
        ObjectMeta { name, uid, resource_version, ..ObjectMeta::default() }
    }

    fn store() -> Store<&'static str> {
        Store::grouped_by(|text| Some(text))
    }

    fn content(store: &Store<&'static str>) -> Vec<&'static str> {
        store.iter().map(|text| **text).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let mut store = store();
        store.put(&meta("a", "1", 10), Ok("written"));
        assert!(store.put(&meta("a", "1", 9), Ok("watched")).is_none());
        assert_eq!(content(&store), ["written"]);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object_nor_a_late_deletion_remove_its_successor() {
        let mut store = store();
        store.remove(&meta("a", "1", 11));
        store.put(&meta("a", "1", 10), Ok("late"));
        assert!(content(&store).is_empty());
        store.put(&meta("a", "2", 12), Ok("successor"));
        store.remove(&meta("a", "1", 11));
        assert_eq!(content(&store), ["successor"]);
    }

    #[test]
    fn a_new_list_drops_what_it_lacks_but_not_what_was_written_meanwhile() {
        let mut store = store();
        store.put(&meta("deleted", "1", 50), Ok("deleted"));
        store.put(&meta("restored", "2", 51), Ok("before"));
        store.begin_list();
        store.put(&meta("written", "3", 8), Ok("written"));
        store.put_listed(&meta("restored", "2", 7), Ok("after"));
        assert_eq!(store.end_list().len(), 1);
        assert_eq!(content(&store), ["after", "written"]);
        assert_eq!((store.group("before").count(), store.group("after").count()), (0, 1));
    }

    #[test]
    fn a_new_list_keeps_an_object_unread_only_at_the_same_version() {
        let mut store = store();
        for name in ["same", "edited", "made again"] {
            store.put(&meta(name, "1", 5), Ok(name));
        }
        store.begin_list();
        let listed =
            [meta("same", "1", 5), meta("edited", "1", 4), meta("made again", "2", 5), meta("new", "3", 5)];
        assert_eq!(listed.map(|meta| store.keep_listed(&meta)), [true, false, false, false]);
        store.end_list();
        assert_eq!(content(&store), ["same"]);
    }

    #[test]
    fn an_unreadable_object_still_exists() {
        let mut store = store();
        store.put(&meta("a", "1", 1), Err("unknown variant".into()));
        assert_eq!((store.get("a"), store.uid("a")), (None, Some("1")));
        assert_eq!(store.unreadable().collect::<Vec<_>>(), [("a", "unknown variant")]);
    }
}
