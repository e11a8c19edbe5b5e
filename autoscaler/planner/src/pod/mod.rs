//! A pod, cut down to what scheduling needs.

mod limits;
mod ports;
pub(crate) mod selection;
mod selector;
mod size;
mod topology;
mod unsupported;

use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;

pub use self::ports::HostPort;
pub use self::selector::{Identity, Selector};
pub use self::topology::{PodTerm, Preference, Spread};
use crate::labels::{self, Labels};
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::taints::{Taint, Toleration};

/// Prints as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodKey {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

/// Cheap to clone. Replicas have equal shapes and mostly equal labels, which a cache can share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub key: PodKey,
    pub labels: Arc<Labels>,
    /// The name of the DaemonSet that owns the pod.
    pub daemon_set: Option<Arc<str>>,
    pub shape: Arc<Shape>,
    /// The names of its PersistentVolumeClaims, those of ephemeral volumes included.
    pub claims: Vec<Arc<str>>,
    /// It is being deleted, so spread no longer counts it.
    pub terminating: bool,
    /// It stands for room that a buffer keeps. kube-scheduler never sees it.
    pub is_virtual: bool,
}

/// What a pod asks of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    /// The size that kube-scheduler counts, with one of `pods`.
    pub requests: Resources,
    /// Alternatives, best first: the node selector joined to each term of required node affinity.
    pub terms: Vec<Requirements>,
    pub tolerations: Vec<Toleration>,
    pub priority: i32,
    pub host_ports: Vec<HostPort>,
    /// Required affinity. Only a pod that matches every term counts for any.
    pub affinity: Vec<PodTerm>,
    /// Required anti-affinity. Once the pod runs, this keeps other pods away.
    pub anti_affinity: Vec<PodTerm>,
    /// The constraints that say `DoNotSchedule`.
    pub spread: Vec<Spread>,
    /// In the order in which they are given up.
    pub preferences: Vec<Preference>,
    /// Constraints that the planner cannot honour. A pending pod that has any gets no node.
    pub unsupported: Vec<Unsupported>,
}

/// A field of a pod that stops it from being planned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unsupported {
    /// A path such as `spec.volumes[0].iscsi`.
    pub field: String,
    pub problem: String,
    /// The API server would refuse it, or its value is beyond what can be counted.
    pub is_invalid: bool,
}

impl PodKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for PodKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Pod {
    /// Never fails: whatever cannot be read is listed in [`Shape::unsupported`].
    pub fn from_k8s(pod: &core::Pod) -> Self {
        let metadata = &pod.metadata;
        let namespace = metadata.namespace.as_deref().unwrap_or("default");
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.kind == "DaemonSet");
        let no_spec = core::PodSpec::default();
        let spec = pod.spec.as_ref().unwrap_or(&no_spec);
        let name = metadata.name.as_deref().unwrap_or_default();
        let labels = metadata.labels.clone().unwrap_or_default();
        let claims =
            spec.volumes.iter().flatten().filter_map(|volume| match &volume.persistent_volume_claim {
                Some(claim) => Some(claim.claim_name.as_str().into()),
                None => volume.ephemeral.as_ref().map(|_| format!("{name}-{}", volume.name).into()),
            });
        Self {
            key: PodKey::new(namespace, name),
            daemon_set: owner.map(|owner| owner.name.as_str().into()),
            shape: Arc::new(Shape::new(namespace, &labels, spec, pod.status.as_ref())),
            labels: Arc::new(labels),
            claims: claims.collect(),
            terminating: metadata.deletion_timestamp.is_some(),
            is_virtual: false,
        }
    }

    /// Whether the pod asks to stay off the nodes of every pool, as the controller's own pod does.
    pub fn avoids_pools(&self) -> bool {
        let forbids_label = |term: &Requirements| {
            term.get(labels::NODE_POOL).is_some_and(|requirement| requirement.allows_only_absence())
        };
        !self.shape.terms.is_empty() && self.shape.terms.iter().all(forbids_label)
    }
}

impl Shape {
    pub(crate) fn new(
        namespace: &str,
        labels: &Labels,
        spec: &core::PodSpec,
        status: Option<&core::PodStatus>,
    ) -> Self {
        let (spec, mut unsupported) = limits::within(spec);
        let spec = &*spec;
        unsupported.extend(unsupported::constraints(spec));
        let rules = topology::Reader { namespace, labels, spec };
        let requests = size::requests(spec, status).unwrap_or_else(|unreadable| {
            unsupported.push(unreadable);
            Resources::default()
        });
        Self {
            requests,
            terms: selection::terms(spec, &mut unsupported),
            tolerations: spec.tolerations.iter().flatten().filter_map(Toleration::from_k8s).collect(),
            priority: spec.priority.unwrap_or_default(),
            host_ports: HostPort::all_of(spec),
            affinity: rules.affinity(&mut unsupported),
            anti_affinity: rules.anti_affinity(&mut unsupported),
            spread: rules.spread(&mut unsupported),
            preferences: rules.preferences(),
            unsupported,
        }
    }

    /// A host port of this pod that the other would take too.
    pub fn port_clash(&self, other: &Self) -> Option<&HostPort> {
        self.host_ports.iter().find(|port| other.host_ports.iter().any(|taken| taken.clashes_with(port)))
    }

    /// The first of `taints` that keeps this pod away.
    pub fn repelled_by<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints.iter().find(|taint| taint.repels(&self.tolerations))
    }

    /// Whether selectors and taints let the pod onto a node, leaving room aside.
    pub fn may_run_on<'a>(&self, label: impl Fn(&str) -> Option<&'a str>, taints: &[Taint]) -> bool {
        self.repelled_by(taints).is_none() && self.terms.iter().any(|term| term.matches_with(&label))
    }
}

impl Unsupported {
    pub(crate) fn because(field: impl Into<String>, why: &str) -> Self {
        Self { field: field.into(), problem: format!("is not supported: {why}"), is_invalid: false }
    }

    fn invalid(field: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { field: field.into(), problem: format!("is invalid: {cause}"), is_invalid: true }
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.field, self.problem)
    }
}
