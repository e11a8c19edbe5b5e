//! Today's fleet, and the part of it that a plan can fairly be set beside.
//!
//! A node that cannot be compared stays as it is, with its pods, and counts on neither side. So a pod
//! that the plan cannot place never passes for a saving.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use keelson_planner::catalogue::builtin;
use keelson_planner::resources::NODES;
use keelson_planner::{
    CapacityType, InstanceFacts, InstanceType, Node, NodeSettings, Offering, Overlays, Plan, Pod, PodKey,
    Pool, Price, Resources, Snapshot, Unschedulable, labels,
};

use super::observed::hold_to_the_like_of;
use super::{capacity_type, is_beyond_pools, is_reserved, pool_of};
use crate::Notes;
use crate::fleet::{Comparison, Fleet, LeftOut, Load, Usage, dollars, to_millionths};
use crate::manifests::{Manifests, objects};
use crate::text::counted;

pub(crate) struct Today {
    nodes: Vec<Running>,
    /// Where in `nodes` each bound pod is.
    homes: HashMap<PodKey, usize>,
    /// The pods that have no node today.
    waiting: HashSet<PodKey>,
    /// The pods for whose sake their nodes stay.
    stranded: Vec<Unschedulable>,
    overlays: Overlays,
    catalogue: BTreeMap<String, (InstanceFacts, Price)>,
}

struct Running {
    node: Node,
    left_out: Option<Why>,
}

#[derive(Clone, Copy, PartialEq)]
enum Why {
    NotOfAPool,
    NoPrice,
    Reserved,
    /// Its pool is static, and the plan can give it no node.
    Irreplaceable,
    Stranded,
    /// Its pods are planned, since they are on their way to the other nodes.
    Leaving,
}

impl Today {
    /// Takes the pods of the nodes that stay out of the snapshot's pending ones.
    pub fn new(
        nodes: Vec<Node>,
        manifests: &Manifests,
        overlays: Overlays,
        snapshot: &mut Snapshot,
        notes: &mut Notes,
    ) -> Self {
        let catalogue: BTreeMap<_, _> =
            builtin::rows().map(|(facts, price)| (facts.name.clone(), (facts, price))).collect();
        let has_pools = nodes.iter().any(|node| pool_of(node).is_some());
        let statics = snapshot.pools.iter().filter(|pool| pool.replicas.is_some_and(|count| count > 0));
        let unfilled: Vec<_> = (statics.map(|pool| pool.name.as_str()))
            .filter(|name| snapshot.nodes.iter().all(|node| pool_of(node) != Some(name)))
            .collect();
        let running = nodes.into_iter().map(|node| {
            let is_priced =
                node.label(labels::INSTANCE_TYPE).is_some_and(|name| catalogue.contains_key(name));
            let reasons = [
                (is_beyond_pools(&node) || has_pools && pool_of(&node).is_none(), Why::NotOfAPool),
                (!is_priced, Why::NoPrice),
                (node.closed, Why::Leaving),
                (is_reserved(&node), Why::Reserved),
                (pool_of(&node).is_some_and(|name| unfilled.contains(&name)), Why::Irreplaceable),
            ];
            Running { node, left_out: reasons.into_iter().find_map(|(holds, why)| holds.then_some(why)) }
        });
        let nodes = running.collect();
        let mut today = Self {
            nodes,
            homes: HashMap::new(),
            waiting: HashSet::new(),
            stranded: Vec::new(),
            overlays,
            catalogue,
        };
        today.bind_pods(manifests, snapshot, notes);
        if manifests.pools.is_empty() {
            for pod in &mut snapshot.pending {
                if let Some(home) = today.homes.get(&pod.key) {
                    hold_to_the_like_of(&today.nodes[*home].node, pod);
                }
            }
        }
        let stays = |index: &usize| today.nodes[*index].left_out.is_some_and(|why| why != Why::Leaving);
        today.keep(&(0..today.nodes.len()).filter(stays).collect(), snapshot);
        today
    }

    /// Lets the nodes stay whose pods the plan has no place for. Returns whether there were any.
    pub fn keep_nodes_of_unplanned(&mut self, plan: &Plan, snapshot: &mut Snapshot) -> bool {
        let mut staying = BTreeSet::new();
        for pod in &plan.unschedulable {
            if let Some(home) = self.homes.get(&pod.pod).filter(|home| self.nodes[**home].left_out.is_none())
            {
                staying.insert(*home);
                self.stranded.push(pod.clone());
            }
        }
        staying.iter().for_each(|index| self.nodes[*index].left_out = Some(Why::Stranded));
        self.keep(&staying, snapshot);
        !staying.is_empty()
    }

