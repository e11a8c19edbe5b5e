//! One watch over several namespaces, for a controller that has rights in those alone.

use std::collections::{BTreeMap, BTreeSet};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client, ResourceExt};

use super::{Config, Event, Text, events};
use crate::kubernetes::KubernetesError;

/// At the start, every kind has a page in memory at once.
const PAGE: u32 = 100;

/// Like [`texts_in`], with each object parsed.
pub fn events_in(
    namespaces: &BTreeSet<String>,
    client: &Client,
    resource: &ApiResource,
) -> BoxStream<'static, Result<Event<DynamicObject>, KubernetesError>> {
    let parsed = texts_in(namespaces, client, resource).map_ok(|event| match event {
        Event::Init => Event::Init,
        Event::InitApply(text) => Event::InitApply(text.to_object()),
        Event::InitDone => Event::InitDone,
        Event::Apply(text) => Event::Apply(text.to_object()),
        Event::Delete(text) => Event::Delete(text.to_object()),
    });
    parsed.boxed()
}

/// Like [`events`], for these namespaces, or for all if there is none. A namespace that it may not read counts as
/// empty, and that is an error only if it may read none. Objects come without their managed fields.
pub fn texts_in(
    namespaces: &BTreeSet<String>,
    client: &Client,
    resource: &ApiResource,
) -> BoxStream<'static, Result<Event<Text>, KubernetesError>> {
    let what = format!("{}.{}", resource.plural, resource.group);
    let events = |what: &str, api| {
        events(what, api, Config::default().page_size(PAGE)).map_ok(|it| it.modify(Text::drop_managed_fields))
    };
    if namespaces.is_empty() {
        return events(&what, Api::all_with(client.clone(), resource)).boxed();
    }
    let watches = namespaces.iter().cloned().map(|namespace| {
        let api = Api::namespaced_with(client.clone(), &namespace, resource);
        let events = events(&format!("{what} in {namespace}"), api);
        events.map(move |event| (namespace.clone(), event)).boxed()
    });
    let mut merger = Merger { unlisted: namespaces.clone(), ..Merger::default() };
    let (mut forbidden, all) = (BTreeSet::new(), namespaces.len());
    let merged = stream::select_all(watches).flat_map(move |(namespace, event)| {
        let events = match event {
            Ok(event) => {
                if matches!(event, Event::InitDone) {
                    forbidden.remove(&namespace);
                }
                vec![event]
            }
            Err(error)
                if error.is_forbidden()
                    && forbidden.iter().filter(|it| **it != namespace).count() + 1 < all =>
            {
                if forbidden.insert(namespace.clone()) {
                    tracing::error!("{error}. The other namespaces go on");
                }
                vec![Event::Init, Event::InitDone]
            }
            Err(error) => return stream::iter(vec![Err(error)]),
        };
        stream::iter(
            events.into_iter().flat_map(|event| merger.take(&namespace, event)).map(Ok).collect::<Vec<_>>(),
        )
    });
    merged.boxed()
}

/// A namespace and a name.
type Key = (String, String);

/// The first lists of all namespaces become one list. A later list of one becomes changes, so that the objects of
/// the others are not taken for gone.
#[derive(Default)]
struct Merger {
    /// The namespaces whose first list is not complete.
    unlisted: BTreeSet<String>,
    /// The objects, until there is no such namespace.
    first_list: BTreeMap<Key, Text>,
    uids: BTreeMap<Key, Option<String>>,
    /// What the lists in progress have not shown yet.
    unseen: BTreeSet<Key>,
}

impl Merger {
    fn take(&mut self, namespace: &str, event: Event<Text>) -> Vec<Event<Text>> {
        let was_listed = self.unlisted.is_empty();
        let changes = self.changes(namespace, event);
        if was_listed {
            return changes;
        }
        for change in changes {
            match change {
                Event::Apply(object) => {
                    self.first_list.insert((namespace.to_owned(), object.name_any()), object)
                }
                Event::Delete(object) => self.first_list.remove(&(namespace.to_owned(), object.name_any())),
                _ => None,
            };
        }
        if !self.unlisted.is_empty() {
            return Vec::new();
        }
        let objects = std::mem::take(&mut self.first_list).into_values().map(Event::InitApply);
        [Event::Init].into_iter().chain(objects).chain([Event::InitDone]).collect()
    }

    fn changes(&mut self, namespace: &str, event: Event<Text>) -> Vec<Event<Text>> {
        let key = |object: &Text| (namespace.to_owned(), object.name_any());
        match event {
            Event::Init => {
                self.unseen.extend(self.uids.keys().filter(|key| key.0 == namespace).cloned());
                Vec::new()
            }
            Event::InitApply(object) | Event::Apply(object) => {
                self.unseen.remove(&key(&object));
                self.uids.insert(key(&object), object.uid());
                vec![Event::Apply(object)]
            }
            Event::Delete(object) => {
                self.uids.remove(&key(&object));
                vec![Event::Delete(object)]
            }
            Event::InitDone => {
                self.unlisted.remove(namespace);
                let gone = self.unseen.extract_if(.., |key| key.0 == namespace).map(|key| {
                    let uid = self.uids.remove(&key).flatten();
                    let metadata = ObjectMeta {
                        namespace: Some(key.0),
                        name: Some(key.1),
                        uid,
                        ..ObjectMeta::default()
                    };
                    Event::Delete(Text::named(metadata))
                });
                gone.collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn there_is_one_first_list_and_a_later_list_of_one_namespace_drops_only_its_own_objects() {
        let mut merger = Merger { unlisted: ["a".into(), "b".into()].into(), ..Merger::default() };
        let object =
            |name: &str| serde_json::from_value(json!({"metadata": {"name": name, "uid": name}})).unwrap();
        let mut feed = |namespace: &str, events: Vec<Event<Text>>| {
            let merged = events.into_iter().flat_map(|event| merger.take(namespace, event));
            let words = merged.map(|event| match event {
                Event::Init => "(".to_owned(),
                Event::InitApply(it) => it.name_any(),
                Event::InitDone => ")".to_owned(),
                Event::Apply(it) => format!("+{}", it.name_any()),
                Event::Delete(it) => format!("-{}", it.uid().unwrap()),
            });
            words.collect::<Vec<_>>().join(" ")
        };
        let list = |names: &[&str]| {
            let objects = names.iter().map(|name| Event::InitApply(object(name)));
            [Event::Init].into_iter().chain(objects).chain([Event::InitDone]).collect()
        };
        assert_eq!(feed("a", list(&["a1", "a2", "a3"])), "");
        assert_eq!(feed("a", vec![Event::Delete(object("a3"))]), "");
        assert_eq!(feed("b", list(&["b1"])), "( a1 a2 b1 )");
        assert_eq!(feed("a", vec![Event::Init, Event::InitApply(object("a1"))]), "+a1");
        assert_eq!(feed("a", list(&["a2"])), "+a2 -a1");
        assert_eq!(feed("b", vec![Event::Delete(object("b1"))]), "-b1");
    }
}
