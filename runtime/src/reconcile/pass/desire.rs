//! Gathering what an object asks for: its spec, the values behind its references, and keelson's tags.

use std::collections::BTreeMap;

use keelson_api::condition::SYNCED;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

use super::{Pass, Stop};
use crate::directory::{Needs, ObjectKey};
use crate::kind::Export;
use crate::manager::Resource;
use crate::plan::Desired;
use crate::problem::{Problem, Reason};
use crate::reconcile::ignored::Ignored;
use crate::reconcile::object::Object;
use crate::reconcile::{confinement, rehearsal, spec, tags};
use crate::{kubernetes, path};

/// Where an observation has the account that owns the resource.
const OWNER: &str = "ownerID";
/// Each is a request to the API server in every pass.
const READ_LIMIT: usize = 50;

impl Pass<'_> {
    pub(super) async fn read_spec(&self) -> Result<Desired, Stop> {
        Ignored::of(self.object()).check(self.object())?;
        confinement::refuse_forged_tags(self.object(), self.is_tenant())?;
        let border = self.site.settings.border(self.object().namespace());
        let is_allowed = |key: &ObjectKey| border.is_none() || key.namespace == self.object().namespace();
        let directory = &self.site.context.directory;
        let exports = spec::exports(self.object()).into_iter().map(|(key, export)| {
            let gvk = GroupVersionKind::gvk(key.kind.group, export.version, key.kind.kind);
            (key, ApiResource::from_gvk_with_plural(&gvk, export.plural))
        });
        let unwatched = spec::targets(self.object())
            .into_iter()
            .filter_map(|key| directory.unwatched_kind(&key).map(|kind| (key, kind.api_resource())));
        let to_read: BTreeMap<_, _> = exports.chain(unwatched).filter(|(key, _)| is_allowed(key)).collect();
        if to_read.len() > READ_LIMIT {
            let why = format!("spec refers to more than {READ_LIMIT} objects that keelson does not watch");
            return Err(Problem::new(Reason::InvalidSpec, why).into());
        }
        let mut targets = BTreeMap::new();
        for (key, resource) in to_read {
            let target = self.read_target(&key, &resource).await?;
            if let Some(kind) = directory.unwatched_kind(&key) {
                directory.note_unwatched(&key, target.as_ref().and_then(|raw| Object { kind, raw }.id()));
            }
            targets.extend(target.map(|target| (key, target)));
        }
        let asked = spec::desired(self.object(), |key, export, needs| match export {
            _ if !is_allowed(key) => {
                let why = format!("{key} is in another namespace, and {}", border.unwrap_or_default());
                Err(Problem::new(Reason::ReferenceNotAllowed, why))
            }
            Some(export) => exported(key, targets.get(key), export, needs),
            // The directory learns of its own ID too late, and does not wake an object for itself.
            None if *key == self.object().key() => self
                .facts(None)
                .id
                .map(str::to_owned)
                .ok_or_else(|| Problem::new(Reason::ReferenceNotReady, format!("{key} has no ID yet"))),
            None => match directory.unwatched_kind(key) {
                Some(kind) => unwatched_id(key, targets.get(key).map(|raw| Object { kind, raw }), needs),
                None => directory.resolve(key, needs),
            },
        })?;
        // After a restart, a settled object must not turn unready just because another kind lists later.
        if asked.problems.iter().any(|problem| problem.reason.is_about_a_reference())
            && directory.is_starting()
        {
            return Err(Stop::Again);
        }
        Ok(asked)
    }

    pub(super) fn settle(&self, asked: &Desired, observed: Option<&Resource>) -> Desired {
        let (mut desired, object, site) = (asked.clone(), self.object(), self.site);
        // What another account shares with this one gets no tags that the user did not ask for.
        let owners = observed.and_then(|resource| resource.text(OWNER)).zip(self.account);
        if !(object.is_adopted() && owners.is_some_and(|(owner, account)| owner != account.id)) {
            tags::add(
                &mut desired,
                object,
                &site.context.cluster_name,
                &site.settings.default_tags,
                observed,
            );
        }
        if let Some(observed) = observed.filter(|it| self.baseline.untouched && it.tag(tags::UID).is_none()) {
            tags::leave_ours_as_found(
                object.kind,
                &mut desired,
                &asked.spec,
                &site.settings.default_tags,
                observed,
            );
        }
        let mut desired = desired.settled(object.kind, observed.map_or("", |it| &it.id), &site.place.region);
        if let Some(observed) = observed {
            Ignored::of(object).leave_alone(&mut desired, observed);
        }
        desired
    }

    async fn read_target(
        &self,
        key: &ObjectKey,
        resource: &ApiResource,
    ) -> Result<Option<DynamicObject>, Problem> {
        if let Some(proposed) = self.site.rehearsal.as_ref().and_then(|it| it.other(key)) {
            return Ok(Some(proposed));
        }
        if !kubernetes::is_name(&key.namespace) || !kubernetes::is_name(&key.name) {
            return Ok(None);
        }
        let api = Api::namespaced_with(self.site.context.kube.clone(), &key.namespace, resource);
        Ok(kubernetes::get(&key.to_string(), &api, &key.name).await?)
    }
}

/// Nothing wakes the referrer of an object that is not watched, so it has to ask again.
fn unwatched_id(key: &ObjectKey, target: Option<Object<'_>>, needs: Needs) -> Result<String, Problem> {
    let problem = |why: String| Problem::new(Reason::ExportNotReady, why);
    let target = target.ok_or_else(|| problem(format!("{key} does not exist")))?;
    target.entry().usable_id(key, needs).map_err(|unusable| problem(unusable.message))
}

/// ACK's controllers and keelson both mark an object that can be built on as `ACK.ResourceSynced`.
fn exported(
    key: &ObjectKey,
    target: Option<&DynamicObject>,
    export: &Export,
    needs: Needs,
) -> Result<String, Problem> {
    let problem = |why: &str| Problem::new(Reason::ExportNotReady, format!("{key} {why}"));
    let target = &target.ok_or_else(|| problem("does not exist"))?.data;
    let conditions = path::all(target, "status.conditions[]");
    let is_synced = conditions.iter().any(|it| it["type"] == SYNCED && it["status"] == "True");
    if needs == Needs::Ready && !is_synced {
        return Err(problem("is not synced"));
    }
    path::text(target, export.at)
        .map(str::to_owned)
        .or_else(|| rehearsal::foreseen_export(key, target))
        .ok_or_else(|| problem(&format!("has no {} yet", export.at)))
}
