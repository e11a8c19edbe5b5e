//! Runs FieldExports whose source is of a kind that this process knows. The CRD is shared with ACK's
//! controllers for other services, so all other exports are left alone.

mod decide;
mod query;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::unbounded;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keelson_api::condition::Condition;
use keelson_api::field_export::FINALIZER;
use keelson_api::field_export::{FieldExport, FieldExportSpec, TargetKind};
use keelson_api::schema::Outline;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, CustomResourceExt, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use self::decide::Export;
use crate::directory::ObjectKey;
use crate::kind::Kind;
use crate::kubernetes::{self, KubernetesError};
use crate::problem::{Problem, Reason, Remedy};
use crate::reconcile::Scope;
use crate::rivals::{Presence, Rivalry};
use crate::supervisor::{Started, Unit, UnitError};
use crate::tenancy::Tenancy;
use crate::watch::{self, Event};
use crate::{Context, convert, verdict};

const UNIT: &str = "FieldExport";
/// Targets are not watched, since that would cache every Secret. A missing one is looked for this often.
const RETRY: Duration = Duration::from_secs(10);
const CONCURRENT_PASSES: u16 = 8;

#[derive(Clone)]
pub struct Settings {
    pub kinds: Vec<&'static Kind>,
    /// By API group. An export is left to the ACK of its source's group while that runs.
    pub rivals: BTreeMap<&'static str, Rivalry>,
    pub scope: Scope,
    pub cross_namespace: bool,
    pub tenancy: Tenancy,
    pub resync: Duration,
}

struct Exporter {
    context: Context,
    settings: Settings,
    outline: Arc<Outline>,
}

pub fn unit(context: Context, mut settings: Settings) -> Unit {
    settings.tenancy.trust(&context.namespace);
    Unit::new(UNIT, vec![FieldExport::crd_name().to_owned()], move |started| {
        let outline = started.outline(FieldExport::crd_name());
        run(Arc::new(Exporter { context: context.clone(), settings: settings.clone(), outline }), started)
    })
}

fn resource() -> ApiResource {
    ApiResource::erase::<FieldExport>(&())
}

async fn run(exporter: Arc<Exporter>, started: Started) -> Result<(), UnitError> {
    let mut writer = Writer::new(resource());
    let (store, (wake, woken)) = (writer.as_reader(), unbounded());
    let of_source = {
        let (exporter, store) = (exporter.clone(), store.clone());
        exporter
            .context
            .directory
            .changes()
            .flat_map(move |source| stream::iter(exporter.exports_of(&store, &source)))
    };
    let passes = Controller::for_stream_with(stream::pending(), store.clone(), resource())
        .with_config(controller::Config::default().concurrency(CONCURRENT_PASSES))
        .reconcile_on(stream::select(woken, of_source))
        .run(|raw, exporter| async move { exporter.pass(&raw).await }, on_error, exporter.clone())
        .for_each(|_| async {});
    let following = async {
        let namespaces = &exporter.settings.scope.namespaces;
        let mut events = watch::events_in(namespaces, &exporter.context.kube, &resource()).fuse();
        let mut listed = false;
        loop {
            let event = match events.select_next_some().await {
                Ok(event) => event,
                Err(error) if !listed || error.is_forbidden() || error.is_not_found() => return error,
                Err(_) => continue,
            };
            writer.apply_watcher_event(&event);
            let changed = match event {
                Event::Apply(raw) => vec![Arc::new(raw)],
                Event::InitDone => {
                    listed = true;
                    started.running();
                    store.state()
                }
                _ => Vec::new(),
            };
            changed
                .iter()
                .for_each(|raw| drop(wake.unbounded_send(ObjectRef::from_obj_with(raw, resource()))));
        }
    };
    // A pass makes no AWS call and can be repeated, so none needs to be finished.
    tokio::select! {
        () = passes => Ok(()),
        () = started.stop.cancelled() => Ok(()),
        error = following => Err(error.into()),
    }
}

fn on_error(raw: Arc<DynamicObject>, error: &KubernetesError, _: Arc<Exporter>) -> Action {
    if !error.is_conflict() && !error.is_not_found() {
        tracing::warn!(
            object = format!("{UNIT} {}/{}", raw.namespace().unwrap_or_default(), raw.name_any()),
            "{error}"
        );
    }
    Action::requeue(RETRY)
}

impl Exporter {
    fn exports_of(&self, store: &Store<DynamicObject>, source: &ObjectKey) -> Vec<ObjectRef<DynamicObject>> {
        let exports = store.state_filter(|raw| self.source(raw).is_some_and(|(_, key)| key == *source));
        exports.iter().map(|raw| ObjectRef::from_obj_with(raw.as_ref(), resource())).collect()
    }

