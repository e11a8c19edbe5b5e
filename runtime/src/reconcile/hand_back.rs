//! Leaves objects and their resources as ACK expects them, so that it finds nothing to undo.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::object::Object;
use super::preview::{AT_ONCE, Member, Preview};
use super::record::Record;
use super::rehearsal::Stage;
use super::site::Site;
use super::tags::{self, Owner};
use super::{baseline, record};
use crate::aws::AwsError;
use crate::plan::{self, Desired};
use crate::util::name_some;
use crate::{kubernetes, path};

const PREFIX: &str = "keelson.dev/";
const RECORDS: [&str; 2] = [record::ANNOTATION, baseline::ANNOTATION];
const NAMED: usize = 5;

/// What handing back has to say of one object. Each text starts with the object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    Changed(String),
    /// The old controller will ignore it or act on it in its own way.
    CannotGoBack(String),
    /// The old controller would duplicate or lose something.
    Unfinished(String),
}

impl Preview {
    /// For the objects that were asked about. Without a `writer`, it only says what it would change.
    pub async fn hand_back(&self, writer: Option<&Client>) -> Vec<Note> {
        let asked =
            self.asked.iter().filter_map(|key| Some((&self.kinds[&key.kind], self.objects.get(key)?)));
        let notes = stream::iter(asked).map(|(member, raw)| self.hand_back_one(member, raw, writer));
        notes.buffered(AT_ONCE).concat().await
    }

    async fn hand_back_one(
        &self,
        member: &Member,
        raw: &DynamicObject,
        writer: Option<&Client>,
    ) -> Vec<Note> {
        let (Member { sites, home, outline }, object) = (member, Object { kind: member.sites.kind, raw });
        let about = |what: &str| format!("{}: {what}", object.key());
        if Record::of(object).is_some_and(|it| it.is_open(object.id()) && (!it.refused || it.repeated)) {
            return vec![Note::Unfinished(about(
                "its resource is being created, so ACK would create a second",
            ))];
        }
        if raw.metadata.deletion_timestamp.is_some() {
            return vec![Note::Unfinished(about(
                "it is being deleted, and ACK would delete its resource whatever keelson is waiting for",
            ))];
        }
        // This finds the account and region too.
        let (stage, mut site) =
            (Stage { sites, outline, others: self.others.clone(), follows_endpoints: false }, home.clone());
        let forecast = stage.rehearse(raw, &mut site).await;
        let due: BTreeSet<_> = forecast.calls.iter().map(|call| call.operation).collect();
        let due = (!due.is_empty())
            .then(|| format!("keelson has yet to call {}", name_some(&Vec::from_iter(due), NAMED)));
        let ignored = raw
            .annotations()
            .keys()
            .filter(|key| key.starts_with(PREFIX) && !RECORDS.contains(&key.as_str()));
        let left = (forecast.problems.iter().map(|problem| format!("it is not ready: {}", problem.message)))
            .chain(due)
            .chain(ignored.map(|key| format!("ACK ignores the annotation {key}")));
        let mut notes: Vec<_> = left.map(|what| Note::CannotGoBack(about(&what))).collect();

        let changes = async {
            let untagged = untag(&site, object, writer.is_some()).await.map_err(|error| error.to_string())?;
            let forgotten = forget_records(object, writer).await.map_err(|error| error.to_string())?;
            Ok::<_, String>([(untagged, "ownership tags"), (forgotten, "records")])
        };
        match changes.await {
            Ok(changes) => {
                let removed: Vec<_> = changes.into_iter().filter(|it| it.0).map(|it| it.1).collect();
                let what = format!("keelson's {} removed", removed.join(" and "));
                notes.extend((!removed.is_empty()).then(|| Note::Changed(about(&what))));
            }
            Err(why) => notes.push(Note::Unfinished(about(&why))),
        }
        notes
    }
}

/// ACK removes every tag that a spec lacks. Returns whether the resource had any of keelson's.
async fn untag(site: &Site, object: Object<'_>, sends: bool) -> Result<bool, AwsError> {
    let Some(id) = object.owned_id() else { return Ok(false) };
    let found = site.manager.get(id).await?;
    let is_its =
        |resource: &_| tags::owner(resource, &site.context.cluster_name, object) == Owner::ThisObject;
    let Some(resource) = found.filter(is_its) else { return Ok(false) };
    let mut kept = path::all(&resource.data, "tags[]");
    kept.retain(|tag| !tags::is_reserved(tag["key"].as_str().unwrap_or_default()));
    let desired =
        Desired::new(json!({tags::FIELD: kept}), String::new()).settled(object.kind, id, &site.place.region);
    let calls = plan::plan(object.kind, &desired, &resource, &Default::default()).calls;
    for call in calls.iter().filter(|call| sends && call.fields == [tags::FIELD]) {
        site.manager.send(call).await?;
    }
    Ok(true)
}

/// A later takeover then starts afresh, and holds whatever ACK has ignored meanwhile.
async fn forget_records(
    object: Object<'_>,
    writer: Option<&Client>,
) -> Result<bool, kubernetes::KubernetesError> {
    let has_annotation = RECORDS.iter().any(|key| object.annotation(key).is_some());
    let has_copy =
        [record::STATUS_FIELD, baseline::STATUS_FIELD].iter().any(|it| !object.status()[it].is_null());
    if let Some(client) = writer {
        let api = Api::<DynamicObject>::namespaced_with(
            client.clone(),
            object.namespace(),
            &object.kind.api_resource(),
        );
        let (doing, params) = (format!("edit {}", object.key()), PatchParams::default());
        if has_copy {
            let patch = json!({"status": {record::STATUS_FIELD: null, baseline::STATUS_FIELD: null}});
            kubernetes::call(&doing, api.patch_status(object.name(), &params, &Patch::Merge(patch))).await?;
        }
        if has_annotation {
            let patch =
                json!({"metadata": {"annotations": {record::ANNOTATION: null, baseline::ANNOTATION: null}}});
            kubernetes::call(&doing, api.patch(object.name(), &params, &Patch::Merge(patch))).await?;
        }
    }
    Ok(has_annotation || has_copy)
}
