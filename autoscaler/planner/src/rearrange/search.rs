//! Which nodes are tried together, and in what order.

use std::collections::BTreeMap;

use super::board::{Board, Source};
use super::excerpt::Directory;
use super::values::Values;
use super::{Fleet, Motive, Move, Quota, Rearrangement, Verdict, ceiling};
use crate::catalogue::CapacityType;
use crate::check::audit;
use crate::labels;
use crate::plan::Plan;
use crate::price::Price;
use crate::snapshot::Effort;
use crate::solve::plan;

/// The most sources of a move. More would pack little better, and one that fails calls off them all.
const LARGEST_MOVE: usize = 8;
/// The same where the budget is smaller than any move that pays.
const LARGEST_STAGED_MOVE: usize = 4;
/// The same for moves that only tell which nodes will go later.
const LARGEST_OUTLOOK: usize = 48;
/// The most plans that one search makes. It bounds the time without a clock.
const TRIALS: usize = 128;
/// Of those, the most for moves that start now. The next search starts more.
const MOST_MOVES: usize = 32;
/// Of those, the most for nodes that by estimate have nothing to save.
const LONG_SHOTS: usize = 8;

struct Search<'a> {
    fleet: &'a Fleet,
    board: Board<'a>,
    directory: Directory<'a>,
    values: Values<'a>,
    /// By pool, the nodes that start to go.
    started: BTreeMap<&'a str, usize>,
    trials: usize,
    found: Rearrangement,
}

/// A plan for the pods of a group of sources.
struct Trial {
    group: Vec<usize>,
    plan: Plan,
    /// The node of each placement.
    hosts: Vec<usize>,
}

/// Finds the moves to start now, and for each candidate that stays, the reason.
pub fn rearrange(fleet: &Fleet) -> Rearrangement {
    let board = Board::new(fleet);
    let (outdated, mut others): (Vec<_>, Vec<_>) = (0..board.sources.len())
        .partition(|source| board.sources[*source].candidate.motive == Motive::Outdated);
    let mut search = Search {
        fleet,
        directory: Directory::new(&board, &fleet.snapshot.nodes),
        values: Values::of(&board, &others),
        board,
        started: BTreeMap::new(),
        trials: 0,
        found: Rearrangement::default(),
    };
    let wasted: Vec<_> = (0..search.board.sources.len()).map(|source| search.wasted_share(source)).collect();
    others.sort_by(|a, b| wasted[*b].total_cmp(&wasted[*a]).then(search.name(*a).cmp(search.name(*b))));
    search.choose_destinations(&others);
    search.replace(&outdated);
    search.save(&others);
    search.found
}

impl<'a> Search<'a> {
    /// Nodes that stay anyway are filled first. Then come the candidates that would be worth their price once
    /// full, from the other end of the order that sources are taken in.
    fn choose_destinations(&mut self, by_waste: &[usize]) {
        let mut stays = vec![true; self.board.nodes.len()];
        self.board.sources.iter().for_each(|source| stays[source.node] = false);
        let is_worth_filling = |index: &&usize| {
            let Source { candidate, node, .. } = self.source(**index);
            let when_full =
                self.value(**index) + self.values.of_room(&candidate.pool, &self.board.free[*node]);
            candidate.refusals > 0
                || !self.may_be_replaced(**index)
                || candidate.price.dollars() - when_full < self.toll(&[**index]).dollars()
        };
        let keepers: Vec<_> =
            by_waste.iter().rev().filter(is_worth_filling).map(|it| self.source(*it).node).collect();
        self.board.set_destinations((0..stays.len()).filter(|node| stays[*node]).chain(keepers));
    }

    fn replace(&mut self, outdated: &[usize]) {
        for seed in self.least_tried_first(outdated) {
            if self.is_judged(seed) {
                continue;
            }
            let mut group = self.group_of(seed, outdated, self.quota(seed).free.min(LARGEST_MOVE));
            let verdict = loop {
                if !self.can_start(&group) || self.trials >= TRIALS {
                    break Verdict::Waits;
                }
                match self.try_group(&group) {
                    Ok(trial) => break self.start(trial),
                    Err(verdict) if group.len() == 1 => break verdict,
                    Err(_) => group.truncate(group.len() / 2),
                }
            };
            self.judge(seed, verdict);
        }
    }

    fn save(&mut self, by_waste: &[usize]) {
        let mut hopeless = Vec::new();
        for seed in self.least_tried_first(by_waste) {
            if self.is_judged(seed) {
                continue;
            }
            if self.is_hopeful(seed) {
                let verdict = self.try_seed(seed, by_waste);
                self.judge(seed, verdict);
            } else {
                hopeless.push(seed);
            }
        }
        let limit = TRIALS.min(self.trials + LONG_SHOTS);
        for seed in hopeless {
            let elsewhere = self.cost_elsewhere(seed);
            let verdict = match self.try_before(limit, seed) {
                _ if self.is_judged(seed) => continue,
                Some(Ok(trial)) => self.take(trial),
                Some(Err(verdict)) => verdict,
                None if !self.may_be_replaced(seed) => Verdict::StaysSpot,
                None if elsewhere.is_infinite() => Verdict::Untried,
                None => Verdict::SavesTooLittle { elsewhere: Price::from_dollars(elsewhere), tried: false },
            };
            self.judge(seed, verdict);
        }
        // A node that was refused itself may have been chosen as a destination since.
        for source in by_waste.iter().map(|source| &self.board.sources[*source]) {
            if self.board.pinned.contains(source.node) {
                self.found.verdicts.insert(source.candidate.node.clone(), Verdict::Receives);
            }
        }
    }

