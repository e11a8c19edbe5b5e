//! Logs each intent when it arises, changes or ends.

use std::collections::BTreeMap;

/// The rest is told in later rounds.
const LINES_A_ROUND: usize = 100;

/// Each action completes the word "would", and has its details.
pub type Intents = BTreeMap<String, String>;

#[derive(Default)]
pub struct Journal {
    told: Intents,
}

impl Journal {
    pub fn tell(&mut self, intents: Intents) {
        self.news(intents).iter().for_each(|line| tracing::info!("{line}"));
    }

    fn news(&mut self, intents: Intents) -> Vec<String> {
        let ended = self.told.extract_if(.., |action, _| !intents.contains_key(action)).take(LINES_A_ROUND);
        let mut lines: Vec<_> = ended.map(|(action, _)| format!("would no longer {action}")).collect();
        let new = intents.into_iter().filter(|(action, details)| self.told.get(action) != Some(details));
        for (action, details) in new.take(LINES_A_ROUND).collect::<Vec<_>>() {
            lines.push(format!("would {action}: {details}"));
            self.told.insert(action, details);
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::map;

    #[test]
    fn only_changes_are_told() {
        let mut journal = Journal::default();
        assert_eq!(journal.news(map(&[("a", "1"), ("b", "1")])), ["would a: 1", "would b: 1"]);
        assert!(journal.news(map(&[("a", "1"), ("b", "1")])).is_empty());
        assert_eq!(journal.news(map(&[("a", "2")])), ["would no longer b", "would a: 2"]);
    }

    #[test]
    fn a_flood_is_spread_over_rounds_and_nothing_is_lost() {
        let mut journal = Journal::default();
        let flood: Intents = (0..150).map(|index| (index.to_string(), String::new())).collect();
        assert_eq!([(); 3].map(|()| journal.news(flood.clone()).len()), [100, 50, 0]);
        assert_eq!([(); 3].map(|()| journal.news(Intents::new()).len()), [100, 50, 0]);
    }
}
