//! The cluster as the moves that have been found will leave it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::{Candidate, Fleet};
use crate::catalogue::CapacityType;
use crate::labels;
use crate::node::Node;
use crate::pack::{add_to, covers};
use crate::plan::{Plan, PlannedNode};
use crate::pod::{Pod, PodKey, Shape};
use crate::resources::{NODES, PODS, Resources};
use crate::snapshot::{Pool, Snapshot};

pub(super) struct Board<'a> {
    /// Those of the fleet in its order, and then the new ones. Pods are only ever added.
    pub nodes: Vec<Cow<'a, Node>>,
    pub gone: FixedBitSet,
    /// The nodes that pods move to, which therefore stay.
    pub pinned: FixedBitSet,
    /// For each node of the fleet, its room in each dimension.
    pub free: Vec<Vec<i64>>,
    pub dimensions: Vec<&'a str>,
    pub classes: Vec<Class>,
    /// One for each candidate that is a node of the fleet.
    pub sources: Vec<Source<'a>>,
    /// The fleet's snapshot without nodes, which each plan fills in.
    pub blank: Snapshot,
    /// The nodes that may take pods, in the order in which they are filled.
    destinations: Vec<usize>,
    withdrawn: FixedBitSet,
    /// For each class, how many destinations are known to be of no use to it.
    passed: Vec<usize>,
    /// For each node of the fleet that might go to save money: how many such nodes waste more, and whether it is due.
    ranks: Vec<Option<(usize, bool)>>,
}

/// Pods of one shape.
pub(super) struct Class {
    pub size: Vec<i64>,
    /// The nodes that its selectors and tolerations let it onto.
    hosts: Rc<FixedBitSet>,
}

pub(super) struct Source<'a> {
    pub candidate: &'a Candidate,
    pub node: usize,
    /// Those that would move, each with its class.
    pub pods: Vec<(&'a Pod, usize)>,
    pub zone: Option<&'a str>,
    pub is_spot: bool,
}

/// Where some pods would go by their sizes alone.
#[derive(Default)]
pub(super) struct Fit {
    pub used: Vec<Host>,
    /// The class of each pod that fits none.
    pub left: Vec<usize>,
}

pub(super) struct Host {
    pub node: usize,
    /// Of each pod that it would take.
    pub classes: Vec<usize>,
    room: Vec<i64>,
}

