//! What a campaign that passed has done.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::arena::Arena;
use crate::saboteur::Tally;

/// Of the memory in a soak's second quarter, by which the last quarter's may be larger.
const GROWTH: f64 = 0.1;

pub struct Report {
    pub(crate) seed: u64,
    pub(crate) changes: usize,
    pub(crate) tally: Tally,
    pub(crate) looks: [usize; 2],
    pub(crate) faulty: Duration,
    pub(crate) settling: Duration,
    pub(crate) memory: Option<[f64; 4]>,
}

impl Report {
    pub fn faults(&self) -> usize {
        self.tally.faults.values().sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (faulty, settling) = (self.faulty.as_secs(), self.settling.as_secs());
        writeln!(out, "Seed {} passed, with AWS emulated.", self.seed)?;
        writeln!(
            out,
            "{} changes and {} faults in {faulty} s. All was settled {settling} s later.",
            self.changes,
            self.faults()
        )?;
        self.tally.faults.iter().try_for_each(|(fault, count)| writeln!(out, "{count:>7}  {fault}"))?;
        let [answered, blind] = self.looks;
        writeln!(out, "Of {} looks at drains, budgets and limits, {blind} got no answer.", answered + blind)?;
        if let Some(quarters) = self.memory {
            return write!(
                out,
                "The leader's anonymous memory, as the median MiB of each quarter: {quarters:.1?}"
            );
        }
        let kills = &self.tally.kills;
        let spared: Vec<_> =
            kills.iter().filter(|(_, sides)| **sides != [true; 2]).map(|(kind, _)| kind).collect();
        let covered = kills.len() - spared.len();
        write!(
            out,
            "Killed both before and after {covered} of the {} kinds of write seen. Not so: {spared:?}",
            kills.len()
        )
    }
}

/// The leader's heap and stacks over time.
#[derive(Default)]
pub(crate) struct Memory {
    leader: Option<usize>,
    mib: Vec<f64>,
}

impl Memory {
    pub fn sample(&mut self, arena: &Arena) -> Result<()> {
        let Some(leader) = arena.leader() else { return Ok(()) };
        ensure!(
            *self.leader.get_or_insert(leader.number) == leader.number,
            "the leader changed, so the soak says nothing"
        );
        let process = leader.process.get().context("the leader has no process")?.id();
        let status =
            std::fs::read_to_string(format!("/proc/{process}/status")).context("a soak needs Linux")?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<f64>().ok());
        self.mib.push(kib.context("the leader has ended")? / 1024.0);
        Ok(())
    }

    /// The first quarter is for caches to fill.
    pub fn judge(&self) -> Result<[f64; 4]> {
        ensure!(self.mib.len() >= 4, "the soak was too short to judge its memory");
        let medians = std::array::from_fn(|quarter| {
            let mut part =
                self.mib[quarter * self.mib.len() / 4..(quarter + 1) * self.mib.len() / 4].to_vec();
            part.sort_by(f64::total_cmp);
            part[part.len() / 2]
        });
        ensure!(medians[3] <= medians[1] * (1.0 + GROWTH), "memory grew, by quarter: {medians:.1?} MiB");
        Ok(medians)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_may_fill_at_first_but_not_go_on_growing() {
        let judge = |mib: [f64; 4]| Memory { leader: None, mib: mib.into() }.judge();
        assert!(judge([10.0, 30.0, 31.0, 31.0]).is_ok());
        assert!(judge([28.0, 30.0, 32.0, 34.0]).is_err());
    }
}
