//! One kind in one account and region, and how a pass makes sure that it is in the right one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use kube::ResourceExt;
use kube::api::DynamicObject;
use tokio::sync::Semaphore;

use super::brakes::{self, Pause};
use super::object::Object;
use super::object::annotation::REGION;
use super::pass::{Pass, Stop};
use super::rehearsal::Rehearsal;
use super::{Settings, spec};
use crate::Context;
use crate::accounts::{Accounts, Place, Question, Surroundings, Unknown};
use crate::directory::{Entry, ObjectKey};
use crate::kind::Kind;
use crate::manager::Manager;
use crate::problem::{Problem, Reason};
use crate::util::lock;

/// What the passes of one kind in one place share.
pub struct Site {
    /// Its `aws` is the controller's own. The manager has this place's.
    pub context: Context,
    pub settings: Arc<Settings>,
    pub surroundings: Surroundings,
    pub place: Place,
    pub manager: Manager,
    /// An account that hangs must not use up the turns of the others.
    pub writers: Semaphore,
    /// For the passes of one object that write nothing.
    pub rehearsal: Option<Rehearsal>,
}

impl Site {
    pub fn for_rehearsal(&self, rehearsal: &Rehearsal) -> Self {
        Self {
            context: self.context.clone(),
            settings: self.settings.clone(),
            surroundings: self.surroundings.clone(),
            place: self.place.clone(),
            manager: self.manager.recorded_on(rehearsal.recording.clone()),
            writers: Semaphore::new(1),
            rehearsal: Some(rehearsal.clone()),
        }
    }
}

/// The sites of one kind. Each lasts while an object is there.
pub struct Sites {
    pub kind: &'static Kind,
    pub context: Context,
    pub settings: Arc<Settings>,
    surroundings: Surroundings,
    accounts: Arc<Accounts>,
    open: Mutex<HashMap<Place, Weak<Site>>>,
}

impl Sites {
    pub fn new(
        kind: &'static Kind,
        context: Context,
        mut settings: Settings,
        surroundings: Surroundings,
        accounts: Arc<Accounts>,
    ) -> Self {
        settings.tenancy.trust(&context.namespace);
        context.directory.add_kind(kind, settings.scope.clone());
        Self { kind, context, settings: Arc::new(settings), surroundings, accounts, open: Mutex::default() }
    }

    /// Tells the directory of an object and its references.
    pub fn publish(&self, raw: &DynamicObject) -> ObjectKey {
        let object = Object { kind: self.kind, raw };
        let key = object.key();
        // A reference that is not allowed must not hold up its target's deletion.
        let may_cross = self.settings.border(object.namespace()).is_none();
        let allowed = |target: &ObjectKey| may_cross || target.namespace == key.namespace;
        self.context.directory.set_references(&key, spec::targets(object).into_iter().filter(allowed));
        let is_tenant = self.settings.tenancy.is_tenant(object.namespace());
        self.context.directory.publish(&key, Entry { is_tenant, ..object.entry() });
        key
    }

    pub fn at(&self, place: Place) -> Arc<Site> {
        let mut open = lock(&self.open);
        if let Some(site) = open.get(&place).and_then(Weak::upgrade) {
            return site;
        }
        let site = Arc::new(Site {
            context: self.context.clone(),
            settings: self.settings.clone(),
            surroundings: self.surroundings.clone(),
            manager: Manager::new(self.kind, self.accounts.service(&place)),
            writers: Semaphore::new(self.settings.concurrent_writes.get().min(Semaphore::MAX_PERMITS)),
            place: place.clone(),
            rehearsal: None,
        });
        open.retain(|_, site| site.strong_count() > 0);
        open.insert(place, Arc::downgrade(&site));
        site
    }
}

impl Pass<'_> {
    /// Takes the object's namespace and the brakes from the watch.
    pub(super) async fn look_around(&mut self) -> Result<(), Stop> {
        let (surroundings, system) = (&self.shared.surroundings, &self.shared.context.namespace);
        self.namespace = surroundings.namespace(self.object().namespace()).await.map_err(stop)?;
        self.system = surroundings.namespace(system).await.map_err(stop)?;
        self.check_brakes();
        Ok(())
    }

    /// Reads them afresh, for a step that cannot be undone.
    pub(super) async fn look_around_afresh(&mut self) -> Result<(), Stop> {
        if self.shared.rehearsal.is_some() {
            return self.look_around().await;
        }
        let read = |name| self.shared.surroundings.fresh_namespace(name);
        let (own, system) =
            tokio::try_join!(read(self.object().namespace()), read(&self.shared.context.namespace))?;
        (self.namespace, self.system) = (own, system);
        self.check_brakes();
        Ok(())
    }

    fn check_brakes(&mut self) {
        // The watch may have seen a pause since the pass began.
        let watched = self.shared.context.directory.entry(&self.object().key());
        let is_paused = brakes::is_paused(self.object()) || watched.is_some_and(|entry| entry.paused);
        self.pause = Pause::of(is_paused, &self.namespace, &self.system);
    }

    /// Comes before any call about the resource. If that belongs elsewhere, the next pass is there.
    pub(super) async fn check_place(&mut self) -> Result<(), Stop> {
        let (shared, object, record) = (self.shared, self.object(), self.record());
        let home = shared.context.aws.account().await?;
        let stored =
            |name: &str| object.status()["ackResourceMetadata"][name].as_str().filter(|it| !it.is_empty());
        // ACK writes these before it creates, so without an ID they bind nothing.
        let stored = |name| stored(name).filter(|_| object.id().is_some());
        let created = record.as_ref().filter(|record| !record.refused || record.repeated);
        let question = Question {
            kind: object.kind,
            labels: object.raw.labels(),
            namespace: &self.namespace,
            is_tenant: self.is_tenant(),
            region: object.annotation(REGION).filter(|region| !region.is_empty() && !object.kind.global),
            settled_region: stored("region").or(created.and_then(|record| record.region.as_deref())),
            settled_account: stored("ownerAccountID")
                .or(created.and_then(|record| record.account.as_deref())),
            account_in_status: stored("ownerAccountID"),
            home_region: shared.context.aws.region(),
            home_account: &home.id,
        };
        let choice = shared.surroundings.choose(&question).map_err(stop)?;
        let region = &choice.place.region;
        if question.region.is_some_and(|asked| asked != region) && !object.is_deleting() {
            let why = format!("cannot be changed, and the resource is in {region}");
            return Err(Problem::new(Reason::ImmutableField, why).at(REGION).into());
        }
        if choice.place != shared.place {
            self.memory.moves_to = Some(choice.place);
            return Err(Stop::Again);
        }
        self.account = Some(shared.place.role.as_ref().map_or(home, |role| &role.account));
        self.selected_role = choice.selected;
        Ok(())
    }
}

fn stop(unknown: Unknown) -> Stop {
    match unknown {
        Unknown::NotYet => Stop::Again,
        Unknown::Problem(problem) => Stop::Problem(problem),
    }
}