impl<'a> Board<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        let whole = &fleet.snapshot;
        let (sources, shapes) = sources(fleet);
        let requested = shapes.iter().flat_map(|shape| shape.requests.iter().map(|(name, _)| name));
        let dimensions: Vec<_> = requested.chain([PODS]).collect::<BTreeSet<_>>().into_iter().collect();
        let dense = |amounts: &Resources| dimensions.iter().map(|name| amounts.get(name).max(0)).collect();
        let mut selections = HashMap::new();
        let classes = shapes.iter().map(|shape| {
            let hosts = selections.entry((&shape.terms, &shape.tolerations)).or_insert_with(|| {
                let mut hosts = FixedBitSet::with_capacity(whole.nodes.len());
                let nodes = whole.nodes.iter().enumerate();
                hosts.extend(
                    nodes.filter(|(_, it)| shape.may_run_on(|key| it.label(key), &it.taints)).map(|it| it.0),
                );
                Rc::new(hosts)
            });
            Class { size: dense(&shape.requests), hosts: hosts.clone() }
        });
        let free = whole.nodes.iter().map(|node| {
            let mut free = node.allocatable.clone();
            node.pods.iter().for_each(|pod| free.subtract(&pod.shape.requests));
            dense(&free)
        });
        Self {
            nodes: whole.nodes.iter().map(Cow::Borrowed).collect(),
            gone: FixedBitSet::with_capacity(whole.nodes.len()),
            pinned: FixedBitSet::with_capacity(whole.nodes.len()),
            free: free.collect(),
            classes: classes.collect(),
            sources,
            blank: Snapshot {
                pending: Vec::new(),
                nodes: Vec::new(),
                daemon_sets: whole.daemons_as_admitted(),
                pools: whole.pools.clone(),
                namespaces: whole.namespaces.clone(),
                storage: whole.storage.clone(),
                commitments: whole.commitments.clone(),
                options: whole.options,
            },
            destinations: Vec::new(),
            withdrawn: FixedBitSet::with_capacity(whole.nodes.len()),
            passed: vec![0; shapes.len()],
            ranks: vec![None; whole.nodes.len()],
            dimensions,
        }
    }

    /// Nodes that are closed or have not started take no moved pod.
    pub fn set_destinations(&mut self, nodes: impl Iterator<Item = usize>, by_waste: &[usize]) {
        for (rank, source) in by_waste.iter().map(|source| &self.sources[*source]).enumerate() {
            self.ranks[source.node] = Some((rank, source.candidate.is_due));
        }
        self.destinations =
            nodes.filter(|node| !self.nodes[*node].closed && !self.nodes[*node].in_flight).collect();
    }

    /// These nodes take no more pods.
    pub fn withdraw(&mut self, nodes: &[usize]) {
        self.withdrawn.extend(nodes.iter().copied());
    }

    /// First fit, by size alone.
    pub fn fit(&mut self, group: &[usize]) -> Fit {
        let mut fit = Fit::default();
        for class in self.classes_of(group) {
            let (size, first) = (&self.classes[class].size.clone(), self.first_place(class));
            let taker = self.places(class, first, group).find(|node| {
                fit.used.iter().find(|host| host.node == *node).is_none_or(|host| covers(&host.room, size))
            });
            let Some(node) = taker else {
                fit.left.push(class);
                continue;
            };
            let place = fit.used.iter().position(|host| host.node == node).unwrap_or_else(|| {
                fit.used.push(Host { node, classes: Vec::new(), room: self.free[node].clone() });
                fit.used.len() - 1
            });
            add_to(&mut fit.used[place].room, size, -1);
            fit.used[place].classes.push(class);
        }
        fit
    }

    /// The destinations that first fit would use and some more for each class, since pods may repel each other.
    pub fn destinations_for(&mut self, group: &[usize]) -> Vec<usize> {
        const SPARE: usize = 8;
        let mut chosen = FixedBitSet::with_capacity(self.free.len());
        chosen.extend(self.fit(group).used.into_iter().map(|host| host.node));
        for same in self.classes_of(group).chunk_by(|a, b| a == b) {
            let first = self.first_place(same[0]);
            chosen.extend(self.places(same[0], first, group).take(same.len() + SPARE));
        }
        self.destinations.iter().copied().filter(|node| chosen.contains(*node)).collect()
    }

    /// The pools as they would be without the group's nodes.
    pub fn pools_without(&self, group: &[usize]) -> Vec<Pool> {
        let mut pools = self.blank.pools.clone();
        for source in group.iter().map(|source| &self.sources[*source]) {
            for pool in pools.iter_mut().filter(|pool| pool.name == source.candidate.pool) {
                pool.usage.subtract(&self.nodes[source.node].capacity);
                pool.usage.set(NODES, pool.usage.get(NODES) - 1);
            }
        }
        pools
    }

    /// `hosts` has the node of each placement. Returns the node and position that each pod now has.
    pub fn carry_out(&mut self, group: &[usize], plan: &Plan, hosts: &[usize]) -> Vec<(usize, usize)> {
        let moved = group.iter().flat_map(|source| &self.sources[*source].pods);
        let moved: HashMap<&PodKey, _> = moved.map(|(pod, class)| (&pod.key, (*pod, *class))).collect();
        let mut seats = Vec::new();
        for (placement, &host) in plan.placements.iter().zip(hosts) {
            let (pod, class) = moved[&placement.pod];
            add_to(&mut self.free[host], &self.classes[class].size, -1);
            self.pinned.insert(host);
            seats.push((host, self.nodes[host].pods.len()));
            self.nodes[host].to_mut().pods.push(pod.clone());
        }
        for planned in &plan.nodes {
            let pods: Vec<_> = planned.pods.iter().map(|key| moved[key].0.clone()).collect();
            seats.extend((0..pods.len()).map(|pod| (self.nodes.len(), pod)));
            self.nodes.push(Cow::Owned(Node { pods, ..self.launched(planned) }));
        }
        self.gone.extend(group.iter().map(|source| self.sources[*source].node));
        seats
    }

    /// Takes what the new nodes need from limits, reservations and commitments. The nodes in `freed` give
    /// back their part of the limits.
    pub fn book(&mut self, freed: &[usize], plan: &Plan) {
        self.blank.pools = self.pools_without(freed);
        for planned in &plan.nodes {
            let pools = self.blank.pools.iter_mut();
            pools.filter(|pool| pool.name == planned.pool).for_each(|pool| pool.usage.add(&planned.charge));
            let committed: BTreeSet<_> =
                planned.offerings.iter().filter_map(|it| it.commitment.as_deref()).collect();
            for (_, left) in
                self.blank.commitments.iter_mut().filter(|(name, _)| committed.contains(name.as_str()))
            {
                *left = left
                    .iter()
                    .map(|(name, amount)| (name, (amount - planned.charge.get(name)).max(0)))
                    .collect();
            }
            self.take_scarce_places(planned);
        }
    }

    /// In a reservation, and in each zone of a spread placement group that the node may launch in.
    fn take_scarce_places(&mut self, planned: &PlannedNode) {
        let Some(pool) = self.blank.pools.iter().find(|pool| pool.name == planned.pool) else { return };
        let listed: Vec<_> =
            planned.offerings.iter().filter_map(|it| it.in_pool(pool)).map(|(_, it)| it).collect();
        let reservations: BTreeSet<_> =
            listed.iter().filter_map(|it| it.reservation.as_ref()).map(|it| it.id.clone()).collect();
        let places: BTreeSet<_> = listed.iter().filter_map(|it| it.places.clone()).collect();
        for pool in self.blank.pools.iter_mut().filter(|_| !reservations.is_empty() || !places.is_empty()) {
            for offering in
                Arc::make_mut(&mut pool.instance_types).iter_mut().flat_map(|known| &mut known.offerings)
            {
                if let Some(reservation) =
                    offering.reservation.as_mut().filter(|it| reservations.contains(&it.id))
                {
                    Arc::make_mut(reservation).free = reservation.free.saturating_sub(1);
                }
                if let Some(left) = offering.places.as_mut().filter(|it| places.contains(*it)) {
                    Arc::make_mut(left).free = left.free.saturating_sub(1);
                }
            }
        }
    }

    /// As it will be on its first offering. It takes no pods of other moves, which would then depend on it.
    fn launched(&self, planned: &PlannedNode) -> Node {
        let mut node = Node { labels: planned.labels.clone(), closed: true, ..Node::default() };
        if let Some(pool) = self.blank.pools.iter().find(|pool| pool.name == planned.pool) {
            let first = planned.offerings.first().and_then(|offering| offering.in_pool(pool));
            node.labels.extend(first.into_iter().flat_map(|(known, offering)| known.labels(offering)));
            node.taints.clone_from(&pool.taints);
        }
        node
    }

    /// One for each pod, largest first.
    fn classes_of(&self, group: &[usize]) -> Vec<usize> {
        let pods = group.iter().flat_map(|source| &self.sources[*source].pods);
        let mut classes: Vec<_> = pods.map(|(_, class)| *class).collect();
        classes.sort_by_key(|class| (Reverse(&self.classes[*class].size), *class));
        classes
    }

    /// Room only ever shrinks, so a destination that has failed a class once is not asked again.
    fn first_place(&mut self, class: usize) -> usize {
        let rest = &self.destinations[self.passed[class]..];
        self.passed[class] += rest.iter().take_while(|node| !self.holds(**node, class)).count();
        self.passed[class]
    }

    /// A node that is not due and wastes more than the group's is no place for them: its own pods should move.
    fn places(&self, class: usize, first: usize, group: &[usize]) -> impl Iterator<Item = usize> {
        let leaving = move || group.iter().map(|source| self.sources[*source].node);
        let own_rank = leaving().next().and_then(|node| self.ranks[node]).map_or(0, |(rank, _)| rank);
        self.destinations[first..].iter().copied().filter(move |node| {
            self.holds(*node, class)
                && self.ranks[*node].is_none_or(|(rank, is_due)| is_due || rank >= own_rank)
                && leaving().all(|source| source != *node)
        })
    }

    fn holds(&self, node: usize, class: usize) -> bool {
        let Class { size, hosts } = &self.classes[class];
        hosts.contains(node)
            && !self.gone.contains(node)
            && !self.withdrawn.contains(node)
            && covers(&self.free[node], size)
    }
}

/// With the shape of each class.
fn sources(fleet: &Fleet) -> (Vec<Source<'_>>, Vec<&Shape>) {
    let nodes = &fleet.snapshot.nodes;
    let places: HashMap<_, _> = nodes.iter().enumerate().map(|(place, node)| (&node.name, place)).collect();
    let (mut by_address, mut by_value, mut shapes) = (HashMap::new(), HashMap::new(), Vec::new());
    let sources = fleet.candidates.iter().filter_map(|candidate| {
        let place = *places.get(&candidate.node)?;
        let moves = |pod: &&Pod| {
            pod.daemon_set.is_none() && !pod.terminating && !candidate.fixtures.contains(&pod.key)
        };
        let pods = nodes[place].pods.iter().filter(moves).map(|pod| {
            let class = by_address.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
                *by_value.entry(&*pod.shape).or_insert_with(|| {
                    shapes.push(&*pod.shape);
                    shapes.len() - 1
                })
            });
            (pod, *class)
        });
        Some(Source {
            candidate,
            node: place,
            pods: pods.collect(),
            zone: nodes[place].label(labels::ZONE),
            is_spot: nodes[place].label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str()),
        })
    });
    (sources.collect(), shapes)
}
