//! What each family of constraint costs, found by planning again without it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use keelson_planner::{Plan, Pool, PreferencePolicy, Requirements, Shape, Snapshot, labels};
use serde::Serialize;

use crate::fleet::{dollars, to_millionths};

/// Two searches differ by about this share of the price by chance, so a smaller saving proves nothing.
const LEAST_SHARE: f64 = 0.01;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cost {
    pub constraint: &'static str,
    /// What was done to lift it.
    pub lifted: &'static str,
    /// How much less the plan costs without it.
    pub usd_per_hour: f64,
}

struct Family {
    name: &'static str,
    lifted: &'static str,
    /// Returns whether there was anything to lift.
    lift: fn(&mut Snapshot) -> bool,
}

const FAMILIES: [Family; 16] = [
    Family {
        name: "architecture",
        lifted: "pools and pods allow both amd64 and arm64",
        lift: |snapshot| {
            // Else they would seem to need no room on the other architecture.
            for daemon in &mut snapshot.daemon_sets {
                drop_terms(&mut daemon.shape, |key| key == labels::ARCH);
            }
            drop_keys(snapshot, |key| key == labels::ARCH)
        },
    },
    Family {
        name: "instance types",
        lifted: "any category, family, generation and size is allowed, burstable ones too",
        lift: |snapshot| {
            drop_keys(snapshot, |key| {
                key == labels::INSTANCE_TYPE || key.starts_with("karpenter.k8s.aws/instance-")
            })
        },
    },
    Family {
        name: "capacity type",
        lifted: "pools and pods allow both spot and on demand",
        lift: |snapshot| drop_keys(snapshot, |key| key == labels::CAPACITY_TYPE),
    },
    Family {
        name: "zones",
        lifted: "pools and pods allow every zone",
        lift: |snapshot| drop_keys(snapshot, |key| [labels::ZONE, labels::ZONE_ID].contains(&key)),
    },
    Family {
        name: "dedicated pools",
        lifted: "pools have no taints, and pods select no pool",
        lift: |snapshot| {
            let is_of_pool = |key: &str| !labels::is_decided_by_offering(key);
            in_pools(snapshot, |pool| emptied(&mut pool.taints))
                | in_pods(snapshot, |shape| drop_terms(shape, is_of_pool))
        },
    },
    Family {
        name: "pool weights",
        lifted: "price alone chooses among pools",
        lift: |snapshot| snapshot.pools.len() > 1 && in_pools(snapshot, |pool| emptied(&mut pool.weight)),
    },
    Family {
        name: "pool limits",
        lifted: "pools have no limits",
        lift: |snapshot| in_pools(snapshot, |pool| emptied(&mut pool.limits)),
    },
    Family {
        name: "pods per node",
        lifted: "pools have no maxPodsPerNode",
        lift: |snapshot| in_pools(snapshot, |pool| emptied(&mut pool.max_pods)),
    },
    Family {
        name: "anti-affinity",
        lifted: "pods that must keep apart may share a node or zone",
        lift: |snapshot| in_pods(snapshot, |shape| emptied(&mut shape.anti_affinity)),
    },
    Family {
        name: "pod affinity",
        lifted: "pods that must be together may be apart",
        lift: |snapshot| in_pods(snapshot, |shape| emptied(&mut shape.affinity)),
    },
    Family {
        name: "topology spread",
        lifted: "no DoNotSchedule spread applies",
        lift: |snapshot| in_pods(snapshot, |shape| emptied(&mut shape.spread)),
    },
    Family {
        name: "preferences",
        lifted: "preferred affinity and ScheduleAnyway spread are ignored",
        lift: |snapshot| {
            snapshot.options.preferences == PreferencePolicy::Respect
                && in_pods(snapshot, |shape| emptied(&mut shape.preferences))
        },
    },
    Family {
        name: "host ports",
        lifted: "pods take no port of their node",
        lift: |snapshot| in_pods(snapshot, |shape| emptied(&mut shape.host_ports)),
    },
    Family {
        name: "volumes",
        lifted: "volumes tie no pod to a zone, and take no attachment",
        lift: |snapshot| snapshot.pending.iter_mut().fold(false, |any, pod| emptied(&mut pod.claims) | any),
    },
    Family {
        name: "DaemonSets",
        lifted: "no room is kept for DaemonSets",
        lift: |snapshot| emptied(&mut snapshot.daemon_sets),
    },
    Family {
        name: "capacity buffers",
        lifted: "no spare room is kept",
        lift: |snapshot| snapshot.pending.extract_if(.., |pod| pod.is_virtual).count() > 0,
    },
];

