//! The status that a pass leaves behind.

use jiff::Timestamp;
use keelson_api::condition::REFERENCES;
use keelson_api::condition::{Condition, Status};
use serde_json::{Value, json};

use super::baseline::{self, Baseline};
use super::brakes::Pause;
use super::object::Object;
use super::record::{self, Record};
use super::spec;
use crate::aws::Account;
use crate::manager::Resource;
use crate::problem::{Problem, Reason, Remedy};
use crate::{path, verdict};

const ROLE_SELECTED: &str = "ACK.IAMRoleSelected";
const ADVISORY: &str = "ACK.Advisory";
const PAUSED: &str = "Paused";
/// The resource is as ready as its own side can make it, and waits for someone else.
pub const AWAITING: &str = "Awaiting";

/// What a pass has learned of the resource.
#[derive(Default)]
pub enum Sighting {
    /// Nothing, so status keeps what it had.
    #[default]
    None,
    /// Only the ID: the resource is new, or gone.
    Id(String),
    Observed(Resource),
    /// The resource is gone, and its ID now means somebody else's.
    Displaced,
}

pub struct Report<'a> {
    pub sighting: &'a Sighting,
    /// The account and the region, once known.
    pub home: Option<(&'a Account, &'a str)>,
    pub problems: &'a [Problem],
    pub notes: Notes<'a>,
    pub now: Timestamp,
}

/// What gets a condition although it is no problem.
#[derive(Clone, Copy, Default)]
pub struct Notes<'a> {
    pub pause: Option<&'a Pause>,
    pub selected_role: Option<&'a str>,
    /// Whether references may name other namespaces.
    pub cross_namespace: bool,
}

impl Notes<'_> {
    fn conditions(self, object: Object<'_>) -> impl Iterator<Item = Condition> {
        let note = |name, reason, message: String| Condition::new(name, Status::True, reason, message);
        let crossing =
            spec::targets(object).into_iter().find(|target| target.namespace != object.namespace());
        let advice = crossing.filter(|_| self.cross_namespace).map(|target| {
            format!("it refers to {target} in another namespace, which needs --enable-cross-namespace")
        });
        let notes = [
            self.pause.map(|pause| note(PAUSED, PAUSED, pause.message())),
            self.selected_role.map(|role| note(ROLE_SELECTED, "Selected", role.to_owned())),
            advice.map(|advice| note(ADVISORY, "CrossNamespaceOptInRequired", advice)),
        ];
        notes.into_iter().flatten()
    }
}

impl Report<'_> {
    /// Equal to the object's present status if nothing has changed, so a settled object costs no write.
    pub fn status(&self, object: Object<'_>) -> Value {
        let kind = object.kind;
        let mut status = match self.sighting {
            Sighting::None if object.status().is_object() => object.status().clone(),
            Sighting::None | Sighting::Displaced => json!({}),
            Sighting::Id(id) => json!({kind.id_field: id}),
            Sighting::Observed(resource) => {
                let fields =
                    kind.status.iter().map(|(name, at)| (*name, steady(path::get(&resource.data, at))));
                let mut status: Value = fields.filter(|(_, value)| !value.is_null()).collect();
                status[kind.id_field] = json!(resource.id);
                if let Some(arn) = kind.arn.and_then(|at| resource.text(at)) {
                    status["ackResourceMetadata"]["arn"] = json!(arn);
                }
                status
            }
        };
        if let (Some((account, region)), Sighting::Id(_) | Sighting::Observed(_)) = (self.home, self.sighting)
        {
            let metadata = &mut status["ackResourceMetadata"];
            metadata["ownerAccountID"] = json!(account.id);
            metadata["partition"] = json!(account.partition);
            metadata["region"] = json!(region);
        }
        if let Some(record) = Record::of(object) {
            status[record::STATUS_FIELD] = json!(json!(record).to_string());
        }
        path::remove(&mut status, baseline::STATUS_FIELD);
        if let Some(copy) = Baseline::copy_for_status(object) {
            status[baseline::STATUS_FIELD] = json!(copy);
        }
        status["conditions"] = json!(self.conditions(object));
        status
    }

    fn conditions(&self, object: Object<'_>) -> Vec<Condition> {
        let mut current =
            verdict::conditions(Problem::merge(self.problems).as_ref(), "the resource matches the spec");
        match self.problems.iter().find(|problem| problem.reason.is_about_a_reference()) {
            Some(problem) => {
                current.push(Condition::new(
                    REFERENCES,
                    if problem.reason == Reason::ReferenceNotAllowed {
                        Status::False
                    } else {
                        Status::Unknown
                    },
                    problem.reason.as_str(),
                    &problem.message,
                ));
            }
            None if self.problems.iter().any(|problem| problem.reason.remedy() == Remedy::Edit) => {}
            None if spec::targets(object).is_empty() || object.is_deleting() => {}
            None => current.push(Condition::new(
                REFERENCES,
                Status::True,
                "Resolved",
                "every reference is resolved",
            )),
        }
        current.extend(self.notes.conditions(object));
        current.extend(match self.sighting {
            Sighting::None => object.conditions().into_iter().find(|condition| condition.type_ == AWAITING),
            Sighting::Id(_) | Sighting::Displaced => None,
            Sighting::Observed(resource) => resource.awaiting(object.kind).map(|state| {
                Condition::new(AWAITING, Status::True, AWAITING, format!("{} is {state}", resource.id))
            }),
        });
        verdict::merge(object.conditions(), current, object.generation(), self.now)
    }
}

