//! Rehearsing many objects together, each against what the others would have become.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use keelson_api::schema::Outline;
use kube::api::DynamicObject;

use super::{Action, Forecast, IS_FORESEEN, Others, Records, Stage};
use crate::Context;
use crate::accounts::{Accounts, Place, Surroundings};
use crate::aws::Cause;
use crate::directory::{KindName, ObjectKey, UnitState};
use crate::kind::Kind;
use crate::problem::{Problem, Reason, Remedy};
use crate::reconcile::Settings;
use crate::reconcile::object::Object;
use crate::reconcile::site::{Site, Sites};
use crate::reconcile::spec;
use crate::util::lock;

/// Far more than the longest chain of references among the kinds.
const ROUNDS: usize = 32;
/// Few enough that reads which cannot be batched get through the rate limit before their deadline.
pub(super) const AT_ONCE: usize = 64;

/// What a controller would do, if some objects were as proposed.
pub struct Preview {
    context: Context,
    surroundings: Surroundings,
    pub(super) kinds: BTreeMap<KindName, Member>,
    /// As proposed, or else as the cluster has them.
    pub(super) objects: BTreeMap<ObjectKey, DynamicObject>,
    pub(super) asked: BTreeSet<ObjectKey>,
    /// As stored, the proposed objects that keelson has never seen.
    inherited: BTreeMap<ObjectKey, DynamicObject>,
    pub(super) others: Arc<Mutex<Others>>,
}

pub(super) struct Member {
    pub(super) sites: Sites,
    pub(super) home: Arc<Site>,
    pub(super) outline: Outline,
}

pub struct Foreseen {
    pub key: ObjectKey,
    pub forecast: Forecast,
    /// For each call, a number that orders it among those of all objects.
    pub rounds: Vec<usize>,
}

impl Preview {
    /// `surroundings` must be followed while [`Self::run`] does.
    pub fn new(context: Context, surroundings: Surroundings) -> Self {
        let (kinds, objects, asked, inherited, others) = Default::default();
        Self { context, surroundings, kinds, objects, asked, inherited, others }
    }

    /// A kind that the controller runs. `outline` is its CRD's, if that is installed.
    pub fn add_kind(
        &mut self,
        kind: &'static Kind,
        settings: Settings,
        accounts: Arc<Accounts>,
        outline: Option<Outline>,
    ) {
        let sites = Sites::new(kind, self.context.clone(), settings, self.surroundings.clone(), accounts);
        let state =
            if outline.is_some() { UnitState::Running } else { UnitState::Waiting(vec![kind.crd_name()]) };
        self.context.directory.set_unit(kind.name.kind, state);
        if let Some(outline) = outline {
            let home = sites.at(Place::home(&self.context.aws));
            self.kinds.insert(kind.name, Member { sites, home, outline });
        }
    }

    /// An object that others may depend on. A second of the same name is a proposal for it.
    pub fn add_object(&mut self, kind: &'static Kind, raw: DynamicObject) {
        let key = Object { kind, raw: &raw }.key();
        let Some(member) =
            self.kinds.get(&kind.name).filter(|it| it.sites.settings.scope.watches(&key.namespace))
        else {
            return;
        };
        member.sites.publish(&raw);
        let stored =
            self.objects.insert(key.clone(), raw).filter(|raw| Records::are_missing(Object { kind, raw }));
        self.inherited.extend(stored.map(|stored| (key, stored)));
    }

    /// Asks for an object's forecast. Returns false if the controller would not act on it.
    pub fn ask_about(&mut self, key: &ObjectKey) -> bool {
        let acts = self.is_acted_on(key);
        self.asked.extend(acts.then(|| key.clone()));
        acts
    }

    /// The objects asked about, and those that would act or fail because of them. `progress` takes the count done.
    pub async fn run(mut self, progress: impl Fn(usize)) -> Vec<Foreseen> {
        self.take_over(&progress).await;
        let (mut due, mut foreseen) = (self.asked.clone(), BTreeMap::<ObjectKey, Foreseen>::new());
        for round in 0..ROUNDS {
            let objects = due.iter().filter_map(|key| self.objects.get_key_value(key));
            let forecasts = self.rehearse(objects, &progress).await;
            due.clear();
            // Only now, so that the outcome does not depend on which read came back first.
            for (key, forecast) in forecasts {
                due.extend(self.publish(&key, &forecast));
                let rounds = rounds_of(&forecast, foreseen.get(&key), 2 * round);
                foreseen.insert(key.clone(), Foreseen { key, forecast, rounds });
            }
            due.extend(self.forget_the_gone(&mut foreseen, round));
            due.retain(|key| self.is_acted_on(key) && !is_gone(&foreseen, key));
        }
        let is_serious = |problem: &Problem| problem.reason.remedy() >= Remedy::Retry;
        let is_affected = |it: &Forecast| it.action != Action::None || it.problems.iter().any(is_serious);
        foreseen
            .into_values()
            .filter(|it| self.asked.contains(&it.key) || is_affected(&it.forecast))
            .collect()
    }

