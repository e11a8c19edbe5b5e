//! What the units know of each other: which run, the ID and readiness of each object, and which
//! objects refer to which. A change wakes the objects that wait for it.

mod entries;
mod entry;
mod sharing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};

use self::entries::Entries;
pub use self::entry::{Entry, Listed, Needs};
use crate::kind::Kind;
use crate::problem::{Problem, Reason};
use crate::reconcile::Scope;
use crate::util::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName {
    pub group: &'static str,
    pub kind: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: KindName,
    /// Empty for an object of cluster scope.
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(kind: KindName, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{} {}{slash}{}", self.kind.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnitState {
    /// These CRDs are not installed.
    Waiting(Vec<String>),
    /// It has not listed its objects yet, so their references are unknown.
    Starting,
    Running,
    Failed(String),
    /// This rival acts on its objects.
    Yielding(String),
}

impl fmt::Display for UnitState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting(crds) if crds.len() == 1 => {
                write!(formatter, "waiting for the CRD {}", crds.join(""))
            }
            Self::Waiting(crds) => write!(formatter, "waiting for the CRDs {}", crds.join(", ")),
            Self::Starting => write!(formatter, "starting"),
            Self::Running => write!(formatter, "running"),
            Self::Failed(why) => write!(formatter, "stopped: {why}"),
            Self::Yielding(rival) => write!(formatter, "standing down for {rival}"),
        }
    }
}

/// Clones share their content.
#[derive(Clone, Default)]
pub struct Directory(Arc<Mutex<Content>>);

#[derive(Default)]
struct Content {
    /// A generated kind's unit has the kind's name.
    units: BTreeMap<String, UnitState>,
    /// The generated kinds that this process runs, and where.
    kinds: HashMap<KindName, (&'static Kind, Scope)>,
    /// For each unit, the kinds that its objects can refer to.
    reach: BTreeMap<String, Vec<KindName>>,
    /// The units whose objects have been listed at least once.
    listed: BTreeSet<String>,
    entries: Entries,
    /// Sorted. Most objects have one or two, and a set has room for eleven.
    targets: HashMap<ObjectKey, Box<[ObjectKey]>>,
    referrers: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// The IDs of the targets that are not watched, as last read.
    unwatched: HashMap<ObjectKey, Option<String>>,
    /// The resource that each object is about to adopt.
    reserved: HashMap<ObjectKey, String>,
    sleepers: HashMap<KindName, UnboundedSender<ObjectKey>>,
    observer: Option<UnboundedSender<ObjectKey>>,
}

impl Directory {
    pub fn units(&self) -> BTreeMap<String, UnitState> {
        lock(&self.0).units.clone()
    }

    pub fn is_running(&self, kind: KindName) -> bool {
        lock(&self.0).units.get(kind.kind) == Some(&UnitState::Running)
    }

    pub fn is_yielding(&self, kind: KindName) -> bool {
        matches!(lock(&self.0).units.get(kind.kind), Some(UnitState::Yielding(_)))
    }

    /// Whether any controller that acts on a kind's objects is another than this one.
    pub fn is_left_to_others(&self, kind: KindName) -> bool {
        matches!(lock(&self.0).units.get(kind.kind), None | Some(UnitState::Yielding(_)))
    }

    /// The objects of a kind that should have another pass, because something they refer to or
    /// something that refers to them has changed. A later call for the same kind replaces this one.
    pub fn wakes(&self, kind: KindName) -> UnboundedReceiver<ObjectKey> {
        let (sender, receiver) = unbounded();
        lock(&self.0).sleepers.insert(kind, sender);
        receiver
    }

    /// Every object of a generated kind as it changes in any way, or goes. A later call replaces this one.
    pub(crate) fn changes(&self) -> UnboundedReceiver<ObjectKey> {
        let (sender, receiver) = unbounded();
        lock(&self.0).observer = Some(sender);
        receiver
    }

