//! What the cluster has, and what kubectl would make of each manifest there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::label;
use keelson_runtime::directory::{KindName, ObjectKey};
use keelson_runtime::kubernetes::{self, KubernetesError};
use keelson_runtime::plan::{Edit, stand_in};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::manifests::{Manifest, Sort};
use super::merge;
use super::schema::{Schema, crd_name};
use crate::cluster::{Crd, Objects};
use crate::installation::Installation;
use crate::services;
use crate::terminal::{note, show_progress};

const AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Survey {
    /// Of the CRDs that are installed.
    pub schemas: BTreeMap<KindName, Schema>,
    pub objects: BTreeMap<ObjectKey, DynamicObject>,
}

/// What becomes of the object itself, in kubectl's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Unchanged,
    Created,
    Configured,
    Deleted,
    Refused,
}

pub struct Proposal {
    pub manifest: Manifest,
    pub fate: Fate,
    pub after: Option<DynamicObject>,
    /// From the stored object to `after`.
    pub edits: Vec<Edit>,
    /// Why the API server would not take it.
    pub refusal: Option<String>,
    /// Of a pool or class that is deleted.
    pub claims: Vec<String>,
}

enum Verdict {
    Accepted,
    Refused(String),
    /// The user may not write, even as a dry run, or the namespace is yet to be made.
    Unknown,
}

impl Survey {
    pub async fn of_everything(installation: &Installation, namespace: Option<&str>) -> Result<Self> {
        let namespaces = BTreeSet::from([installation.namespace(namespace)]);
        Self::take(installation, services::kinds().map(Sort::Resource).collect(), &namespaces).await
    }

    /// Any resource may refer to one in the files, or hold up its deletion.
    pub async fn for_manifests(installation: &Installation, manifests: &[Manifest]) -> Result<Self> {
        let mut sorts: BTreeMap<_, _> = manifests.iter().map(|it| (it.sort.name(), it.sort)).collect();
        if sorts.values().any(|sort| matches!(sort, Sort::Resource(_))) {
            sorts.extend(services::kinds().map(|kind| (kind.name, Sort::Resource(kind))));
        }
        let namespaces = manifests.iter().map(|it| it.key.namespace.as_str()).filter(|it| !it.is_empty());
        Self::take(installation, sorts.into_values().collect(), &namespaces.collect()).await
    }

    /// `namespaces` are read if the whole cluster may not be.
    async fn take(
        installation: &Installation,
        sorts: Vec<Sort>,
        namespaces: &BTreeSet<&str>,
    ) -> Result<Self> {
        let (mut survey, mut is_partial) = (Self::default(), false);
        let reads = sorts.into_iter().map(|sort| async move {
            show_progress(&format!("listing {}", sort.resource().plural));
            let Some(schema) = schema_of(installation, &sort.resource()).await? else { return Ok(None) };
            anyhow::Ok(Some((sort, schema, objects_of(installation, sort, namespaces).await?)))
        });
        let read: Vec<_> = stream::iter(reads).buffer_unordered(AT_ONCE).try_collect().await?;
        for (sort, schema, (objects, is_whole)) in read.into_iter().flatten() {
            is_partial |= !is_whole;
            survey.schemas.insert(sort.name(), schema);
            let key = |it: &DynamicObject| {
                ObjectKey::new(sort.name(), &it.namespace().unwrap_or_default(), &it.name_any())
            };
            survey.objects.extend(objects.into_iter().map(|object| (key(&object), object)));
        }
        if is_partial {
            let names = Vec::from_iter(namespaces.iter().copied()).join(", ");
            note(&format!(
                "objects may not be listed in the whole cluster, so only those in {names} were read"
            ));
        }
        Ok(survey)
    }

    pub fn keys(&self) -> impl Iterator<Item = ObjectKey> {
        self.objects.keys().cloned()
    }

