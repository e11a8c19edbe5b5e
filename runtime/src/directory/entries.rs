//! The entry of each object, found by its key or by what it mentions. A search of all entries for each
//! object would make a list or a resync quadratic.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::{Entry, Listed, ObjectKey};

#[derive(Default)]
pub struct Entries {
    by_key: HashMap<Arc<ObjectKey>, Box<Entry>>,
    /// Hashes in place of the texts keep it small. No row has `None`, which is where a range starts.
    mentions: BTreeSet<(u64, Option<Arc<ObjectKey>>)>,
}

impl Entries {
    pub fn get(&self, key: &ObjectKey) -> Option<&Entry> {
        self.by_key.get(key).map(|entry| &**entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.by_key.iter().map(|(key, entry)| (&**key, &**entry))
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.iter().map(|(key, _)| key)
    }

    /// Returns the entry that it replaces.
    pub fn insert(&mut self, key: &ObjectKey, entry: Entry) -> Option<Entry> {
        let (old, key) = (self.remove(key), Arc::new(key.clone()));
        let rows = self.hashes(&entry).into_iter().map(|hash| (hash, Some(key.clone())));
        self.mentions.extend(rows);
        self.by_key.insert(key, Box::new(entry));
        old
    }

    pub fn remove(&mut self, key: &ObjectKey) -> Option<Entry> {
        let (key, entry) = self.by_key.remove_entry(key)?;
        for hash in self.hashes(&entry) {
            self.mentions.remove(&(hash, Some(key.clone())));
        }
        Some(*entry)
    }

    /// At least those that have this as their UID or their resource's ID, or that list it.
    pub fn mentioning(&self, id: &str) -> impl Iterator<Item = (&ObjectKey, &Entry)> + use<'_> {
        self.under(self.hash(id))
    }

    /// At least those that list this object.
    pub fn listing(&self, object: &ObjectKey) -> impl Iterator<Item = (&ObjectKey, &Entry)> + use<'_> {
        self.under(self.hash(object))
    }

    fn under(&self, hash: u64) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        let rows = self.mentions.range((hash, None)..).take_while(move |(found, _)| *found == hash);
        rows.filter_map(|(_, key)| key.as_deref()).filter_map(|key| Some((key, self.get(key)?)))
    }

    fn hashes(&self, entry: &Entry) -> Vec<u64> {
        let own = entry.id.iter().chain(&entry.held).chain([&entry.uid]).map(|id| self.hash(id));
        let listed = entry.lists.iter().map(|listed| match listed {
            Listed::Id(id) => self.hash(id),
            Listed::Object(key) => self.hash(key),
        });
        own.chain(listed).collect()
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.by_key.hasher().hash_one(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::KindName;

    #[test]
    fn a_search_finds_what_a_look_at_every_entry_finds() {
        let (mut entries, mut dice) = (Entries::default(), fastrand::Rng::with_seed(1));
        let key =
            |number: u8| ObjectKey::new(KindName { group: "test", kind: "VPC" }, "a", &number.to_string());
        for _ in 0..2000 {
            let [own, listed, id, held, uid, item, wanted] = std::array::from_fn(|_| dice.u8(..8));
            let lists = vec![Listed::Id(item.to_string()), Listed::Object(key(listed))];
            let (id, held, uid) = (Some(id.to_string()), Some(held.to_string()), uid.to_string());
            match dice.u8(..4) {
                0 => entries.remove(&key(own)),
                _ => entries.insert(&key(own), Entry { id, held, uid, lists, ..Entry::default() }),
            };
            let (object, text) = (key(wanted), wanted.to_string());
            let mentions = |(_, it): &(_, &Entry)| {
                [it.id.as_ref(), it.held.as_ref(), Some(&it.uid)].contains(&Some(&text))
                    || it.lists.contains(&Listed::Id(text.clone()))
            };
            let lists = |(_, it): &(_, &Entry)| it.lists.contains(&Listed::Object(object.clone()));
            assert_eq!(keys(entries.mentioning(&text)), keys(entries.iter().filter(mentions)));
            assert_eq!(keys(entries.listing(&object)), keys(entries.iter().filter(lists)));
        }
        (0..8).for_each(|number| drop(entries.remove(&key(number))));
        assert!(entries.mentions.is_empty());
    }

    fn keys<'a>(found: impl Iterator<Item = (&'a ObjectKey, &'a Entry)>) -> BTreeSet<&'a ObjectKey> {
        found.map(|(key, _)| key).collect()
    }
}