    /// The ID of the resource behind an object, or why it cannot be used.
    pub fn resolve(&self, target: &ObjectKey, needs: Needs) -> Result<String, Problem> {
        let content = lock(&self.0);
        let not_ready = |why: &str| Err(Problem::new(Reason::ReferenceNotReady, format!("{target} {why}")));
        let kind = target.kind.kind;
        match (content.units.get(kind), content.entries.get(target)) {
            (None, _) => Err(Problem::new(
                Reason::NotSupported,
                format!("{target} cannot be read, because --reconcile-resources leaves out the kind {kind}"),
            )),
            (Some(_), None)
                if content.kinds.get(&target.kind).is_some_and(|it| !it.1.watches(&target.namespace)) =>
            {
                let why =
                    format!("{target} cannot be read, because --watch-namespace leaves out its namespace");
                Err(Problem::new(Reason::NotSupported, why))
            }
            (Some(UnitState::Running), None) => {
                Err(Problem::new(Reason::ReferenceNotFound, format!("{target} does not exist")))
            }
            (Some(UnitState::Running), Some(entry)) => entry.usable_id(target, needs),
            (Some(state), _) => not_ready(&format!("cannot be read, because the kind {kind} is {state}")),
        }
    }

    /// Whether the references of some unit's objects are not known yet. Until they are, an object that
    /// is missing here may well exist, and one that seems unused may not be.
    pub fn is_starting(&self) -> bool {
        lock(&self.0).units.values().any(|state| *state == UnitState::Starting)
    }

    /// Replaces what `object` refers to. Its targets' deletion waits for it, and their changes wake it.
    pub fn set_references(&self, object: &ObjectKey, targets: impl IntoIterator<Item = ObjectKey>) {
        lock(&self.0).set_references(object, targets.into_iter().filter(|target| target != object).collect());
    }

    /// Drops an object that is gone.
    pub fn forget(&self, object: &ObjectKey) {
        lock(&self.0).forget(object);
    }

    /// Drops the objects of a kind that `keep` does not hold on to, as after a new list.
    pub fn retain(&self, kind: KindName, keep: impl Fn(&ObjectKey) -> bool) {
        lock(&self.0).forget_all(|key| key.kind == kind && !keep(key));
    }

    pub(crate) fn add_kind(&self, kind: &'static Kind, scope: Scope) {
        lock(&self.0).kinds.insert(kind.name, (kind, scope));
    }

    /// The kind of an object that this process would know of, if it watched that namespace.
    pub(crate) fn unwatched_kind(&self, object: &ObjectKey) -> Option<&'static Kind> {
        let content = lock(&self.0);
        content.kinds.get(&object.kind).filter(|(_, scope)| !scope.watches(&object.namespace)).map(|it| it.0)
    }

    pub(crate) fn set_reach(&self, unit: &str, kinds: Vec<KindName>) {
        lock(&self.0).reach.insert(unit.to_owned(), kinds);
    }

    /// A unit that has failed without ever listing its objects, any of which may refer to one of `kind`.
    pub(crate) fn unread_referrer(&self, kind: KindName) -> Option<(String, UnitState)> {
        let content = lock(&self.0);
        let reaches = |unit: &str| content.reach.get(unit).is_some_and(|kinds| kinds.contains(&kind));
        let mut failed = content.units.iter().filter(|(_, state)| matches!(state, UnitState::Failed(_)));
        let found = failed.find(|(unit, _)| !content.listed.contains(*unit) && reaches(unit));
        found.map(|(unit, state)| (unit.clone(), state.clone()))
    }

    pub(crate) fn entry(&self, object: &ObjectKey) -> Option<Entry> {
        lock(&self.0).entries.get(object).cloned()
    }

    /// Whether the object is ready and stays.
    pub(crate) fn is_settled(&self, object: &ObjectKey) -> bool {
        lock(&self.0).entries.get(object).is_some_and(|entry| entry.not_ready.is_none() && !entry.deleting)
    }

    pub(crate) fn referrers(&self, object: &ObjectKey) -> BTreeSet<ObjectKey> {
        lock(&self.0).referrers.get(object).cloned().unwrap_or_default()
    }

