//! Whether an object has a resource, and whether it is safe to create one. This is where "one object,
//! one resource" is decided.
//!
//! EC2's reads lag its writes, so "not listed" proves nothing until the consistency window has passed.

use std::time::Duration;

use jiff::Timestamp;

use super::object::annotation::{ADOPTION_FIELDS, ADOPTION_POLICY};
use super::record::Record;
use super::tags::{OBJECT, Owner};
use crate::manager::{Phase, Resource};
use crate::problem::{Problem, Reason};

/// Tags get copied, as by the console's "launch more like this". So a second resource with an object's
/// tags counts as its twin only after a repeated create, and only for this long.
const TWIN_WATCH: Duration = Duration::from_secs(3600);

/// One read can miss even an old resource, so it must stay missing for this long.
const SECOND_LOOK: Duration = Duration::from_secs(10);

pub struct Facts<'a> {
    /// From status.
    pub id: Option<&'a str>,
    /// Or a record of having inherited that resource, which `kubectl replace` does not drop.
    pub has_finalizer: bool,
    pub record: Option<&'a Record>,
    /// Since when every read by that ID has found nothing.
    pub missing_since: Option<Timestamp>,
    pub window: Duration,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Existence {
    Found {
        resource: Resource,
        twins: Vec<Resource>,
    },
    /// Nothing is listed, but a recent create may have made something.
    Unsure,
    Absent,
    /// This resource was made for an earlier object of the same name, or has a copy of this one's tags.
    Namesake(String),
    /// There is a resource, but it may not be this object's.
    Disputed(Problem),
}

impl Facts<'_> {
    pub fn watches_for_twins(&self) -> bool {
        self.record.is_some_and(|record| record.repeated && record.is_younger_than(TWIN_WATCH, self.now))
    }

    pub fn needs_tag_lookup(&self, by_id: Option<&Resource>) -> bool {
        self.watches_for_twins() || by_id.is_none_or(|resource| resource.phase == Phase::Gone)
    }

    /// Whether nothing was ever made, so that the object can go without asking AWS.
    pub fn never_created(&self) -> bool {
        self.id.is_none() && self.record.is_some_and(|record| !record.may_have_created())
    }

    /// `by_id` is what the ID in status gave, and `tagged` what carries the object's name.
    pub fn existence(&self, by_id: Option<(Resource, Owner)>, tagged: Vec<(Resource, Owner)>) -> Existence {
        let listed_as_gone = by_id.as_ref().is_some_and(|(resource, _)| resource.phase == Phase::Gone);
        let mut live: Vec<_> =
            by_id.into_iter().chain(tagged).filter(|(it, _)| it.phase != Phase::Gone).collect();
        let named = live.iter().position(|(resource, _)| Some(resource.id.as_str()) == self.id);
        // Once status has the ID, only a later create can have made another resource that is ours.
        let expects_another = self.id.is_none()
            || self.watches_for_twins()
            || self.record.is_some_and(|record| record.is_open(self.id) && !record.refused);
        let first_ours = live.iter().position(|(_, owner)| expects_another && *owner == Owner::ThisObject);
        let Some(index) = named.or(first_ours) else {
            let namesake =
                live.into_iter().find(|(it, owner)| *owner != Owner::Other && it.phase != Phase::Leaving);
            return match namesake {
                _ if self.may_be_unlisted(listed_as_gone) => Existence::Unsure,
                Some((namesake, _)) => Existence::Namesake(namesake.id),
                None => Existence::Absent,
            };
        };
        let (resource, owner) = live.swap_remove(index);
        if owner != Owner::ThisObject && !self.has_finalizer {
            return only_in_status(&resource.id);
        }
        let others = live.into_iter().filter(|(other, owner)| {
            *owner == Owner::ThisObject && other.id != resource.id && other.phase != Phase::Leaving
        });
        let twins: Vec<_> = others.map(|(other, _)| other).collect();
        match (self.watches_for_twins(), named) {
            (true, _) => Existence::Found { resource, twins },
            (false, None) if !twins.is_empty() => disputed(format!(
                "{} and {} all have this object's tags. Remove the tag {OBJECT} from those that are not its own",
                resource.id,
                twins.iter().map(|twin| twin.id.as_str()).collect::<Vec<_>>().join(", ")
            )),
            (false, _) => Existence::Found { resource, twins: Vec::new() },
        }
    }

    pub fn may_be_unlisted(&self, listed_as_gone: bool) -> bool {
        let just_missed =
            |since| self.now.duration_since(since).unsigned_abs() < SECOND_LOOK.min(self.window);
        self.missing_since.is_some_and(just_missed)
            || self.record.is_some_and(|record| {
                let outcome_known = if record.is_open(self.id) { record.refused } else { listed_as_gone };
                !outcome_known && record.is_younger_than(self.window, self.now)
            })
    }

    /// The record for a create that may be sent now, or nothing if the last one must be waited out.
    /// `fresh` has a new token and describes the request.
    pub fn next_create(&self, existence: &Existence, has_token: bool, fresh: Record) -> Option<Record> {
        let open = self.record.filter(|record| record.is_open(self.id));
        let in_doubt = open.filter(|record| !record.refused);
        let fresh = Record { replaces: self.id.map(str::to_owned), time: self.now, ..fresh };
        match in_doubt {
            // AWS answers a repeated token with the first outcome, so asking again settles the doubt.
            Some(last) if has_token && last.request == fresh.request => {
                Some(Record { token: last.token.clone(), repeated: last.repeated, ..fresh })
            }
            _ if *existence != Existence::Absent => None,
            _ => Some(Record {
                repeated: in_doubt.is_some() || open.is_some_and(|last| last.repeated),
                ..fresh
            }),
        }
    }
}