/// The families that cost something, the dearest first. Each is lifted alone, so their costs do not add up.
pub(crate) fn costs(snapshot: &Snapshot, plan: &Plan, progress: &dyn Fn(&str)) -> Vec<Cost> {
    // A pod that gets a node only once a constraint is lifted would hide the saving.
    let unplanned: HashSet<_> = plan.unschedulable.iter().map(|pod| &pod.pod).collect();
    let price_of = |plan: &Plan| dollars(plan.nodes.iter().map(|node| node.price));
    let price = price_of(plan);
    let cost = |family: &Family| {
        let mut freer = snapshot.clone();
        freer.pending.retain(|pod| !unplanned.contains(&pod.key));
        (!plan.nodes.is_empty() && (family.lift)(&mut freer)).then_some(())?;
        progress(&format!("planning again without the constraints of {}", family.name));
        let other = keelson_planner::plan(&freer);
        let usd_per_hour = to_millionths(price - price_of(&other));
        let is_proven = usd_per_hour > LEAST_SHARE * price
            && other.unschedulable.is_empty()
            && keelson_planner::check(&freer, &other).is_ok();
        is_proven.then_some(Cost { constraint: family.name, lifted: family.lifted, usd_per_hour })
    };
    let mut costs: Vec<_> = FAMILIES.iter().filter_map(cost).collect();
    costs.sort_by(|a, b| b.usd_per_hour.total_cmp(&a.usd_per_hour));
    costs
}

/// Returns whether there was anything in it.
fn emptied<T: Default + PartialEq>(value: &mut T) -> bool {
    std::mem::take(value) != T::default()
}

fn in_pools(snapshot: &mut Snapshot, change: impl Fn(&mut Pool) -> bool) -> bool {
    snapshot.pools.iter_mut().fold(false, |any, pool| change(pool) | any)
}

/// Replicas go on sharing one shape.
fn in_pods(snapshot: &mut Snapshot, change: impl Fn(&mut Shape) -> bool) -> bool {
    let mut changed: HashMap<Arc<Shape>, Option<Arc<Shape>>> = HashMap::new();
    for pod in &mut snapshot.pending {
        let shape = changed.entry(pod.shape.clone()).or_insert_with_key(|shape| {
            let mut shape = Shape::clone(shape);
            change(&mut shape).then(|| Arc::new(shape))
        });
        if let Some(shape) = shape {
            pod.shape = shape.clone();
        }
    }
    changed.values().any(Option::is_some)
}

fn drop_keys(snapshot: &mut Snapshot, is_lifted: fn(&str) -> bool) -> bool {
    in_pools(snapshot, |pool| drop_requirements(&mut pool.requirements, is_lifted))
        | in_pods(snapshot, |shape| drop_terms(shape, is_lifted))
}

fn drop_terms(shape: &mut Shape, is_lifted: fn(&str) -> bool) -> bool {
    shape.terms.iter_mut().fold(false, |any, term| drop_requirements(term, is_lifted) | any)
}

fn drop_requirements(requirements: &mut Requirements, is_lifted: fn(&str) -> bool) -> bool {
    let before = std::mem::take(requirements);
    for (key, requirement) in before.iter().filter(|(key, _)| !is_lifted(key)) {
        requirements.require(key, requirement.clone());
    }
    *requirements != before
}
