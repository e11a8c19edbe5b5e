//! Nodes, pods, and a scheduler that prefers the emptiest node, as kube-scheduler does by default.

use std::collections::BTreeMap;

use keelson_planner::resources::{CPU, MEMORY};
use keelson_planner::*;

/// In seconds, as all times here. A node starts in one tick, and a drain takes one.
pub const TICK: u64 = 60;
/// The budget, as a share of the nodes.
const BUDGET_PERCENT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    Keelson,
    /// First fit, and consolidation onto at most one new node.
    Baseline,
}

pub struct Machine {
    pub node: Node,
    pub free: Resources,
    pub offering: PlannedOffering,
    /// It has the taint that makes the scheduler prefer any other node.
    pub is_shunned: bool,
    pub is_held: bool,
    pub last_event: u64,
    pub respite_until: u64,
    pub refusals: u32,
}

/// The pods of some nodes, and the new nodes that were launched for them.
pub struct Drain {
    pub sources: Vec<String>,
    pub turns: Vec<(String, Vec<PodKey>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub dollars: f64,
    pub evictions: usize,
    /// Evictions of a pod that had been evicted within the five minutes before.
    pub repeated_evictions: usize,
    pub pod_minutes_waiting: usize,
    pub last_eviction: u64,
}

pub struct World {
    pub controller: Controller,
    pub now: u64,
    /// Its pending pods are the world's, and its nodes are left empty.
    pub base: Snapshot,
    pub machines: BTreeMap<String, Machine>,
    pub drains: Vec<Drain>,
    pub tally: Tally,
    /// Nothing that a search reads can have changed after this.
    pub unsettled_until: u64,
    evicted: BTreeMap<PodKey, u64>,
    launched: usize,
}

impl World {
    pub fn new(controller: Controller, base: Snapshot) -> Self {
        let (machines, drains, tally, evicted) = Default::default();
        Self { controller, now: 0, base, machines, drains, tally, unsettled_until: 0, evicted, launched: 0 }
    }

    pub fn tick(&mut self) {
        self.now += TICK;
        self.start_nodes();
        for drain in std::mem::take(&mut self.drains) {
            self.drain(drain);
        }
        for pod in std::mem::take(&mut self.base.pending) {
            self.schedule(pod);
        }
        self.provision();
        if self.now <= self.unsettled_until {
            match self.controller {
                Controller::Keelson => super::keelson::disrupt(self),
                Controller::Baseline => super::baseline::disrupt(self),
            }
        }
        self.tally.dollars += self.price().dollars() * TICK as f64 / 3600.0;
        self.tally.pod_minutes_waiting += self.base.pending.len();
    }

    pub fn price(&self) -> Price {
        self.machines.values().map(|machine| machine.offering.price).sum()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            nodes: self.machines.values().map(|machine| machine.node.clone()).collect(),
            ..self.base.clone()
        }
    }

    pub fn budget(&self) -> usize {
        (self.machines.values().filter(|machine| !machine.node.in_flight).count() * BUDGET_PERCENT)
            .div_ceil(100)
    }

    /// Whether the node is a replacement whose move has not ended.
    pub fn awaits_pods(&self, node: &str) -> bool {
        self.drains.iter().flat_map(|drain| &drain.turns).any(|(name, _)| name == node)
    }

    pub fn touch(&mut self) {
        self.unsettled_until = self.now + RESPITE.as_secs() + 2 * TICK;
    }

    pub fn launch(&mut self, planned: &PlannedNode) -> String {
        let (offering, name) = (planned.offerings[0].clone(), format!("node{:05}", self.launched));
        let (known, listed) = offering.in_pool(&self.base.pools[0]).unwrap();
        let mut labels = known.labels(listed);
        labels.extend(planned.labels.clone());
        labels.insert(labels::HOSTNAME.to_owned(), name.clone());
        let (capacity, allocatable) = (known.capacity.clone(), known.allocatable.clone());
        let machine = Machine {
            free: allocatable.clone(),
            node: Node {
                name: name.clone(),
                labels,
                capacity,
                allocatable,
                in_flight: true,
                ..Node::default()
            },
            offering,
            is_shunned: false,
            is_held: false,
            last_event: self.now,
            respite_until: 0,
            refusals: 0,
        };
        self.launched += 1;
        self.machines.insert(name.clone(), machine);
        self.touch();
        name
    }

    /// Closes the sources and launches the new nodes. The drain comes when those have started.
    pub fn begin(&mut self, sources: Vec<String>, plan: &Plan) {
        sources.iter().for_each(|name| self.machines.get_mut(name).unwrap().node.closed = true);
        let turns: Vec<_> = plan.nodes.iter().map(|node| (self.launch(node), node.pods.clone())).collect();
        if self.controller == Controller::Keelson {
            turns.iter().for_each(|(name, _)| self.machines.get_mut(name).unwrap().is_held = true);
            for name in plan.placements.iter().map(|it| &it.node).chain(turns.iter().map(|(name, _)| name)) {
                self.machines.get_mut(name).unwrap().respite_until = self.now + TICK + RESPITE.as_secs();
            }
        }
        self.drains.push(Drain { sources, turns });
        self.touch();
    }

