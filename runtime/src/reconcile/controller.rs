//! Watches the objects of one kind and schedules their passes.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use keelson_api::schema::Outline;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::memory::Memory;
use super::pass::Pass;
use super::site::{Site, Sites};
use super::{baseline, record, shadow};
use crate::accounts::Place;
use crate::directory::ObjectKey;
use crate::kubernetes::KubernetesError;
use crate::supervisor::{Started, UnitError};
use crate::util::lock;
use crate::watch::{self, Event, Text};

/// Passes spend their time waiting for batched reads, and the more wait together, the fewer the calls.
const CONCURRENT_PASSES: u16 = 1000;

struct Reconciler {
    sites: Arc<Sites>,
    /// Where every object starts.
    home: Arc<Site>,
    outline: Arc<Outline>,
    /// By UID: an object made again under the same name is another object.
    memories: Mutex<HashMap<String, Box<Memory>>>,
    resource: Arc<ApiResource>,
    store: Store<Text>,
    started: Instant,
    stop: CancellationToken,
}

pub async fn run(sites: Arc<Sites>, started: Started) -> Result<(), UnitError> {
    let (kind, directory) = (sites.kind, sites.context.directory.clone());
    let resource = Arc::new(kind.api_resource());
    let writer = Writer::new(resource.clone());
    let reconciler = Arc::new(Reconciler {
        home: sites.at(Place::home(&sites.context.aws)),
        outline: started.outline(&kind.crd_name()),
        memories: Mutex::default(),
        resource: resource.clone(),
        store: writer.as_reader(),
        started: Instant::now(),
        stop: started.stop.clone(),
        sites,
    });
    let wakes = directory
        .wakes(kind.name)
        .map(move |key| ObjectRef::new_with(&key.name, resource.clone()).within(&key.namespace));
    let mut passes = pin!(
        Controller::for_stream_with(stream::pending(), reconciler.store.clone(), reconciler.resource.clone())
            .with_config(controller::Config::default().concurrency(CONCURRENT_PASSES))
            .reconcile_on(wakes)
            .graceful_shutdown_on(started.stop.clone().cancelled_owned())
            .run(pass, |_, never, _| match *never {}, reconciler.clone())
            .for_each(|_| async {})
    );
    let mut following = pin!(reconciler.follow(writer, &started));
    let error = tokio::select! {
        () = &mut passes => return Ok(()),
        () = started.stop.cancelled() => None,
        error = &mut following => Some(error),
    };
    // Passes in hand are finished, so that no create loses its status write.
    started.stop.cancel();
    if directory.is_running(kind.name) {
        passes.await;
    }
    error.map_or(Ok(()), |error| Err(error.into()))
}

async fn pass(queued: Arc<Text>, reconciler: Arc<Reconciler>) -> Result<Action, Infallible> {
    let (sites, uid) = (&reconciler.sites, queued.uid().unwrap_or_default());
    let site = lock(&reconciler.memories).get(&uid).and_then(|memory| memory.site.clone());
    let site = site.unwrap_or_else(|| reconciler.home.clone());
    let is_routine = sites.context.directory.is_settled(&reconciler.key(&queued));
    let _turn = if is_routine {
        reconciler.stop.run_until_cancelled(site.manager.routine_turn()).await
    } else {
        None
    };
    match reconciler.latest(&queued).filter(|_| !reconciler.stop.is_cancelled()) {
        // Boxed, so that the passes that wait for a turn are small.
        Some(cached) => Ok(Box::pin(reconciler.pass(&cached, site.clone())).await),
        None => Ok(Action::await_change()),
    }
}

/// Objects resync on a shared beat, so that their reads fall into the same batches.
fn until_next_resync(elapsed: Duration, period: Duration) -> Duration {
    period.saturating_sub(Duration::from_nanos_u128(elapsed.as_nanos() % period.as_nanos().max(1)))
}

/// Reads that cannot be batched are spread over the period instead, so that edits do not queue behind them.
fn share_of(period: Duration, uid: &str) -> Duration {
    let share = uid.get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok()).unwrap_or(0);
    period / (1 << 16) * u32::from(share)
}

impl Reconciler {
    async fn pass(&self, cached: &Text, site: Arc<Site>) -> Action {
        let (sites, settings) = (&self.sites, &self.sites.settings);
        let (raw, uid) = (cached.to_object(), cached.uid().unwrap_or_default());
        if !settings.scope.includes(&raw) {
            lock(&self.memories).get_mut(&uid).into_iter().for_each(|memory| memory.shown = None);
            return Action::await_change();
        }
        let mut memory = lock(&self.memories).remove(&uid).unwrap_or_default();
        let delay = if sites.context.is_read_only() {
            Box::pin(shadow::pass(sites, &self.outline, &raw, &mut memory)).await
        } else {
            let delay = Pass::new(&site, &self.outline, raw, &mut memory).run().await;
            memory.site = Some(memory.moves_to.take().map_or(site, |place| sites.at(place)));
            delay
        };
        let offset =
            if sites.kind.is_read_singly() { share_of(settings.resync, &uid) } else { Duration::ZERO };
        let mut memories = lock(&self.memories);
        if self.latest(cached).is_some() {
            memories.insert(uid, memory);
        }
        let resync = until_next_resync(self.started.elapsed() + offset, settings.resync);
        Action::requeue(delay.map_or(resync, |delay| delay.min(resync)))
    }

