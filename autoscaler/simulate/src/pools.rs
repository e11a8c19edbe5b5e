//! Pools, with the built-in catalogue as their classes and the overlays would have it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use keelson_api::karpenter::NodePool;
use keelson_planner::catalogue::builtin;
use keelson_planner::resources::{NODES, PODS};
use keelson_planner::{
    CapacityType, Expression, InstanceType, Node, NodeSettings, Offering, Overlay, Overlays, PlannedNode,
    Pool, Price, Requirements, Resources, Snapshot, Taint, labels, plan_static,
};
use kube::ResourceExt;

use crate::cluster::Observed;
use crate::manifests::{Found, Manifests};
use crate::spelling::is_resource;
use crate::{Notes, Settings};

const MOST_STATIC_NODES: u32 = 10_000;
const MOST_ZONES: usize = 16;
/// With no spot prices to go by, spot costs a hair more, so that it is shown only where it is asked for.
/// In a pool that runs spot today, on demand does.
const SURCHARGE: Price = Price::from_nanodollars(1);

/// Returns the overlays, and the nodes of static pools in the order in which it adds them to the snapshot.
pub(crate) fn add(
    snapshot: &mut Snapshot,
    manifests: &Manifests,
    observed: &Observed,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<(Overlays, Vec<PlannedNode>)> {
    let given: BTreeSet<_> = settings.zones.iter().map(String::as_str).collect();
    ensure!(given.len() <= MOST_ZONES && !given.contains(""), "--zones takes up to {MOST_ZONES} names");
    let assumed = if manifests.pools.is_empty() { observed.likely_pool(notes)? } else { None };
    for Found { place, object, .. } in manifests.pools.iter().chain(&assumed) {
        let class_name = &object.spec.template.spec.node_class_ref.name;
        let of_class = manifests.class_zones.get(class_name).filter(|_| manifests.is_cluster);
        let of_class = of_class.into_iter().flatten().map(String::as_str).collect();
        let zones = [given.clone(), of_class, observed.zones()].into_iter().find(|zones| !zones.is_empty());
        let zones = zones.unwrap_or_else(|| builtin::ZONES.into());
        ensure!(
            zones.len() <= MOST_ZONES,
            "{place}: it has more than {MOST_ZONES} zones: choose with --zones"
        );
        let mut node_settings = NodeSettings::new(
            zones
                .first()
                .map_or(builtin::REGION, |zone| zone.trim_end_matches(|c: char| c.is_ascii_lowercase())),
        );
        let mut architectures = None;
        if let Some(Found { place, object: class, is_stored }) =
            manifests.classes.iter().find(|class| class.object.name_any() == *class_name)
        {
            node_settings.apply_class(&class.spec).with_context(|| place.clone())?;
            // An edited class may select other images than its status lists.
            architectures = manifests.class_architectures.get(class_name).filter(|_| *is_stored);
            if class.spec.instance_store_policy.is_some()
                || !class.spec.capacity_reservation_selector_terms.is_empty()
            {
                notes.insert(format!("{place}: instance store and capacity reservations are not simulated"));
            }
            let spec = &class.spec;
            let narrowing = [
                ("connectionTracking", spec.connection_tracking.is_some()),
                ("cpuOptions", spec.cpu_options.is_some()),
                ("ipPrefixCount", spec.ip_prefix_count.is_some()),
                ("networkInterfaces", !spec.network_interfaces.is_empty()),
                ("placementGroupSelector", spec.placement_group_selector.is_some()),
            ];
            for (field, _) in narrowing.iter().filter(|(_, is_set)| *is_set) {
                notes.insert(format!("{place}: every type is taken to support spec.{field}"));
            }
        }
        if let Err((field, why)) = object.check_names() {
            notes.insert(format!("{place}: the controller would launch nothing for it. {field}: {why}"));
        }
        let mut pool = pool(object).with_context(|| place.clone())?;
        for (name, _) in
            pool.limits.iter().filter(|(name, _)| ![NODES, PODS].contains(name) && !is_resource(name))
        {
            notes.insert(format!(
                "{place}: spec.limits.{name} limits nothing, since no node has such a resource"
            ));
        }
        pool.instance_types = instance_types(&pool, &node_settings, &zones, architectures, observed, notes);
        snapshot.pools.push(pool);
    }

    let overlays = manifests
        .overlays
        .iter()
        .map(|found| Overlay::from_k8s(&found.object).map_err(|why| anyhow!("{}: {why}", found.place)));
    let overlays = Overlays::new(overlays.collect::<Result<_>>()?, &snapshot.pools);
    notes.extend(
        overlays.conflicts().iter().map(|(name, why)| format!("NodeOverlay {name} is not applied: {why}")),
    );
    snapshot.pools.iter_mut().for_each(|pool| pool.instance_types = overlays.apply(pool));

    let mut static_nodes = Vec::new();
    for pool in snapshot.pools.clone() {
        let Some(replicas) = pool.replicas else { continue };
        snapshot.commitments = overlays.remaining(&snapshot.nodes);
        // In a comparison these stay, and they are among its replicas.
        let reserved = if settings.namespace.is_none() { observed.reserved_nodes(&pool.name) } else { 0 };
        let planned = plan_static(snapshot, &pool.name, (replicas as usize).saturating_sub(reserved))
            .unwrap_or_else(|why| {
                notes.insert(format!("NodePool {} gets none of its replicas: {why}", pool.name));
                Vec::new()
            });
        for node in planned {
            let name = format!("{}-{}", pool.name, snapshot.nodes.len());
            snapshot.nodes.push(
                launched(&pool, &node, name).context("a static node has an offering that its pool lacks")?,
            );
            static_nodes.push(node);
        }
    }
    snapshot.commitments = overlays.remaining(&snapshot.nodes);
    Ok((overlays, static_nodes))
}

fn pool(object: &NodePool) -> Result<Pool> {
    let (spec, template) = (&object.spec, &object.spec.template.spec);
    let within = |field: &str, number: Option<i64>, low: u32, high: u32| {
        let checked =
            number.map(|number| u32::try_from(number).ok().filter(|number| (low..=high).contains(number)));
        checked
            .map(|number| number.with_context(|| format!("spec.{field} must be from {low} to {high}")))
            .transpose()
    };
    within("weight", spec.weight.map(i64::from), 1, 100)?;
    Ok(Pool {
        name: object.name_any(),
        weight: spec.weight.unwrap_or_default(),
        labels: object.node_labels(),
        requirements: Requirements::parse(template.requirements.iter().map(Expression::from_k8s))
            .context("spec.template.spec.requirements")?,
        taints: template.taints.iter().map(|taint| Taint::from_k8s(&taint.into())).collect(),
        limits: Resources::from_k8s(&spec.limits).context("spec.limits")?,
        max_pods: within("maxPodsPerNode", spec.max_pods_per_node.map(i64::from), 1, u32::MAX)?,
        replicas: within("replicas", spec.replicas, 0, MOST_STATIC_NODES)?,
        ..Pool::default()
    })
}

fn instance_types(
    pool: &Pool,
    settings: &NodeSettings,
    zones: &BTreeSet<&str>,
    architectures: Option<&BTreeSet<String>>,
    observed: &Observed,
    notes: &mut Notes,
) -> Arc<[InstanceType]> {
    let surcharged = if observed.runs_spot(&pool.name) { CapacityType::OnDemand } else { CapacityType::Spot };
    let zones: Vec<_> = zones.iter().map(|zone| (Arc::<str>::from(*zone), observed.zone_id(zone))).collect();
    let rows = observed.rows_for(pool, notes).filter(|(facts, _)| {
        settings.runs_on(facts) && architectures.is_none_or(|imaged| imaged.contains(facts.arch()))
    });
    let types = rows.map(|(facts, price)| {
        let offerings = zones.iter().flat_map(|(zone, zone_id)| {
            [CapacityType::OnDemand, CapacityType::Spot].map(|capacity_type| {
                let price = if capacity_type == surcharged { price + SURCHARGE } else { price };
                Offering { zone_id: zone_id.clone(), ..Offering::new(zone.clone(), capacity_type, price) }
            })
        });
        let mut known = InstanceType::new(&facts, settings, offerings.collect());
        if let Some(bytes) = observed.memory(&facts.name) {
            known.set_memory(bytes, &facts, settings);
        }
        known
    });
    types.collect()
}

/// The node that the first offering gives.
fn launched(pool: &Pool, planned: &PlannedNode, name: String) -> Option<Node> {
    let first = planned.offerings.first()?;
    let known = pool.instance_types.iter().find(|known| known.name == first.instance_type)?;
    let mut node_labels = known.labels(known.offering(&first.zone, first.capacity_type)?);
    node_labels.extend(planned.labels.clone());
    node_labels.insert(labels::HOSTNAME.to_owned(), name.clone());
    let mut allocatable = known.allocatable.clone();
    allocatable.set("pods", allocatable.get("pods").min(pool.max_pods.map_or(i64::MAX, i64::from)));
    Some(Node {
        name,
        labels: node_labels,
        taints: pool.taints.clone(),
        capacity: known.capacity.clone(),
        allocatable,
        attach_limits: known.attach_limits(),
        in_flight: true,
        ..Node::default()
    })
}
