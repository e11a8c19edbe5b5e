//! What each pod would cost in a fleet that was planned afresh, in dollars an hour.

use std::collections::{BTreeMap, HashMap};

use super::board::Board;
use crate::node::Node;
use crate::plan::Plan;
use crate::pod::PodKey;
use crate::resources::{CPU, MEMORY};
use crate::snapshot::Effort;
use crate::solve::sketch;

const ROUNDS: usize = 100;

#[derive(Default)]
pub(super) struct Values<'a> {
    /// For each class. `None` if no pool could launch a node for it.
    pub of_class: Vec<Option<f64>>,
    /// For each pool, the load and the price of one planned node of each type.
    patterns: HashMap<String, Vec<(Vec<f64>, f64)>>,
    classes: HashMap<&'a PodKey, usize>,
}

impl<'a> Values<'a> {
    /// Plans the pods of these sources on new nodes alone.
    pub fn of(board: &Board<'a>, sources: &[usize]) -> Self {
        let mut values = Self { of_class: vec![None; board.classes.len()], ..Self::default() };
        let pods = || sources.iter().flat_map(|source| &board.sources[*source].pods);
        if pods().next().is_none() {
            return values;
        }
        values.classes = pods().map(|(pod, class)| (&pod.key, *class)).collect();
        let mut staying = vec![true; board.nodes.len()];
        sources.iter().for_each(|source| staying[board.sources[*source].node] = false);
        let others = board.nodes.iter().zip(staying).filter(|(_, stays)| *stays);
        let mut afresh = board.blank.clone();
        afresh.nodes = others.map(|(node, _)| Node { closed: true, ..Node::clone(node) }).collect();
        afresh.pending = pods().map(|(pod, _)| (*pod).clone()).collect();
        afresh.pools = board.pools_without(sources);
        afresh.options.effort = Effort::Brief;
        values.share_out(board, &sketch(&afresh));
        values
    }

    /// Pods that have no value count as worth any price.
    pub fn sum(&self, classes: impl Iterator<Item = usize>) -> f64 {
        classes.map(|class| self.of_class[class].unwrap_or(f64::INFINITY)).sum()
    }

    /// The most that the pods of the fresh fleet would be worth in this much room on a node of the pool.
    pub fn of_room(&self, pool: &str, room: &[i64]) -> f64 {
        let filled = |(load, price): &(Vec<f64>, f64)| {
            let scales = room
                .iter()
                .zip(load)
                .filter(|(_, load)| **load > 0.0)
                .map(|(room, load)| *room as f64 / load);
            price * scales.fold(f64::INFINITY, f64::min)
        };
        let own = self.patterns.get(pool);
        let patterns = own.into_iter().chain(self.patterns.values().filter(|_| own.is_none())).flatten();
        patterns.map(filled).fold(0.0, f64::max)
    }

    /// Each node's price is divided among its pods, and a class's value is the mean of its pods' shares.
    fn share_out(&mut self, board: &Board<'_>, plan: &Plan) {
        let size = |key: &PodKey| board.classes[self.classes[key]].size.iter().map(|amount| *amount as f64);
        let loads = plan.nodes.iter().map(|node| {
            let mut load = vec![0.0; board.dimensions.len()];
            node.pods
                .iter()
                .for_each(|pod| load.iter_mut().zip(size(pod)).for_each(|(sum, amount)| *sum += amount));
            (load, node.price.dollars())
        });
        let loads: Vec<_> = loads.collect();
        let rates = rates(&board.dimensions, &loads);
        let mut shares = vec![(0.0, 0.0); board.classes.len()];
        let mut fullest = BTreeMap::new();
        for (node, (load, price)) in plan.nodes.iter().zip(&loads) {
            let whole = dot(&rates, load.iter().copied()).max(f64::MIN_POSITIVE);
            for pod in &node.pods {
                let (sum, count) = &mut shares[self.classes[pod]];
                *sum += price * dot(&rates, size(pod)) / whole;
                *count += 1.0;
            }
            // The last node of a plan may be half empty, and would flatter any room.
            let best =
                fullest.entry((&node.pool, node.instance_types.first())).or_insert((whole, load, *price));
            if whole > best.0 {
                *best = (whole, load, *price);
            }
        }
        self.of_class = shares.into_iter().map(|(sum, count)| (count > 0.0).then(|| sum / count)).collect();
        for ((pool, _), (_, load, price)) in fullest {
            self.patterns.entry(pool.clone()).or_default().push((load.clone(), price));
        }
    }
}

/// A price for each resource, such that the nodes' loads come near to their prices. Where the nodes are too
/// alike to tell, the first guess stands, which is roughly how EC2 prices them.
fn rates(dimensions: &[&str], nodes: &[(Vec<f64>, f64)]) -> Vec<f64> {
    let total = |dimension: usize| nodes.iter().map(|(load, _)| load[dimension]).sum::<f64>().max(1.0);
    let totals: Vec<_> = (0..dimensions.len()).map(total).collect();
    let guess = |name: &str| match name {
        CPU => 0.65,
        MEMORY => 0.35,
        device if device.contains('/') => 0.5,
        _ => 0.01,
    };
    let mut rates: Vec<_> = dimensions.iter().zip(&totals).map(|(name, total)| guess(name) / total).collect();
    for _ in 0..ROUNDS {
        let mut corrections = vec![0.0; rates.len()];
        for (load, price) in nodes {
            let error = price / dot(&rates, load.iter().copied()).max(f64::MIN_POSITIVE);
            corrections.iter_mut().zip(load).for_each(|(sum, amount)| *sum += amount * error);
        }
        for ((rate, correction), total) in rates.iter_mut().zip(corrections).zip(&totals) {
            *rate *= correction / total;
        }
    }
    rates
}

fn dot(rates: &[f64], amounts: impl Iterator<Item = f64>) -> f64 {
    rates.iter().zip(amounts).map(|(rate, amount)| rate * amount).sum()
}