    pub fn stranded(&self) -> &[Unschedulable] {
        &self.stranded
    }

    pub fn beside(&self, planned: Fleet, unplanned: &[Unschedulable], notes: &mut Notes) -> Comparison {
        let mut commitments = self.overlays.remaining(&[]);
        let mut today = Fleet::of(self.compared().filter_map(|node| self.load(node, &mut commitments)));
        if self.homes.is_empty() {
            (today.cpu_utilisation, today.memory_utilisation) = (None, None);
        } else if planned.pods > today.pods {
            let more = counted(planned.pods - today.pods, "more pod");
            notes.insert(format!("the plan holds {more} than today's nodes, such as those that are pending"));
        }
        let left_out = self.nodes.iter().filter_map(|running| {
            Some(LeftOut { node: running.node.name.clone(), reason: running.left_out?.words() })
        });
        let costs_nothing_today = |pod: &PodKey| match self.homes.get(pod) {
            Some(home) => self.nodes[*home].left_out.is_some(),
            None => self.waiting.contains(pod) || pod.buffer().is_some(),
        };
        // A dump that lacks its pods must not show that every node can go.
        let mut bound = self.nodes.iter().flat_map(|running| &running.node.pods);
        let knows_work = planned.pods > 0 || bound.any(|pod| pod.daemon_set.is_none());
        let saving = to_millionths(today.usd_per_hour - planned.usd_per_hour);
        let unpriced_spot = self.compared().filter(|node| self.is_spot_at_full_price(node)).count();
        // Then it depends on the discount whether there is any saving at all.
        let leaves_spot = unpriced_spot > 0
            && saving > 0.0
            && planned.on_demand_usd_per_hour > today.on_demand_usd_per_hour;
        let obstacles = [
            (today.nodes == 0, "none of today's nodes can be compared"),
            (!knows_work, "the plan holds no pod"),
            (!unplanned.iter().all(|pod| costs_nothing_today(&pod.pod)), "the plan leaves out pods"),
            (leaves_spot, "the plan buys more on demand in place of spot, whose price is not known"),
        ];
        let obstacle = obstacles.into_iter().find_map(|(holds, why)| holds.then_some(why));
        notes.insert(format!(
            "both fleets are at the on-demand list prices of {}, unless a NodeOverlay says otherwise",
            builtin::REGION
        ));
        Comparison {
            saving_usd_per_hour: obstacle.is_none().then_some(saving),
            caveats: self.caveats(unpriced_spot, today.pods.saturating_sub(planned.pods)),
            obstacle,
            today,
            planned,
            left_out: left_out.collect(),
        }
    }

