//! The part of the cluster that a plan for some pods depends on, so that its cost does not grow with the rest.
//!
//! That is a few destinations, whole, and witnesses: closed nodes that stand for all the others in their
//! topology domains, with just the pods that a rule of affinity or spread connects to the moving ones.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::board::Board;
use crate::labels;
use crate::node::Node;
use crate::pod::{Pod, PodKey, PodTerm, Preference, Selector, Shape};
use crate::taints::Taint;

/// A node of the board, and a position among its pods.
type Seat = (usize, usize);

/// Finds the running pods that rules are about. It knows them by their seats in the fleet.
#[derive(Default)]
pub(super) struct Directory<'a> {
    original: &'a [Node],
    /// The pods whose anti-affinity reaches beyond their node.
    repelling: Vec<Seat>,
    matches: HashMap<&'a Selector, Vec<Seat>>,
    /// By the key and value of a label. Built on first use.
    by_label: Option<HashMap<(&'a str, &'a str), Vec<Seat>>>,
    /// Where the pods of the nodes that are gone sit now. No pod moves twice.
    moved: HashMap<PodKey, Seat>,
    /// By their label keys.
    districts: HashMap<Vec<&'a str>, Districts>,
}

/// Nodes that have the same taints, and the same values for some label keys.
#[derive(Default)]
struct Districts {
    /// For each node of the board, the first node of its district.
    of_node: Vec<usize>,
    firsts: BTreeMap<(Vec<Option<String>>, Vec<Taint>), usize>,
}

impl Districts {
    /// Takes in the nodes that the board has gained.
    fn update(&mut self, board: &Board<'_>, keys: &[&str]) {
        for (index, node) in board.nodes.iter().enumerate().skip(self.of_node.len()) {
            let values = keys.iter().map(|key| node.label(key).map(str::to_owned)).collect();
            self.of_node.push(*self.firsts.entry((values, node.taints.clone())).or_insert(index));
        }
    }
}

impl<'a> Directory<'a> {
    pub fn new(original: &'a [Node]) -> Self {
        let repelling = seats(original).filter(|(_, pod)| pod.shape.anti_affinity.iter().any(is_wide));
        Self { original, repelling: repelling.map(|(seat, _)| seat).collect(), ..Self::default() }
    }

    pub fn note_moved(&mut self, board: &Board<'a>, seats: Vec<Seat>) {
        self.moved.extend(
            seats.into_iter().map(|(node, pod)| (board.nodes[node].pods[pod].key.clone(), (node, pod))),
        );
    }

    /// Each destination is named by its position in `destinations`, because the planner fills nodes by name.
    pub fn excerpt(&mut self, board: &Board<'a>, group: &[usize], destinations: &[usize]) -> Vec<Node> {
        let named = |(place, node): (usize, &usize)| Node {
            name: format!("{place:06}"),
            promised: Vec::new(),
            refused: Vec::new(),
            ..Node::clone(&board.nodes[*node])
        };
        let mut nodes: Vec<_> = destinations.iter().enumerate().map(named).collect();
        nodes.extend(self.witnesses(board, group, destinations));
        nodes
    }