    /// Every object that `object` leads to through objects that are being deleted.
    pub(crate) fn leaving_targets(&self, object: &ObjectKey) -> BTreeSet<ObjectKey> {
        let content = lock(&self.0);
        let (mut reached, mut open) = (BTreeSet::new(), vec![object]);
        while let Some(next) = open.pop() {
            for target in content.targets.get(next).into_iter().flatten() {
                if content.entries.get(target).is_some_and(|entry| entry.deleting)
                    && reached.insert(target.clone())
                {
                    open.push(target);
                }
            }
        }
        reached
    }

    pub(crate) fn publish(&self, object: &ObjectKey, entry: Entry) {
        let mut content = lock(&self.0);
        content.tell_observer(object);
        let old = content.entries.insert(object, entry.clone());
        if old.as_ref() != Some(&entry) {
            content.wake_neighbours(object);
        }
        let old_lists = old.map(|old| old.lists).unwrap_or_default();
        if old_lists != entry.lists {
            content.wake_sharers(object, &[old_lists, entry.lists].concat());
        }
    }

    pub(crate) fn wake_all(&self, concerned: impl Fn(&ObjectKey) -> bool) {
        let content = lock(&self.0);
        content.entries.keys().filter(|object| concerned(object)).for_each(|object| content.wake(object));
    }

    pub(crate) fn wake(&self, object: &ObjectKey) {
        lock(&self.0).wake(object);
    }

    /// Returns whether the state is new.
    pub(crate) fn set_unit(&self, name: &str, state: UnitState) -> bool {
        let mut content = lock(&self.0);
        // A kind that has only failed keeps its references: its objects are still there.
        if matches!(state, UnitState::Waiting(_) | UnitState::Yielding(_)) {
            content.forget_all(|key| key.kind.kind == name);
        }
        if state == UnitState::Running {
            content.listed.insert(name.to_owned());
        }
        if content.units.insert(name.to_owned(), state.clone()) == Some(state) {
            return false;
        }
        let of_unit = content.referrers.iter().filter(|(target, _)| target.kind.kind == name);
        of_unit.flat_map(|(_, referrers)| referrers).for_each(|referrer| content.wake(referrer));
        true
    }
}

impl Content {
    fn forget(&mut self, object: &ObjectKey) {
        if let Some(entry) = self.entries.get(object) {
            self.wake_sharers(object, &entry.lists);
        }
        self.entries.remove(object);
        self.reserved.remove(object);
        self.tell_observer(object);
        self.set_references(object, BTreeSet::new());
        self.wake_neighbours(object);
    }

    fn forget_all(&mut self, is_gone: impl Fn(&ObjectKey) -> bool) {
        let known = self.entries.keys().chain(self.targets.keys());
        let gone: BTreeSet<_> = known.filter(|key| is_gone(key)).cloned().collect();
        gone.iter().for_each(|key| self.forget(key));
    }

    fn wake(&self, object: &ObjectKey) {
        if let Some(sleeper) = self.sleepers.get(&object.kind) {
            // A closed channel means that the unit has stopped, and it lists everything when it starts.
            let _ = sleeper.unbounded_send(object.clone());
        }
    }

    fn tell_observer(&self, object: &ObjectKey) {
        if let Some(observer) = &self.observer {
            let _ = observer.unbounded_send(object.clone());
        }
    }

    fn wake_if_deleting(&self, object: &ObjectKey) {
        if self.entries.get(object).is_some_and(|entry| entry.deleting) {
            self.wake(object);
        }
    }

    fn wake_neighbours(&self, object: &ObjectKey) {
        self.referrers.get(object).into_iter().flatten().for_each(|referrer| self.wake(referrer));
        self.targets.get(object).into_iter().flatten().for_each(|target| self.wake_if_deleting(target));
    }

