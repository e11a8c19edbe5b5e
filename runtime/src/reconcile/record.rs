//! The record of an object's latest create, written before the call is sent.
//!
//! It is an annotation, so that it is stored in the same write as the finalizer and no CRD can prune it.
//! Status has a copy, because `kubectl replace` and tools like it drop annotations.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::object::Object;
use crate::plan::Fingerprints;

pub const ANNOTATION: &str = "keelson.dev/create-record";
pub const STATUS_FIELD: &str = "createRecord";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Annotations get copied with manifests, so a record counts only on the object that it names.
    pub uid: String,
    pub token: String,
    pub time: Timestamp,
    /// A hash of the request, without its token.
    pub request: String,
    /// The ID that status held at the time. Once status holds another, this create has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// AWS certainly did not act on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// An earlier create was given up with its outcome unknown, so a twin may yet appear.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    pub fields: Fingerprints,
    /// Where it was sent. Until status says so, this keeps the object from looking anywhere else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The ID that it asked for, if the spec chooses that. An edit of the spec must not hide the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The ID that `adopt` named when the object's resource turned out to be replaced by somebody else's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced: Option<String>,
}

impl Record {
    pub fn of(object: Object<'_>) -> Option<Self> {
        Self::all(object).find(|record| record.uid == object.uid())
    }

    /// That of the object which this one was restored or copied from.
    pub fn copied(object: Object<'_>) -> Option<Self> {
        Self::all(object).find(|record| record.uid != object.uid())
    }

    fn all(object: Object<'_>) -> impl Iterator<Item = Self> {
        let copies = [object.annotation(ANNOTATION), object.status()[STATUS_FIELD].as_str()];
        copies.into_iter().flatten().filter_map(|text| serde_json::from_str(text).ok())
    }

    /// For a resource that was created without a record, as by ACK. Later edits are measured from here.
    pub fn inherited(object: Object<'_>, fields: Fingerprints) -> Self {
        Self { uid: object.uid().to_owned(), fields, ..Self::default() }
    }

    /// Whether it is about a create whose ID has not reached status.
    pub fn is_open(&self, id: Option<&str>) -> bool {
        !self.token.is_empty() && self.replaces.as_deref() == id
    }

    /// Whether it, or one that was given up before it, may have made a resource.
    pub fn may_have_created(&self) -> bool {
        !self.refused || self.repeated
    }

    pub fn is_younger_than(&self, age: Duration, now: Timestamp) -> bool {
        // Also false far in the future, so that a wrong clock cannot hold an object for ever.
        now.duration_since(self.time).unsigned_abs() < age
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{WIDGET, object};

    fn read(annotation: &str) -> Option<Record> {
        let raw = object(json!({"metadata": {"annotations": {ANNOTATION: annotation}}}));
        Record::of(Object { kind: &WIDGET, raw: &raw })
    }

    #[test]
    fn the_stored_form_is_pinned() {
        let stored = r#"{"uid":"uid-1","token":"t","time":"2026-01-02T03:04:05Z","request":"r","replaces":"w-0","refused":true,"repeated":true,"fields":{"zone":"h"},"region":"us-east-1","account":"1","name":"n","displaced":"d"}"#;
        assert_eq!(serde_json::to_string(&read(stored).unwrap()).unwrap(), stored);
    }

    #[test]
    fn a_record_copied_from_another_object_or_mangled_does_not_count() {
        assert_eq!(read(r#"{"uid":"uid-2","token":"t"}"#), None);
        assert_eq!(read("{"), None);
    }
}
