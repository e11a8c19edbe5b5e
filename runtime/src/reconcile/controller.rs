//! Watches the objects of one kind and schedules their passes.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use keelson_api::schema::Outline;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use tokio::time::Instant;

use super::memory::Memory;
use super::object::Object;
use super::pass::Pass;
use super::site::{Site, Sites};
use super::{baseline, record, shadow};
use crate::accounts::Place;
use crate::directory::ObjectKey;
use crate::kind::Kind;
use crate::kubernetes::KubernetesError;
use crate::supervisor::{Started, UnitError};
use crate::util::lock;
use crate::watch::{self, Event};

/// Passes spend their time waiting for batched reads, and the more wait together, the fewer the calls.
const CONCURRENT_PASSES: u16 = 1000;

struct Reconciler {
    sites: Arc<Sites>,
    /// Where every object starts.
    home: Arc<Site>,
    outline: Arc<Outline>,
    /// By UID: an object made again under the same name is another object.
    memories: Mutex<HashMap<String, Memory>>,
    store: Store<DynamicObject>,
    started: Instant,
}

pub async fn run(sites: Arc<Sites>, started: Started) -> Result<(), UnitError> {
    let (kind, directory) = (sites.kind, sites.context.directory.clone());
    let writer = Writer::new(kind.api_resource());
    let reconciler = Arc::new(Reconciler {
        home: sites.at(Place::home(&sites.context.aws)),
        outline: started.outline(&kind.crd_name()),
        memories: Mutex::default(),
        store: writer.as_reader(),
        started: Instant::now(),
        sites,
    });
    let wakes = directory.wakes(kind.name).map(|key| store_key(kind, &key));
    let mut passes = pin!(
        Controller::for_stream_with(stream::pending(), reconciler.store.clone(), kind.api_resource())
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

async fn pass(cached: Arc<DynamicObject>, reconciler: Arc<Reconciler>) -> Result<Action, Infallible> {
    let (sites, settings) = (&reconciler.sites, &reconciler.sites.settings);
    let uid = cached.uid().unwrap_or_default();
    if !settings.scope.includes(&cached) {
        lock(&reconciler.memories).get_mut(&uid).into_iter().for_each(|memory| memory.shown = None);
        return Ok(Action::await_change());
    }
    let mut memory = lock(&reconciler.memories).remove(&uid).unwrap_or_default();
    let delay = if sites.context.is_read_only() {
        Box::pin(shadow::pass(sites, &reconciler.outline, &cached, &mut memory)).await
    } else {
        let site = memory.site.take().unwrap_or_else(|| reconciler.home.clone());
        let delay = Pass::new(&site, &reconciler.outline, (*cached).clone(), &mut memory).run().await;
        memory.site = Some(memory.moves_to.take().map_or(site, |place| sites.at(place)));
        delay
    };
    let offset = if sites.kind.is_read_singly() { share_of(settings.resync, &uid) } else { Duration::ZERO };
    let key = ObjectRef::from_obj_with(&*cached, sites.kind.api_resource());
    let mut memories = lock(&reconciler.memories);
    if reconciler.store.get(&key).is_some_and(|now| now.uid() == cached.uid()) {
        memories.insert(uid, memory);
    }
    let resync = until_next_resync(reconciler.started.elapsed() + offset, settings.resync);
    Ok(Action::requeue(delay.map_or(resync, |delay| delay.min(resync))))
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

fn store_key(kind: &Kind, key: &ObjectKey) -> ObjectRef<DynamicObject> {
    ObjectRef::new_with(&key.name, kind.api_resource()).within(&key.namespace)
}

impl Reconciler {
    /// Keeps the store and the directory current. It ends only if the kind cannot be read at all.
    async fn follow(&self, mut writer: Writer<DynamicObject>, started: &Started) -> KubernetesError {
        let kind = self.sites.kind;
        let namespaces = &self.sites.settings.scope.namespaces;
        let mut events = watch::events_in(namespaces, &self.sites.context.kube, &kind.api_resource()).fuse();
        let mut last_error = None;
        loop {
            match events.select_next_some().await {
                Ok(event) => {
                    let listed = matches!(event, Event::InitDone);
                    self.apply(&mut writer, event.modify(|object| object.metadata.managed_fields = None));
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

    fn apply(&self, writer: &mut Writer<DynamicObject>, event: Event<DynamicObject>) {
        let (kind, directory) = (self.sites.kind, &self.sites.context.directory);
        let previous = match &event {
            Event::Apply(raw) => self.store.get(&ObjectRef::from_obj_with(raw, kind.api_resource())),
            _ => None,
        };
        writer.apply_watcher_event(&event);
        match &event {
            Event::Apply(raw) => {
                let key = self.sites.publish(raw);
                // To a shadow, a new status is news: another controller has acted.
                let is_shadow = self.sites.context.is_read_only();
                if is_shadow || previous.is_none_or(|previous| asks_for_a_pass(&previous, raw)) {
                    directory.wake(&key);
                }
            }
            Event::Delete(raw) => {
                directory.forget(&Object { kind, raw }.key());
                lock(&self.memories).remove(&raw.uid().unwrap_or_default());
            }
            Event::InitDone => {
                let objects = self.store.state();
                let keys: HashSet<_> = objects.iter().map(|raw| self.sites.publish(raw)).collect();
                let uids: HashSet<_> = objects.iter().filter_map(|raw| raw.uid()).collect();
                directory.retain(kind.name, |key| keys.contains(key));
                lock(&self.memories).retain(|uid, _| uids.contains(uid));
                keys.iter().for_each(|key| directory.wake(key));
            }
            Event::Init | Event::InitApply(_) => {}
        }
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
