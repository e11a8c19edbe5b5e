//! Items that one resource has at a time, such as the subnets of an ACL. Nobody takes one that another object
//! lists. One that moves goes straight to its new place, and never by way of AWS's default.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Pass;
use crate::manager::Resource;
use crate::path;
use crate::plan::{self, Desired};
use crate::problem::{Problem, Reason};

/// One apply edits the old and the new place in either order, so a dropped item waits for its taker to show.
const TIME_TO_BE_CLAIMED: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// Makes `desired` leave alone the items that must not move yet. Returns those that it lets go.
    pub(super) fn respect_other_listers(
        &mut self,
        desired: &mut Desired,
        observed: &Resource,
    ) -> Vec<String> {
        let (directory, key) = (&self.site.context.directory, self.object().key());
        let (dropped_since, mut let_go) = (std::mem::take(&mut self.memory.dropped_since), Vec::new());
        for (field, at) in self.object().kind.exclusive_sets() {
            if !desired.manages(field.name) || self.baseline.holds(field.name) {
                continue;
            }
            let moves = plan::moves(field, &desired.spec[field.name], desired, observed);
            let mut items = desired.spec[field.name].as_array().cloned().unwrap_or_default();
            let place = format!("spec.{}", field.name);
            let would_move = !(moves.joining.is_empty() && moves.leaving.is_empty());
            if let Some(other) = would_move.then(|| directory.unread_lister(&key)).flatten() {
                let why = format!("nothing moves yet, because what {other} lists cannot be read");
                desired.hold(field.name, Problem::new(Reason::Contested, why).at(&place));
                continue;
            }
            for item in moves.joining {
                let id = path::text(&item, at).unwrap_or_default();
                let Some(other) = directory.other_lister(&key, id) else { continue };
                let why =
                    format!("{other} lists {id} too, and only one can have it. Take it off one of them");
                desired.problems.push(Problem::new(Reason::Contested, why).at(&place));
                items.retain(|wanted| *wanted != item);
            }
            for item in moves.leaving {
                let id = path::text(&item, at).unwrap_or_default().to_owned();
                let since = dropped_since.get(&id).copied().unwrap_or_else(Instant::now);
                self.memory.dropped_since.insert(id.clone(), since);
                let why = match directory.other_lister(&key, &id) {
                    // The other's own rehearsal has the call, or says why not.
                    Some(_) if self.site.rehearsal.is_some() => {
                        items.push(item);
                        continue;
                    }
                    Some(other) => format!("waiting for {other} to take {id} over"),
                    None if since.elapsed() < TIME_TO_BE_CLAIMED && self.site.rehearsal.is_none() => {
                        format!("about to let {id} go")
                    }
                    None => {
                        let_go.push(id);
                        continue;
                    }
                };
                desired.problems.push(Problem::new(Reason::Updating, why).at(&place));
                items.push(item);
            }
            desired.spec[field.name] = Value::Array(items);
        }
        let_go
    }

    pub(super) fn wait_for_handovers(&self, desired: &Desired, observed: &Resource) -> Result<(), Problem> {
        let (directory, key) = (&self.site.context.directory, self.object().key());
        for (field, at) in self.object().kind.exclusive_sets() {
            for item in plan::moves(field, &json!([]), desired, observed).leaving {
                let id = path::text(&item, at).unwrap_or_default();
                if let Some(other) = directory.other_lister(&key, id) {
                    let why = format!("deletion waits for {other} to take {id} over");
                    return Err(Problem::new(Reason::Deleting, why));
                }
            }
        }
        Ok(())
    }
}