    pub async fn applications(
        &self,
        installation: &Installation,
        manifests: Vec<Manifest>,
    ) -> Result<Vec<Proposal>> {
        let total = manifests.len();
        let proposals = manifests.into_iter().zip(1..).map(|(manifest, number)| async move {
            show_progress(&format!("checking {number} of {total} manifests"));
            self.application(installation, manifest).await
        });
        let proposals: Vec<_> = stream::iter(proposals).buffered(AT_ONCE).try_collect().await?;
        let unchecked = proposals.iter().filter(|(_, is_checked)| !is_checked).count();
        if unchecked > 0 {
            note(&format!(
                "the API server has not checked {unchecked} of the manifests: a dry run needs the right to write them, and their namespace"
            ));
        }
        Ok(proposals.into_iter().map(|(proposal, _)| proposal).collect())
    }

    /// With whether the API server had its say, if one was needed.
    async fn application(&self, installation: &Installation, manifest: Manifest) -> Result<(Proposal, bool)> {
        let (key, resource) = (&manifest.key, manifest.sort.resource());
        let Some(schema) = self.schemas.get(&key.kind) else {
            let why =
                format!("the CRD {} is not installed. `keelson crds apply` installs it", crd_name(&resource));
            return Ok((Proposal::refused(manifest, Vec::new(), why), true));
        };
        if let Err(error) = schema.refuse_unknown_fields(&manifest.content["spec"]) {
            let why = format!("the installed CRD is too old, and `keelson crds apply` updates it: {error}");
            return Ok((Proposal::refused(manifest, Vec::new(), why), true));
        }
        let live = self.objects.get(key);
        let patch =
            live.map_or_else(|| manifest.content.clone(), |live| merge::patch(live, &manifest.content));
        let blank = DynamicObject::new(&key.name, &resource).data(json!({}));
        let blank = if key.namespace.is_empty() { blank } else { blank.within(&key.namespace) };
        let before = json!(live.unwrap_or(&blank));
        let mut merged = before.clone();
        json_patch::merge(&mut merged, &patch);
        schema.fill_in_defaults(&mut merged);
        let (edits, mut after) =
            (edits_of(&before, &merged), serde_json::from_value::<DynamicObject>(merged)?);
        after.types = blank.types;
        let fate = match live {
            None => Fate::Created,
            Some(_) if edits.is_empty() => Fate::Unchanged,
            Some(_) => Fate::Configured,
        };
        let api = Objects::new(&installation.context.kube, resource).api(after.metadata.namespace.as_deref());
        let verdict = match fate {
            Fate::Unchanged => Verdict::Accepted,
            _ => dry_run(&api, &after, live.map(|_| patch)).await?,
        };
        if let Verdict::Refused(why) = verdict {
            return Ok((Proposal::refused(manifest, edits, why), true));
        }
        let is_edited = live.is_none() || before["spec"] != after.data["spec"];
        after.metadata.generation =
            Some(after.metadata.generation.unwrap_or_default() + i64::from(is_edited));
        if live.is_none() && matches!(manifest.sort, Sort::Resource(_)) {
            after.metadata.uid = Some(stand_in(&format!("UID of {key}")));
            after.metadata.creation_timestamp = Some(Time(Timestamp::now()));
        }
        let proposal =
            Proposal { manifest, fate, after: Some(after), edits, refusal: None, claims: Vec::new() };
        Ok((proposal, matches!(verdict, Verdict::Accepted)))
    }