/// Sorts lists, which AWS returns in any order, and leaves out what is empty.
fn steady(value: Value) -> Value {
    match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(steady).collect();
            items.sort_by_cached_key(Value::to_string);
            Value::Array(items)
        }
        Value::Object(members) => members
            .into_iter()
            .map(|(name, member)| (name, steady(member)))
            .filter(|(_, it)| !it.is_null())
            .collect(),
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::Cause;
    use crate::fixture::{WIDGET, object, widget};

    fn status(before: &Value, sighting: Sighting, problems: &[Problem], second: i64) -> Value {
        let raw = object(json!({"status": before}));
        let report = Report {
            sighting: &sighting,
            home: None,
            problems,
            notes: Notes::default(),
            now: Timestamp::from_second(second).unwrap(),
        };
        report.status(Object { kind: &WIDGET, raw: &raw })
    }

    fn true_conditions(status: &Value) -> Vec<&str> {
        let conditions = status["conditions"].as_array().unwrap().iter();
        conditions.filter(|it| it["status"] == "True").map(|it| it["type"].as_str().unwrap()).collect()
    }

    #[test]
    fn a_later_pass_over_a_settled_object_leaves_the_same_status() {
        let seen = || Sighting::Observed(widget(json!({})));
        let first = status(&Value::Null, seen(), &[], 1);
        assert_eq!(true_conditions(&first), ["Ready", "ACK.ResourceSynced"]);
        assert_eq!(first["conditions"][0]["observedGeneration"], 1);
        assert_eq!(status(&first, seen(), &[], 999), first);
    }

    #[test]
    fn a_failed_pass_keeps_the_id_and_its_conditions_go_when_it_heals() {
        let ready = status(&Value::Null, Sighting::Observed(widget(json!({}))), &[], 1);
        let failed = status(&ready, Sighting::None, &[Problem::new(Reason::Aws(Cause::Denied), "no")], 2);
        assert_eq!(
            (failed["widgetID"].as_str(), true_conditions(&failed)),
            (Some("w-1"), vec!["ACK.Recoverable"])
        );
        assert_eq!(
            true_conditions(&status(&failed, Sighting::None, &[], 3)),
            ["Ready", "ACK.ResourceSynced"]
        );
    }

    #[test]
    fn the_most_serious_problem_gives_the_reason_and_none_is_lost() {
        let problems = [Problem::new(Reason::Pending, "wait"), Problem::new(Reason::ImmutableField, "edit")];
        let status = status(&Value::Null, Sighting::None, &problems, 1);
        assert_eq!(true_conditions(&status), ["ACK.Terminal"]);
        assert_eq!(status["conditions"][0]["reason"], "ImmutableField");
        assert_eq!(status["conditions"][0]["message"], "edit; wait");
    }
}
