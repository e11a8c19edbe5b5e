//! Starts moves as far as the budgets allow, and notes the others as to come.

use super::search::Search;
use super::trial::Trial;
use super::{Motive, Move, Quota, Verdict};

/// The most moves that one search starts. The next starts more.
const MOST_MOVES: usize = 32;

impl Search<'_> {
    /// For a move that saves money.
    pub fn take(&mut self, trial: Trial) {
        self.found.saving = self.found.saving + self.price(&trial.group).less(trial.plan.price());
        if self.can_start(&trial.group) {
            return self.start(trial);
        }
        // Smaller moves would otherwise keep taking the room that this one waits for.
        let first = trial.group[0];
        if self.can_start(&[first]) && self.in_pool_of(first, &trial.group) > self.quota(first).free {
            self.started.insert(&self.source(first).candidate.pool, usize::MAX);
        }
        self.carry_out(&trial);
        trial.group.iter().for_each(|source| self.judge(*source, Verdict::Waits));
    }

    pub fn start(&mut self, trial: Trial) {
        let trial = self.polished(trial);
        self.board.book(self.freed_by(&trial.group), &trial.plan);
        self.carry_out(&trial);
        let (mut sources, mut followers) = (Vec::new(), Vec::new());
        for &source in &trial.group {
            let candidate = self.source(source).candidate;
            if self.quota(source).free > 0 {
                *self.started.entry(&candidate.pool).or_default() += 1;
                sources.push(candidate.node.clone());
                self.judge(source, Verdict::Goes);
            } else {
                followers.push(candidate.node.clone());
                self.judge(source, Verdict::Waits);
            }
        }
        let motive = match self.source(trial.group[0]).candidate.motive {
            Motive::Outdated => Motive::Outdated,
            Motive::Saving { .. } => Motive::Saving { toll: self.toll(&trial.group) },
        };
        self.found.moves.push(Move {
            sources,
            followers,
            motive,
            price: self.price(&trial.group),
            plan: trial.plan,
        });
    }

    fn carry_out(&mut self, trial: &Trial) {
        let seats = self.board.carry_out(&trial.group, &trial.plan, &trial.hosts);
        self.directory.note_moved(&self.board, seats);
    }

    /// A group that is larger than a pool's whole budget starts once all of that is free.
    pub fn can_start(&self, group: &[usize]) -> bool {
        self.found.moves.len() < MOST_MOVES
            && group.iter().all(|source| {
                let Quota { free, whole } = self.quota(*source);
                self.source(*source).candidate.is_due
                    && free >= self.in_pool_of(*source, group).min(whole).max(1)
            })
    }

    /// The sources that make room within their pools' limits. Those of a staged move stay too long for that.
    pub fn freed_by<'g>(&self, group: &'g [usize]) -> &'g [usize] {
        let is_staged = self.can_start(group)
            && group.iter().any(|it| self.in_pool_of(*it, group) > self.quota(*it).free);
        if is_staged { &group[..1] } else { group }
    }

    fn in_pool_of(&self, source: usize, group: &[usize]) -> usize {
        group
            .iter()
            .filter(|other| self.source(**other).candidate.pool == self.source(source).candidate.pool)
            .count()
    }

    pub fn quota(&self, source: usize) -> Quota {
        let candidate = self.source(source).candidate;
        let allowance = self.fleet.allowances.get(&candidate.pool).copied().unwrap_or_default();
        let quota = if candidate.motive == Motive::Outdated { allowance.outdated } else { allowance.saving };
        let started = self.started.get(candidate.pool.as_str()).copied().unwrap_or_default();
        Quota { free: quota.free.saturating_sub(started), whole: quota.whole.max(quota.free) }
    }
}