    fn source(&self, raw: &DynamicObject) -> Option<(&'static Kind, ObjectKey)> {
        let named = &raw.data["spec"]["from"]["resource"];
        let is_named = |kind: &&Kind| named["group"] == kind.name.group && named["kind"] == kind.name.kind;
        let kind = self.settings.kinds.iter().copied().find(is_named)?;
        Some((kind, ObjectKey::new(kind.name, raw.metadata.namespace.as_deref()?, named["name"].as_str()?)))
    }

    async fn pass(&self, raw: &DynamicObject) -> Result<Action, KubernetesError> {
        let group = &raw.data["spec"]["from"]["resource"]["group"];
        if self.settings.kinds.iter().all(|kind| *group != kind.name.group)
            || !self.settings.scope.includes(raw)
        {
            return Ok(Action::await_change());
        }
        match group.as_str().and_then(|group| self.settings.rivals.get(group)).map(Rivalry::presence) {
            Some(Presence::Unknown) => return Ok(Action::requeue(Duration::from_secs(1))),
            Some(Presence::Present(_)) => return Ok(Action::requeue(RETRY)),
            Some(Presence::Absent) | None => {}
        }
        let api = self.api(&raw.namespace().unwrap_or_default(), &resource());
        let (name, params, version) = (raw.name_any(), PatchParams::default(), raw.resource_version());
        if raw.metadata.deletion_timestamp.is_some() {
            if raw.finalizers().iter().any(|name| name == FINALIZER) {
                let others: Vec<_> = raw.finalizers().iter().filter(|name| *name != FINALIZER).collect();
                let patch =
                    Patch::Merge(json!({"metadata": {"resourceVersion": version, "finalizers": others}}));
                kubernetes::call("update the object", api.patch(&name, &params, &patch)).await?;
            }
            return Ok(Action::await_change());
        }
        let problem = self.export(raw).await.err();
        let before = Vec::<Condition>::deserialize(&raw.data["status"]["conditions"]).unwrap_or_default();
        let current = verdict::conditions(problem.as_ref(), "the target has the value");
        let conditions = verdict::merge(before.clone(), current, raw.metadata.generation, Timestamp::now());
        verdict::announce(&self.context, &raw.object_ref(&resource()), &before, problem.as_ref());
        let mut change = json!({"status": {"conditions": conditions}});
        self.outline.prune(&mut change);
        if change["status"]["conditions"] != raw.data["status"]["conditions"] {
            change["metadata"] = json!({"resourceVersion": version});
            let patch = Patch::Merge(change);
            kubernetes::call("update the status", api.patch_status(&name, &params, &patch)).await?;
        }
        let retries = problem.is_some_and(|problem| problem.reason.remedy() == Remedy::Retry);
        Ok(Action::requeue(if retries { RETRY.min(self.settings.resync) } else { self.settings.resync }))
    }

    async fn export(&self, raw: &DynamicObject) -> Result<(), Problem> {
        let spec: FieldExportSpec = convert::read(raw.data["spec"].clone())
            .map_err(|why| Problem::new(Reason::InvalidSpec, format!("spec.{why}")))?;
        let unknown =
            || Problem::new(Reason::InvalidSpec, "is not a kind of its group").at("spec.from.resource.kind");
        let (kind, key) = self.source(raw).ok_or_else(unknown)?;
        let border = self.settings.tenancy.border(&key.namespace, self.settings.cross_namespace);
        let export = Export::new(&spec, &key.namespace, &raw.name_any(), border)?;

        let source =
            kubernetes::get(&key.to_string(), &self.api(&key.namespace, &kind.api_resource()), &key.name)
                .await?;
        let source =
            source.ok_or_else(|| Problem::new(Reason::ReferenceNotFound, format!("{key} does not exist")))?;
        let value = export.value(&json!(source), &key.to_string())?;

        let resource = match export.kind {
            TargetKind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            TargetKind::Secret => ApiResource::erase::<Secret>(&()),
        };
        let (api, about) = (
            self.api(&export.namespace, &resource),
            format!("{} {}/{}", resource.kind, export.namespace, export.name),
        );
        let missing =
            || Problem::new(Reason::ResourceMissing, format!("{about} does not exist")).at("spec.to");
        let target = kubernetes::get(&about, &api, &export.name).await?.ok_or_else(missing)?;
        if target.data["data"][&export.key] != value {
            let patch: Patch<Value> = Patch::Merge(json!({"data": {&export.key: value}}));
            kubernetes::call(
                &format!("write to {about}"),
                api.patch(&export.name, &PatchParams::default(), &patch),
            )
            .await?;
        }
        Ok(())
    }

    fn api(&self, namespace: &str, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.context.kube.clone(), namespace, resource)
    }
}
