//! The part of the cluster that a plan for some pods depends on, so that its cost does not grow with the rest.
//!
//! That is a few destinations, whole, and witnesses: closed nodes that stand for all the others in their
//! topology domains, with just the pods that a rule of affinity or spread connects to the moving ones.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::board::Board;
use crate::labels;
use crate::node::Node;
use crate::pod::{Pod, PodTerm, Preference, Selector, Shape};

/// A node of the board, and a position among its pods.
type Seat = (usize, usize);

/// Finds the running pods that rules are about.
#[derive(Default)]
pub(super) struct Directory<'a> {
    seats: Vec<Seat>,
    /// The pods whose anti-affinity reaches beyond their node.
    repelling: Vec<Seat>,
    /// Each selector that was asked about, how many of `seats` it has been tried on, and those that match.
    matches: HashMap<&'a Selector, (usize, Vec<Seat>)>,
    /// By the key and value of a label, the positions in `seats` of the fleet's own pods. Built on first use.
    by_label: Option<HashMap<(&'a str, &'a str), Vec<usize>>>,
    original: &'a [Node],
}

impl<'a> Directory<'a> {
    pub fn new(board: &Board<'a>, original: &'a [Node]) -> Self {
        let mut directory = Self { original, ..Self::default() };
        let seats =
            original.iter().enumerate().flat_map(|(node, it)| (0..it.pods.len()).map(move |pod| (node, pod)));
        directory.add(board, seats);
        directory
    }

    pub fn add(&mut self, board: &Board<'a>, seats: impl IntoIterator<Item = Seat>) {
        for (node, pod) in seats {
            self.seats.push((node, pod));
            if board.nodes[node].pods[pod].shape.anti_affinity.iter().any(is_wide) {
                self.repelling.push((node, pod));
            }
        }
    }

    /// Each destination is named by its position in `destinations`, because the planner fills nodes by name.
    pub fn excerpt(&mut self, board: &Board<'a>, group: &[usize], destinations: &[usize]) -> Vec<Node> {
        let named = |(place, node): (usize, &usize)| Node {
            name: format!("{place:06}"),
            promised: Vec::new(),
            refused: Vec::new(),
            ..board.nodes[*node].clone()
        };
        let mut nodes: Vec<_> = destinations.iter().enumerate().map(named).collect();
        nodes.extend(self.witnesses(board, group, destinations));
        nodes
    }

    fn witnesses(&mut self, board: &Board<'a>, group: &[usize], destinations: &[usize]) -> Vec<Node> {
        let pods = group.iter().flat_map(|source| &board.sources[*source].pods).map(|(pod, _)| *pod);
        let mut seen = HashSet::new();
        let (mut keys, mut seats) = (BTreeSet::new(), BTreeSet::new());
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
            let terms = board.nodes[node].pods[pod].shape.anti_affinity.iter().filter(|term| is_wide(term));
            keys.extend(terms.map(|term| term.topology_key.as_str()));
            seats.insert((node, pod));
        }

        let leaving = group.iter().map(|source| board.sources[*source].node);
        let left_out: HashSet<_> = leaving.chain(destinations.iter().copied()).collect();
        let mut witnesses = BTreeMap::<_, Vec<Pod>>::new();
        // A spread counts the domains that have no matching pod too.
        let empty = (0..board.nodes.len()).filter(|_| has_spread).map(|node| (node, None));
        for (node, pod) in empty.chain(seats.into_iter().map(|(node, pod)| (node, Some(pod)))) {
            if !board.gone.contains(node) && !left_out.contains(&node) {
                let node = &board.nodes[node];
                let values: Vec<_> = keys.iter().map(|key| node.label(key)).collect();
                witnesses
                    .entry((values, &node.taints))
                    .or_default()
                    .extend(pod.map(|pod| node.pods[pod].clone()));
            }
        }
        let witnesses = witnesses.into_iter().enumerate().map(|(number, ((values, taints), pods))| {
            let name = format!("witness-{number}");
            let known = keys
                .iter()
                .zip(values)
                .filter_map(|(key, value)| Some(((*key).to_owned(), value?.to_owned())));
            let labels = [(labels::HOSTNAME.to_owned(), name.clone())].into_iter().chain(known).collect();
            Node { name, labels, taints: taints.clone(), pods, closed: true, ..Node::default() }
        });
        witnesses.collect()
    }

    fn matching(&mut self, board: &Board<'a>, selector: &'a Selector) -> &[Seat] {
        let is_match = |&(node, pod): &Seat| {
            let pod = &board.nodes[node].pods[pod];
            selector.matches(board.blank.identity(&pod.key.namespace, &pod.labels))
        };
        let (tried, found) = self.matches.entry(selector).or_insert_with(|| {
            let Some((key, values)) = selector.handle() else { return (0, Vec::new()) };
            let index = self.by_label.get_or_insert_with(|| by_label(self.original));
            let listed = values.into_iter().filter_map(|value| index.get(&(key, value))).flatten();
            let count = self.original.iter().map(|node| node.pods.len()).sum();
            (count, listed.map(|place| self.seats[*place]).filter(is_match).collect())
        });
        found.extend(self.seats[*tried..].iter().copied().filter(is_match));
        *tried = self.seats.len();
        found
    }
}

fn by_label(nodes: &[Node]) -> HashMap<(&str, &str), Vec<usize>> {
    let mut index = HashMap::<_, Vec<_>>::new();
    for (place, pod) in nodes.iter().flat_map(|node| &node.pods).enumerate() {
        pod.labels
            .iter()
            .for_each(|(key, value)| index.entry((key.as_str(), value.as_str())).or_default().push(place));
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