    /// The stored version of this very object.
    fn latest(&self, object: &Text) -> Option<Arc<Text>> {
        self.stored(object).filter(|stored| stored.meta().uid == object.meta().uid)
    }

    fn stored(&self, namesake: &Text) -> Option<Arc<Text>> {
        self.store.get(&ObjectRef::from_obj_with(namesake, self.resource.clone()))
    }

    fn key(&self, object: &Text) -> ObjectKey {
        ObjectKey::new(self.sites.kind.name, &object.namespace().unwrap_or_default(), &object.name_any())
    }

    /// Keeps the store and the directory current. It ends only if the kind cannot be read at all.
    async fn follow(&self, mut writer: Writer<Text>, started: &Started) -> KubernetesError {
        let kind = self.sites.kind;
        let namespaces = &self.sites.settings.scope.namespaces;
        let mut events = watch::texts_in(namespaces, &self.sites.context.kube, &self.resource).fuse();
        let mut last_error = None;
        loop {
            match events.select_next_some().await {
                Ok(event) => {
                    let listed = matches!(event, Event::InitDone);
                    self.apply(&mut writer, event);
                    if listed {
                        last_error = None;
                        started.running();
                    }
                }
                Err(error) if error.is_forbidden() || error.is_not_found() => return error,
                // Until the first list, this kind holds up every deletion, so it gives way instead.
                Err(error) if !self.sites.context.directory.is_running(kind.name) => return error,
                Err(error) => {
                    if last_error.replace(error.clone()).as_ref() != Some(&error) {
                        tracing::warn!(kind = kind.name.kind, "{error}");
                    }
                }
            }
        }
    }

    fn apply(&self, writer: &mut Writer<Text>, event: Event<Text>) {
        let directory = &self.sites.context.directory;
        match &event {
            Event::Apply(text) => {
                let previous = self.stored(text);
                writer.apply_watcher_event(&event);
                let raw = text.to_object();
                let key = self.sites.publish(&raw);
                // To a shadow, a new status is news: another controller has acted.
                let is_shadow = self.sites.context.is_read_only();
                if is_shadow || previous.is_none_or(|previous| asks_for_a_pass(&previous.to_object(), &raw)) {
                    directory.wake(&key);
                }
            }
            Event::Delete(text) => {
                writer.apply_watcher_event(&event);
                directory.forget(&self.key(text));
                lock(&self.memories).remove(&text.uid().unwrap_or_default());
            }
            Event::Init => writer.apply_watcher_event(&event),
            // The old list is kept until the new one is whole, so the two share what has not changed.
            Event::InitApply(text) => match self.stored(text).filter(|stored| stored.is_same_version(text)) {
                Some(stored) => writer.apply_watcher_event(&Event::InitApply(Text::clone(&stored))),
                None => writer.apply_watcher_event(&event),
            },
            Event::InitDone => self.end_list(writer),
        }
    }

    /// Only what the list has changed gets a pass.
    fn end_list(&self, writer: &mut Writer<Text>) {
        let directory = &self.sites.context.directory;
        let before: HashMap<_, _> = self.store.state().into_iter().map(|text| (text.uid(), text)).collect();
        writer.apply_watcher_event(&Event::InitDone);
        let objects = self.store.state();
        let is_news =
            |text: &&Arc<Text>| before.get(&text.uid()).is_none_or(|old| !old.is_same_version(text));
        let news: Vec<_> =
            objects.iter().filter(is_news).map(|text| self.sites.publish(&text.to_object())).collect();
        let keys: HashSet<_> = objects.iter().map(|text| self.key(text)).collect();
        let uids: HashSet<_> = objects.iter().filter_map(|text| text.uid()).collect();
        directory.retain(self.sites.kind.name, |key| keys.contains(key));
        lock(&self.memories).retain(|uid, _| uids.contains(uid));
        news.iter().for_each(|key| directory.wake(key));
    }
}

/// Our own writes, to status and to the records, do not. A spec that a CRD has pruned or restored does.
fn asks_for_a_pass(old: &DynamicObject, new: &DynamicObject) -> bool {
    fn annotations(raw: &DynamicObject) -> impl Iterator<Item = (&String, &String)> {
        raw.annotations()
            .iter()
            .filter(|(name, _)| ![record::ANNOTATION, baseline::ANNOTATION].contains(&name.as_str()))
    }
    let (before, after) = (&old.metadata, &new.metadata);
    (&before.uid, before.generation, &before.deletion_timestamp, &before.labels)
        != (&after.uid, after.generation, &after.deletion_timestamp, &after.labels)
        || new.finalizers().len() < old.finalizers().len()
        || old.data["spec"] != new.data["spec"]
        || !annotations(old).eq(annotations(new))
}