    fn compared(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|running| running.left_out.is_none()).map(|running| &running.node)
    }

    fn caveats(&self, unpriced_spot: usize, pods_dropped: usize) -> Vec<String> {
        let mut caveats = Vec::new();
        if unpriced_spot > 0 {
            caveats.push(format!(
                "Today's fleet has {} at the on-demand price, so the dollars are overstated: \
                 give your discount as a NodeOverlay",
                counted(unpriced_spot, "spot node")
            ));
        }
        if pods_dropped > 0 {
            let fewer = counted(pods_dropped, "fewer pod");
            caveats.push(format!("The plan holds {fewer} than today's nodes, so it does less work"));
        }
        let namespaces: BTreeSet<_> = self.homes.keys().map(|pod| &pod.namespace).collect();
        // Every real node runs pods of kube-system.
        let gap = match Vec::from_iter(namespaces)[..] {
            [] => Some("No pod that was read runs on the nodes".to_owned()),
            [only] => Some(format!("The pods on the nodes are all of the namespace {only}")),
            _ => None,
        };
        caveats.extend(gap.map(|gap| format!("{gap}: if the nodes run others, the saving is overstated")));
        caveats
    }

    fn bind_pods(&mut self, manifests: &Manifests, snapshot: &mut Snapshot, notes: &mut Notes) {
        let mut elsewhere = HashSet::new();
        for object in objects(&manifests.pods).filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            let name = object.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
            let pod = Pod::from_k8s(object);
            let Some(name) = name.filter(|name| !name.is_empty()) else {
                self.waiting.insert(pod.key);
                continue;
            };
            if let Ok(home) = self.nodes.binary_search_by(|running| running.node.name.cmp(name)) {
                self.homes.insert(pod.key.clone(), home);
                self.nodes[home].node.pods.push(pod);
            } else {
                elsewhere.insert(pod.key);
            }
        }
        if !elsewhere.is_empty() {
            snapshot.pending.retain(|pod| !elsewhere.contains(&pod.key));
            notes.insert("pods on nodes that were not read were skipped".to_owned());
        }
    }

    /// The nodes take no more pods, but those on them still count for spread, affinity and limits.
    fn keep(&self, staying: &BTreeSet<usize>, snapshot: &mut Snapshot) {
        snapshot.pending.retain(|pod| self.homes.get(&pod.key).is_none_or(|home| !staying.contains(home)));
        for node in staying.iter().map(|index| &self.nodes[*index].node) {
            if let Some(pool) = snapshot.pools.iter_mut().find(|pool| pool_of(node) == Some(&pool.name)) {
                pool.usage.add(&charge(node));
            }
            snapshot.nodes.push(Node { closed: true, ..node.clone() });
        }
    }

    fn is_spot_at_full_price(&self, node: &Node) -> bool {
        let price = |bought| self.offering(node, bought).map(|offering| offering.price);
        capacity_type(node) == CapacityType::Spot
            && price(CapacityType::Spot) >= price(CapacityType::OnDemand)
    }

    /// The node's type in its zone, as the overlays price it.
    fn offering(&self, node: &Node, bought: CapacityType) -> Option<Offering> {
        let (facts, list_price) = self.catalogue.get(node.label(labels::INSTANCE_TYPE)?)?;
        let offering = Offering {
            zone_id: node.label(labels::ZONE_ID).map(Into::into),
            ..Offering::new(node.label(labels::ZONE).unwrap_or_default(), bought, *list_price)
        };
        let settings = NodeSettings::new(node.label(labels::REGION).unwrap_or(builtin::REGION));
        let overlaid = self.overlays.apply(&Pool {
            name: pool_of(node).unwrap_or_default().to_owned(),
            labels: node.labels.clone(),
            instance_types: [InstanceType::new(facts, &settings, vec![offering])].into(),
            ..Pool::default()
        });
        overlaid.first()?.offerings.first().cloned()
    }

    /// Priced as the plan's nodes are: by the overlays, and within what their commitments still cover.
    fn load<'a>(&self, node: &'a Node, commitments: &mut BTreeMap<String, Resources>) -> Option<Load<'a>> {
        let instance_type = node.label(labels::INSTANCE_TYPE)?;
        let offering = self.offering(node, capacity_type(node))?;
        let mut price = offering.price;
        if let Some(commitment) = &offering.commitment {
            let (left, taken) = (commitments.get_mut(&*commitment.name)?, charge(node));
            if left.iter().all(|(name, amount)| taken.get(name) <= amount) {
                *left = left.iter().map(|(name, amount)| (name, amount - taken.get(name))).collect();
            } else {
                price = commitment.list_price;
            }
        }
        let mut requests = Resources::default();
        node.pods.iter().for_each(|pod| requests.add(&pod.shape.requests));
        Some(Load {
            instance_type,
            usd_per_hour: dollars([price]),
            is_spot: capacity_type(node) == CapacityType::Spot,
            pods: node.pods.iter().filter(|pod| pod.daemon_set.is_none()).count(),
            usage: Usage::new(&requests, &node.allocatable),
        })
    }
}

/// What a node counts against a limit.
fn charge(node: &Node) -> Resources {
    let mut charge = node.capacity.clone();
    charge.set(NODES, 1);
    charge
}

impl Why {
    fn words(self) -> &'static str {
        match self {
            Self::NotOfAPool => "not of a NodePool",
            Self::NoPrice => "no price is known for the type",
            Self::Reserved => "in a capacity reservation, which is paid for anyway",
            Self::Irreplaceable => "of a static pool that the plan has no node for",
            Self::Stranded => "home to a pod that the plan has no node for",
            Self::Leaving => "being deleted",
        }
    }
}
