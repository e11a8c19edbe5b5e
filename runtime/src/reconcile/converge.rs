//! Bringing the resource of a live object to its spec.

use std::time::Duration;

use serde_json::json;

use super::baseline::Baseline;
use super::existence::Existence;
use super::object::annotation::ADOPTION_POLICY;
use super::pass::{Pass, Stop};
use super::record::Record;
use super::report::Sighting;
use super::{restored, tags};
use crate::aws::Cause;
use crate::kind::Kind;
use crate::manager::{Phase, Resource};
use crate::plan::{self, Desired, Inputs};
use crate::problem::{Problem, Reason};
use crate::secret::Revealed;
use crate::util::digest;

/// A create, the updates that follow it and the read that confirms them fit into one pass.
const ROUNDS: usize = 3;
/// Longer than the longest pause between replacements.
const EARLY_END: Duration = Duration::from_secs(1200);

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

    /// Returns whether it created the resource.
    async fn create(&mut self, asked: &Desired, existence: &Existence) -> Result<bool, Stop> {
        let (kind, last) = (self.shared.manager.kind(), self.record());
        let lost = self.facts(None).id.map(str::to_owned);
        if let Some(id) = lost.clone().filter(|_| *existence == Existence::Absent) {
            self.sighting = Sighting::Id(id);
        }
        if self.object().is_adopted() {
            let id = lost.as_deref().unwrap_or("its resource");
            let why = format!("{id} does not exist, and an adopted resource is not created again");
            return Err(Problem::new(Reason::ResourceMissing, why).into());
        }
        let desired = self.settle(asked, None);
        // A reference that only a later call needs can wait. Anything else would be built wrong.
        let sends_held_field = kind.create.spec_fields().any(|field| desired.is_incomplete(field));
        if sends_held_field || desired.problems.iter().any(|problem| !problem.reason.is_about_a_reference()) {
            self.problems = desired.problems;
            return Ok(false);
        }
        let call = Inputs::new("", &desired.spec).call(&kind.create);
        let fresh = Record {
            token: uuid::Uuid::new_v4().to_string(),
            request: digest(&json!(call.input)),
            region: Some(self.shared.place.region.clone()),
            account: self.account.map(|account| account.id.clone()),
            name: self.chosen_id(&desired.spec)?,
            ..Record::inherited(self.object(), desired.fingerprints(kind))
        };
        // AWS gives a name to one resource only, so a name does what a token does.
        let is_repeatable = call.has_token() || fresh.name.is_some();
        let Some(mut record) = self.facts(last.as_ref()).next_create(existence, is_repeatable, fresh) else {
            return Err(self.unlisted(last.as_ref()).into());
        };

        if let Err(problem) = self.baseline.allow_create(lost.as_deref()) {
            // Stored under this object's UID, the record of another cluster's would pass for its own.
            if lost.is_some()
                && Baseline::untagged_id(self.object(), &self.shared.context.cluster_name).is_ok()
            {
                self.store_baseline().await?;
            }
            return Err(problem.into());
        }
        restored::allow_create(self.object(), self.shared.settings.consistency_window, record.time)?;
        let ended_early = self.pace_replacement(lost.as_deref(), last.as_ref())?;

        let shared = self.shared;
        let _turn = shared.writers.acquire().await;
        self.look_around_afresh().await?;
        self.check_place().await?;
        self.refuse_if_paused("create the resource")?;
        let sent = match shared.rehearsal {
            Some(_) => Revealed::nothing(&desired.spec),
            None => {
                Revealed::read(&shared.context.kube, self.object().namespace(), kind, &desired.spec).await?
            }
        };
        record.time = jiff::Timestamp::now();
        self.claim(&record).await?;
        let id = match shared.manager.create(&sent.spec, &record.token).await {
            Ok(id) => id,
            Err(mut error) => {
                error.message = sent.scrub(&error.message);
                if (!kind.natural_key.is_empty() || kind.naming.is_some())
                    && ["Duplicate", "AlreadyExists"].iter().any(|it| error.code.contains(it))
                {
                    // Adoption looks for the same ID, under which nothing was found.
                    let first = kind.naming.as_ref().zip(record.name.as_ref()).map(|(naming, id)| {
                        format!("which is not listed as {id}, make {} match it and ", naming.place())
                    });
                    error.message += &format!(
                        " (to take that one over, {}set {ADOPTION_POLICY}: adopt-or-create)",
                        first.unwrap_or_default()
                    );
                }
                // The refusal of a repeated token says nothing about the first time it was sent, unless it
                // is that what was made then has ended.
                let is_spent = error.code == "IdempotentInstanceTerminated";
                if is_spent || (!error.in_doubt && last.is_none_or(|last| last.token != record.token)) {
                    self.amend(&Record { refused: true, ..record }).await?;
                }
                let about_the_request =
                    !error.cause.is_passing() && !matches!(error.cause, Cause::Denied | Cause::Credentials);
                let sent =
                    kind.create.spec_fields().filter(|field| about_the_request && *field != tags::FIELD);
                let mut places = desired.quoted_in(&error.message, sent);
                places.extend(desired.blank_but_required(kind).filter(|_| error.cause == Cause::Invalid));
                let places = places.join(", ");
                return Err(if places.is_empty() {
                    error.into()
                } else {
                    Problem::from(error).at(&places).into()
                });
            }
        };
        self.memory.early_ends = if ended_early { self.memory.early_ends.saturating_add(1) } else { 0 };
        self.memory.missing_since = None;
        let fate = match &self.end {
            _ if lost == self.memory.discarded => "failed".to_owned(),
            Some(why) => format!("has ended: {why}"),
            None => "was deleted outside keelson".to_owned(),
        };
        let instead = lost.map(|lost| format!(" in place of {lost}, which {fate}"));
        self.tell("Created", &format!("created {id}{}", instead.unwrap_or_default()));
        self.memory.created = Some(id.clone());
        self.sighting = Sighting::Id(id.clone());
        self.report_midway(Reason::Creating, &format!("{id} is being set up")).await?;
        self.close_record(&id).await?;
        Ok(true)
    }

    /// A resource that AWS ends at once, such as an instance whose volume key is wrong, must not be made
    /// again in a loop. Returns whether the last one ended early.
    fn pace_replacement(&self, lost: Option<&str>, last: Option<&Record>) -> Result<bool, Problem> {
        let now = jiff::Timestamp::now();
        let early = lost.zip(last).filter(|(id, last)| {
            !last.is_open(Some(id))
                && last.is_younger_than(EARLY_END, now)
                && self.memory.discarded.as_deref() != Some(id)
        });
        let Some((id, last)) = early else { return Ok(false) };
        let pause = Duration::from_secs(15 * ((1 << self.memory.early_ends.min(6)) - 1));
        if !last.is_younger_than(pause, now) {
            return Ok(true);
        }
        let why = self.end.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        let why = format!(
            "{id} ended soon after its creation{why}, like the one before it. The next is made after a pause"
        );
        Err(Problem::new(Reason::ResourceFailed, why))
    }

    /// Why nothing happens although no resource is listed.
    pub(super) fn unlisted(&self, record: Option<&Record>) -> Problem {
        let facts = self.facts(record);
        let why = match facts.id.filter(|_| record.is_none_or(|record| !record.is_open(facts.id))) {
            Some(id) => format!("AWS does not list {id}. Reads can lag, so that is not believed at once"),
            None => format!(
                "the outcome of {} is not known. Reads can lag, so it has {} s to show",
                self.object().kind.create.operation,
                facts.window.as_secs()
            ),
        };
        Problem::new(Reason::Pending, why)
    }

    pub(super) async fn report_midway(&mut self, reason: Reason, message: &str) -> Result<(), Stop> {
        self.problems.push(Problem::new(reason, message));
        let reported = self.report().await;
        self.problems.pop();
        reported
    }

    /// Returns whether it changed something and is worth another look.
    async fn update(&mut self, asked: &Desired, mut resource: Resource) -> Result<bool, Stop> {
        self.refuse_if_another_owns(&resource)?;
        let kind = self.shared.manager.kind();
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
        self.shared
            .manager
            .look_up(&mut resource, |field| waiting.is_none() && desired.manages(field))
            .await?;
        let id = resource.id.clone();
        if let Some(waiting) = waiting {
            self.sighting = Sighting::Observed(resource);
            self.problems.extend(desired.problems);
            self.store_baseline().await?;
            return Err(waiting.into());
        }
        let let_go = self.respect_other_listers(&mut desired, &resource);
        self.baseline.overlook_pruned(kind, &mut desired);
        let rehearsal = self.shared.rehearsal.as_ref();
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
        let (directory, key) = (&self.shared.context.directory, self.object().key());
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