    fn try_before(&mut self, limit: usize, seed: usize) -> Option<Result<Trial, Verdict>> {
        (self.trials < limit && !self.is_judged(seed) && self.may_be_replaced(seed))
            .then(|| self.try_group(&[seed]))
    }

    /// With as many others as the budget allows, then with fewer, then with more than it allows at once.
    fn try_seed(&mut self, seed: usize, by_waste: &[usize]) -> Verdict {
        let size = match self.can_start(&[seed]) {
            true => self.quota(seed).whole.min(LARGEST_MOVE),
            false => (by_waste.len() / 8).clamp(LARGEST_STAGED_MOVE, LARGEST_OUTLOOK),
        };
        let mut group = self.group_of(seed, by_waste, size);
        let largest = group.clone();
        let refusal = loop {
            if self.trials >= TRIALS {
                return Verdict::Untried;
            }
            match self.try_group(&group) {
                Ok(trial) => return self.take(trial),
                Err(verdict) if group.len() == 1 => break verdict,
                Err(_) => group.truncate(group.len().div_ceil(3)),
            }
        };
        let mixed = self.companions(seed, by_waste, LARGEST_STAGED_MOVE, |_| true);
        for size in [2, LARGEST_STAGED_MOVE] {
            let group = &mixed[..size.min(mixed.len())];
            if group.len() > size / 2
                && group != largest
                && self.trials < TRIALS
                && let Ok(trial) = self.try_group(group)
            {
                return self.take(trial);
            }
        }
        refusal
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
        if own.candidate.goes_alone || !self.may_be_replaced(seed) {
            return group;
        }
        let is_free = |index: &usize| {
            let other = self.source(*index);
            *index != seed
                && !self.board.gone.contains(other.node)
                && !self.board.pinned.contains(other.node)
                && !other.candidate.goes_alone
                && other.candidate.is_due == own.candidate.is_due
                && self.may_be_replaced(*index)
                && suits(other)
        };
        let mut others: Vec<_> = among.iter().copied().filter(is_free).collect();
        others.sort_by_key(|it| {
            (self.source(*it).candidate.pool != own.candidate.pool, self.source(*it).zone != own.zone)
        });
        group.extend(others.into_iter().filter(|other| self.is_hopeful(*other)).take(size.saturating_sub(1)));
        group
    }

    fn try_group(&mut self, group: &[usize]) -> Result<Trial, Verdict> {
        let destinations = self.board.destinations_for(group);
        let nodes = self.directory.excerpt(&self.board, group, &destinations);
        let pods = group.iter().flat_map(|source| &self.source(*source).pods);
        let pending = pods.map(|(pod, _)| (*pod).clone()).collect();
        let mut pools = self.board.pools_without(self.freed_by(group));
        if !self.may_be_replaced(group[0]) {
            pools.clear();
        }
        // A plan that buys nothing is quick, and there can be one for every node.
        self.trials += usize::from(!pools.is_empty());
        let (can_start, excerpt) = (self.can_start(group), &mut self.board.blank);
        let whole = std::mem::replace(&mut excerpt.pools, pools);
        (excerpt.pending, excerpt.nodes, excerpt.options.effort) = (pending, nodes, Effort::Quick);
        let mut plan = if can_start { audit(excerpt, plan(excerpt)).0 } else { plan(excerpt) };
        (excerpt.pending, excerpt.nodes, excerpt.pools) = (Vec::new(), Vec::new(), whole);

        if let Some(stuck) = plan.unschedulable.pop() {
            return Err(if self.may_be_replaced(group[0]) {
                Verdict::NoPlace(stuck)
            } else {
                Verdict::StaysSpot
            });
        }
        if self.source(group[0]).candidate.motive != Motive::Outdated {
            self.make_it_pay(group, &mut plan)?;
        }
        let mut hosts = Vec::new();
        for placement in &mut plan.placements {
            let host = placement.node.parse().ok().and_then(|place: usize| destinations.get(place));
            let host = *host.ok_or(Verdict::Untried)?;
            placement.node.clone_from(&self.board.nodes[host].name);
            hosts.push(host);
        }
        Ok(Trial { group: group.to_vec(), plan, hosts })
    }

