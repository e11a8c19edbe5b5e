//! Rehearsing many objects together, each against what the others would have become.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use keelson_api::schema::Outline;
use kube::api::DynamicObject;

use super::Settings;
use super::object::Object;
use super::rehearsal::{Action, Forecast, IS_FORESEEN, Others, Stage};
use super::site::{Site, Sites};
use super::spec;
use crate::Context;
use crate::accounts::{Accounts, Place, Surroundings};
use crate::directory::{KindName, ObjectKey, UnitState};
use crate::kind::Kind;
use crate::util::lock;

/// Far more than the longest chain of references among the kinds.
const ROUNDS: usize = 32;

/// What a controller would do, if some objects were as proposed.
pub struct Preview {
    context: Context,
    surroundings: Surroundings,
    kinds: BTreeMap<KindName, Member>,
    /// As proposed, or else as the cluster has them.
    objects: BTreeMap<ObjectKey, DynamicObject>,
    asked: BTreeSet<ObjectKey>,
    others: Others,
}

struct Member {
    sites: Sites,
    home: Arc<Site>,
    outline: Outline,
}

pub struct Foreseen {
    pub key: ObjectKey,
    pub forecast: Forecast,
    /// For each call, how many rounds of other objects' calls it waits for.
    pub rounds: Vec<usize>,
}

impl Preview {
    /// `surroundings` must be followed while [`Self::run`] does.
    pub fn new(context: Context, surroundings: Surroundings) -> Self {
        let (kinds, objects, asked, others) = Default::default();
        Self { context, surroundings, kinds, objects, asked, others }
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

    /// An object that others may depend on. It takes the place of an earlier one of its name.
    pub fn add_object(&mut self, kind: &'static Kind, raw: DynamicObject) {
        if let Some(member) = self.kinds.get(&kind.name) {
            self.objects.insert(member.sites.publish(&raw), raw);
        }
    }

    /// Asks for an object's forecast. Returns false if the controller would not act on it.
    pub fn ask_about(&mut self, key: &ObjectKey) -> bool {
        let acts = self.is_acted_on(key);
        self.asked.extend(acts.then(|| key.clone()));
        acts
    }

    /// The objects asked about, and those that would act because of them. `progress` takes the count done.
    pub async fn run(self, progress: impl Fn(usize)) -> Vec<Foreseen> {
        let (mut due, mut foreseen) = (self.asked.clone(), BTreeMap::<ObjectKey, Foreseen>::new());
        for round in 0..ROUNDS {
            let mut passes: FuturesUnordered<_> = due.iter().filter_map(|key| self.rehearse(key)).collect();
            let mut results = Vec::new();
            while let Some(result) = passes.next().await {
                results.push(result);
                progress(results.len());
            }
            drop(passes);
            due.clear();
            // Only now, so that the outcome does not depend on which read came back first.
            for (key, forecast) in results {
                due.extend(self.publish(&key, &forecast));
                let rounds = rounds_of(&forecast, foreseen.get(&key), round);
                foreseen.insert(key.clone(), Foreseen { key, forecast, rounds });
            }
            due.retain(|key| {
                self.is_acted_on(key) && foreseen.get(key).is_none_or(|it| it.forecast.after.is_some())
            });
        }
        foreseen
            .into_values()
            .filter(|it| self.asked.contains(&it.key) || it.forecast.action != Action::None)
            .collect()
    }

    fn is_acted_on(&self, key: &ObjectKey) -> bool {
        let both = self.kinds.get(&key.kind).zip(self.objects.get(key));
        both.is_some_and(|(member, raw)| member.sites.settings.scope.includes(raw))
    }

    /// Each time from the start, so that a forecast has no trace of a reference that was not ready.
    fn rehearse(&self, key: &ObjectKey) -> Option<impl Future<Output = (ObjectKey, Forecast)> + use<'_>> {
        let (Member { sites, home, outline }, raw) = self.kinds.get(&key.kind).zip(self.objects.get(key))?;
        let stage = Stage { sites, outline, others: self.others.clone(), follows_endpoints: false };
        let key = key.clone();
        Some(async move { (key, stage.rehearse(raw, &mut home.clone()).await) })
    }

    /// Returns the objects whose forecast may have changed by it.
    fn publish(&self, key: &ObjectKey, forecast: &Forecast) -> BTreeSet<ObjectKey> {
        let (directory, member) = (&self.context.directory, &self.kinds[&key.kind]);
        let (before, mut neighbours) = (directory.entry(key), directory.referrers(key));
        let Some(mut raw) = forecast.after.clone() else {
            directory.forget(key);
            let targets = spec::targets(Object { kind: member.sites.kind, raw: &self.objects[key] });
            let is_leaving = |it: &ObjectKey| directory.entry(it).is_some_and(|entry| entry.deleting);
            return targets.into_iter().filter(is_leaving).collect();
        };
        raw.data[IS_FORESEEN] = matches!(forecast.action, Action::Create | Action::Replace).into();
        member.sites.publish(&raw);
        let mut after = Object { kind: member.sites.kind, raw: &raw }.entry();
        // The observation is from before the calls, which may be what it was waiting for.
        if !forecast.calls.is_empty() && forecast.problems.is_empty() {
            after.unsteady = None;
        }
        directory.publish(key, after.clone());
        lock(&self.others).insert(key.clone(), raw);
        // An object that was not asked about acts only on another ID, or on one that it was waiting for.
        let has_new_id = before.as_ref().is_none_or(|before| before.id != after.id);
        let is_waiting = |it: &ObjectKey| directory.entry(it).is_some_and(|entry| entry.not_ready.is_some());
        neighbours.retain(|it| {
            before.as_ref() != Some(&after) && (has_new_id || self.asked.contains(it) || is_waiting(it))
        });
        neighbours
    }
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
