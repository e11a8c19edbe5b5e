//! The controller's writes, counted from the API server's audit log.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

/// Requests count whether or not they changed anything, since each costs the API server.
#[derive(Debug, Default, PartialEq)]
pub struct Writes {
    /// All but those of leases, and with events.
    pub objects: u32,
    /// Leader election, which goes on whatever the work.
    pub leases: u32,
    /// Pods that were in fact evicted or deleted. Evicting one again while it ends also succeeds, and adds nothing.
    pub evictions: u32,
}

impl Writes {
    /// The log holds only ServiceAccounts' requests, and the controller has the only one in use.
    pub fn during(window: &Range<Timestamp>, logs: &Path) -> Result<Self> {
        let mut files = Vec::new();
        for entry in fs::read_dir(logs)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with("audit") {
                files.push(fs::read_to_string(entry.path()).context("cannot read the audit log")?);
            }
        }
        Self::count(window, files.iter().flat_map(|file| file.lines()))
    }

    fn count<'a>(window: &Range<Timestamp>, lines: impl Iterator<Item = &'a str>) -> Result<Self> {
        let (mut writes, mut removed, mut reaches_back) = (Self::default(), HashSet::new(), false);
        // The last line may be half written.
        for event in lines.filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let text = |path| event.pointer(path).and_then(Value::as_str).unwrap_or_default();
            let time = |path| text(path).parse::<Timestamp>().context("an audit event has no time");
            reaches_back |= time("/stageTimestamp")? <= window.start;
            let verb = text("/verb");
            let is_write = ["create", "update", "patch", "delete", "deletecollection"].contains(&verb);
            if !is_write || !window.contains(&time("/requestReceivedTimestamp")?) {
                continue;
            }
            let target = (text("/objectRef/resource"), text("/objectRef/subresource"));
            *if target.0 == "leases" { &mut writes.leases } else { &mut writes.objects } += 1;
            let removes =
                matches!((verb, target), ("create", ("pods", "eviction")) | ("delete", ("pods", "")));
            let succeeded = event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
            writes.evictions +=
                u32::from(removes && succeeded && removed.insert(text("/objectRef/name").to_owned()));
        }
        ensure!(reaches_back, "the audit log was rotated, and no longer reaches back to {}", window.start);
        Ok(writes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_in_the_window_are_counted_unless_its_start_is_lost() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let lines = [
            (1, "patch", "vpcs", "", 200),
            (11, "patch", "vpcs", "status", 409),
            (12, "list", "vpcs", "", 200),
            (13, "update", "leases", "", 200),
            (14, "create", "pods", "eviction", 429),
            (15, "create", "pods", "eviction", 201),
            (16, "create", "pods", "eviction", 201),
            (20, "delete", "pods", "", 200),
        ]
        .map(|(second, verb, resource, subresource, code)| {
            json!({
                "requestReceivedTimestamp": at(second), "stageTimestamp": at(second), "verb": verb,
                "objectRef": {"resource": resource, "subresource": subresource}, "responseStatus": {"code": code},
            })
            .to_string()
        });
        let (window, lines) = (at(10)..at(20), lines.iter().map(String::as_str).chain([r#"{"verb":"#]));
        assert_eq!(
            Writes::count(&window, lines.clone()).unwrap(),
            Writes { objects: 4, leases: 1, evictions: 1 }
        );
        assert!(Writes::count(&window, lines.skip(1)).is_err());
    }
}