pub fn only_in_status(id: &str) -> Existence {
    disputed(format!(
        "status names {id}, but neither its tags nor a finalizer show it as ours. To take it over, set \
         {ADOPTION_POLICY} and name it in {ADOPTION_FIELDS}"
    ))
}

fn disputed(why: String) -> Existence {
    Existence::Disputed(Problem::new(Reason::NotOwned, why))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::widget;

    const WINDOW: Duration = Duration::from_secs(100);

    fn facts<'a>(id: Option<&'a str>, record: Option<&'a Record>, second: i64) -> Facts<'a> {
        Facts {
            id,
            has_finalizer: true,
            record,
            missing_since: None,
            window: WINDOW,
            now: Timestamp::from_second(second).unwrap(),
        }
    }

    fn sent(token: &str, request: &str) -> Record {
        Record { token: token.into(), request: request.into(), ..Record::default() }
    }

    fn listed(id: &str, state: &str, owner: Owner) -> (Resource, Owner) {
        (widget(json!({"widgetID": id, "state": state})), owner)
    }

    fn ours(id: &str) -> (Resource, Owner) {
        listed(id, "available", Owner::ThisObject)
    }

    /// The token and the `repeated` mark of the create that would be sent when nothing is listed.
    fn next(facts: &Facts<'_>, has_token: bool, request: &str) -> Option<(String, bool)> {
        let record =
            facts.next_create(&facts.existence(None, Vec::new()), has_token, sent("new", request))?;
        Some((record.token, record.repeated))
    }

    #[test]
    fn without_a_token_a_create_in_doubt_is_waited_out_and_then_watched_for_a_twin() {
        let record = sent("old", "r");
        assert_eq!(next(&facts(None, Some(&record), 99), false, "r"), None);
        assert_eq!(next(&facts(None, Some(&record), 100), false, "r"), Some(("new".into(), true)));
    }

    #[test]
    fn with_a_token_it_is_sent_again_at_once_unless_the_request_has_changed() {
        let record = sent("old", "r");
        assert_eq!(next(&facts(None, Some(&record), 1), true, "r"), Some(("old".into(), false)));
        assert_eq!(next(&facts(None, Some(&record), 1), true, "edited"), None);
    }

    #[test]
    fn a_refused_create_is_tried_again_at_once_and_an_older_doubt_is_remembered() {
        for repeated in [false, true] {
            let record = Record { refused: true, repeated, ..sent("old", "r") };
            assert_eq!(next(&facts(None, Some(&record), 1), true, "r"), Some(("new".into(), repeated)));
            assert_eq!(facts(None, Some(&record), 1).never_created(), !repeated);
        }
    }

    #[test]
    fn a_new_resource_that_is_not_listed_yet_is_not_made_again_and_its_token_is_never_reused() {
        let record = sent("old", "r");
        assert_eq!(next(&facts(Some("w-1"), Some(&record), 99), true, "r"), None);
        assert_eq!(next(&facts(Some("w-1"), Some(&record), 100), true, "r"), Some(("new".into(), false)));
    }

    #[test]
    fn a_resource_listed_as_gone_needs_no_waiting_but_its_replacement_does() {
        let gone = || Some(listed("w-1", "deleted", Owner::ThisObject));
        let (first, second) = (sent("a", "r"), Record { replaces: Some("w-1".into()), ..sent("b", "r") });
        assert_eq!(facts(Some("w-1"), Some(&first), 1).existence(gone(), Vec::new()), Existence::Absent);
        assert_eq!(facts(Some("w-1"), Some(&second), 1).existence(gone(), Vec::new()), Existence::Unsure);
    }

    #[test]
    fn a_resource_whose_id_was_lost_is_found_by_its_tags_but_a_namesake_is_not_taken() {
        let facts = facts(None, None, 0);
        let foreign = listed("w-0", "available", Owner::Other);
        let found = facts.existence(None, vec![foreign.clone(), ours("w-1")]);
        assert_eq!(found, Existence::Found { resource: ours("w-1").0, twins: Vec::new() });
        assert_eq!(facts.existence(None, vec![foreign]), Existence::Absent);
        let namesake = facts.existence(None, vec![listed("w-1", "available", Owner::Namesake)]);
        assert_eq!(namesake, Existence::Namesake("w-1".into()));
    }

    #[test]
    fn a_copy_of_the_tags_never_stands_in_for_a_resource_that_has_gone() {
        let existence =
            |record: &Record| facts(Some("w-1"), Some(record), 500).existence(None, vec![ours("w-2")]);
        assert_eq!(existence(&sent("t", "r")), Existence::Namesake("w-2".into()));
        let replacement = Record { replaces: Some("w-1".into()), ..sent("t", "r") };
        assert!(matches!(existence(&replacement), Existence::Found { .. }));
    }

    #[test]
    fn one_read_that_misses_an_old_resource_is_not_believed() {
        let missing_since = Some(Timestamp::from_second(500).unwrap());
        let at =
            |second| Facts { missing_since, ..facts(Some("w-1"), None, second) }.existence(None, Vec::new());
        assert_eq!([at(509), at(510)], [Existence::Unsure, Existence::Absent]);
    }

    #[test]
    fn an_id_in_status_is_ownership_only_together_with_the_finalizer() {
        let untagged = || Some(listed("w-1", "available", Owner::Other));
        let without = Facts { has_finalizer: false, ..facts(Some("w-1"), None, 0) };
        assert!(matches!(
            facts(Some("w-1"), None, 0).existence(untagged(), Vec::new()),
            Existence::Found { .. }
        ));
        assert!(matches!(without.existence(untagged(), Vec::new()), Existence::Disputed(_)));
    }

    #[test]
    fn a_copy_of_the_tags_is_a_twin_only_soon_after_a_repeated_create() {
        let twins = |repeated, second| {
            let record = Record { repeated, ..sent("t", "r") };
            match facts(Some("w-2"), Some(&record), second)
                .existence(Some(ours("w-2")), vec![ours("w-1"), ours("w-2")])
            {
                Existence::Found { resource, twins } if resource.id == "w-2" => twins,
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(twins(true, 200), [ours("w-1").0]);
        assert!(twins(false, 200).is_empty());
        assert!(twins(true, 4000).is_empty());
    }
}
