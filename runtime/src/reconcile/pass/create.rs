//! Creating the resource of an object that has none. The create is recorded before it is sent.

use std::time::Duration;

use serde_json::json;

use super::{Pass, Stop};
use crate::aws::Cause;
use crate::plan::{Desired, Inputs};
use crate::problem::{Problem, Reason};
use crate::reconcile::baseline::Baseline;
use crate::reconcile::existence::Existence;
use crate::reconcile::object::annotation::ADOPTION_POLICY;
use crate::reconcile::record::Record;
use crate::reconcile::report::Sighting;
use crate::reconcile::{restored, tags};
use crate::secret::Revealed;
use crate::util::digest;

/// Longer than the longest pause between replacements.
const EARLY_END: Duration = Duration::from_secs(1200);

impl Pass<'_> {
    /// Returns whether it created the resource.
    pub(super) async fn create(&mut self, asked: &Desired, existence: &Existence) -> Result<bool, Stop> {
        let (kind, last) = (self.site.manager.kind(), self.record());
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
            region: Some(self.site.place.region.clone()),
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
            if lost.is_some() && Baseline::untagged_id(self.object(), &self.site.context.cluster_name).is_ok()
            {
                self.store_baseline().await?;
            }
            return Err(problem.into());
        }
        restored::allow_create(self.object(), self.site.settings.consistency_window, record.time)?;
        let ended_early = self.pace_replacement(lost.as_deref(), last.as_ref())?;

        let site = self.site;
        let _turn = site.writers.acquire().await;
        self.look_around_afresh().await?;
        self.check_place().await?;
        self.refuse_if_paused("create the resource")?;
        let sent = match site.rehearsal {
            Some(_) => Revealed::nothing(&desired.spec),
            None => {
                Revealed::read(&site.context.kube, self.object().namespace(), kind, &desired.spec).await?
            }
        };
        record.time = jiff::Timestamp::now();
        self.claim(&record).await?;
        let id = match site.manager.create(&sent.spec, &record.token).await {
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
}
