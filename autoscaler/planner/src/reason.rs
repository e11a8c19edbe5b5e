//! Why a pod gets no node.

use std::fmt;

use crate::pod::{HostPort, PodKey, Unsupported};
use crate::requirements::{Requirement, abridged};
use crate::resources::quantity_of;
use crate::storage::VolumeProblem;
use crate::taints::Taint;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The pod has constraints that the planner cannot honour, whatever the pool.
    Unsupported(Vec<Unsupported>),
    Volume(VolumeProblem),
    /// The checker refused the pod's place, which is a fault in the planner.
    Refused(String),
    NoPools,
    /// Each pool's name and reason, in the order in which pools are tried.
    Pools(Vec<(String, PoolReason)>),
}

/// The first constraint that left a pool with no offering for the pod. They are applied in the
/// order given here, so limits are blamed only when an offering passes everything else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PoolReason {
    NotReady(String),
    Static,
    /// The node class offers nothing at all.
    NoOfferings,
    /// The pool's own requirements rule out everything. `offered` is what was left before this one.
    PoolRequirement {
        key: String,
        requirement: Requirement,
        offered: Vec<String>,
    },
    Taint(Taint),
    /// The pod's selector or node affinity. `offered` is empty when no node would have the label.
    Label {
        key: String,
        requirement: Requirement,
        offered: Vec<String>,
    },
    /// A custom label, whose value the pool may choose, but not as the pod asks.
    CustomLabel {
        key: String,
        requirement: Requirement,
        pool_allows: Box<Requirement>,
    },
    /// Where the pod's volumes are, or may be made.
    VolumeLabel {
        key: String,
        requirement: Requirement,
        offered: Vec<String>,
    },
    /// The pod is kept out of this domain by a running pod's required anti-affinity.
    AntiAffinity {
        pod: PodKey,
        key: String,
        value: String,
    },
    /// A DaemonSet that would run on the node has required anti-affinity to the pod, or the pod to it.
    DaemonAntiAffinity {
        daemon_set: String,
    },
    HostPort {
        port: HostPort,
        daemon_set: String,
    },
    /// DaemonSets alone need more than any type has.
    DaemonsTooLarge {
        resource: String,
        needed: i64,
        allocatable: i64,
    },
    /// `most` is the largest room beside DaemonSets, among types that have enough of `given`.
    TooLarge {
        resource: String,
        needed: i64,
        most: i64,
        given: Vec<String>,
    },
    /// Offerings would hold the pod, but none can be launched at present.
    NoCapacity {
        offerings: usize,
    },
    MinValues {
        key: String,
        needed: usize,
        found: usize,
    },
    /// `used` includes this plan's nodes. `needed` is the least that a node for the pod would add.
    Limit {
        resource: String,
        limit: i64,
        used: i64,
        needed: i64,
    },
    /// Only reserved offerings would do, and every instance in them is taken.
    Reserved {
        reservations: usize,
    },
    /// The spread placement group has no place left in any zone that would do.
    GroupFull {
        group: String,
    },
    /// In the best domain on offer, `count` matching pods would exceed `least` by more than `max_skew`.
    /// Unless `is_own`, the constraint is that of another pod in this plan.
    Spread {
        key: String,
        value: String,
        count: u32,
        least: u32,
        max_skew: u32,
        is_own: bool,
    },
    /// No domain on offer has a pod that the pod's required affinity selects.
    Affinity {
        key: String,
    },
    /// Every domain on offer, such as this one, has a pod that must be kept apart from this pod.
    Apart {
        key: String,
        value: String,
    },
    /// Topology needs the node in one domain, and none has that many values.
    MinValuesInDomain {
        key: String,
        needed: usize,
    },
    /// What the pod needs, such as room or a neighbour, came only after its turn.
    Postponed,
}

