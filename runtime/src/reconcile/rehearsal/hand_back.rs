//! Leaves objects and their resources as ACK expects them, so that it finds nothing to undo.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::{Map, Value, json};

use super::Stage;
use super::preview::{AT_ONCE, Member, Preview};
use crate::aws::AwsError;
use crate::kind::Kind;
use crate::manager::Resource;
use crate::plan::{self, Desired, literal};
use crate::reconcile::object::Object;
use crate::reconcile::record::Record;
use crate::reconcile::site::Site;
use crate::reconcile::tags::{self, Owner};
use crate::reconcile::{baseline, record};
use crate::util::name_some;
use crate::{kubernetes, path};

const PREFIX: &str = "keelson.dev/";
const RECORDS: [&str; 2] = [record::ANNOTATION, baseline::ANNOTATION];
const NAMED: usize = 5;

/// The fields of a kind for which ACK takes "unset" as a difference from AWS, and makes a call.
pub type Compared = fn(&Kind) -> &'static [&'static str];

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
    pub async fn hand_back(&self, compared: Compared, writer: Option<&Client>) -> Vec<Note> {
        let asked =
            self.asked.iter().filter_map(|key| Some((&self.kinds[&key.kind], self.objects.get(key)?)));
        let notes =
            stream::iter(asked).map(|(member, raw)| self.hand_back_one(member, raw, compared, writer));
        notes.buffered(AT_ONCE).concat().await
    }

    async fn hand_back_one(
        &self,
        member: &Member,
        raw: &DynamicObject,
        compared: Compared,
        writer: Option<&Client>,
    ) -> Vec<Note> {
        let (Member { sites, home, outline }, object) = (member, Object { kind: member.sites.kind, raw });
        let about = |what: &str| format!("{}: {what}", object.key());
        if Record::of(object).is_some_and(|it| it.is_open(object.id()) && it.may_have_created()) {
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
        let is_in_force = due.is_empty() && forecast.problems.is_empty();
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
            let (names, mut changes) = (compared(object.kind), Vec::new());
            let (mut untagged, failed) = (false, |error: AwsError| error.to_string());
            if let Some(resource) = observe(&site, object, names).await.map_err(failed)? {
                let respelt = literal::respelt(object.kind, object.spec(), &resource).into_iter();
                notes.extend(respelt.filter(|_| is_in_force).map(|(field, text)| {
                    let what =
                        format!("AWS lists {text:?} in another spelling, so ACK may replace spec.{field}");
                    Note::CannotGoBack(about(&what))
                }));
                let values = literal::unset_values(object.kind, object.spec(), &resource, names);
                if !values.is_empty() {
                    let fields = Vec::from_iter(values.keys().map(String::as_str)).join(", ");
                    fill(object, values, writer).await.map_err(|error| error.to_string())?;
                    changes.push(format!("{fields} filled in"));
                }
                untagged = untag(&site, object, &resource, writer.is_some()).await.map_err(failed)?;
            }
            let forgotten = forget_records(object, writer).await.map_err(|error| error.to_string())?;
            let removed = [(untagged, "ownership tags"), (forgotten, "records")];
            let removed: Vec<_> = removed.into_iter().filter(|it| it.0).map(|it| it.1).collect();
            changes.extend(
                (!removed.is_empty()).then(|| format!("keelson's {} removed", removed.join(" and "))),
            );
            Ok::<_, String>(changes)
        };
        match changes.await {
            Ok(changes) if changes.is_empty() => {}
            Ok(changes) => notes.push(Note::Changed(about(&changes.join("; ")))),
            Err(why) => notes.push(Note::Unfinished(about(&why))),
        }
        notes
    }
}

/// The resource that the object owns, with all that `compared` and its spellings need.
async fn observe(site: &Site, object: Object<'_>, compared: &[&str]) -> Result<Option<Resource>, AwsError> {
    let Some(id) = object.owned_id() else { return Ok(None) };
    let Some(mut resource) = site.manager.get(id).await? else { return Ok(None) };
    let is_spelt =
        |name: &str| object.kind.fields.iter().any(|it| it.name == name && literal::has_spellings(it));
    site.manager.look_up(&mut resource, |name| compared.contains(&name) || is_spelt(name)).await?;
    Ok(Some(resource))
}

/// ACK does this itself after a create, and expects it of every object that has a resource.
async fn fill(
    object: Object<'_>,
    values: Map<String, Value>,
    writer: Option<&Client>,
) -> Result<(), kubernetes::KubernetesError> {
    let Some(api) = writer.map(|client| object.api(client)) else { return Ok(()) };
    let patch = json!({"metadata": {"resourceVersion": object.raw.resource_version()}, "spec": values});
    let (doing, params) = (format!("edit {}", object.key()), PatchParams::default());
    kubernetes::call(&doing, api.patch(object.name(), &params, &Patch::Merge(patch))).await.map(drop)
}

/// ACK removes every tag that a spec lacks. Returns whether the resource had any of keelson's.
async fn untag(site: &Site, object: Object<'_>, resource: &Resource, sends: bool) -> Result<bool, AwsError> {
    if tags::owner(resource, &site.context.cluster_name, object) != Owner::ThisObject {
        return Ok(false);
    }
    let mut kept = path::all(&resource.data, "tags[]");
    kept.retain(|tag| !tags::is_reserved(tag["key"].as_str().unwrap_or_default()));
    let desired = Desired::new(json!({tags::FIELD: kept}), String::new()).settled(
        object.kind,
        &resource.id,
        &site.place.region,
    );
    let calls = plan::plan(object.kind, &desired, resource, &Default::default()).calls;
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
    if let Some(api) = writer.map(|client| object.api(client)) {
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
