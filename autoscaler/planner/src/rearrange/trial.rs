//! A real plan for the pods of some nodes, and whether it pays.

use super::board::Source;
use super::search::Search;
use super::{Motive, Verdict, ceiling};
use crate::catalogue::CapacityType;
use crate::check::audit;
use crate::labels;
use crate::plan::Plan;
use crate::price::Price;
use crate::snapshot::Effort;
use crate::solve::plan;

pub(super) struct Trial {
    pub group: Vec<usize>,
    pub plan: Plan,
    /// The node of each placement.
    pub hosts: Vec<usize>,
}

impl Search<'_> {
    pub fn try_group(&mut self, group: &[usize]) -> Result<Trial, Verdict> {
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

    /// Leaves out the sources that only ride on what the others save. A node that would be replaced by its like
    /// may be one, and so may a seed that `saves_nothing_alone`. It had better stay, and take pods itself.
    pub fn without_riders(&mut self, mut trial: Trial, saves_nothing_alone: bool) -> Trial {
        let (seed, mut needed) = (trial.group[0], Vec::new());
        while trial.group.len() > 1 && needed.len() < 2 && self.can_start(&trial.group[..1]) {
            let is_suspect = |source: &&usize| {
                !needed.contains(*source)
                    && (saves_nothing_alone && **source == seed || self.has_twin(**source, &trial.plan))
            };
            let Some(&suspect) = trial.group.iter().rfind(is_suspect) else { break };
            let fewer: Vec<_> = trial.group.iter().copied().filter(|source| *source != suspect).collect();
            match self.try_group(&fewer) {
                Ok(rival) if self.gain(&rival) >= self.gain(&trial) => trial = rival,
                _ => needed.push(suspect),
            }
        }
        trial
    }

    fn has_twin(&self, source: usize, plan: &Plan) -> bool {
        let Source { candidate, node, .. } = self.source(source);
        let own = self.board.nodes[*node].label(labels::INSTANCE_TYPE);
        plan.nodes.iter().any(|new| new.price == candidate.price || own == Some(&new.instance_types[0]))
    }

    fn gain(&self, trial: &Trial) -> Price {
        self.price(&trial.group).less(self.toll(&trial.group) + trial.plan.price())
    }
}
