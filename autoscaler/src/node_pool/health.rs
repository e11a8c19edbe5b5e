//! Pauses a pool whose nodes keep failing, so that nothing is launched and removed in a loop and
//! lighter pools get their turn. An edit of the pool or its class ends the pause.

use std::time::Duration;

use jiff::Timestamp;

use crate::chores::backoff;
use crate::fault::Fault;

/// Capacity failures that are further apart than this are not a run.
const CAPACITY_RUN: Duration = Duration::from_secs(120);

/// How far a claim got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Capacity,
    Launch,
    /// An instance was paid for, but did not become a usable node.
    Joining,
}

#[derive(Default)]
pub struct Health {
    failing: Option<Failing>,
    has_joined: bool,
}

struct Failing {
    stage: Stage,
    fault: Fault,
    rounds: u32,
    at: Timestamp,
}

impl Health {
    /// Claims that were made before the last failure belong to its round, however many they are.
    pub fn failed(&mut self, stage: Stage, fault: Fault, claim_created: Timestamp, now: Timestamp) {
        let is_run = |last: &Failing| {
            last.stage == stage && (stage != Stage::Capacity || now < last.at + CAPACITY_RUN)
        };
        let rounds = match self.failing.as_ref().filter(|last| is_run(last)) {
            Some(last) => last.rounds + u32::from(claim_created.as_second() >= last.at.as_second()),
            None => 1,
        };
        self.failing = Some(Failing { stage, fault, rounds, at: now });
    }

    pub fn passed(&mut self, stage: Stage) {
        self.failing.take_if(|failing| failing.stage <= stage);
        self.has_joined |= stage == Stage::Joining;
    }

    /// Why the pool may not launch now.
    pub fn pause(&self, now: Timestamp) -> Option<&Fault> {
        let Failing { stage, fault, rounds, at } = self.failing.as_ref()?;
        let seconds = Duration::from_secs;
        let length = match stage {
            // The shortages are noted, so the next plan asks for other types.
            Stage::Capacity if *rounds < 3 => Duration::ZERO,
            Stage::Capacity => backoff(seconds(15), rounds - 2, seconds(60)),
            Stage::Launch => backoff(seconds(15), *rounds, seconds(120)),
            Stage::Joining => backoff(seconds(60), *rounds, seconds(3600)),
        };
        (now < *at + length).then_some(fault)
    }

    /// `None` until a node has joined or failed to.
    pub fn registration(&self) -> Option<Result<(), Fault>> {
        let failing = self.failing.as_ref().filter(|failing| failing.stage == Stage::Joining);
        failing.map(|failing| Err(failing.fault.clone())).or(self.has_joined.then_some(Ok(())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at;

    fn fail(health: &mut Health, stage: Stage, created: i64, now: i64) {
        health.failed(stage, Fault::new("Failed", ""), at(created), at(now));
    }

    #[test]
    fn each_round_of_nodes_that_never_join_doubles_the_pause_and_a_launch_does_not_end_it() {
        let mut health = Health::default();
        (0..50).for_each(|_| fail(&mut health, Stage::Joining, 0, 900));
        assert!(health.pause(at(959)).is_some() && health.pause(at(960)).is_none());

        health.passed(Stage::Launch);
        fail(&mut health, Stage::Joining, 960, 2000);
        assert!(health.pause(at(2119)).is_some());
        health.passed(Stage::Joining);
        assert_eq!((health.pause(at(2001)), health.registration()), (None, Some(Ok(()))));
    }

    #[test]
    fn only_a_run_of_capacity_failures_pauses_a_pool() {
        let mut health = Health::default();
        for round in 0..5 {
            fail(&mut health, Stage::Capacity, round * 180, round * 180 + 1);
            assert!(health.pause(at(round * 180 + 1)).is_none());
        }
        fail(&mut health, Stage::Capacity, 722, 723);
        fail(&mut health, Stage::Capacity, 724, 725);
        assert!(health.pause(at(726)).is_some());
    }
}
