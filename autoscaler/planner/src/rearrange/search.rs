//! Which nodes are tried together, and in what order.

use std::collections::BTreeMap;

use super::board::{Board, Source};
use super::excerpt::Directory;
use super::trial::Trial;
use super::values::Values;
use super::{Fleet, Motive, Quota, Rearrangement, Verdict};
use crate::pack::add_to;
use crate::price::Price;

/// The most sources of a move. More would pack little better, and one that fails calls off them all.
const LARGEST_MOVE: usize = 8;
/// The same where the budget is smaller than any move that pays.
const LARGEST_STAGED_MOVE: usize = 4;
/// The same for moves that only tell which nodes will go later.
const LARGEST_OUTLOOK: usize = 48;
/// The most plans that one search makes. It bounds the time without a clock.
const TRIALS: usize = 128;
/// Of those, the most for outdated nodes. A pool that can replace none must not use up all.
const OUTDATED_TRIALS: usize = 48;
/// Of those, the most for nodes that were tried in vain before. They take turns.
const RETRIALS: usize = 8;
/// Of those, the most for nodes that by estimate have nothing to save.
const LONG_SHOTS: usize = 8;

pub(super) struct Search<'a> {
    pub fleet: &'a Fleet,
    pub board: Board<'a>,
    pub directory: Directory<'a>,
    values: Values<'a>,
    /// By pool, the nodes that start to go.
    pub started: BTreeMap<&'a str, usize>,
    pub trials: usize,
    pub found: Rearrangement,
}

/// Finds the moves to start now, and for each candidate that stays, the reason.
pub fn rearrange(fleet: &Fleet) -> Rearrangement {
    let board = Board::new(fleet);
    let (outdated, mut others): (Vec<_>, Vec<_>) = (0..board.sources.len())
        .partition(|source| board.sources[*source].candidate.motive == Motive::Outdated);
    let mut search = Search {
        fleet,
        directory: Directory::new(&fleet.snapshot.nodes),
        values: Values::of(&board, &others),
        board,
        started: BTreeMap::new(),
        trials: 0,
        found: Rearrangement::default(),
    };
    let wasted: Vec<_> = (0..search.board.sources.len()).map(|source| search.waste_per_pod(source)).collect();
    others.sort_by(|a, b| wasted[*b].total_cmp(&wasted[*a]).then(search.name(*a).cmp(search.name(*b))));
    search.choose_destinations(&others);
    search.replace(&outdated);
    // What cannot start must not take the room that other nodes could move to now.
    let (open, frozen): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| search.quota(*it).whole > 0);
    search.save(&open);
    search.save(&frozen);
    search.found
}

impl<'a> Search<'a> {
    /// Nodes that stay anyway are filled first. Then come the candidates that would be worth their price once
    /// full, from the other end of the order that sources are taken in.
    fn choose_destinations(&mut self, by_waste: &[usize]) {
        let mut stays = vec![true; self.board.nodes.len()];
        self.board.sources.iter().for_each(|source| stays[source.node] = false);
        let keepers = by_waste.iter().rev().filter(|source| self.is_worth_filling(**source, &[]));
        let keepers: Vec<_> = keepers.map(|source| self.source(*source).node).collect();
        self.board.set_destinations((0..stays.len()).filter(|node| stays[*node]).chain(keepers), by_waste);
    }

    /// Whether a candidate that took pods of these classes, and then whatever suits its room, would stay.
    pub fn is_worth_filling(&self, source: usize, classes: &[usize]) -> bool {
        let Source { candidate, node, .. } = self.source(source);
        let mut room = self.board.free[*node].clone();
        classes.iter().for_each(|class| add_to(&mut room, &self.board.classes[*class].size, -1));
        let taken = self.values.sum(classes.iter().copied());
        let when_full = self.value(source) + taken + self.values.of_room(&candidate.pool, &room);
        candidate.refusals > 0
            || self.quota(source).whole == 0
            || !self.may_be_replaced(source)
            || candidate.price.dollars() - when_full < self.toll(&[source]).dollars()
    }

    fn replace(&mut self, outdated: &[usize]) {
        for seed in self.in_turn(outdated) {
            if !self.is_judged(seed)
                && let Some(verdict) = self.try_outdated(seed, outdated)
            {
                self.judge(seed, verdict);
            }
        }
    }

