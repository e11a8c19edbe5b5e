//! The passes of one object, with every write kept in memory. What they would have sent is the forecast.

mod forecast;
pub mod hand_back;
pub mod preview;
pub mod shadow;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::schema::Outline;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

pub use self::forecast::{Action, Forecast};
use super::baseline::{self, Baseline};
use super::memory::Memory;
use super::object::Object;
use super::pass::{ADOPTED, Pass, RETAINED, Stop};
use super::record;
use super::site::{Site, Sites};
use crate::accounts::Place;
use crate::directory::ObjectKey;
use crate::kind::Kind;
use crate::manager::{Recording, Resource};
use crate::plan::{self, Desired, Edit, Plan};
use crate::problem::{Problem, Reason};
use crate::util::lock;

/// Enough for a move to another account, an adoption, and each step of a role's access in turn.
const PASSES: usize = 16;
/// A pass that starts again without having changed anything waits for a first list.
const FIRST_LIST: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(50);

/// What the other objects' rehearsals have come to, which counts in place of the cluster's and AWS's word.
#[derive(Default)]
pub struct Others {
    pub objects: HashMap<ObjectKey, DynamicObject>,
    pub deleted_ids: HashSet<String>,
}

/// What keelson would have noted on an object that another controller manages. Without it, every later edit
/// would pass for a difference that was inherited.
#[derive(Clone, Default)]
pub struct Records(BTreeMap<String, String>);

impl Records {
    pub fn are_missing(object: Object<'_>) -> bool {
        object.owned_id().is_some() && Baseline::stored(object).is_none()
    }

    pub fn left_by(forecast: &Forecast) -> Self {
        let after =
            forecast.after.iter().filter(|_| matches!(forecast.action, Action::None | Action::Update));
        let notes = after.flat_map(ResourceExt::annotations);
        let own =
            notes.filter(|(name, _)| [baseline::ANNOTATION, record::ANNOTATION].contains(&name.as_str()));
        Self(own.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub fn added_to(&self, raw: &DynamicObject) -> DynamicObject {
        let mut raw = raw.clone();
        raw.annotations_mut().extend(self.0.clone());
        raw
    }
}

/// Clones share their content.
#[derive(Clone)]
pub struct Rehearsal {
    pub recording: Recording,
    others: Arc<Mutex<Others>>,
    notes: Arc<Mutex<Notes>>,
}

#[derive(Default)]
struct Notes {
    edits: BTreeMap<&'static str, Vec<Edit>>,
    /// By the latest plan.
    unsettled: Vec<&'static str>,
    adopts: bool,
    retains: Option<String>,
}

/// Where a rehearsal may go.
pub struct Stage<'a> {
    pub sites: &'a Sites,
    pub outline: &'a Outline,
    pub others: Arc<Mutex<Others>>,
    /// Whether a namespace may name the endpoint. A user's own credentials go only where the user says.
    pub follows_endpoints: bool,
}

impl Stage<'_> {
    /// `site` is where to start, and then where the object turned out to be.
    pub async fn rehearse(&self, given: &DynamicObject, site: &mut Arc<Site>) -> Forecast {
        let (kind, started) = (self.sites.kind, tokio::time::Instant::now());
        let recording = Recording::new(plan::stand_in(&Object { kind, raw: given }.key()));
        let rehearsal = Rehearsal { recording, others: self.others.clone(), notes: Arc::default() };
        let mut memory = Memory::default();
        let (mut raw, mut passes) = (given.clone(), 0);
        let unfinished = |why| Some(vec![Problem::new(Reason::Kubernetes, why)]);
        let problems = loop {
            // The controller reads a missing resource again before it acts, and would then do the same.
            memory.missing_since = Some(Timestamp::UNIX_EPOCH);
            let (recorded, calls) = (site.for_rehearsal(&rehearsal), rehearsal.recording.calls().len());
            let mut pass = Pass::new(&recorded, self.outline, raw.clone(), &mut memory);
            let outcome = Box::pin(pass.act_and_report()).await;
            let (mut problems, is_unchanged) = (pass.problems, pass.raw == raw);
            raw = pass.raw;
            match (outcome, memory.moves_to.take()) {
                (Err(Stop::Released), _) => break None,
                (Err(Stop::Problem(problem)), _) => {
                    problems.push(problem);
                    break Some(problems);
                }
                (Ok(()), _) if rehearsal.recording.calls().len() == calls => break Some(problems),
                (_, Some(place)) => match self.refuse(&place) {
                    Some(problem) => break Some(vec![problem]),
                    None => *site = self.sites.at(place),
                },
                (Err(Stop::Again), None) if is_unchanged && started.elapsed() < FIRST_LIST => {
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                _ => {}
            }
            passes += 1;
            if passes == PASSES {
                break unfinished("what it depends on could not be listed in time");
            }
        };
        rehearsal.forecast(Object { kind, raw: given }, problems.is_some().then_some(raw), problems)
    }

    fn refuse(&self, place: &Place) -> Option<Problem> {
        let own = self.sites.context.aws.config().endpoint_url();
        let named =
            place.endpoint.as_deref().filter(|named| !self.follows_endpoints && own != Some(named))?;
        let why = format!(
            "its namespace names the AWS endpoint {named}. To send your credentials there, pass it as --aws-endpoint-url"
        );
        Some(Problem::new(Reason::RoleNotAvailable, why))
    }
}

impl Rehearsal {
    pub fn other(&self, key: &ObjectKey) -> Option<DynamicObject> {
        lock(&self.others).objects.get(key).cloned()
    }

