//! What the planner answers. A plan leaves nothing for its executor to decide.

use std::sync::Arc;

use crate::catalogue::{CapacityType, InstanceType, Offering, Siting};
use crate::labels::Labels;
use crate::pod::PodKey;
use crate::price::Price;
use crate::reason::Reason;
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::snapshot::Pool;

/// Each pending pod is in exactly one of `placements`, `nodes` and `unschedulable`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Pods that fit nodes which exist or are on their way.
    pub placements: Vec<Placement>,
    /// The nodes to launch.
    pub nodes: Vec<PlannedNode>,
    pub unschedulable: Vec<Unschedulable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub pod: PodKey,
    pub node: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedNode {
    pub pool: String,
    pub pods: Vec<PodKey>,
    /// What the pods and the DaemonSets ask for on the first offering.
    pub requests: Resources,
    /// The price of the first offering.
    pub price: Price,
    /// The labels that hold whichever offering is launched: the pool's own, its name, and a value for
    /// each custom key that it requires. [`InstanceType::labels`](crate::InstanceType::labels) has the rest.
    pub labels: Labels,
    /// The pool's requirements, narrowed to those labels and to the offerings' types, zones and
    /// capacity types.
    pub requirements: Arc<Requirements>,
    /// The offerings' types, cheapest first.
    pub instance_types: Arc<[String]>,
    /// Cheapest first, and never empty. Every one holds the pods and keeps the pool within its limits.
    /// Of equally priced ones, the first is in the zone that has fewest nodes.
    pub offerings: Arc<[PlannedOffering]>,
    /// The most that the node can count against its pool's limits: the largest nominal capacity of each
    /// resource among the types, and one of `nodes`.
    pub charge: Resources,
    /// Whether `requirements` has a lower `minValues` than the pool.
    pub min_values_relaxed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedOffering {
    pub instance_type: Arc<str>,
    pub zone: Arc<str>,
    pub capacity_type: CapacityType,
    pub price: Price,
    /// The same in all of a node's offerings.
    pub siting: Siting,
    /// A node in a reservation has no other offering.
    pub reservation: Option<Arc<str>>,
    /// The commitment that gives this price.
    pub commitment: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unschedulable {
    pub pod: PodKey,
    pub reason: Reason,
}

impl PlannedOffering {
    /// The type and offering that it stands for.
    pub fn in_pool<'a>(&self, pool: &'a Pool) -> Option<(&'a InstanceType, &'a Offering)> {
        let known = pool.instance_types.iter().find(|known| known.name == self.instance_type)?;
        let offering = known.offerings.iter().find(|offering| {
            (&offering.zone, offering.capacity_type, offering.siting)
                == (&self.zone, self.capacity_type, self.siting)
                && offering.reservation.as_ref().map(|reservation| &reservation.id)
                    == self.reservation.as_ref()
        });
        Some((known, offering?))
    }
}

impl Plan {
    /// The price of the new nodes.
    pub fn price(&self) -> Price {
        self.nodes.iter().map(|node| node.price).sum()
    }
}
