//! Status conditions, and the one place where they are merged.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const READY: &str = "Ready";
pub const SYNCED: &str = "ACK.ResourceSynced";
pub const TERMINAL: &str = "ACK.Terminal";
pub const RECOVERABLE: &str = "ACK.Recoverable";
pub const REFERENCES: &str = "ACK.ReferencesResolved";

/// One aspect of an object's state.
// Every field but two is optional when read, because ACK and Karpenter leave them out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect that this condition describes.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether the condition holds.
    pub status: Status,
    /// The cause, as one word for programs.
    #[serde(default)]
    pub reason: String,
    /// The cause, in words for people.
    #[serde(default)]
    pub message: String,
    /// The generation of the object that this condition describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Status {
    True,
    False,
    Unknown,
}

impl Condition {
    pub fn new(type_: &str, status: Status, reason: &str, message: impl Into<String>) -> Self {
        Self {
            type_: type_.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.into(),
            observed_generation: None,
            last_transition_time: None,
        }
    }
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == Status::True)
}

/// Adds or replaces a condition. The transition time moves only with the status, so that setting
/// the same condition again changes nothing and costs no write.
pub fn set(conditions: &mut Vec<Condition>, mut new: Condition, generation: Option<i64>, now: Timestamp) {
    let unchanged_since = find(conditions, &new.type_)
        .filter(|old| old.status == new.status)
        .and_then(|old| old.last_transition_time.clone());
    // The API server stores whole seconds.
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    new.last_transition_time = unchanged_since.or(Some(Time(now)));
    new.observed_generation = generation;
    match conditions.iter_mut().find(|old| old.type_ == new.type_) {
        Some(old) => *old = new,
        None => conditions.push(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = Vec::new();
        set(&mut conditions, Condition::new(READY, Status::False, "Creating", ""), Some(1), at(10));
        set(&mut conditions, Condition::new(READY, Status::False, "Pending", ""), Some(2), at(20));
        assert_eq!(conditions[0].last_transition_time, Some(Time(at(10))));
        assert_eq!((conditions[0].reason.as_str(), conditions[0].observed_generation), ("Pending", Some(2)));

        set(&mut conditions, Condition::new(READY, Status::True, "Synced", ""), Some(2), at(30));
        assert_eq!(conditions.len(), 1);
        assert_eq!(conditions[0].last_transition_time, Some(Time(at(30))));
    }
}