    /// For one that [`crate::manager::Manager::users`] names.
    pub fn has_deleted(&self, user: &str) -> bool {
        user.rsplit(' ').next().is_some_and(|id| lock(&self.others).deleted_ids.contains(id))
    }

    /// Takes what a pass would have logged.
    pub fn hear(&self, reason: &str, note: &str) {
        match reason {
            ADOPTED => lock(&self.notes).adopts = true,
            RETAINED => lock(&self.notes).retains = Some(note.to_owned()),
            _ => {}
        }
    }

    pub fn see(&self, kind: &Kind, plan: &Plan, desired: &Desired, observed: &Resource) {
        let mut notes = lock(&self.notes);
        notes.unsettled.clone_from(&plan.unsettled);
        for field in kind.fields.iter().filter(|field| plan.unsettled.contains(&field.name)) {
            notes.edits.entry(field.name).or_insert_with(|| plan::edits(kind, field, desired, observed));
        }
    }

    fn forecast(
        &self,
        before: Object<'_>,
        after: Option<DynamicObject>,
        problems: Option<Vec<Problem>>,
    ) -> Forecast {
        let (calls, notes) = (self.recording.calls(), std::mem::take(&mut *lock(&self.notes)));
        let created = self.recording.created_from();
        let adopted = after.as_ref().filter(|_| notes.adopts).and_then(|raw| Object { raw, ..before }.id());
        let id = adopted.or(before.id());
        let action = match (&created, id) {
            (Some(_), Some(_)) => Action::Replace,
            (Some(_), None) => Action::Create,
            _ if before.is_deleting()
                && calls.iter().any(|it| it.operation == before.kind.delete.operation) =>
            {
                Action::Delete
            }
            _ if after.is_none() && before.is_deleting() => Action::Release,
            _ if notes.adopts => Action::Adopt,
            _ if calls.is_empty() => Action::None,
            _ => Action::Update,
        };
        let (mut edits, mut unmade) = (Vec::new(), Vec::new());
        for (field, its) in notes.edits {
            let is_sent = calls.iter().any(|call| call.fields.contains(&field));
            // Where a field is only partly applied, it is the removals that wait.
            let is_made =
                |edit: &Edit| is_sent && !(edit.after.is_null() && notes.unsettled.contains(&field));
            its.into_iter().for_each(|edit| if is_made(&edit) { &mut edits } else { &mut unmade }.push(edit));
        }
        if let Some(spec) = created {
            let sent = before.kind.create.spec_fields().map(|name| (name, spec[name].clone())).collect();
            let mut first = Edit::between("spec", &Value::Null, &sent);
            first.retain(|edit| !edits.contains(edit));
            edits.splice(..0, first);
        }
        let (id, problems) = (id.map(str::to_owned), problems.unwrap_or_default());
        Forecast { action, id, calls, edits, unmade, problems, retains: notes.retains, after }
    }
}

/// The status of an object whose create was rehearsed lacks what AWS has yet to choose.
pub fn foreseen_export(key: &ObjectKey, target: &Value) -> Option<String> {
    (target[IS_FORESEEN] == true).then(|| plan::stand_in(key))
}

/// Marks such an object among the [`Others`]. No CRD has the field, so the cluster's objects never do.
pub const IS_FORESEEN: &str = "isForeseen";
