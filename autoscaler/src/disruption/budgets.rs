//! How many of a pool's nodes may be disrupted at once.

use std::time::Duration;

use jiff::Timestamp;
use keelson_api::karpenter::{self, DisruptionReason, duration};
use keelson_planner::Quota;

use crate::fault::Fault;
use crate::wording::listed;

pub struct Budgets(Vec<Budget>);

struct Budget {
    size: Size,
    reasons: Vec<DisruptionReason>,
    window: Option<(Schedule, Duration)>,
}

enum Size {
    Nodes(usize),
    Percent(usize),
}

impl Budgets {
    /// The error names the field. Nothing is disrupted under budgets that cannot be read.
    pub fn read(budgets: &[karpenter::Budget]) -> Result<Self, String> {
        let named = |index, why| {
            format!("spec.disruption.budgets[{index}] cannot be read, so no node is removed: {why}")
        };
        let budgets = budgets
            .iter()
            .enumerate()
            .map(|(index, budget)| Budget::read(budget).map_err(|why| named(index, why)));
        budgets.collect::<Result<_, _>>().map(Self)
    }

    /// The strictest budget that applies, for a pool of `total` nodes.
    fn allowed(&self, reason: DisruptionReason, total: usize, now: Timestamp) -> usize {
        let applying = self.0.iter().filter(|budget| {
            (budget.reasons.is_empty() || budget.reasons.contains(&reason))
                && budget
                    .window
                    .as_ref()
                    .is_none_or(|(schedule, length)| schedule.started_within(*length, now))
        });
        let nodes = applying.map(|budget| match budget.size {
            Size::Nodes(nodes) => nodes,
            Size::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        });
        nodes.min().unwrap_or(usize::MAX)
    }
}

/// What a pool's budgets allow now, and what has used that up.
#[derive(Clone, Debug)]
pub struct Room {
    /// For `Underutilized`, `Empty` and `Drifted`.
    allowed: [usize; 3],
    /// Nodes that will be gone soon.
    pub leaving: usize,
    /// What is wrong with each other node that counts as disrupted.
    pub stuck: Vec<String>,
}

impl Room {
    pub fn new(budgets: &Budgets, total: usize, now: Timestamp) -> Self {
        let reasons = [DisruptionReason::Underutilized, DisruptionReason::Empty, DisruptionReason::Drifted];
        Self {
            allowed: reasons.map(|reason| budgets.allowed(reason, total, now)),
            leaving: 0,
            stuck: Vec::new(),
        }
    }

    pub fn allowed(&self, reason: DisruptionReason) -> usize {
        let [underutilized, empty, drifted] = self.allowed;
        match reason {
            DisruptionReason::Underutilized => underutilized,
            DisruptionReason::Empty => empty,
            DisruptionReason::Drifted => drifted,
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.leaving > 0
    }

    pub fn quota(&self, reason: DisruptionReason) -> Quota {
        let whole = self.allowed(reason).saturating_sub(self.stuck.len());
        Quota { free: whole.saturating_sub(self.leaving), whole }
    }

    /// For a node that would go.
    pub fn why_not_yet(&self, reason: DisruptionReason) -> Fault {
        let message = match (self.allowed(reason), self.quota(reason).whole) {
            (0, _) => format!("its pool's budgets allow no removal for the reason {reason:?} now"),
            (_, 0) => format!("its pool's budgets are used up: {}", listed(&self.stuck)),
            _ => "it waits for its turn within its pool's budgets".to_owned(),
        };
        Fault::passing("Budget", message)
    }
}

impl Budget {
    fn read(budget: &karpenter::Budget) -> Result<Self, String> {
        let size = match budget.nodes.strip_suffix('%') {
            Some(percent) => percent.parse().map(Size::Percent),
            None => budget.nodes.parse().map(Size::Nodes),
        };
        let window = match (&budget.schedule, &budget.duration) {
            (Some(schedule), Some(length)) => {
                Some((Schedule::read(schedule)?, duration::parse(length).map_err(|why| why.to_string())?))
            }
            _ => None,
        };
        Ok(Self {
            size: size.map_err(|why| format!("nodes: {why}"))?,
            reasons: budget.reasons.clone(),
            window,
        })
    }
}

struct Schedule(croner::Cron);

impl Schedule {
    fn read(text: &str) -> Result<Self, String> {
        use croner::parser::{CronParser, Seconds, Year};
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .build();
        let text = if text == "@midnight" { "@daily" } else { text };
        parser.parse(text).map(Self).map_err(|why| format!("the schedule {text:?}: {why}"))
    }

    fn started_within(&self, length: Duration, now: Timestamp) -> bool {
        let earliest = now.as_second().saturating_sub_unsigned(length.as_secs()).max(0);
        let next = chrono::DateTime::from_timestamp(earliest, 0)
            .and_then(|from| self.0.find_next_occurrence(&from, false).ok());
        next.is_some_and(|next| next.timestamp() <= now.as_second())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(budgets: Value) -> Result<Budgets, String> {
        Budgets::read(&serde_json::from_value::<Vec<_>>(budgets).unwrap())
    }

    #[test]
    fn the_strictest_budget_for_the_reason_and_the_hour_wins() {
        let budgets = read(json!([
            {"nodes": "10%"},
            {"nodes": "0", "reasons": ["Drifted"]},
            {"nodes": "1", "schedule": "0 9 * * mon-fri", "duration": "8h"},
        ]))
        .unwrap();
        let allowed = |time: &str| budgets.allowed(DisruptionReason::Empty, 21, time.parse().unwrap());
        let friday = ["08:59:59", "09:00:00", "16:59:59", "17:00:00"]
            .map(|time| allowed(&format!("2026-01-02T{time}Z")));
        assert_eq!(friday, [3, 1, 1, 3]);
        assert_eq!(allowed("2026-01-03T12:00:00Z"), 3);
    }

    #[test]
    fn a_schedule_that_cannot_be_read_is_named() {
        let with = |schedule| {
            read(json!([{"nodes": "1"}, {"nodes": "0", "schedule": schedule, "duration": "1h"}])).err()
        };
        assert!(with("0 25 * * *").unwrap().starts_with("spec.disruption.budgets[1] cannot be read"));
        assert!(with("0 0 9 * * *").is_some());
        assert_eq!([with("@midnight"), with("@annually"), with("5/15 * ? * *")], [None, None, None]);
    }
}
