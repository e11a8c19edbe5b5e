//! One pass over one object: what it shares between its steps, and its report.
//!
//! It checks its `place`, reads what is asked for (`desire`), and has `locate` find the resource. `converge` then goes
//! through `create`, or plans an update for `apply`. `adopt`, `show` and `delete` are the other ways, and `store` has
//! the writes to the object.

mod adopt;
mod apply;
mod converge;
mod create;
mod delete;
mod desire;
mod handover;
mod locate;
mod named;
mod owner;
mod place;
mod show;
mod store;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use keelson_api::schema::Outline;
use kube::Resource as _;
use kube::api::DynamicObject;

use super::baseline::Baseline;
use super::brakes::Pause;
use super::existence::Facts;
use super::memory::Memory;
use super::object::Object;
use super::record::Record;
use super::report::{AWAITING, Notes, Report, Sighting};
use super::site::Site;
use crate::accounts::Namespace;
use crate::aws::Account;
use crate::manager::Resource;
use crate::problem::Reason;
use crate::problem::{Problem, Remedy};
use crate::verdict;

/// The reasons of the Events that a rehearsal listens for.
pub const ADOPTED: &str = "Adopted";
pub const RETAINED: &str = "Retained";
/// How soon a pass is repeated that could not run or could not report.
const SOON: Duration = Duration::from_millis(200);
/// How often a resource is read that waits for someone else.
const AWAITING_POLL: Duration = Duration::from_secs(15);

pub struct Pass<'a> {
    pub site: &'a Site,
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
    pub fn new(site: &'a Site, outline: &'a Outline, raw: DynamicObject, memory: &'a mut Memory) -> Self {
        let (baseline, sighting, problems, namespace, system, pause, account, selected_role) =
            Default::default();
        let now = Timestamp::now();
        Self {
            site,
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
        let twin_watch =
            self.facts(record.as_ref()).watches_for_twins().then_some(self.site.settings.consistency_window);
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
        Object { kind: self.site.manager.kind(), raw: &self.raw }
    }

    pub fn is_tenant(&self) -> bool {
        self.site.settings.tenancy.is_tenant(self.object().namespace())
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
            window: self.site.settings.consistency_window,
            now: self.now,
        }
    }

    /// `what` completes the words "so keelson does not ...".
    pub fn refuse_if_paused(&self, what: &str) -> Result<(), Problem> {
        self.pause.as_ref().map_or(Ok(()), |pause| Err(pause.holds_back(what)))
    }

    /// Says what was done to AWS, in the log and as an Event.
    pub fn tell(&self, reason: &str, note: &str) {
        if let Some(rehearsal) = &self.site.rehearsal {
            return rehearsal.hear(reason, note);
        }
        tracing::info!(object = %self.object().key(), reason, "{note}");
        self.site.context.events.normal(&self.reference(), reason, note);
    }

    async fn report_midway(&mut self, reason: Reason, message: &str) -> Result<(), Stop> {
        self.problems.push(Problem::new(reason, message));
        let reported = self.report().await;
        self.problems.pop();
        reported
    }

    /// Writes status if it has changed.
    pub async fn report(&mut self) -> Result<(), Stop> {
        let (context, object) = (&self.site.context, self.object());
        let home = self.account.map(|account| (account, self.site.place.region.as_str()));
        let notes = Notes {
            pause: self.pause.as_ref(),
            selected_role: self.selected_role.as_deref(),
            cross_namespace: self.site.settings.border(object.namespace()).is_none(),
        };
        let report =
            Report { sighting: &self.sighting, home, problems: &self.problems, notes, now: Timestamp::now() };
        let status = report.status(object);
        if self.site.rehearsal.is_none() {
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