    pub fn bind(&mut self, pod: Pod, name: &str) {
        let machine = self.machines.get_mut(name).unwrap();
        machine.free.subtract(&pod.shape.requests);
        machine.node.pods.push(pod);
        (machine.last_event, machine.refusals) = (self.now, 0);
        self.touch();
    }

    pub fn delete_pods(&mut self, is_doomed: impl Fn(&PodKey) -> bool) -> Vec<Pod> {
        let mut deleted: Vec<_> = self.base.pending.extract_if(.., |pod| is_doomed(&pod.key)).collect();
        for machine in self.machines.values_mut() {
            for pod in machine.node.pods.extract_if(.., |pod| is_doomed(&pod.key)) {
                machine.free.add(&pod.shape.requests);
                (machine.last_event, machine.refusals) = (self.now, 0);
                deleted.push(pod);
            }
        }
        self.touch();
        deleted
    }

    /// As when EC2 takes a spot instance back. That is no eviction of the controller's.
    pub fn lose(&mut self, name: &str) {
        self.base
            .pending
            .extend(self.machines.remove(name).into_iter().flat_map(|machine| machine.node.pods));
        self.touch();
    }

    /// Steering gives each new node the pods that it was launched for.
    fn start_nodes(&mut self) {
        let starting = self.machines.values_mut().filter(|machine| machine.node.in_flight);
        let promises = starting.map(|machine| {
            machine.node.in_flight = false;
            (machine.node.name.clone(), std::mem::take(&mut machine.node.promised))
        });
        for (name, keys) in promises.collect::<Vec<_>>() {
            for pod in self.base.pending.extract_if(.., |pod| keys.contains(&pod.key)).collect::<Vec<_>>() {
                self.bind(pod, &name);
            }
        }
    }

    /// A held node is opened for its turn, in which the pods that are meant for it are evicted, largest first.
    fn drain(&mut self, Drain { sources, turns }: Drain) {
        let mut pods: Vec<_> =
            sources.iter().filter_map(|it| self.machines.remove(it)).flat_map(|it| it.node.pods).collect();
        if self.controller == Controller::Keelson {
            pods.sort_by_key(|pod| std::cmp::Reverse([CPU, MEMORY].map(|name| pod.shape.requests.get(name))));
            for (name, keys) in turns {
                self.machines.get_mut(&name).into_iter().for_each(|machine| machine.is_held = false);
                pods.extract_if(.., |pod| keys.contains(&pod.key)).for_each(|pod| self.evict(pod));
            }
        }
        pods.into_iter().for_each(|pod| self.evict(pod));
    }

    fn evict(&mut self, pod: Pod) {
        let earlier = self.evicted.insert(pod.key.clone(), self.now);
        self.tally.repeated_evictions +=
            usize::from(earlier.is_some_and(|at| self.now <= at + RESPITE.as_secs()));
        (self.tally.evictions, self.tally.last_eviction) = (self.tally.evictions + 1, self.now);
        self.schedule(pod);
    }

    fn schedule(&mut self, pod: Pod) {
        let feasible = self.machines.values().filter(|Machine { node, free, is_held, .. }| {
            !(node.closed || node.in_flight || *is_held)
                && pod.shape.requests.fits_in(free)
                && pod.shape.may_run_on(|key| node.label(key), &node.taints)
        });
        let score = |machine: &&Machine| {
            let left = |name| {
                (machine.free.get(name) - pod.shape.requests.get(name)) * 1000
                    / machine.node.allocatable.get(name)
            };
            let (cpu, memory) = (left(CPU), left(MEMORY));
            (!machine.is_shunned, (cpu + memory) / 2 - (cpu - memory).abs() / 2)
        };
        match feasible.max_by_key(score).map(|machine| machine.node.name.clone()) {
            Some(name) => self.bind(pod, &name),
            None => self.base.pending.push(pod),
        }
    }

    fn provision(&mut self) {
        if self.base.pending.is_empty() {
            return;
        }
        let mut snapshot = self.snapshot();
        let is_steered = self.controller == Controller::Keelson;
        snapshot.options.effort = if is_steered { Effort::Quick } else { Effort::FirstFit };
        for planned in plan(&snapshot).nodes {
            let name = self.launch(&planned);
            self.machines.get_mut(&name).unwrap().node.promised =
                if is_steered { planned.pods } else { Vec::new() };
        }
    }
}
