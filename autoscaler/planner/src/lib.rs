//! Chooses nodes for pending pods.
//!
//! A [`Snapshot`] holds the pending [`Pod`]s, the [`Node`]s that exist or are on their way, the
//! [`DaemonSet`]s, and the [`Pool`]s with the [`InstanceType`]s that each may launch. [`plan`] turns
//! it into a [`Plan`], and [`check`] audits that plan by separate and plainer means. [`rearrange`] finds the
//! nodes of a running [`Fleet`] that can give way to others.
//!
//! The crate has no async, I/O, clock or unseeded randomness: the same snapshot gives the same plan, in
//! whatever order its lists come. Its types keep only what scheduling needs, so a controller can
//! cache them in place of the Kubernetes objects.

mod admission;
mod buffer;
pub mod catalogue;
mod check;
mod daemon;
pub mod labels;
mod node;
mod overlay;
mod pack;
mod plan;
mod pod;
mod price;
mod rearrange;
mod reason;
mod requirements;
pub mod resources;
mod snapshot;
mod solve;
mod storage;
mod taints;

pub use admission::Admission;
pub use buffer::{BufferSize, MOST_BUFFER_PODS, buffer_pods};
pub use catalogue::{
    CapacityType, Commitment, InstanceFacts, InstanceType, NodeSettings, Offering, Places, Reservation,
    Siting, Threshold,
};
pub use check::{Culprit, Violation, audit, check};
pub use daemon::DaemonSet;
pub use labels::Labels;
pub use node::Node;
pub use overlay::{Overlay, Overlays, PriceChange};
pub use plan::{Placement, Plan, PlannedNode, PlannedOffering, Unschedulable};
pub use pod::{HostPort, Identity, Pod, PodKey, PodTerm, Preference, Selector, Shape, Spread, Unsupported};
pub use price::{Price, PriceError};
pub use rearrange::{
    Allowance, Candidate, Fleet, LEAST_SPOT_TYPES, Motive, Move, PoolTotals, Quota, RESPITE, Rearrangement,
    Verdict, eviction_cost, rearrange, toll, toll_at_rest,
};
pub use reason::{PoolReason, Reason};
pub use requirements::{Expression, Requirement, RequirementError, Requirements};
pub use resources::{ResourceError, Resources};
pub use snapshot::{Effort, MinValuesPolicy, Options, Pool, PreferencePolicy, Snapshot};
pub use solve::{plan, plan_static};
pub use storage::{
    AttachLimits, EBS_DRIVER, Storage, StorageClass, Volume, VolumeClaim, VolumeProblem, attach_limits,
};
pub use taints::{Effect, Taint, Toleration};