    /// Returns why the seed stays, if it does.
    fn try_outdated(&mut self, seed: usize, outdated: &[usize]) -> Option<Verdict> {
        if !self.can_start(&[seed]) {
            return Some(Verdict::Waits);
        }
        let mut group = self.group_of(seed, outdated, self.quota(seed).free.min(LARGEST_MOVE));
        while self.trials < OUTDATED_TRIALS {
            match self.try_group(&group) {
                Ok(trial) => {
                    self.start(trial);
                    return None;
                }
                Err(verdict) if group.len() == 1 => return Some(verdict),
                Err(_) => group.truncate(1),
            }
        }
        Some(Verdict::Untried)
    }

    fn save(&mut self, by_waste: &[usize]) {
        let (mut hopeless, mut retrials) = (Vec::new(), 0);
        for seed in self.in_turn(by_waste) {
            let (is_retrial, before) = (self.source(seed).candidate.refusals > 0, self.trials);
            // A move that was found for the seed may turn out better without it.
            while !self.is_judged(seed) {
                if !self.is_hopeful(seed) {
                    hopeless.push(seed);
                    break;
                }
                if is_retrial && retrials >= RETRIALS {
                    self.judge(seed, Verdict::Untried);
                    break;
                }
                match self.try_seed(seed, by_waste) {
                    Ok(trial) => self.take(trial),
                    Err(verdict) => {
                        retrials += if is_retrial { self.trials - before } else { 0 };
                        self.judge(seed, verdict);
                    }
                }
            }
        }
        let limit = TRIALS.min(self.trials + LONG_SHOTS);
        for seed in hopeless {
            if !self.is_judged(seed) {
                match self.try_long_shot(seed, limit) {
                    Ok(trial) => self.take(trial),
                    Err(verdict) => self.judge(seed, verdict),
                }
            }
        }
        // Also a node that was refused itself, and has been chosen as a destination since.
        for source in by_waste {
            if self.board.pinned.contains(self.source(*source).node) {
                self.judge(*source, Verdict::Receives);
            }
        }
    }

    /// The estimate may be off, so each node is tried once after its pods have changed.
    fn try_long_shot(&mut self, seed: usize, limit: usize) -> Result<Trial, Verdict> {
        if !self.may_be_replaced(seed) {
            return Err(Verdict::StaysSpot);
        }
        let estimate = self.cost_elsewhere(seed);
        if self.trials < limit && (self.source(seed).candidate.refusals == 0 || estimate.is_infinite()) {
            return self.try_group(&[seed]);
        }
        Err(match estimate {
            f64::INFINITY => Verdict::Untried,
            dollars => Verdict::SavesTooLittle { elsewhere: Price::from_dollars(dollars), tried: false },
        })
    }

    /// With as many others as the budget allows, then with fewer, then with more than it allows at once.
    fn try_seed(&mut self, seed: usize, by_waste: &[usize]) -> Result<Trial, Verdict> {
        let Quota { free, whole } = self.quota(seed);
        let size = match self.can_start(&[seed]) {
            // A small remainder of the budget is worth waiting out, since few nodes pack badly.
            true => free.max(whole.min(LARGEST_STAGED_MOVE)).min(LARGEST_MOVE),
            false => (by_waste.len() / 8).clamp(LARGEST_STAGED_MOVE, LARGEST_OUTLOOK),
        };
        if self.trials >= TRIALS {
            return Err(Verdict::Untried);
        }
        let mut group = self.group_of(seed, by_waste, size);
        let largest = group.clone();
        let refusal = loop {
            match self.try_without_riders(&group, false) {
                Ok(trial) => return Ok(trial),
                Err(verdict) if group.len() == 1 => break verdict,
                Err(_) => group.truncate(group.len().div_ceil(3)),
            }
        };
        let mixed = self.companions(seed, by_waste, LARGEST_STAGED_MOVE, |_| true);
        for size in [2, LARGEST_STAGED_MOVE] {
            let group = &mixed[..size.min(mixed.len())];
            if group.len() > size / 2
                && group != largest
                && let Ok(trial) = self.try_without_riders(group, true)
            {
                return Ok(trial);
            }
        }
        Err(refusal)
    }

