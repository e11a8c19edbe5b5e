//! Ending the resource of an object that is being deleted. The finalizer stays until it is really gone.

use jiff::Timestamp;
use serde_json::json;

use super::{Pass, Stop};
use crate::aws::Cause;
use crate::breaker::{self, Deletion};
use crate::crds;
use crate::directory::ObjectKey;
use crate::kind::Change;
use crate::manager::{Phase, Resource};
use crate::plan::{self, Desired, Fingerprints, Plan};
use crate::problem::{Problem, Reason};
use crate::reconcile::existence::Existence;
use crate::reconcile::report::Sighting;
use crate::reconcile::{DeletionPolicy, brakes};
use crate::util::name_some;

/// How many blocking objects a message names.
const NAMED_BLOCKERS: usize = 5;

impl Pass<'_> {
    pub(super) async fn delete(&mut self) -> Result<(), Stop> {
        if !self.object().has_finalizer() {
            return Err(Stop::Released);
        }
        brakes::refuse_protected(self.object())?;
        self.look_around_afresh().await?;
        let policy =
            self.object().deletion_policy(&self.namespace.annotations, self.site.settings.deletion_policy);
        let kept_because = if self.object().is_read_only()? {
            Some("the object is read-only")
        } else if policy == DeletionPolicy::Retain {
            Some("the deletion policy is retain")
        } else if self.namespace.is_leaving && self.namespace.name == self.site.context.namespace {
            // That is a way to uninstall, and the controller would end with the deletions half done.
            Some("the controller's own namespace is being deleted")
        } else if crds::is_leaving(&self.site.context.kube, &self.object().kind.crd_name()).await? {
            Some("its CRD is being deleted")
        } else {
            None
        };
        if let Some(why) = kept_because {
            self.tell(
                super::RETAINED,
                &format!("left {} in place: {why}", self.object().id().unwrap_or("any resource")),
            );
            return self.release().await;
        }
        if self.facts(self.record().as_ref()).never_created() {
            return self.release().await;
        }
        self.check_place().await?;
        // The second look confirms what the first one deleted.
        for _ in 0..2 {
            match self.locate().await? {
                Existence::Found { resource, twins } => {
                    if let Err(problem) = self.refuse_if_another_owns(&resource) {
                        self.tell(super::RETAINED, &problem.message);
                        return self.release().await;
                    }
                    self.remove_twins(&twins).await?;
                    self.delete_resource(resource).await?;
                }
                Existence::Unsure if !self.memory.deleted => {
                    return Err(self.unlisted(self.record().as_ref()).into());
                }
                Existence::Unsure | Existence::Absent | Existence::Namesake(_) => {
                    return self.release().await;
                }
                Existence::Disputed(problem) => return Err(problem.into()),
            }
        }
        Err(Problem::new(Reason::Deleting, "waiting for AWS to finish deleting the resource").into())
    }

    async fn delete_resource(&mut self, mut resource: Resource) -> Result<(), Stop> {
        if self.object().id() != Some(&resource.id) {
            self.sighting = Sighting::Id(resource.id.clone());
        }
        if resource.phase == Phase::Leaving {
            self.memory.deleted = true;
            self.site.manager.look_up(&mut resource, |_| false).await?;
            self.sighting = Sighting::Observed(resource);
            return Ok(());
        }
        let step = format!("delete {}", resource.id);
        self.refuse_if_paused(&step)?;
        self.ask_breaker().await?;
        let cycle = self.wait_for_referrers()?;
        let deleted = {
            let site = self.site;
            let _turn = site.writers.acquire().await;
            // A brake must also stop the deletions that were waiting for their turn.
            self.confirm_annotations().await?;
            self.look_around().await?;
            self.refuse_if_paused(&step)?;
            self.ask_breaker().await?;
            self.wait_for_users(&mut resource).await?;
            self.detach(&mut resource, &cycle).await?;
            let annotations = json!(self.object().raw.metadata.annotations);
            site.manager.delete_as_annotated(&resource, &annotations).await
        };
        match deleted {
            Ok(accepted) => {
                if accepted && !std::mem::replace(&mut self.memory.deleted, true) {
                    self.tell("Deleted", &format!("deleted {}", resource.id));
                }
                Ok(())
            }
            // AWS takes no deletion for some resources that have failed, and removes them by itself.
            Err(error) if error.cause == Cause::Rejected && matches!(resource.phase, Phase::Failed(_)) => {
                self.release().await
            }
            Err(error) => {
                if error.cause == Cause::Rejected {
                    self.apply_attributes(resource).await?;
                }
                Err(error.into())
            }
        }
    }

    async fn ask_breaker(&mut self) -> Result<(), Stop> {
        if self.site.rehearsal.is_some() {
            return Ok(());
        }
        let (context, object) = (&self.site.context, self.object());
        let deletion = Deletion {
            key: object.uid(),
            asked: object.raw.metadata.deletion_timestamp.as_ref().map_or_else(Timestamp::now, |time| time.0),
            was_held: object.annotation(breaker::HELD) == Some(object.uid()),
        };
        let allowance = self.system.annotations.get(breaker::ALLOW_UNTIL).map(String::as_str);
        let Err(problem) = context.breaker.admit(deletion, &context.namespace, allowance) else {
            return Ok(());
        };
        if !deletion.was_held {
            self.patch_metadata(json!({"annotations": {breaker::HELD: object.uid()}})).await?;
        }
        Err(problem.into())
    }

    /// Returns the referrers that need not be waited for, because they in turn wait for this object.
    fn wait_for_referrers(&self) -> Result<Vec<ObjectKey>, Stop> {
        let (directory, key) = (&self.site.context.directory, self.object().key());
        if directory.is_starting() {
            return Err(Stop::Again);
        }
        if let Some((unit, state)) = directory.unread_referrer(key.kind) {
            let why = format!(
                "deletion waits, because objects that may refer to it cannot be read: {unit} is {state}"
            );
            return Err(Problem::new(Reason::Kubernetes, why).into());
        }
        let leaving = directory.leaving_targets(&key);
        let blockers: Vec<_> =
            directory.referrers(&key).difference(&leaving).map(ToString::to_string).collect();
        if blockers.is_empty() {
            return Ok(if leaving.contains(&key) {
                leaving.into_iter().filter(|it| *it != key).collect()
            } else {
                Vec::new()
            });
        }
        let why =
            format!("deletion waits, because it is referred to by {}", name_some(&blockers, NAMED_BLOCKERS));
        Err(Problem::new(Reason::StillReferenced, why).into())
    }

    /// AWS would refuse too, but only after the resource had been stripped of what its users need.
    async fn wait_for_users(&self, resource: &mut Resource) -> Result<(), Problem> {
        let mut users = self.site.manager.users(resource).await?;
        users.retain(|user| self.site.rehearsal.as_ref().is_none_or(|it| !it.has_deleted(user)));
        if users.is_empty() {
            return Ok(());
        }
        let why = format!(
            "deletion waits, because {} is used by {}",
            resource.id,
            name_some(&users, NAMED_BLOCKERS)
        );
        Err(Problem::new(Reason::Aws(Cause::InUse), why))
    }

    /// Removes only what is in the deletion's way. All else stays in force until the resource is gone.
    async fn detach(&mut self, resource: &mut Resource, cycle: &[ObjectKey]) -> Result<(), Stop> {
        let (manager, context) = (&self.site.manager, &self.site.context);
        let (kind, id) = (manager.kind(), resource.id.clone());
        let ids: Vec<_> = cycle.iter().filter_map(|other| context.directory.entry(other)?.id).collect();
        let released =
            |name: &str| kind.fields.iter().any(|it| it.name == name && plan::is_released(kind, it, &ids));
        if !kind.fields.iter().any(|field| released(field.name)) {
            return Ok(());
        }
        manager.look_up(resource, released).await?;
        let desired = self.settle(&Desired::new(self.object().spec().clone(), id), Some(resource));
        self.wait_for_handovers(&desired, resource)?;
        for call in plan::plan_release(kind, &desired, resource, &ids) {
            self.look_around().await?;
            self.refuse_if_paused(&format!("delete {}", resource.id))?;
            manager.send(&call).await.map_err(|error| Problem::from(error).at(&call.place()))?;
        }
        Ok(())
    }

    /// A refused deletion may be waiting for an edit, such as the end of termination protection.
    async fn apply_attributes(&mut self, mut resource: Resource) -> Result<(), Stop> {
        let Ok(asked) = self.read_spec().await else { return Ok(()) };
        self.baseline = self.present_baseline();
        let (kind, mut desired) = (self.site.manager.kind(), self.settle(&asked, Some(&resource)));
        self.baseline.overlook_pruned(kind, &mut desired);
        let is_attribute = |name: &str| {
            let mut fields = kind.fields.iter().filter(|it| it.access.is_none());
            fields.any(|it| it.name == name && matches!(it.change, Change::Modify(_)))
        };
        self.site
            .manager
            .look_up(&mut resource, |field| is_attribute(field) && desired.manages(field))
            .await?;
        let mut calls = plan::plan(kind, &desired, &resource, &Fingerprints::new()).calls;
        calls.retain(|call| call.fields.iter().all(|field| is_attribute(field)));
        let mut plan = Plan { calls, ..Plan::default() };
        self.baseline.withhold(kind, &resource.id, &mut plan);
        self.problems.extend(plan.problems);
        self.apply(&resource.id, plan.calls).await;
        Ok(())
    }
}