    fn set_references(&mut self, object: &ObjectKey, new: BTreeSet<ObjectKey>) {
        let old = BTreeSet::from_iter(self.targets.remove(object).unwrap_or_default());
        for target in old.symmetric_difference(&new) {
            let referrers = self.referrers.entry(target.clone()).or_default();
            if !referrers.remove(object) {
                referrers.insert(object.clone());
            } else if referrers.is_empty() {
                self.referrers.remove(target);
                self.unwatched.remove(target);
            }
            self.wake_if_deleting(target);
        }
        if !new.is_empty() {
            self.targets.insert(object.clone(), new.into_iter().collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    const VPC: KindName = KindName { group: "test", kind: "VPC" };
    const SUBNET: KindName = KindName { group: "test", kind: "Subnet" };

    fn woken(wakes: &mut UnboundedReceiver<ObjectKey>) -> Vec<String> {
        std::iter::from_fn(|| wakes.next().now_or_never().flatten()).map(|key| key.to_string()).collect()
    }

    #[test]
    fn a_target_wakes_its_referrers_when_it_changes_and_only_then() {
        let directory = Directory::default();
        let (vpc, subnet) = (ObjectKey::new(VPC, "a", "main"), ObjectKey::new(SUBNET, "a", "one"));
        let mut wakes = directory.wakes(SUBNET);
        directory.set_references(&subnet, [vpc.clone()]);
        let entry = Entry { id: Some("vpc-1".into()), ..Entry::default() };
        directory.publish(&vpc, entry.clone());
        directory.publish(&vpc, entry);
        assert_eq!(woken(&mut wakes), ["Subnet a/one"]);
    }

    #[test]
    fn a_blocked_deletion_is_woken_when_a_new_list_lacks_its_referrer() {
        let directory = Directory::default();
        let (vpc, subnet) = (ObjectKey::new(VPC, "a", "main"), ObjectKey::new(SUBNET, "a", "one"));
        directory.set_references(&subnet, [vpc.clone()]);
        directory.publish(&vpc, Entry { deleting: true, ..Entry::default() });
        let mut wakes = directory.wakes(VPC);
        directory.retain(SUBNET, |_| false);
        assert_eq!(woken(&mut wakes), ["VPC a/main"]);
        assert!(directory.referrers(&vpc).is_empty());
    }

    #[test]
    fn a_resource_is_reserved_for_one_object_and_never_away_from_a_live_owner() {
        let directory = Directory::default();
        let [owner, viewer, first, second] =
            ["owner", "viewer", "1", "2"].map(|name| ObjectKey::new(VPC, "a", name));
        directory.publish(&owner, Entry { uid: "u".into(), owns: true, ..Entry::default() });
        directory.publish(&viewer, Entry { id: Some("vpc-1".into()), ..Entry::default() });
        directory.publish(&first, Entry::default());
        assert_eq!(directory.reserve(&first, "vpc-1", Some("u")), Err(owner.clone()));
        directory.forget(&owner);
        assert_eq!(directory.reserve(&first, "vpc-1", Some("u")), Ok(()));
        assert_eq!(directory.reserve(&second, "vpc-1", None), Err(first));
    }

    #[test]
    fn a_reference_that_cannot_be_used_says_why() {
        let directory = Directory::default();
        let vpc = ObjectKey::new(VPC, "a", "main");
        let why = |needs| directory.resolve(&vpc, needs).unwrap_err().message;
        directory.set_unit("VPC", UnitState::Waiting(vec!["vpcs.test".into()]));
        assert_eq!(
            why(Needs::Id),
            "VPC a/main cannot be read, because the kind VPC is waiting for the CRD vpcs.test"
        );
        directory.set_unit("VPC", UnitState::Running);
        assert_eq!(why(Needs::Id), "VPC a/main does not exist");
        directory.publish(
            &vpc,
            Entry {
                id: Some("vpc-1".into()),
                not_ready: Some("pending".into()),
                unsteady: Some("pending".into()),
                ..Entry::default()
            },
        );
        assert_eq!(why(Needs::Ready), "VPC a/main is not ready: pending");
        assert_eq!(why(Needs::Steady), why(Needs::Ready));
        assert_eq!(directory.resolve(&vpc, Needs::Id).unwrap(), "vpc-1");
    }
}