    /// The seed and others of its pool and capacity type.
    fn group_of(&mut self, seed: usize, among: &[usize], size: usize) -> Vec<usize> {
        let (pool, is_spot) = (&self.source(seed).candidate.pool, self.source(seed).is_spot);
        self.companions(seed, among, size, |other| other.candidate.pool == *pool && other.is_spot == is_spot)
    }

    /// The seed and the next hopeful ones that `suit`. Those of its pool and zone come first, since their
    /// pods are likeliest to be able to share a node.
    fn companions(
        &mut self,
        seed: usize,
        among: &[usize],
        size: usize,
        suits: impl Fn(&Source<'_>) -> bool,
    ) -> Vec<usize> {
        let (own, mut group) = (self.source(seed), vec![seed]);
        let is_sociable = |index: usize| {
            let candidate = self.source(index).candidate;
            let is_stuck = candidate.motive == Motive::Outdated && candidate.refusals > 0;
            !candidate.goes_alone && !is_stuck && self.may_be_replaced(index)
        };
        if !is_sociable(seed) {
            return group;
        }
        let is_free = |index: &usize| {
            let other = self.source(*index);
            *index != seed
                && !self.board.gone.contains(other.node)
                && !self.board.pinned.contains(other.node)
                && other.candidate.is_due == own.candidate.is_due
                && is_sociable(*index)
                && suits(other)
        };
        let mut others: Vec<_> = among.iter().copied().filter(is_free).collect();
        others.sort_by_key(|it| {
            (self.source(*it).candidate.pool != own.candidate.pool, self.source(*it).zone != own.zone)
        });
        group.extend(others.into_iter().filter(|other| self.is_hopeful(*other)).take(size.saturating_sub(1)));
        group
    }

    fn is_hopeful(&mut self, source: usize) -> bool {
        let candidate = self.source(source).candidate;
        let Some(toll) = candidate.motive.toll() else { return true };
        let most = candidate.price.dollars() - toll.dollars();
        self.may_be_replaced(source) && self.value(source) <= most || self.cost_elsewhere(source) <= most
    }

    /// By estimate, for the pods that would need new nodes.
    fn cost_elsewhere(&mut self, source: usize) -> f64 {
        let left = self.board.fit(&[source]).left;
        if left.is_empty() || self.may_be_replaced(source) {
            self.values.sum(left.into_iter())
        } else {
            f64::INFINITY
        }
    }

    fn value(&self, source: usize) -> f64 {
        self.values.sum(self.source(source).pods.iter().map(|(_, class)| *class))
    }

    /// Of two nodes that could merge, the one with many small pods should stay and take the other's few.
    fn waste_per_pod(&self, source: usize) -> f64 {
        let Source { candidate, pods, .. } = self.source(source);
        (candidate.price.dollars() - self.value(source)) / (1 + pods.len()) as f64
    }

    /// Those that are due first, and of those the least tried.
    fn in_turn(&self, sources: &[usize]) -> Vec<usize> {
        let mut order = sources.to_vec();
        order.sort_by_key(|it| (!self.source(*it).candidate.is_due, self.source(*it).candidate.refusals));
        order
    }

    fn is_judged(&self, source: usize) -> bool {
        self.board.pinned.contains(self.source(source).node)
            || self.found.verdicts.contains_key(self.name(source))
    }

    pub fn judge(&mut self, source: usize, verdict: Verdict) {
        self.found.verdicts.insert(self.name(source).to_owned(), verdict);
    }

    pub fn may_be_replaced(&self, source: usize) -> bool {
        let source = self.source(source);
        self.fleet.replaces_spot || !source.is_spot || source.candidate.motive == Motive::Outdated
    }

    pub fn price(&self, group: &[usize]) -> Price {
        group.iter().map(|source| self.source(*source).candidate.price).sum()
    }

    pub fn toll(&self, group: &[usize]) -> Price {
        group.iter().filter_map(|source| self.source(*source).candidate.motive.toll()).sum()
    }

    pub fn source(&self, source: usize) -> &Source<'a> {
        &self.board.sources[source]
    }

    fn name(&self, source: usize) -> &'a str {
        &self.source(source).candidate.node
    }
}
