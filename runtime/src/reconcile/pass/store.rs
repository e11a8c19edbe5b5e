//! A pass's reads and writes of its own object.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, TestOperation};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Pass, Stop};
use crate::kubernetes::{self, KubernetesError};
use crate::path;
use crate::reconcile::baseline::{self, Baseline, Setting};
use crate::reconcile::record::{self, Record};

impl Pass<'_> {
    /// Reads the object afresh while the cache may lag behind our own last write.
    pub async fn catch_up(&mut self) -> Result<(), Stop> {
        let cached = self.raw.resource_version();
        if self.memory.written.is_some() && self.memory.written != cached {
            let fresh = kubernetes::call("read the object", self.api().get_opt(self.object().name())).await;
            self.raw = fresh?.filter(|fresh| fresh.uid() == self.raw.uid()).ok_or(Stop::Released)?;
        }
        self.memory.written = self.raw.resource_version().filter(|version| Some(version) != cached.as_ref());
        Ok(())
    }

    /// Starts the pass again if the object has gained or lost an annotation, such as a brake.
    pub async fn confirm_annotations(&mut self) -> Result<(), Stop> {
        if self.site.rehearsal.is_some() {
            return Ok(());
        }
        let fresh = kubernetes::call("read the object", self.api().get_opt(self.object().name())).await?;
        let fresh = fresh.filter(|fresh| fresh.uid() == self.raw.uid()).ok_or(Stop::Released)?;
        if fresh.annotations() == self.raw.annotations() {
            return Ok(());
        }
        self.memory.written = fresh.resource_version();
        Err(Stop::Again)
    }

    pub fn finalizers_with_ours(&self) -> Vec<String> {
        let ours = (!self.object().has_finalizer()).then(|| self.object().kind.finalizer());
        self.raw.finalizers().iter().cloned().chain(ours).collect()
    }

    /// Stores the finalizer, a record and the baseline together.
    pub async fn claim(&mut self, record: &Record) -> Result<(), Stop> {
        let finalizers = self.finalizers_with_ours();
        let annotations = json!({
            record::ANNOTATION: json!(record).to_string(),
            baseline::ANNOTATION: json!(self.baseline).to_string(),
        });
        self.patch_metadata(json!({"finalizers": finalizers, "annotations": annotations})).await?;
        // The annotation now says that a create may be under way, so a failure of its copy must not stop one.
        let mut status = self.object().status().as_object().cloned().unwrap_or_default();
        status.insert(record::STATUS_FIELD.to_owned(), json!(json!(record).to_string()));
        let _ = self.write_status(status.into()).await;
        Ok(())
    }

    pub fn present_baseline(&self) -> Baseline {
        let namespaces = [&self.namespace.annotations, &self.system.annotations];
        let cluster = &self.site.context.cluster_name;
        Baseline::of(self.object(), Setting { cluster, outline: self.outline, namespaces })
    }

    /// An edit is noted at once, so that what a CRD prunes later is not taken for part of it.
    pub async fn review_baseline(&mut self) -> Result<(), Stop> {
        self.baseline = self.present_baseline();
        let is_edited = Baseline::stored(self.object()).is_some_and(|it| self.baseline.is_edited_since(&it));
        if is_edited { self.store_baseline().await } else { Ok(()) }
    }

    pub async fn store_baseline(&mut self) -> Result<(), Stop> {
        if !self.baseline.is_worth_storing(Baseline::stored(self.object()).as_ref()) {
            return Ok(());
        }
        self.patch_metadata(json!({"annotations": {baseline::ANNOTATION: json!(self.baseline).to_string()}}))
            .await
    }

    pub async fn drop_copy_of_record(&mut self) -> Result<(), Stop> {
        let mut status = self.object().status().clone();
        match path::remove(&mut status, record::STATUS_FIELD) {
            Some(_) => self.write_status(status).await,
            None => Ok(()),
        }
    }

    /// Notes the outcome of the recorded create. That is true whatever else has changed meanwhile.
    pub async fn amend(&mut self, record: &Record) -> Result<(), Stop> {
        let path = ["metadata", "annotations", record::ANNOTATION];
        self.patch(&self.patch_of_this_object(&path, json!(json!(record).to_string()))).await
    }

    /// Drops the finalizer, and so ends the pass.
    pub async fn release(&mut self) -> Result<(), Stop> {
        self.site.context.breaker.withdraw(self.object().uid());
        let ours = self.object().kind.finalizer();
        let finalizers: Vec<_> =
            self.raw.finalizers().iter().filter(|name| **name != ours).cloned().collect();
        self.patch_metadata(json!({"finalizers": finalizers})).await?;
        Err(Stop::Released)
    }

    /// Fails if the object has changed since it was read, so nothing is decided on an old version.
    pub async fn patch_metadata(&mut self, mut metadata: Value) -> Result<(), Stop> {
        metadata["resourceVersion"] = json!(self.raw.resource_version());
        self.patch(&Patch::Merge(json!({"metadata": metadata}))).await
    }

    /// Replaces whole values, each at its path.
    pub async fn replace(&mut self, values: Vec<(&[&str], Value)>) -> Result<(), Stop> {
        let steps = values.into_iter().map(|(path, value)| add(path, value));
        self.patch(&Patch::Json(json_patch::Patch(steps.collect()))).await
    }

    async fn patch(&mut self, patch: &Patch<Value>) -> Result<(), Stop> {
        if self.site.rehearsal.is_some() {
            return self.patch_in_memory(patch);
        }
        let (api, params) = (self.api(), PatchParams::default());
        let written =
            kubernetes::call("update the object", api.patch(self.object().name(), &params, patch)).await;
        self.keep(written)
    }

    /// Writes nothing if all that the CRD would keep of it is there already.
    pub async fn write_status(&mut self, mut status: Value) -> Result<(), Stop> {
        if let Some(kept) = self.outline.at("status") {
            kept.prune(&mut status);
        }
        if status == *self.object().status() {
            return Ok(());
        }
        let (api, params, patch) =
            (self.api(), PatchParams::default(), self.patch_of_this_object(&["status"], status));
        if self.site.rehearsal.is_some() {
            return self.patch_in_memory(&patch);
        }
        let written =
            kubernetes::call("update the status", api.patch_status(self.object().name(), &params, &patch))
                .await;
        self.keep(written)
    }

    /// Holds whatever others have changed, but not on another object of the same name.
    fn patch_of_this_object(&self, path: &[&str], value: Value) -> Patch<Value> {
        let uid = TestOperation { path: pointer(&["metadata", "uid"]), value: json!(self.object().uid()) };
        Patch::Json(json_patch::Patch(vec![PatchOperation::Test(uid), add(path, value)]))
    }

    /// Does to the pass's own copy what the API server would.
    fn patch_in_memory(&mut self, patch: &Patch<Value>) -> Result<(), Stop> {
        let mut copy = json!(self.raw);
        match patch {
            Patch::Json(steps) => json_patch::patch(&mut copy, steps).map_err(|_| Stop::Again)?,
            Patch::Merge(changes) => json_patch::merge(&mut copy, changes),
            _ => return Err(Stop::Again),
        }
        let is_edited = copy["spec"] != *self.object().spec();
        self.raw = serde_json::from_value(copy).map_err(|_| Stop::Again)?;
        if is_edited {
            self.raw.metadata.generation = Some(self.object().generation().unwrap_or_default() + 1);
            return Err(Stop::Again);
        }
        Ok(())
    }

    fn keep(&mut self, written: Result<DynamicObject, KubernetesError>) -> Result<(), Stop> {
        // A write that failed may still have happened, so the next pass reads afresh either way.
        self.memory.written =
            Some(written.as_ref().ok().and_then(ResourceExt::resource_version).unwrap_or_default());
        match written {
            // The rest of this pass would report on a spec that it has not read.
            Ok(written) if written.metadata.generation != self.raw.metadata.generation => Err(Stop::Again),
            Ok(mut written) => {
                written.metadata.managed_fields = None;
                self.raw = written;
                Ok(())
            }
            Err(error) if error.is_conflict() => Err(Stop::Again),
            Err(error) if error.is_not_found() => Err(Stop::Released),
            Err(error) => Err(error.into()),
        }
    }

    fn api(&self) -> Api<DynamicObject> {
        self.object().api(&self.site.context.kube)
    }
}

fn add(path: &[&str], value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: pointer(path), value })
}

fn pointer(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(path.iter().copied())
}
