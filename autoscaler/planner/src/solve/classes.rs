//! Pods that nothing tells apart form a class, and are planned as one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::groups::Groups;
use crate::daemon::DaemonSet;
use crate::plan::Unschedulable;
use crate::pod::{Pod, Shape, Unsupported};
use crate::reason::Reason;
use crate::resources::{CPU, MEMORY, PODS};
use crate::snapshot::Snapshot;
use crate::storage::VolumeNeeds;

/// Each resource is a number for every offer and node. Beyond this many, made-up ones are refused without a
/// reason for each pool.
const MANY_RESOURCES: usize = 32;

pub(super) struct Class<'a> {
    pub shape: &'a Shape,
    /// In order of name.
    pub pods: Vec<&'a Pod>,
    pub size: Vec<i64>,
    pub traits: Traits,
}

/// What tells apart pods of one shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Traits {
    pub member_of: Vec<usize>,
    /// The DaemonSets that have required anti-affinity to these pods.
    pub shunned_by: Vec<usize>,
    pub volumes: VolumeNeeds,
    pub is_virtual: bool,
}

/// Something that pods take room in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dimension {
    Resource(String),
    /// The volumes of one CSI driver.
    Attachments(Arc<str>),
}

impl Dimension {
    pub const UNLIMITED: i64 = 1 << 40;

    pub fn name(&self) -> String {
        match self {
            Self::Resource(name) => name.clone(),
            Self::Attachments(driver) => format!("volumes of {driver}"),
        }
    }
}

pub(super) struct Classes<'a> {
    /// Largest first.
    pub classes: Vec<Class<'a>>,
    pub dimensions: Vec<Dimension>,
    /// The pods that no node would help.
    pub hopeless: Vec<Unschedulable>,
}

/// `pending` is in order of name.
pub(super) fn classify<'a>(
    snapshot: &'a Snapshot,
    pending: &[&'a Pod],
    groups: &Groups<'a>,
    daemons: &[DaemonSet],
) -> Classes<'a> {
    let (mut by_address, mut by_value, mut ids) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut classes, mut hopeless) = (Vec::<Class<'a>>::new(), Vec::new());
    // Replicas share their shape and labels, so only the first of them need be read.
    let mut by_replica: HashMap<_, usize> = HashMap::new();
    for &pod in pending {
        let replica = (Arc::as_ptr(&pod.shape), Arc::as_ptr(&pod.labels), &pod.key.namespace, pod.is_virtual);
        let replica = pod.claims.is_empty().then_some(replica);
        if let Some(class) = replica.and_then(|replica| by_replica.get(&replica)) {
            classes[*class].pods.push(pod);
            continue;
        }
        let traits = match traits_of(snapshot, pod, groups, daemons) {
            Ok(traits) => traits,
            Err(reason) => {
                hopeless.push(Unschedulable { pod: pod.key.clone(), reason });
                continue;
            }
        };
        let next = by_value.len();
        let shape = *by_address
            .entry(Arc::as_ptr(&pod.shape))
            .or_insert_with(|| *by_value.entry(&*pod.shape).or_insert(next));
        let class = *ids.entry((shape, traits)).or_insert_with_key(|(_, traits)| {
            classes.push(Class {
                shape: &pod.shape,
                pods: Vec::new(),
                size: Vec::new(),
                traits: traits.clone(),
            });
            classes.len() - 1
        });
        classes[class].pods.push(pod);
        by_replica.extend(replica.map(|replica| (replica, class)));
    }
    classes.sort_by_cached_key(|class| Reverse([CPU, MEMORY].map(|name| class.shape.requests.get(name))));

    if requested(&classes).len() > MANY_RESOURCES {
        hopeless.extend(take_unsupplied(snapshot, &mut classes));
    }
    let requested = requested(&classes);
    let attached: BTreeSet<_> =
        classes.iter().flat_map(|class| class.traits.volumes.attachments.keys().cloned()).collect();
    let dimensions: Vec<_> = (requested.into_iter().map(|name| Dimension::Resource(name.to_owned())))
        .chain(attached.into_iter().map(Dimension::Attachments))
        .collect();
    for class in &mut classes {
        let amount = |dimension: &Dimension| match dimension {
            Dimension::Resource(name) => class.shape.requests.get(name),
            Dimension::Attachments(driver) => {
                class.traits.volumes.attachments.get(driver).copied().unwrap_or_default()
            }
        };
        class.size = dimensions.iter().map(amount).collect();
    }
    Classes { classes, dimensions, hopeless }
}

fn requested<'a>(classes: &[Class<'a>]) -> BTreeSet<&'a str> {
    classes.iter().flat_map(|class| class.shape.requests.iter().map(|(name, _)| name)).chain([PODS]).collect()
}

/// Takes out the pods that ask for a resource which nothing has.
fn take_unsupplied(snapshot: &Snapshot, classes: &mut Vec<Class<'_>>) -> Vec<Unschedulable> {
    let types = snapshot.pools.iter().flat_map(|pool| pool.instance_types.iter()).map(|it| &it.allocatable);
    let rooms = types.chain(snapshot.nodes.iter().map(|node| &node.allocatable));
    let supplied: BTreeSet<_> = rooms.flat_map(|room| room.iter().map(|(name, _)| name)).collect();
    let mut taken = Vec::new();
    classes.retain(|class| {
        let Some((name, _)) = class.shape.requests.iter().find(|(name, _)| !supplied.contains(name)) else {
            return true;
        };
        let why = Unsupported::because(format!("the resource {name}"), "no node or instance type has it");
        let reason = Reason::Unsupported(vec![why]);
        taken.extend(
            class.pods.iter().map(|pod| Unschedulable { pod: pod.key.clone(), reason: reason.clone() }),
        );
        false
    });
    taken
}

fn traits_of<'a>(
    snapshot: &'a Snapshot,
    pod: &'a Pod,
    groups: &Groups<'a>,
    daemons: &[DaemonSet],
) -> Result<Traits, Reason> {
    if !pod.shape.unsupported.is_empty() {
        return Err(Reason::Unsupported(pod.shape.unsupported.clone()));
    }
    let identity = snapshot.identity(&pod.key.namespace, &pod.labels);
    let shuns = |daemon: &usize| {
        daemons[*daemon].shape.anti_affinity.iter().any(|term| term.selector.matches(identity))
    };
    Ok(Traits {
        member_of: groups.selecting(identity),
        shunned_by: (0..daemons.len()).filter(shuns).collect(),
        volumes: snapshot.storage.needs_of(pod).map_err(Reason::Volume)?,
        is_virtual: pod.is_virtual,
    })
}
