//! Objects that want the same thing: one resource, or one item that only one resource can have.

use super::{Content, Directory, Entry, Listed, ObjectKey, UnitState};
use crate::util::lock;

impl Directory {
    /// The object with the better claim to a resource that `object` also has in its status, for when no tag
    /// decides. One that stays comes before one that is being deleted, and then the older.
    pub(crate) fn earlier_owner(&self, object: &ObjectKey, id: &str) -> Option<ObjectKey> {
        let content = lock(&self.0);
        let own = content.entries.get(object)?;
        let claims = |(key, entry): &(&ObjectKey, &Entry)| {
            entry.id.as_deref() == Some(id)
                && entry.owns
                && entry.has_a_say(key, object)
                && entry.home == own.home
        };
        let first = content
            .entries
            .mentioning(id)
            .filter(claims)
            .min_by_key(|(key, it)| (it.deleting, it.created, *key));
        first.map(|(key, _)| key.clone()).filter(|key| key != object)
    }

    /// Keeps a resource for an object that adopts it, or names the other object that has it. `tagged` is
    /// the UID in its tags, which is all that shows the owner while a create is in hand.
    pub(crate) fn reserve(
        &self,
        object: &ObjectKey,
        id: &str,
        tagged: Option<&str>,
    ) -> Result<(), ObjectKey> {
        let mut content = lock(&self.0);
        let has_it = |key: &ObjectKey, entry: &Entry| {
            let named = entry.held.as_deref().map_or(tagged == Some(&entry.uid), |own| own == id);
            (entry.owns && named && entry.has_a_say(key, object))
                || content.reserved.get(key).is_some_and(|reserved| reserved == id)
        };
        let reservers = content.reserved.iter().filter(|(_, reserved)| *reserved == id);
        let reservers = reservers.filter_map(|(key, _)| Some((key, content.entries.get(key)?)));
        let owners = tagged.into_iter().chain([id]).flat_map(|name| content.entries.mentioning(name));
        let others = owners.chain(reservers).filter(|(key, _)| key.kind == object.kind && *key != object);
        if let Some(owner) = others.filter(|(key, entry)| has_it(key, entry)).map(|(key, _)| key).min() {
            return Err(owner.clone());
        }
        content.reserved.insert(object.clone(), id.to_owned());
        Ok(())
    }

    pub(crate) fn unreserve(&self, object: &ObjectKey) {
        lock(&self.0).reserved.remove(object);
    }

    pub(crate) fn object_with_uid(&self, uid: &str) -> Option<ObjectKey> {
        lock(&self.0).entries.mentioning(uid).find(|(_, entry)| entry.uid == uid).map(|(key, _)| key.clone())
    }

    /// Another object that asks for the item with this ID.
    pub(crate) fn other_lister(&self, object: &ObjectKey, item: &str) -> Option<ObjectKey> {
        lock(&self.0).other_listers(object, item).min().cloned()
    }

    /// Another object that may ask for any item at all, because what it refers to cannot be read yet.
    pub(crate) fn unread_lister(&self, object: &ObjectKey) -> Option<ObjectKey> {
        let content = lock(&self.0);
        content.peers(object, content.entries.iter(), |listed| content.is_unread(listed)).min().cloned()
    }

    /// Keeps what a pass has read of an object that is not watched, while anything refers to it.
    pub(crate) fn note_unwatched(&self, target: &ObjectKey, id: Option<&str>) {
        let mut content = lock(&self.0);
        if content.referrers.contains_key(target) {
            content.unwatched.insert(target.clone(), id.map(str::to_owned));
        }
    }

    pub(crate) fn wake_other_listers(&self, object: &ObjectKey, item: &str) {
        let content = lock(&self.0);
        content.other_listers(object, item).for_each(|other| content.wake(other));
    }
}

impl Content {
    /// They may now take, or must now leave, what `object` has stopped or started to ask for.
    pub(super) fn wake_sharers(&self, object: &ObjectKey, lists: &[Listed]) {
        let items = lists.iter().filter_map(|listed| self.id_of(listed));
        items.flat_map(|item| self.other_listers(object, item)).for_each(|other| self.wake(other));
    }

