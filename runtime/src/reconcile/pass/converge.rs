//! Bringing the resource of a live object to its spec.

use super::{Pass, Stop};
use crate::kind::Kind;
use crate::manager::{Phase, Resource};
use crate::plan::{self, Desired};
use crate::problem::{Problem, Reason};
use crate::reconcile::existence::Existence;
use crate::reconcile::record::Record;
use crate::reconcile::report::Sighting;
use crate::reconcile::{restored, tags};

/// A create, the updates that follow it and the read that confirms them fit into one pass.
const ROUNDS: usize = 3;

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<(), Stop> {
        self.look_around().await?;
        if self.object().is_read_only()? {
            return self.show().await;
        }
        self.adopt_if_asked().await?;
        self.review_baseline().await?;
        let mut asked = self.read_spec().await?;
        self.check_place().await?;
        for _ in 0..ROUNDS {
            self.problems.clear();
            let wrote = match self.locate().await? {
                Existence::Disputed(problem) => return Err(problem.into()),
                Existence::Namesake(id) if self.object().kind.naming.is_some() => {
                    return Err(self.clash(&id, &asked).await?.into());
                }
                Existence::Namesake(id) => return Err(restored::namesake(self.object(), &id).into()),
                Existence::Found { resource, twins } => {
                    let wrote = self.update(&asked, resource).await?;
                    // Only once status holds the survivor's ID, so that no later pass keeps the other.
                    if !twins.is_empty() {
                        self.report_midway(Reason::Updating, "removing a duplicate").await?;
                        self.remove_twins(&twins).await?;
                    }
                    wrote
                }
                missing => {
                    let created = self.create(&asked, &missing).await?;
                    if created {
                        // It may refer to itself.
                        asked = self.read_spec().await?;
                    }
                    created
                }
            };
            if !wrote {
                return Ok(());
            }
        }
        Err(Problem::new(Reason::Updating, "changes are being applied").into())
    }

    /// Returns whether it changed something and is worth another look.
    async fn update(&mut self, asked: &Desired, mut resource: Resource) -> Result<bool, Stop> {
        self.refuse_if_another_owns(&resource)?;
        let kind = self.site.manager.kind();
        let mut desired = self.settle(asked, Some(&resource));
        if self.object().id() != Some(&resource.id) {
            self.sighting = Sighting::Id(resource.id.clone());
        }
        self.close_record(&resource.id).await?;
        let stored = self.record();
        let record =
            stored.clone().unwrap_or_else(|| Record::inherited(self.object(), desired.fingerprints(kind)));
        // A baseline without the held fields would later take them for edits.
        if !self.object().has_finalizer() || (stored.is_none() && desired.problems.is_empty()) {
            self.claim(&record).await?;
        }
        let waiting = not_ready(kind, &resource);
        self.discard_failed(&resource, &record).await?;
        self.site.manager.look_up(&mut resource, |field| waiting.is_none() && desired.manages(field)).await?;
        let id = resource.id.clone();
        if let Some(waiting) = waiting {
            self.sighting = Sighting::Observed(resource);
            self.problems.extend(desired.problems);
            self.store_baseline().await?;
            return Err(waiting.into());
        }
        let let_go = self.respect_other_listers(&mut desired, &resource);
        self.baseline.overlook_pruned(kind, &mut desired);
        let rehearsal = self.site.rehearsal.as_ref();
        let assumed = rehearsal.map(|it| it.recording.assumed()).unwrap_or_default();
        let mut plan = plan::plan_assuming(kind, &desired, &resource, &record.fields, &assumed);
        rehearsal.inspect(|it| it.see(kind, &plan, &desired, &resource));
        self.baseline.narrow(kind, &desired, &plan);
        self.baseline.withhold(kind, &id, &mut plan);
        plan.keep_access_in_order(kind, &desired, &resource);
        if resource.tag(tags::UID) == Some(self.object().uid()) {
            self.baseline.untagged = None;
        }
        self.sighting = Sighting::Observed(resource);
        self.problems.extend(desired.problems.into_iter().chain(plan.problems));
        self.store_baseline().await?;
        let wrote = self.apply(&id, plan.calls).await;
        // One that began to list it meanwhile may just have lost it again.
        let (directory, key) = (&self.site.context.directory, self.object().key());
        let_go.iter().for_each(|item| directory.wake_other_listers(&key, item));
        Ok(wrote)
    }
}

pub(super) fn not_ready(kind: &Kind, resource: &Resource) -> Option<Problem> {
    let state = match &resource.phase {
        Phase::Ready => return None,
        Phase::Failed(why) => {
            let next = if resource.is_worth_another_try(kind) {
                "Another is tried until that is mended"
            } else {
                "Mend the cause, then delete the object and apply it again"
            };
            return Some(Problem::new(Reason::ResourceFailed, format!("{} is {why}. {next}", resource.id)));
        }
        Phase::Pending(state) => state,
        Phase::Leaving | Phase::Gone => "being deleted",
    };
    Some(Problem::new(Reason::Pending, format!("{} is {state}", resource.id)))
}
