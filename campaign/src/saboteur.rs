//! Picks the fault of each request, and counts all faults.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use fastrand::Rng;

/// One in so many writes is killed although its kind has had its turn.
const SPARE_KILLS: u32 = 400;
/// What a busy neighbour leaves of the account's request rate.
const SHARE_LEFT: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blow {
    KillBefore,
    KillAfter,
    LostReply,
    ServerError,
    Hang,
    /// What the call creates is not listed for a while.
    Unlisted,
    /// A read gets the reply of a moment ago.
    Stale,
    ShortPage,
    EmptyPage,
    Throttled,
    ExpiredCredentials,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub faults: BTreeMap<String, usize>,
    /// For each kind of write that was seen, whether the process was killed before it and after it.
    pub kills: BTreeMap<String, [bool; 2]>,
}

/// What a request can suffer.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    pub replica: usize,
    pub is_aws: bool,
    /// An action, or a method and a resource.
    pub kind: &'a str,
    pub is_write: bool,
    pub is_paged: bool,
    pub has_earlier_reply: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mood {
    Calm,
    /// For the kinds of write that only the end of a campaign has.
    DueKills,
    Wild,
}

pub struct Saboteur {
    pub tally: Tally,
    pub mood: Mood,
    pub neighbour_until: Instant,
    pub expired_until: Instant,
    dice: Rng,
    kill_percent: u8,
    /// Whether each kind of write is among that share.
    chosen: HashMap<String, bool>,
    /// Its other requests must not count as killed too.
    last_killed: Option<usize>,
    /// By action, the tokens that were left and when.
    buckets: HashMap<String, (f64, Instant)>,
}

impl Saboteur {
    pub fn new(seed: u64, kill_percent: u8) -> Self {
        Self {
            tally: Tally::default(),
            mood: Mood::Calm,
            neighbour_until: Instant::now(),
            expired_until: Instant::now(),
            dice: Rng::with_seed(!seed),
            kill_percent,
            chosen: HashMap::new(),
            last_killed: None,
            buckets: HashMap::new(),
        }
    }

    pub fn total(&self) -> usize {
        self.tally.faults.values().sum()
    }

    pub fn count(&mut self, fault: &str) {
        *self.tally.faults.entry(fault.to_owned()).or_default() += 1;
    }

    /// A spell of throttling or of expired credentials counts once, where it begins.
    pub fn strike(&mut self, target: Target<'_>, now: Instant) -> Option<Blow> {
        let is_wild = self.mood == Mood::Wild;
        if self.mood == Mood::Calm {
            return None;
        } else if is_wild && target.is_aws && now < self.expired_until {
            return Some(Blow::ExpiredCredentials);
        } else if is_wild && target.is_aws && !self.take_token(target, now) {
            return Some(Blow::Throttled);
        }
        let blow = self.kill(target).or_else(|| is_wild.then(|| self.mishap(target))?)?;
        self.count(&format!("{}: {blow:?}", if target.is_aws { "AWS" } else { "Kubernetes" }));
        Some(blow)
    }

    /// Each kind of write is due one kill before it and one after it.
    fn kill(&mut self, target: Target<'_>) -> Option<Blow> {
        if !target.is_write || self.last_killed == Some(target.replica) {
            return None;
        }
        let done = self.tally.kills.entry(target.kind.to_owned()).or_default();
        let is_chosen =
            *self.chosen.entry(target.kind.to_owned()).or_insert(self.dice.u8(..100) < self.kill_percent);
        let spare =
            (self.mood == Mood::Wild && self.dice.u32(..SPARE_KILLS) == 0).then(|| self.dice.usize(..2));
        let side = done.iter().position(|is_done| !is_done).or(spare).filter(|_| is_chosen)?;
        (done[side], self.last_killed) = (true, Some(target.replica));
        Some([Blow::KillBefore, Blow::KillAfter][side])
    }

    fn mishap(&mut self, target: Target<'_>) -> Option<Blow> {
        let creates = ["Create", "Run", "Allocate"].iter().any(|verb| target.kind.starts_with(verb));
        let weight = if target.is_aws && target.is_write { 4 } else { 1 };
        let in_a_thousand = [
            (Blow::LostReply, 20 * weight),
            (Blow::ServerError, 20 * weight),
            (Blow::Hang, 4 * weight),
            (Blow::Unlisted, 200 * u32::from(target.is_aws && creates && target.kind != "CreateTags")),
            (Blow::Stale, 200 * u32::from(target.has_earlier_reply)),
            (Blow::ShortPage, 15 * u32::from(target.is_paged)),
            (Blow::EmptyPage, 15 * u32::from(target.is_paged)),
        ];
        let mut roll = self.dice.u32(..1000);
        in_a_thousand
            .into_iter()
            .find(|(_, odds)| roll.checked_sub(*odds).map(|left| roll = left).is_none())
            .map(|it| it.0)
    }

    fn take_token(&mut self, target: Target<'_>, now: Instant) -> bool {
        let (most, per_second) = documented_rate(target);
        let (most, per_second) =
            if now < self.neighbour_until { (1.0, per_second * SHARE_LEFT) } else { (most, per_second) };
        let (tokens, at) = self.buckets.entry(target.kind.to_owned()).or_insert((most, now));
        (*tokens, *at) = (most.min(*tokens + per_second * (now - *at).as_secs_f64()), now);
        let has_one = *tokens >= 1.0;
        *tokens -= f64::from(u8::from(has_one));
        has_one
    }
}

/// EC2's bucket for an action: its size, and its refill each second.
fn documented_rate(target: Target<'_>) -> (f64, f64) {
    match target.kind {
        _ if !target.is_write => (100.0, 20.0),
        "RunInstances" => (5.0, 2.0),
        "CreateTags" | "DeleteTags" => (100.0, 10.0),
        "TerminateInstances" => (100.0, 5.0),
        "CreateVpcEndpoint" | "ModifyVpcEndpoint" | "DeleteVpcEndpoints" => (4.0, 0.3),
        "CreateNatGateway" | "DeleteNatGateway" => (10.0, 1.0),
        _ => (50.0, 5.0),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn launch(replica: usize) -> Target<'static> {
        Target { replica, is_aws: true, kind: "RunInstances", is_write: true, ..Target::default() }
    }

    #[test]
    fn a_new_kind_of_write_is_killed_before_and_in_the_next_process_after() {
        let (mut saboteur, now) = (Saboteur::new(1, 100), Instant::now());
        assert_eq!(saboteur.strike(launch(0), now), None);
        saboteur.mood = Mood::DueKills;
        let blows = [0, 0, 1, 2].map(|replica| saboteur.strike(launch(replica), now));
        assert_eq!(blows, [Some(Blow::KillBefore), None, Some(Blow::KillAfter), None]);
        assert_eq!((saboteur.total(), saboteur.tally.kills["RunInstances"]), (2, [true; 2]));
    }

    #[test]
    fn a_burst_is_throttled_once_its_bucket_is_empty() {
        let (mut saboteur, now) = (Saboteur::new(1, 0), Instant::now());
        assert_eq!((0..9).filter(|_| saboteur.take_token(launch(0), now)).count(), 5);
        assert!(saboteur.take_token(launch(0), now + Duration::from_millis(500)));
    }
}