    pub async fn deletions(
        &self,
        installation: &Installation,
        manifests: Vec<Manifest>,
    ) -> Result<Vec<Proposal>> {
        let has_nodes = manifests.iter().any(|it| !matches!(it.sort, Sort::Resource(_)));
        let claims = Objects::new(&installation.context.kube, ApiResource::erase::<NodeClaim>(&()));
        let claims = if has_nodes { claims.all(None).await? } else { Vec::new() };
        let deletion = |manifest: Manifest| {
            let mut after = self.objects.get(&manifest.key).cloned();
            let fate = if after.is_some() { Fate::Deleted } else { Fate::Unchanged };
            after.iter_mut().for_each(|it| it.metadata.deletion_timestamp = Some(Time(Timestamp::now())));
            let is_its = |claim: &&DynamicObject| match manifest.sort {
                Sort::Resource(_) => false,
                Sort::Pool => claim.labels().get(label::NODE_POOL) == Some(&manifest.key.name),
                Sort::Class => claim.data["spec"]["nodeClassRef"]["name"] == manifest.key.name,
            };
            let claims = claims.iter().filter(is_its).map(ResourceExt::name_any).collect();
            Proposal { manifest, fate, after, edits: Vec::new(), refusal: None, claims }
        };
        Ok(manifests.into_iter().map(deletion).collect())
    }
}

impl Proposal {
    fn refused(manifest: Manifest, edits: Vec<Edit>, why: String) -> Self {
        Self { manifest, fate: Fate::Refused, after: None, edits, refusal: Some(why), claims: Vec::new() }
    }
}

fn edits_of(before: &Value, after: &Value) -> Vec<Edit> {
    let part = |path| {
        Edit::between(
            path,
            &keelson_runtime::path::get(before, path),
            &keelson_runtime::path::get(after, path),
        )
    };
    let edits = ["metadata.labels", "metadata.annotations", "spec"].into_iter().flat_map(part);
    edits.filter(|edit| !edit.path.ends_with(merge::LAST_APPLIED)).collect()
}

/// Nothing if the CRD is not installed. One that may not be read is taken to be this binary's.
async fn schema_of(installation: &Installation, resource: &ApiResource) -> Result<Option<Schema>> {
    let (crds, name) =
        (Objects::new(&installation.context.kube, ApiResource::erase::<Crd>(&())), crd_name(resource));
    match kubernetes::get(&format!("the CRD {name}"), &crds.api(None), &name).await {
        Err(error) if error.is_forbidden() => Schema::built_in(resource).map(Some),
        found => found?.map(|crd| Schema::of_crd(&crd.data, resource)).transpose(),
    }
}

/// With whether they are those of the whole cluster.
async fn objects_of(
    installation: &Installation,
    sort: Sort,
    namespaces: &BTreeSet<&str>,
) -> Result<(Vec<DynamicObject>, bool)> {
    let objects = Objects::new(&installation.context.kube, sort.resource());
    let is_forbidden =
        |error: &anyhow::Error| error.downcast_ref().is_some_and(KubernetesError::is_forbidden);
    match objects.all(None).await {
        Err(error) if is_forbidden(&error) && matches!(sort, Sort::Resource(_)) => {}
        whole => return Ok((whole?, true)),
    }
    let mut found = Vec::new();
    for namespace in namespaces {
        found.extend(objects.all(Some(namespace)).await?);
    }
    Ok((found, false))
}

/// Only the API server can run a CRD's rules and the cluster's admission policies.
async fn dry_run(api: &Api<DynamicObject>, object: &DynamicObject, patch: Option<Value>) -> Result<Verdict> {
    const DOING: &str = "apply it";
    let outcome = match patch {
        Some(patch) => {
            let params = PatchParams::default().dry_run();
            kubernetes::call(DOING, api.patch(&object.name_any(), &params, &Patch::Merge(patch))).await
        }
        None => {
            kubernetes::call(DOING, api.create(&PostParams { dry_run: true, ..Default::default() }, object))
                .await
        }
    };
    let Err(error) = outcome else { return Ok(Verdict::Accepted) };
    let message = error.to_string().replacen(&format!("cannot {DOING}: "), "", 1);
    // Admission refuses with 403 too.
    let lacks_the_right = error.is_forbidden()
        && ["create", "patch"].iter().any(|verb| message.contains(&format!("cannot {verb} resource")));
    match error.status {
        _ if lacks_the_right || error.is_not_found() => Ok(Verdict::Unknown),
        Some(400 | 403 | 405 | 413 | 422) => Ok(Verdict::Refused(message)),
        _ => Err(error.into()),
    }
}