    fn make_it_pay(&self, group: &[usize], plan: &mut Plan) -> Result<(), Verdict> {
        let (price, toll, pools) = (self.price(group), self.toll(group), &self.board.blank.pools);
        if plan.price() + toll > price {
            return Err(Verdict::SavesTooLittle { elsewhere: plan.price(), tried: true });
        }
        ceiling::impose(plan, price.less(toll), pools);
        if let ([source], [node]) = (group, plan.nodes.as_mut_slice())
            && self.source(*source).is_spot
            && node.offerings[0].capacity_type == CapacityType::Spot
        {
            ceiling::keep_cheapest_spot(node, pools).map_err(Verdict::FewSpotTypes)?;
        }
        let is_varied = plan.nodes.iter().all(|node| ceiling::has_enough_values(node, pools));
        if is_varied { Ok(()) } else { Err(Verdict::FewValues) }
    }

    /// Starts a move for saving, or notes that it will follow. Returns the verdict on its first source.
    fn take(&mut self, trial: Trial) -> Verdict {
        let can_start = self.can_start(&trial.group);
        let trial = if can_start { self.without_twins(trial) } else { trial };
        self.found.saving = self.found.saving + self.price(&trial.group).less(trial.plan.price());
        if can_start {
            return self.start(trial);
        }
        // Smaller moves would otherwise keep taking the room that this one waits for.
        if self.can_start(&trial.group[..1]) {
            let pool = &self.source(trial.group[0]).candidate.pool;
            self.started.insert(pool, usize::MAX);
        }
        self.carry_out(&trial);
        trial.group.iter().for_each(|source| self.judge(*source, Verdict::Waits));
        Verdict::Waits
    }

    /// A source that would be replaced by its like had better stay, and take pods itself.
    fn without_twins(&mut self, mut trial: Trial) -> Trial {
        let gain = |search: &Self, it: &Trial| {
            search.price(&it.group).less(search.toll(&it.group) + it.plan.price())
        };
        loop {
            let is_twin = |source: &usize| {
                let Source { candidate, node, .. } = self.source(*source);
                let own = self.board.nodes[*node].label(labels::INSTANCE_TYPE);
                trial
                    .plan
                    .nodes
                    .iter()
                    .any(|new| new.price == candidate.price || own == Some(&new.instance_types[0]))
            };
            let Some(twin) = trial.group[1..].iter().rposition(is_twin) else { return trial };
            let mut fewer = trial.group.clone();
            fewer.remove(twin + 1);
            match self.try_group(&fewer) {
                Ok(rival) if gain(self, &rival) >= gain(self, &trial) => trial = rival,
                _ => return trial,
            }
        }
    }

    fn start(&mut self, trial: Trial) -> Verdict {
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
        Verdict::Goes
    }

    fn carry_out(&mut self, trial: &Trial) {
        let seats = self.board.carry_out(&trial.group, &trial.plan, &trial.hosts);
        self.directory.add(&self.board, seats);
    }

    /// A group that is larger than a pool's whole budget starts once all of that is free.
    fn can_start(&self, group: &[usize]) -> bool {
        self.found.moves.len() < MOST_MOVES
            && group.iter().all(|source| {
                let Quota { free, whole } = self.quota(*source);
                self.source(*source).candidate.is_due
                    && free >= self.in_pool_of(*source, group).min(whole).max(1)
            })
    }

    /// The sources that make room within their pools' limits. Those of a staged move stay too long for that.
    fn freed_by<'g>(&self, group: &'g [usize]) -> &'g [usize] {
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

    fn quota(&self, source: usize) -> Quota {
        let candidate = self.source(source).candidate;
        let allowance = self.fleet.allowances.get(&candidate.pool).copied().unwrap_or_default();
        let quota = if candidate.motive == Motive::Outdated { allowance.outdated } else { allowance.saving };
        let started = self.started.get(candidate.pool.as_str()).copied().unwrap_or_default();
        Quota { free: quota.free.saturating_sub(started), whole: quota.whole.max(quota.free) }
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

    fn wasted_share(&self, source: usize) -> f64 {
        1.0 - self.value(source) / self.source(source).candidate.price.dollars().max(f64::MIN_POSITIVE)
    }

    fn may_be_replaced(&self, source: usize) -> bool {
        let source = self.source(source);
        self.fleet.replaces_spot || !source.is_spot || source.candidate.motive == Motive::Outdated
    }

    fn least_tried_first(&self, sources: &[usize]) -> Vec<usize> {
        let mut order = sources.to_vec();
        order.sort_by_key(|source| self.source(*source).candidate.refusals);
        order
    }

    fn is_judged(&self, source: usize) -> bool {
        self.board.pinned.contains(self.source(source).node)
            || self.found.verdicts.contains_key(self.name(source))
    }

    fn judge(&mut self, source: usize, verdict: Verdict) {
        self.found.verdicts.insert(self.name(source).to_owned(), verdict);
    }

    fn price(&self, group: &[usize]) -> Price {
        group.iter().map(|source| self.source(*source).candidate.price).sum()
    }

    fn toll(&self, group: &[usize]) -> Price {
        group.iter().filter_map(|source| self.source(*source).candidate.motive.toll()).sum()
    }

    fn source(&self, source: usize) -> &Source<'a> {
        &self.board.sources[source]
    }

    fn name(&self, source: usize) -> &'a str {
        &self.source(source).candidate.node
    }
}
