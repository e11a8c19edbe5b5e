//! One pass over one object: what it shares between its steps, and its report.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use keelson_api::schema::Outline;
use kube::Resource as _;
use kube::api::DynamicObject;

use super::baseline::Baseline;
use super::brakes::Pause;
use super::existence::{Existence, Facts};
use super::memory::Memory;
use super::object::Object;
use super::record::Record;
use super::report::{AWAITING, Notes, Report, Sighting};
use super::site::Site;
use super::tags;
use crate::accounts::Namespace;
use crate::aws::Account;
use crate::manager::Resource;
use crate::problem::{Problem, Remedy};
use crate::verdict;

/// How soon a pass is repeated that could not run or could not report.
const SOON: Duration = Duration::from_millis(200);
/// How often a resource is read that waits for someone else.
const AWAITING_POLL: Duration = Duration::from_secs(15);

pub struct Pass<'a> {
    pub shared: &'a Site,
    /// The fields that the installed CRD has.
    pub outline: &'a Outline,
    pub memory: &'a mut Memory,
    pub baseline: Baseline,
    pub sighting: Sighting,
    /// What does not end the pass, such as one refused field.
    pub problems: Vec<Problem>,
    pub namespace: Namespace,
    /// The controller's own namespace.
    pub system: Namespace,
    pub pause: Option<Pause>,
    /// These two are known once the place is checked.
    pub account: Option<&'a Account>,
    pub selected_role: Option<String>,
    /// What AWS last gave as the reason for the resource's state.
    pub end: Option<String>,
    /// The resource that has the object's name and is not its own.
    pub namesake: Option<Resource>,
    /// The object as last read or written.
    pub raw: DynamicObject,
    now: Timestamp,
}

/// Why a pass ends early.
pub enum Stop {
    Problem(Problem),
    /// What the pass knows is out of date or incomplete. It says nothing, and runs again.
    Again,
    /// The object is no longer ours to report on.
    Released,
}

impl<E: Into<Problem>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Problem(error.into())
    }
}

impl<'a> Pass<'a> {
    pub fn new(shared: &'a Site, outline: &'a Outline, raw: DynamicObject, memory: &'a mut Memory) -> Self {
        let (baseline, sighting, problems, namespace, system, pause, account, selected_role) =
            Default::default();
        let now = Timestamp::now();
        Self {
            shared,
            outline,
            memory,
            baseline,
            sighting,
            problems,
            namespace,
            system,
            pause,
            account,
            selected_role,
            end: None,
            namesake: None,
            raw,
            now,
        }
    }

    /// Returns how soon the next pass is due, if sooner than the resync.
    pub async fn run(mut self) -> Option<Duration> {
        match self.act_and_report().await {
            Ok(()) => {}
            Err(Stop::Problem(problem)) => {
                tracing::warn!(object = %self.object().key(), "{problem}");
                self.problems.push(problem);
            }
            Err(Stop::Again) => return Some(SOON),
            Err(Stop::Released) => return None,
        }
        // One field may wait for an edit while another is retried, so any remedy with a timer counts.
        let waits_for = |remedy| self.problems.iter().any(|problem| problem.reason.remedy() == remedy);
        let timed = [Remedy::Retry, Remedy::Poll].into_iter().find(|remedy| waits_for(*remedy));
        let record = self.record();
        let twin_watch = self
            .facts(record.as_ref())
            .watches_for_twins()
            .then_some(self.shared.settings.consistency_window);
        let is_awaiting = self.object().conditions().iter().any(|condition| condition.type_ == AWAITING);
        self.memory.next_delay(timed).or(is_awaiting.then_some(AWAITING_POLL)).or(twin_watch)
    }

    pub(super) async fn act_and_report(&mut self) -> Result<(), Stop> {
        // Without the present object there is no report either: an old status could lack the ID.
        self.catch_up().await?;
        self.memory.note_generation(self.raw.metadata.generation);
        match if self.object().is_deleting() { self.delete().await } else { self.converge().await } {
            Err(Stop::Problem(problem)) => self.problems.push(problem),
            outcome => outcome?,
        }
        self.report().await
    }

