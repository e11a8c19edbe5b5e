//! What is remembered of an object between passes. Losing it, as in a restart, costs time but is safe.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::rehearsal::shadow::Shown;
use super::site::Site;
use crate::accounts::Place;
use crate::problem::Remedy;

#[derive(Default)]
pub struct Memory {
    /// The resource version of our last write, until the cache has caught up with it.
    pub written: Option<String>,
    /// When each call succeeded whose effect AWS does not show yet.
    pub sent: HashMap<String, Instant>,
    /// An ID that a create returned and status may not hold yet.
    pub created: Option<String>,
    /// Since when every read by the ID has found nothing.
    pub missing_since: Option<jiff::Timestamp>,
    /// How many resources in a row have ended soon after their creation.
    pub early_ends: u32,
    /// AWS has accepted the resource's deletion.
    pub deleted: bool,
    /// The ID of a failed resource that was deleted to make way for another.
    pub discarded: Option<String>,
    /// Since when the spec has lacked each exclusive item that the resource still has.
    pub dropped_since: HashMap<String, Instant>,

    /// Where its passes run, and where the last one found that the next must.
    pub site: Option<Arc<Site>>,
    pub moves_to: Option<Place>,
    pub generation: Option<i64>,
    /// What a shadow last said of it.
    pub shown: Option<Shown>,
    streak: Option<(Remedy, u32)>,
}

impl Memory {
    /// How long to wait after a pass that ended with this remedy, if a timer is what it waits for.
    pub fn next_delay(&mut self, remedy: Option<Remedy>) -> Option<Duration> {
        let repeats = self
            .streak
            .filter(|(last, _)| Some(*last) == remedy)
            .map_or(0, |(_, count)| count.saturating_add(1));
        self.streak = remedy.map(|remedy| (remedy, repeats));
        let (first, longest) = match remedy? {
            Remedy::Poll => (Duration::from_millis(250), Duration::from_secs(5)),
            Remedy::Retry => (Duration::from_secs(1), Duration::from_secs(60)),
            Remedy::OtherObject | Remedy::Edit => return None,
        };
        Some(first.saturating_mul(2u32.saturating_pow(repeats)).min(longest))
    }

    /// An edit starts afresh.
    pub fn note_generation(&mut self, generation: Option<i64>) {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.sent.clear();
            self.streak = None;
            self.early_ends = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_back_off_to_a_minute_and_a_success_resets_that() {
        let mut memory = Memory::default();
        let delays: Vec<_> =
            (0..100).map(|_| memory.next_delay(Some(Remedy::Retry)).unwrap().as_secs()).collect();
        assert_eq!((&delays[..4], delays[99]), (&[1, 2, 4, 8][..], 60));
        assert_eq!(memory.next_delay(None), None);
        assert_eq!(memory.next_delay(Some(Remedy::Retry)), Some(Duration::from_secs(1)));
    }
}