    fn witnesses(&mut self, board: &Board<'a>, group: &[usize], destinations: &[usize]) -> Vec<Node> {
        let pods = group.iter().flat_map(|source| &board.sources[*source].pods).map(|(pod, _)| *pod);
        let mut seen = HashSet::new();
        let (mut keys, mut seats) = (BTreeSet::new(), Vec::<Seat>::new());
        let mut has_spread = false;
        for shape in pods.map(|pod| &pod.shape).filter(|shape| seen.insert(Arc::as_ptr(shape))) {
            for (key, selector, is_spread) in rules(shape) {
                keys.extend((key != labels::HOSTNAME).then_some(key));
                seats.extend(self.matching(board, selector));
                if is_spread {
                    keys.extend(shape.terms.iter().flat_map(|term| term.iter().map(|(key, _)| key)));
                    has_spread = true;
                }
            }
        }
        for &(node, pod) in &self.repelling {
            let terms = self.original[node].pods[pod].shape.anti_affinity.iter().filter(|term| is_wide(term));
            keys.extend(terms.map(|term| term.topology_key.as_str()));
            seats.push((node, pod));
        }
        seats.sort_unstable();
        seats.dedup();

        let now = |(node, pod): Seat| match board.gone.contains(node) {
            true => self.moved.get(&self.original[node].pods[pod].key).copied(),
            false => Some((node, pod)),
        };
        let seats = seats.into_iter().filter_map(now);
        let mut left_out = FixedBitSet::with_capacity(board.nodes.len());
        left_out.extend(group.iter().map(|source| board.sources[*source].node));
        left_out.extend(board.gone.ones().chain(destinations.iter().copied()));
        let keys = Vec::from_iter(keys);
        let districts = self.districts.entry(keys.clone()).or_default();
        districts.update(board, &keys);
        let mut present = BTreeMap::<usize, Vec<Pod>>::new();
        // A spread counts the domains that have no matching pod too.
        let empty = (0..board.nodes.len()).filter(|_| has_spread).map(|node| (node, None));
        for (node, pod) in empty.chain(seats.map(|(node, pod)| (node, Some(pod)))) {
            if !left_out.contains(node) {
                let pods = present.entry(districts.of_node[node]).or_default();
                pods.extend(pod.map(|pod| board.nodes[node].pods[pod].clone()));
            }
        }
        let witnesses =
            districts.firsts.iter().filter_map(|(place, first)| Some((place, present.remove(first)?)));
        let witnesses = witnesses.enumerate().map(|(number, ((values, taints), pods))| {
            let name = format!("witness-{number}");
            let known =
                keys.iter().zip(values).filter_map(|(key, value)| Some(((*key).to_owned(), value.clone()?)));
            let labels = [(labels::HOSTNAME.to_owned(), name.clone())].into_iter().chain(known).collect();
            Node { name, labels, taints: taints.clone(), pods, closed: true, ..Node::default() }
        });
        witnesses.collect()
    }

    fn matching(&mut self, board: &Board<'a>, selector: &'a Selector) -> &[Seat] {
        let is_match = |&(node, pod): &Seat| {
            let pod = &self.original[node].pods[pod];
            selector.matches(board.blank.identity(&pod.key.namespace, &pod.labels))
        };
        self.matches.entry(selector).or_insert_with(|| {
            let Some((key, values)) = selector.handle() else {
                return seats(self.original).map(|(seat, _)| seat).filter(is_match).collect();
            };
            let index = self.by_label.get_or_insert_with(|| by_label(self.original));
            values
                .into_iter()
                .filter_map(|value| index.get(&(key, value)))
                .flatten()
                .copied()
                .filter(is_match)
                .collect()
        })
    }
}

fn seats(nodes: &[Node]) -> impl Iterator<Item = (Seat, &Pod)> {
    nodes
        .iter()
        .enumerate()
        .flat_map(|(node, it)| it.pods.iter().enumerate().map(move |(place, pod)| ((node, place), pod)))
}

fn by_label(nodes: &[Node]) -> HashMap<(&str, &str), Vec<Seat>> {
    let mut index = HashMap::<_, Vec<_>>::new();
    for (seat, pod) in seats(nodes) {
        pod.labels
            .iter()
            .for_each(|(key, value)| index.entry((key.as_str(), value.as_str())).or_default().push(seat));
    }
    index
}

fn is_wide(term: &PodTerm) -> bool {
    term.topology_key != labels::HOSTNAME
}

/// The rules that pods on other nodes than the chosen one matter to: key, selector, and whether it is a spread.
/// Affinity by node is among them, since a pod may go first only if its selector matches nothing anywhere.
fn rules(shape: &Shape) -> Vec<(&str, &Selector, bool)> {
    let (mut together, mut apart): (Vec<_>, Vec<_>) =
        (shape.affinity.iter().collect(), shape.anti_affinity.iter().collect());
    let mut spreads: Vec<_> = shape.spread.iter().collect();
    for preference in &shape.preferences {
        match preference {
            Preference::Affinity(term) => together.push(term),
            Preference::AntiAffinity(term) => apart.push(term),
            Preference::Spread(spread) => spreads.push(spread),
            Preference::Node(_) => {}
        }
    }
    let terms = together.into_iter().chain(apart.into_iter().filter(|term| is_wide(term)));
    let spreads = spreads.into_iter().filter(|spread| spread.topology_key != labels::HOSTNAME);
    (terms.map(|term| (term.topology_key.as_str(), &term.selector, false)))
        .chain(spreads.map(|spread| (spread.topology_key.as_str(), &spread.selector, true)))
        .collect()
}