impl PoolReason {
    /// How far the pod got. Of a pod's alternative terms, the one that got furthest is reported.
    pub(crate) fn progress(&self) -> u8 {
        match self {
            Self::NotReady(_)
            | Self::Static
            | Self::NoOfferings
            | Self::PoolRequirement { .. }
            | Self::Taint(_) => 0,
            Self::Label { .. } | Self::CustomLabel { .. } | Self::VolumeLabel { .. } => 1,
            Self::AntiAffinity { .. } | Self::DaemonAntiAffinity { .. } | Self::HostPort { .. } => 2,
            Self::DaemonsTooLarge { .. } | Self::TooLarge { .. } => 3,
            Self::NoCapacity { .. } => 4,
            Self::MinValues { .. } | Self::MinValuesInDomain { .. } => 5,
            Self::Limit { .. } | Self::Reserved { .. } | Self::GroupFull { .. } => 6,
            Self::Spread { .. } | Self::Affinity { .. } | Self::Apart { .. } => 7,
            Self::Postponed => 8,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = match self {
            Self::Unsupported(fields) => fields.iter().map(ToString::to_string).collect(),
            Self::Volume(problem) => return problem.fmt(f),
            Self::Refused(why) => {
                return write!(f, "its place was refused, which is a fault in keelson: {why}");
            }
            Self::NoPools => return f.write_str("there is no NodePool"),
            Self::Pools(pools) => {
                pools.iter().map(|(pool, reason)| format!("NodePool {pool}: {reason}")).collect()
            }
        };
        f.write_str(&parts.join("; "))
    }
}

impl fmt::Display for PoolReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady(cause) => f.write_str(cause),
            Self::Static => f.write_str("it is static, so it launches no node for a pod"),
            Self::VolumeLabel { key, requirement, offered } => {
                write!(f, "the pod's volumes need {key} {requirement} ({})", on_offer(offered))
            }
            Self::HostPort { port, daemon_set } => {
                write!(f, "DaemonSet {daemon_set} runs on its nodes and takes host port {port}")
            }
            Self::Reserved { reservations } => {
                write!(
                    f,
                    "every capacity reservation that would hold the pod is full ({reservations} in all)"
                )
            }
            Self::GroupFull { group } => {
                write!(f, "the spread placement group {group} is full in every zone that would do")
            }
            Self::Spread { key, value, count, least, max_skew, is_own } => {
                let whose = if *is_own { "the pod's" } else { "another pod's" };
                write!(
                    f,
                    "{whose} spread allows a skew of {max_skew}, and {key}={value}, the best on offer, would have \
                     {count} matching pods against a minimum of {least}"
                )
            }
            Self::Affinity { key } => {
                write!(f, "pod affinity needs a matching pod in the same {key}, and none on offer has one")
            }
            Self::Apart { key, value } => {
                write!(f, "required anti-affinity keeps the pod out of every {key} on offer, such as {value}")
            }
            Self::MinValuesInDomain { key, needed } => {
                write!(
                    f,
                    "its minValues asks for {needed} values of {key}, and no single topology domain of the pod has them"
                )
            }
            Self::Postponed => {
                f.write_str("it waits for other pods of this plan, and a later plan can place it")
            }
            Self::NoOfferings => {
                f.write_str("its node class offers no instance type that has a zone and a price")
            }
            Self::PoolRequirement { key, requirement, offered } => {
                write!(
                    f,
                    "its requirement {key} {requirement} leaves no instance type ({})",
                    on_offer(offered)
                )
            }
            Self::Taint(taint) => write!(f, "the pod does not tolerate its taint {taint}"),
            Self::Label { key, requirement, offered } => {
                write!(f, "the pod needs {key} {requirement} ({})", on_offer(offered))
            }
            Self::CustomLabel { key, requirement, pool_allows } => {
                write!(f, "the pod needs {key} {requirement}, and the pool has {pool_allows}")
            }
            Self::AntiAffinity { pod, key, value } => {
                write!(
                    f,
                    "the required anti-affinity of running pod {pod} keeps the pod out of {key}={value}"
                )
            }
            Self::DaemonAntiAffinity { daemon_set } => {
                write!(
                    f,
                    "DaemonSet {daemon_set} runs on its nodes, and required anti-affinity keeps the two apart"
                )
            }
            Self::DaemonsTooLarge { resource, needed, allocatable } => {
                let (needed, allocatable) =
                    (quantity_of(resource, *needed), quantity_of(resource, *allocatable));
                write!(f, "DaemonSets alone need {resource} {needed}, and its largest type has {allocatable}")
            }
            Self::TooLarge { resource, needed, most, given } => {
                let (needed, most) = (quantity_of(resource, *needed), quantity_of(resource, *most));
                let given = if given.is_empty() {
                    String::new()
                } else {
                    format!(" with enough {}", given.join(" and "))
                };
                write!(
                    f,
                    "the pod needs {resource} {needed}, and no allowed type{given} has room for more than {most}"
                )
            }
            Self::NoCapacity { offerings } => {
                write!(f, "every offering that would hold the pod is set aside ({offerings} in all)")
            }
            Self::MinValues { key, needed, found } => {
                write!(
                    f,
                    "its minValues asks for {needed} values of {key}, and the types that hold the pod have {found}"
                )
            }
            Self::Limit { resource, limit, used, needed } => {
                let [limit, used, needed] =
                    [limit, used, needed].map(|amount| quantity_of(resource, *amount));
                write!(
                    f,
                    "its limit on {resource} is {limit}, with {used} taken, and a node for the pod needs {needed}"
                )
            }
        }
    }
}

fn on_offer(values: &[String]) -> String {
    if values.is_empty() {
        "no node on offer has that label".to_owned()
    } else {
        format!("on offer: {}", abridged(values))
    }
}