    pub fn object(&self) -> Object<'_> {
        Object { kind: self.shared.manager.kind(), raw: &self.raw }
    }

    pub fn is_tenant(&self) -> bool {
        self.shared.settings.tenancy.is_tenant(self.object().namespace())
    }

    pub fn reference(&self) -> ObjectReference {
        self.raw.object_ref(&self.object().kind.api_resource())
    }

    pub fn record(&self) -> Option<Record> {
        Record::of(self.object())
    }

    pub fn facts<'b>(&'b self, record: Option<&'b Record>) -> Facts<'b> {
        Facts {
            id: self.memory.created.as_deref().or(self.object().id()),
            has_finalizer: self.object().has_finalizer() || Baseline::has_inherited(self.object()),
            record,
            missing_since: self.memory.missing_since,
            window: self.shared.settings.consistency_window,
            now: self.now,
        }
    }

    /// `what` completes the words "so keelson does not ...".
    pub fn refuse_if_paused(&self, what: &str) -> Result<(), Problem> {
        self.pause.as_ref().map_or(Ok(()), |pause| Err(pause.holds_back(what)))
    }

    /// Looks for the object's resource, by its ID and, after any doubt, by its tags.
    pub async fn locate(&mut self) -> Result<Existence, Stop> {
        // Taken before the reads, since the window must have passed when they began.
        self.now = Timestamp::now();
        if let Some(naming) = &self.object().kind.naming {
            return self.locate_by_name(naming).await;
        }
        let (manager, record) = (&self.shared.manager, self.record());
        let id = self.facts(None).id.map(str::to_owned);
        let by_id = match &id {
            Some(id) => manager.get(id).await?,
            None => None,
        };
        let is_missing = id.is_some() && by_id.is_none();
        self.memory.missing_since = self.memory.missing_since.or(Some(self.now)).filter(|_| is_missing);
        self.end = by_id.as_ref().and_then(|resource| resource.why(manager.kind())).map(str::to_owned);
        let (object, facts) = (self.object(), self.facts(record.as_ref()));
        let tagged = if facts.needs_tag_lookup(by_id.as_ref()) {
            manager.tagged(tags::OBJECT, &tags::object_name(object)).await?
        } else {
            Vec::new()
        };
        let with_owner = |resource: Resource| {
            let owner = tags::owner(&resource, &self.shared.context.cluster_name, object);
            (resource, owner)
        };
        Ok(facts.existence(by_id.map(with_owner), tagged.into_iter().map(with_owner).collect()))
    }

    pub async fn remove_twins(&self, twins: &[Resource]) -> Result<(), Stop> {
        for twin in twins {
            self.refuse_if_paused(&format!("delete the duplicate {}", twin.id))?;
            if self.shared.manager.delete_observed(twin).await? {
                self.tell(
                    "TwinRemoved",
                    &format!("deleted {}, which an earlier create made and AWS listed late", twin.id),
                );
            }
        }
        Ok(())
    }

    /// Says what was done to AWS, in the log and as an Event.
    pub fn tell(&self, reason: &str, note: &str) {
        if let Some(rehearsal) = &self.shared.rehearsal {
            return rehearsal.hear(reason, note);
        }
        tracing::info!(object = %self.object().key(), reason, "{note}");
        self.shared.context.events.normal(&self.reference(), reason, note);
    }

    /// Writes status if it has changed.
    pub async fn report(&mut self) -> Result<(), Stop> {
        let (context, object) = (&self.shared.context, self.object());
        let home = self.account.map(|account| (account, self.shared.place.region.as_str()));
        let notes = Notes {
            pause: self.pause.as_ref(),
            selected_role: self.selected_role.as_deref(),
            cross_namespace: self.shared.settings.border(object.namespace()).is_none(),
        };
        let report =
            Report { sighting: &self.sighting, home, problems: &self.problems, notes, now: Timestamp::now() };
        let status = report.status(object);
        if self.shared.rehearsal.is_none() {
            let problem = Problem::merge(&self.problems);
            verdict::announce(context, &self.reference(), &object.conditions(), problem.as_ref());
        }
        self.write_status(status).await?;
        if self.memory.created.as_deref() == self.object().id() {
            self.memory.created = None;
        }
        Ok(())
    }
}