    /// A keelson that ran would have seen each object before it was edited.
    async fn take_over(&mut self, progress: &impl Fn(usize)) {
        let edited = self.inherited.iter().filter(|(key, stored)| {
            self.objects.get(key).is_some_and(|it| it.metadata.generation != stored.metadata.generation)
        });
        for (key, forecast) in
            self.rehearse(edited.filter(|(key, _)| self.asked.contains(key)), progress).await
        {
            self.objects.entry(key).and_modify(|raw| *raw = Records::left_by(&forecast).added_to(raw));
        }
    }

    fn is_acted_on(&self, key: &ObjectKey) -> bool {
        let both = self.kinds.get(&key.kind).zip(self.objects.get(key));
        both.is_some_and(|(member, raw)| member.sites.settings.scope.includes(raw))
    }

    /// Each time from the start, so that a forecast has no trace of a reference that was not ready.
    async fn rehearse(
        &self,
        objects: impl Iterator<Item = (&ObjectKey, &DynamicObject)>,
        progress: &impl Fn(usize),
    ) -> BTreeMap<ObjectKey, Forecast> {
        let passes = objects.map(|(key, raw)| async move {
            let Member { sites, home, outline } = &self.kinds[&key.kind];
            let stage = Stage { sites, outline, others: self.others.clone(), follows_endpoints: false };
            (key.clone(), stage.rehearse(raw, &mut home.clone()).await)
        });
        let done = stream::iter(passes).buffer_unordered(AT_ONCE).enumerate();
        done.inspect(|(count, _)| progress(count + 1)).map(|(_, forecast)| forecast).collect().await
    }

    /// Returns the objects that may have been waiting for that. One of a cycle stays until all of it can go,
    /// since AWS deletes none before each has let go of the others.
    fn forget_the_gone(
        &self,
        foreseen: &mut BTreeMap<ObjectKey, Foreseen>,
        round: usize,
    ) -> BTreeSet<ObjectKey> {
        let directory = &self.context.directory;
        let can_go = |it: &&Foreseen| {
            it.forecast.after.is_none()
                && directory.entry(&it.key).is_some()
                && (it.forecast.action != Action::Delete
                    || directory.referrers(&it.key).iter().all(|other| is_gone(foreseen, other)))
        };
        let gone: Vec<_> = foreseen.values().filter(can_go).map(|it| it.key.clone()).collect();
        let mut waiting = BTreeSet::new();
        for key in &gone {
            let Some(Foreseen { forecast, rounds, .. }) = foreseen.get_mut(key) else { continue };
            rounds.last_mut().into_iter().for_each(|last| *last = 2 * round + 1);
            lock(&self.others)
                .deleted_ids
                .extend(forecast.id.clone().filter(|_| forecast.action == Action::Delete));
            directory.forget(key);
            waiting.extend(spec::targets(Object {
                kind: self.kinds[&key.kind].sites.kind,
                raw: &self.objects[key],
            }));
        }
        let is_in_use =
            |it: &&Foreseen| it.forecast.problems.iter().any(|it| it.reason == Reason::Aws(Cause::InUse));
        waiting.extend(
            foreseen.values().filter(is_in_use).filter(|_| !gone.is_empty()).map(|it| it.key.clone()),
        );
        waiting.retain(|key| directory.entry(key).is_some_and(|entry| entry.deleting));
        waiting
    }

    /// Returns the objects whose forecast may have changed by it.
    fn publish(&self, key: &ObjectKey, forecast: &Forecast) -> BTreeSet<ObjectKey> {
        let (directory, member) = (&self.context.directory, &self.kinds[&key.kind]);
        let (before, mut neighbours) = (directory.entry(key), directory.referrers(key));
        let Some(mut raw) = forecast.after.clone() else { return BTreeSet::new() };
        raw.data[IS_FORESEEN] = matches!(forecast.action, Action::Create | Action::Replace).into();
        member.sites.publish(&raw);
        let mut after = Object { kind: member.sites.kind, raw: &raw }.entry();
        // The observation is from before the calls, which may be what it was waiting for.
        if !forecast.calls.is_empty() && forecast.problems.is_empty() {
            after.unsteady = None;
        }
        directory.publish(key, after.clone());
        lock(&self.others).objects.insert(key.clone(), raw);
        // An object that was not asked about acts only on another ID, or on one that it was waiting for.
        let has_new_id = before.as_ref().is_none_or(|before| before.id != after.id);
        let is_waiting = |it: &ObjectKey| directory.entry(it).is_some_and(|entry| entry.not_ready.is_some());
        neighbours.retain(|it| {
            before.as_ref() != Some(&after) && (has_new_id || self.asked.contains(it) || is_waiting(it))
        });
        neighbours
    }
}

fn is_gone(foreseen: &BTreeMap<ObjectKey, Foreseen>, key: &ObjectKey) -> bool {
    foreseen.get(key).is_some_and(|it| it.forecast.after.is_none())
}

/// A call keeps the round in which it was first foreseen, unless one before it now comes later.
fn rounds_of(forecast: &Forecast, earlier: Option<&Foreseen>, round: usize) -> Vec<usize> {
    let earlier = earlier.into_iter().flat_map(|it| it.forecast.calls.iter().zip(&it.rounds));
    let same = forecast
        .calls
        .iter()
        .zip(earlier)
        .take_while(|(now, (then, _))| now.fingerprint() == then.fingerprint());
    let kept = same.map(|(_, (_, round))| *round);
    kept.chain(std::iter::repeat(round)).take(forecast.calls.len()).collect()
}
