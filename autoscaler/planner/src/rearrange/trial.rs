//! A real plan for the pods of some nodes, and whether it pays.

use super::search::Search;
use super::{Motive, Verdict, ceiling};
use crate::catalogue::CapacityType;
use crate::check::audit;
use crate::plan::Plan;
use crate::price::Price;
use crate::snapshot::{Effort, Pool};
use crate::solve::{plan, sketch};

/// The longer search costs several times the short one, so only the first moves of a search get it.
const POLISHED_MOVES: usize = 4;

pub(super) struct Trial {
    pub group: Vec<usize>,
    pub plan: Plan,
    /// The node of each placement.
    pub hosts: Vec<usize>,
}

impl Search<'_> {
    pub fn try_group(&mut self, group: &[usize]) -> Result<Trial, Verdict> {
        // A plan that buys nothing is quick, and there can be one for every node.
        self.trials += usize::from(self.may_be_replaced(group[0]));
        while self.can_start(&group[..1]) {
            let spoiled = self.spoiled_by(group);
            if spoiled.is_empty() {
                break;
            }
            self.board.withdraw(&spoiled);
        }
        self.plan_for(group, Effort::Brief)
    }

    /// The destinations that these pods would fill so lopsidedly that they would be worth replacing next.
    fn spoiled_by(&mut self, group: &[usize]) -> Vec<usize> {
        let used =
            self.board.fit(group).used.into_iter().filter(|host| !self.board.pinned.contains(host.node));
        let spoiled = used.filter(|host| {
            let source = self.board.sources.iter().position(|source| source.node == host.node);
            source.is_some_and(|source| !self.is_worth_filling(source, &host.classes))
        });
        spoiled.map(|host| host.node).collect()
    }

    /// What is really bought is worth a longer search.
    pub fn polished(&mut self, trial: Trial) -> Trial {
        if trial.plan.nodes.is_empty() || self.found.moves.len() >= POLISHED_MOVES {
            return trial;
        }
        let Ok(rival) = self.plan_for(&trial.group, Effort::Quick) else { return trial };
        let is_swap =
            |source: &usize| self.toll(&[*source]) > Price::ZERO && self.has_twin(*source, &rival.plan);
        if rival.plan.price() < trial.plan.price() && !trial.group.iter().any(is_swap) {
            rival
        } else {
            trial
        }
    }

    fn plan_for(&mut self, group: &[usize], effort: Effort) -> Result<Trial, Verdict> {
        let destinations = self.board.destinations_for(group);
        let nodes = self.directory.excerpt(&self.board, group, &destinations);
        let pods = group.iter().flat_map(|source| &self.source(*source).pods);
        let pending = pods.map(|(pod, _)| (*pod).clone()).collect();
        let mut pools = self.board.pools_without(self.freed_by(group));
        if !self.may_be_replaced(group[0]) {
            pools.clear();
        }
        // Unless a move starts, its fallbacks matter only to the verdicts on too few types.
        let may_lack_types =
            matches!(group, [only] if self.source(*only).is_spot) || pools.iter().any(has_min_values);
        let (can_start, excerpt) = (self.can_start(group), &mut self.board.blank);
        let whole = std::mem::replace(&mut excerpt.pools, pools);
        (excerpt.pending, excerpt.nodes, excerpt.options.effort) = (pending, nodes, effort);
        let mut plan = match (can_start, may_lack_types) {
            (true, _) => audit(excerpt, plan(excerpt)).0,
            (false, true) => plan(excerpt),
            (false, false) => sketch(excerpt),
        };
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

    /// As [`Self::try_group`], but without the sources that only ride on what the others save. A node that would
    /// be replaced by its like is one: it had better stay, and take pods itself. So may a seed be that
    /// `saves_nothing_alone`.
    pub fn try_without_riders(
        &mut self,
        group: &[usize],
        saves_nothing_alone: bool,
    ) -> Result<Trial, Verdict> {
        let mut trial = self.try_group(group)?;
        if !self.can_start(&group[..1]) {
            return Ok(trial);
        }
        while let Some(twin) = trial.group.iter().rposition(|source| self.has_twin(*source, &trial.plan)) {
            trial.group.remove(twin);
            trial = self.try_group(&trial.group)?;
        }
        if saves_nothing_alone && trial.group.len() > 1 && trial.group[0] == group[0] {
            let rival = self.try_group(&trial.group[1..]).ok();
            return Ok(rival.filter(|rival| self.gain(rival) >= self.gain(&trial)).unwrap_or(trial));
        }
        Ok(trial)
    }

    /// A plan that pays has none for a source that goes alone.
    fn has_twin(&self, source: usize, plan: &Plan) -> bool {
        plan.nodes.iter().any(|new| new.price == self.source(source).candidate.price)
    }

    fn gain(&self, trial: &Trial) -> Price {
        self.price(&trial.group).less(self.toll(&trial.group) + trial.plan.price())
    }
}

fn has_min_values(pool: &Pool) -> bool {
    pool.requirements.iter().any(|(_, requirement)| requirement.min_values().is_some())
}
