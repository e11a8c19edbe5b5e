//! A cluster that runs today, whether it was listed live or dumped to a file.

mod listing;
mod observed;
mod today;

use keelson_planner::{CapacityType, Node, labels};

pub use self::listing::{Listing, Wanted};
pub(crate) use self::observed::Observed;
pub(crate) use self::today::Today;

/// Karpenter's label, or else that of a managed node group.
fn capacity_type(node: &Node) -> CapacityType {
    let is_spot = node.label(labels::CAPACITY_TYPE) == Some("spot")
        || node.label("eks.amazonaws.com/capacityType") == Some("SPOT");
    if is_spot { CapacityType::Spot } else { CapacityType::OnDemand }
}

/// Whether EKS or the control plane runs the node, so that no pool could take its place.
fn is_beyond_pools(node: &Node) -> bool {
    node.label("eks.amazonaws.com/compute-type").is_some_and(|kind| kind != "ec2")
        || node.label("node-role.kubernetes.io/control-plane").is_some()
}

/// A reservation is paid for whether or not a node runs in it, so removing the node saves nothing.
fn is_reserved(node: &Node) -> bool {
    node.label(labels::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str())
}

fn pool_of(node: &Node) -> Option<&str> {
    node.label(labels::NODE_POOL).filter(|_| !is_beyond_pools(node))
}
