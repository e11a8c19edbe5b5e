//! An object that comes back from a backup has a new UID and often no status, but its resource may be there still.

use std::time::Duration;

use jiff::Timestamp;

use super::object::Object;
use super::object::annotation::{ADOPTION_FIELDS, ADOPTION_POLICY};
use super::record::{self, Record};
use super::tags;
use crate::problem::{Problem, Reason};

/// For when no tag leads to a resource.
pub fn allow_create(object: Object<'_>, window: Duration, now: Timestamp) -> Result<(), Problem> {
    // AWS gives a name to one resource only.
    if object.kind.naming.is_some() || object.id().is_some() || Record::of(object).is_some() {
        return Ok(());
    }
    let has_searched = object.annotation(ADOPTION_FIELDS).is_some()
        || (object.annotation(ADOPTION_POLICY).is_some() && !object.kind.natural_key.is_empty());
    match Record::copied(object) {
        Some(record) if !record.refused && record.is_younger_than(window, now) => {
            let why = "it is a copy of an object whose resource is too new for AWS to list for certain";
            Err(Problem::new(Reason::Pending, why))
        }
        // ACK's resources have no tag that names their object.
        None if object.has_finalizer() && !has_searched => {
            let why = format!(
                "this object has the finalizer but no {} in status, as after a restore, so it may have a resource \
                 already. To take that over, adopt it by its ID. To create one, remove the finalizer {}",
                object.kind.id_field,
                object.kind.finalizer()
            );
            Err(Problem::new(Reason::NotOwned, why))
        }
        _ => Ok(()),
    }
}

pub fn namesake(object: Object<'_>, id: &str) -> Problem {
    let of_another_cluster = Record::copied(object).map(|_| {
        format!(", or, if it is another cluster's, this object's annotation {}", record::ANNOTATION)
    });
    let why = format!(
        "{id} has the tags of this object or of an earlier one of its name. To take it over, set {ADOPTION_POLICY}: \
         adopt-or-create. To create a new resource beside it, remove its tag {}{}",
        tags::OBJECT,
        of_another_cluster.unwrap_or_default()
    );
    Problem::new(Reason::NotOwned, why)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{WIDGET, object};

    fn refusal(annotations: Value, second: i64) -> Option<Reason> {
        let raw =
            object(json!({"metadata": {"annotations": annotations, "finalizers": [WIDGET.finalizer()]}}));
        let (window, now) = (Duration::from_secs(100), Timestamp::from_second(second).unwrap());
        allow_create(Object { kind: &WIDGET, raw: &raw }, window, now).err().map(|problem| problem.reason)
    }

    #[test]
    fn a_finalizer_with_nothing_to_search_by_stops_a_create() {
        assert_eq!(refusal(json!({}), 0), Some(Reason::NotOwned));
        assert_eq!(refusal(json!({ADOPTION_POLICY: "adopt-or-create", ADOPTION_FIELDS: "{}"}), 0), None);
        assert_eq!(refusal(json!({record::ANNOTATION: r#"{"uid": "uid-1"}"#}), 0), None);
    }

    #[test]
    fn the_create_of_the_original_is_waited_out() {
        let copied = json!({record::ANNOTATION: r#"{"uid": "uid-0", "token": "t"}"#});
        assert_eq!([refusal(copied.clone(), 99), refusal(copied, 100)], [Some(Reason::Pending), None]);
    }
}
