//! The objects of one kind, as the Kubernetes front holds them: each is made when it is asked for.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use serde_json::{Value, json};

use super::copies::Copies;
use crate::cluster::text;

/// Gives an object's JSON.
pub type Source = Arc<dyn Fn() -> String + Send + Sync>;

#[derive(Default)]
pub struct Store {
    /// By `namespace/name`, each with whether a list has had it since the watches last expired.
    objects: BTreeMap<String, (Source, bool)>,
    listed: usize,
    /// A client has taken in a whole list, and gone on to watch.
    is_followed: bool,
    /// Watch events, each with its resource version.
    changes: Vec<(u64, String)>,
}

pub struct Page {
    pub items: Vec<Source>,
    /// The key of the last item, if more follow.
    pub next: Option<String>,
}

impl Store {
    /// The copies of those objects that are of the seed, and the others as they are.
    pub fn of(objects: &[Value], copies: &Copies) -> Self {
        let mut store = Self::default();
        for object in objects {
            let key = copies
                .template(&key(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"])));
            let template = Arc::new(copies.template(&object.to_string()));
            for number in 0..copies.count_of(&key) {
                let template = template.clone();
                store.insert(key.copy(number), Arc::new(move || template.copy(number)));
            }
        }
        store
    }

    pub fn insert(&mut self, key: String, source: Source) {
        self.objects.insert(key, (source, false));
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// Of the JSON of one object in a hundred.
    pub fn mean_bytes(&self) -> f64 {
        let sample = self.objects.values().step_by(100);
        sample.clone().map(|(source, _)| source().len()).sum::<usize>() as f64 / sample.len() as f64
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.objects.get(key).map(|(source, _)| source())
    }

    pub fn page(&mut self, after: &str, limit: usize, wanted: impl Fn(&str) -> bool) -> Page {
        let rest = self.objects.range_mut::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let (mut rest, mut items, mut last) = (rest.filter(|(key, _)| wanted(key)), Vec::new(), None);
        for (key, (source, is_listed)) in rest.by_ref().take(limit) {
            self.listed += usize::from(!std::mem::replace(is_listed, true));
            items.push(source.clone());
            last = Some(key);
        }
        Page { items, next: rest.next().and(last.cloned()) }
    }

    /// Replaces an object, and tells the watches.
    pub fn write(&mut self, key: &str, mut object: Value, version: u64) -> String {
        object["metadata"]["resourceVersion"] = version.to_string().into();
        self.changes.push((version, format!("{}\n", json!({"type": "MODIFIED", "object": object}))));
        let written = object.to_string();
        if let Some((source, _)) = self.objects.get_mut(key) {
            let written = written.clone();
            *source = Arc::new(move || written.clone());
        }
        written
    }

    /// The watch events after `version`.
    pub fn follow(&mut self, version: u64) -> String {
        self.is_followed = self.listed == self.objects.len();
        let seen = self.changes.partition_point(|(at, _)| *at <= version);
        self.changes[seen..].iter().map(|(_, event)| event.as_str()).collect()
    }

    pub fn expire(&mut self) {
        self.objects.values_mut().for_each(|(_, is_listed)| *is_listed = false);
        (self.listed, self.is_followed) = (0, false);
        self.changes.clear();
    }

    /// What keeps it from being listed whole and then watched.
    pub fn lack(&self) -> Option<String> {
        (!self.is_followed)
            .then(|| format!("{} of {} are listed, and not watched", self.listed, self.count()))
    }
}

pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store() -> Store {
        let objects = ["team", "other"].map(|name| json!({"metadata": {"name": name}}));
        Store::of(&objects, &Copies::new(3, ["team".to_owned()].into()))
    }

    #[test]
    fn a_list_counts_only_when_every_page_was_taken_and_a_watch_followed() {
        let mut store = store();
        for _ in 0..2 {
            let first = store.page("", 2, |_| true);
            store.follow(0);
            assert!(store.lack().is_some());
            let last = store.page(&first.next.unwrap(), 2, |_| true);
            assert_eq!((last.items[1](), last.next), (r#"{"metadata":{"name":"team-2"}}"#.to_owned(), None));
            assert!(store.lack().is_some());
            store.follow(0);
            assert_eq!(store.lack(), None);
            store.expire();
        }
    }

    #[test]
    fn a_write_reaches_later_reads_and_the_watches_that_are_behind_it() {
        let mut store = store();
        store.write("/team-1", json!({"status": "new"}), 7);
        assert!(
            store.get("/team-1").unwrap().contains("new") && !store.get("/team-0").unwrap().contains("new")
        );
        assert!(store.follow(6).contains("MODIFIED") && store.follow(7).is_empty());
    }
}
