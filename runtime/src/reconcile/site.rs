//! One kind in one account and region.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use kube::api::DynamicObject;
use tokio::sync::Semaphore;

use super::Settings;
use super::inspect::View;
use super::rehearsal::Rehearsal;
use crate::Context;
use crate::accounts::{Accounts, Place, Surroundings};
use crate::directory::ObjectKey;
use crate::kind::Kind;
use crate::manager::Manager;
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
        let view = View::new(self.kind, raw);
        view.enter_under(&self.settings, &self.context.directory);
        view.key()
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