    fn other_listers<'a>(
        &'a self,
        object: &'a ObjectKey,
        item: &'a str,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        // The item may be listed by its ID, or as an object that has that ID.
        let unwatched = self.unwatched.iter().filter(move |(_, id)| id.as_deref() == Some(item));
        let holders = self.entries.mentioning(item).map(|(key, _)| key).chain(unwatched.map(|(key, _)| key));
        let candidates =
            self.entries.mentioning(item).chain(holders.flat_map(|key| self.entries.listing(key)));
        self.peers(object, candidates, move |listed| self.id_of(listed) == Some(item))
    }

    /// The others of its kind with a chosen item. One in another namespace counts only with a resource in the same
    /// account and region. Any other could not take the item, and would hold it up just by naming it.
    fn peers<'a>(
        &'a self,
        object: &'a ObjectKey,
        candidates: impl Iterator<Item = (&'a ObjectKey, &'a Entry)>,
        chosen: impl Fn(&Listed) -> bool + 'a,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        let home = self.entries.get(object).and_then(|own| own.home.as_ref());
        let peers = candidates.filter(move |(key, entry)| {
            entry.has_a_say(key, object)
                && *key != object
                && (key.namespace == object.namespace || (home.is_some() && entry.home.as_ref() == home))
                && entry.lists.iter().any(&chosen)
        });
        peers.map(|(key, _)| key)
    }

    fn id_of<'a>(&'a self, listed: &'a Listed) -> Option<&'a str> {
        match listed {
            Listed::Id(id) => Some(id),
            Listed::Object(key) => {
                self.entries.get(key).map(|it| &it.id).or(self.unwatched.get(key))?.as_deref()
            }
        }
    }

    fn is_unread(&self, listed: &Listed) -> bool {
        let Listed::Object(key) = listed else { return false };
        match self.kinds.get(&key.kind) {
            None => false,
            Some((_, scope)) if !scope.watches(&key.namespace) => {
                self.referrers.contains_key(key) && !self.unwatched.contains_key(key)
            }
            Some(_) => {
                let is_down =
                    matches!(self.units.get(key.kind.kind), Some(UnitState::Starting | UnitState::Failed(_)));
                is_down && self.entries.get(key).is_none()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::directory::KindName;

    fn key(namespace: &str, name: &str) -> ObjectKey {
        ObjectKey::new(KindName { group: "test", kind: "Widget" }, namespace, name)
    }

    fn in_account(account: &str) -> Entry {
        Entry { owns: true, home: Some((account.into(), "r".into())), ..Entry::default() }
    }

    #[test]
    fn what_a_tenant_says_it_has_counts_only_in_its_own_namespace() {
        let directory = Directory::default();
        let claims = |id: &str| Entry { id: Some(id.into()), held: Some(id.into()), ..in_account("1") };
        let (victim, neighbour, forger) = (key("blue", "a"), key("red", "b"), key("red", "a"));
        directory
            .publish(&forger, Entry { is_tenant: true, lists: vec![Listed::Id("i".into())], ..claims("w") });
        directory.publish(&victim, Entry { deleting: true, ..claims("w") });
        directory.publish(&neighbour, Entry { is_tenant: true, ..claims("other") });
        assert_eq!(directory.earlier_owner(&victim, "w"), None);
        assert_eq!(
            (directory.other_lister(&victim, "i"), directory.reserve(&victim, "w", None)),
            (None, Ok(()))
        );
        assert_eq!(directory.other_lister(&neighbour, "i"), Some(forger));
    }

    #[test]
    fn of_two_objects_with_one_id_in_one_account_the_older_that_stays_is_the_owner() {
        let directory = Directory::default();
        let publish = |name, account, second, deleting| {
            let created = Some(Timestamp::from_second(second).unwrap());
            let entry = Entry { id: Some("w".into()), created, deleting, ..in_account(account) };
            directory.publish(&key("a", name), entry);
        };
        let owners = || ["old", "new", "far"].map(|name| directory.earlier_owner(&key("a", name), "w"));
        publish("old", "1", 1, false);
        publish("new", "1", 2, false);
        publish("far", "2", 3, false);
        assert_eq!(owners(), [None, Some(key("a", "old")), None]);
        publish("old", "1", 1, true);
        assert_eq!(owners(), [Some(key("a", "new")), None, None]);
    }

    #[test]
    fn an_item_is_the_same_by_id_and_by_reference_and_strangers_do_not_count() {
        let directory = Directory::default();
        directory.publish(&key("a", "item"), Entry { id: Some("i-1".into()), ..Entry::default() });
        let lists = |listed| vec![listed];
        let by_reference = lists(Listed::Object(key("a", "item")));
        directory.publish(&key("a", "own"), Entry { lists: by_reference, ..in_account("1") });
        directory
            .publish(&key("b", "far"), Entry { lists: lists(Listed::Id("i-1".into())), ..in_account("2") });
        assert_eq!(directory.other_lister(&key("a", "own"), "i-1"), None);
        directory
            .publish(&key("b", "near"), Entry { lists: lists(Listed::Id("i-1".into())), ..in_account("1") });
        assert_eq!(directory.other_lister(&key("a", "own"), "i-1"), Some(key("b", "near")));
        assert_eq!(directory.other_lister(&key("b", "near"), "i-1"), Some(key("a", "own")));
    }

    #[test]
    fn a_reference_that_cannot_be_read_yet_may_be_to_any_item() {
        let (directory, widget) = (Directory::default(), &crate::fixture::WIDGET);
        let key = |namespace, name| ObjectKey::new(widget.name, namespace, name);
        directory.add_kind(
            widget,
            crate::reconcile::Scope { namespaces: ["a".into()].into(), ..Default::default() },
        );
        let (own, peer) = (key("a", "own"), key("a", "peer"));
        let lists = |target: ObjectKey| {
            directory.set_references(&peer, [target.clone()]);
            directory.publish(&peer, Entry { lists: vec![Listed::Object(target)], ..Entry::default() });
        };
        lists(key("a", "item"));
        directory.set_unit("Widget", UnitState::Starting);
        assert_eq!(directory.unread_lister(&own), Some(peer.clone()));
        directory.set_unit("Widget", UnitState::Running);
        assert_eq!(directory.unread_lister(&own), None);

        lists(key("unwatched", "item"));
        assert_eq!(directory.unread_lister(&own), Some(peer.clone()));
        directory.note_unwatched(&key("unwatched", "item"), Some("i-1"));
        assert_eq!((directory.unread_lister(&own), directory.other_lister(&own, "i-1")), (None, Some(peer)));
    }
}
