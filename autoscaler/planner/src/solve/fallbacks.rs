//! Widens each node's one purchase into the list of offerings that a launch may fall back on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::draft::Site;
use super::places;
use super::shelf::{Entry, Shelf};
use super::supply::Supply;
use crate::catalogue::CapacityType;
use crate::labels;
use crate::node::Node;
use crate::pack::{Budgets, covers, raise};
use crate::plan::{PlannedNode, PlannedOffering};
use crate::requirements::{Requirement, Requirements};
use crate::resources::{NODES, Resources};

/// As many as Karpenter sends to CreateFleet. Only `minValues` can ask for more.
pub(super) const MOST_TYPES: usize = 60;

/// Fallbacks come last, so what they add to a node's charge is only the part of a limit that no pod needs.
pub(super) fn planned_nodes(
    supply: &Supply<'_>,
    nodes: &[Node],
    sites: &[Site<'_>],
    mut budgets: Budgets,
    most_types: usize,
) -> Vec<PlannedNode> {
    places::lift(supply, &mut budgets);
    let mut lists: Vec<_> =
        sites.iter().map(|site| choose_entries(supply, site, &mut budgets, most_types)).collect();
    balance_zones(supply, nodes, sites, &mut lists);
    places::settle(supply, sites, &mut lists);
    balance_partitions(supply, nodes, sites, &mut lists);
    let mut blanks: HashMap<(usize, Vec<u32>), PlannedNode> = HashMap::new();
    let nodes = sites.iter().zip(lists).map(|(site, list)| {
        let blank = blanks
            .entry((site.range.market, list))
            .or_insert_with_key(|(market, list)| empty_node(supply, *market, list));
        let mut node = blank.clone();
        site.pods.iter().for_each(|(pod, _)| node.requests.add(&pod.shape.requests));
        node.pods = site.pods.iter().map(|(pod, _)| pod.key.clone()).collect();
        node
    });
    nodes.collect()
}

/// Cheapest first. The types of the purchase are always among them.
fn choose_entries(
    supply: &Supply<'_>,
    site: &Site<'_>,
    budgets: &mut Budgets,
    most_types: usize,
) -> Vec<u32> {
    let (purchase, offers) = (&site.purchase, &site.range.stock.offers);
    let Shelf { entries, last_entries, .. } = &supply.shelves[supply.market(site.range.market).shelf];
    let first = entries[purchase.offer];
    if offers[purchase.offer].is_reserved {
        return vec![purchase.offer as u32];
    }
    budgets.refund(&purchase.charge);
    let (mut charge, is_plain) = (purchase.charge.clone(), !first.is_exotic);
    let bought = || std::iter::once(&purchase.offer).chain(&purchase.spares);
    let (mut kinds, mut passed_over) =
        (FixedBitSet::with_capacity(last_entries.len()), FixedBitSet::with_capacity(last_entries.len()));
    kinds.extend(bought().map(|offer| offers[*offer].kind));
    let mut count = kinds.count_ones(..);
    let mut last_known = kinds.ones().map(|kind| last_entries[kind]).max().unwrap_or_default();

    let mut chosen = vec![purchase.offer as u32];
    let mut committed: Vec<_> = first.is_committed.then_some(first.offering).into_iter().collect();
    for index in site.range.offers.ones().filter(|index| *index > purchase.offer) {
        if count >= most_types && index > last_known {
            break;
        }
        let (offer, entry) = (&offers[index], entries[index]);
        let is_known = kinds.contains(offer.kind);
        if !is_known && (count >= most_types || passed_over.contains(offer.kind))
            || offer.is_reserved
            || entry.offering.siting.is_dedicated != first.offering.siting.is_dedicated
            || !covers(&offer.room, &site.load)
        {
            continue;
        }
        // A commitment is booked for the purchase alone, though in any zone.
        let is_booked =
            || offer.charge == offers[purchase.offer].charge && is_known || purchase.spares.contains(&index);
        if entry.is_committed && !is_booked()
            || committed.iter().any(|offering| std::ptr::eq(*offering, entry.offering))
        {
            continue;
        }
        if !is_known {
            if !budgets.allow(&offer.charge) || is_plain && entry.is_exotic {
                passed_over.insert(offer.kind);
                continue;
            }
            kinds.insert(offer.kind);
            count += 1;
            last_known = last_known.max(last_entries[offer.kind]);
            raise(&mut charge, &offer.charge);
        }
        committed.extend(entry.is_committed.then_some(entry.offering));
        chosen.push(index as u32);
    }
    budgets.take(&charge);
    drop_thin_capacity_type(site, &mut chosen);
    chosen.shrink_to_fit();
    chosen
}

/// A launch that falls back on the other capacity type asks for that alone, which must then meet `minValues`.
pub(super) fn drop_thin_capacity_type(site: &Site<'_>, chosen: &mut Vec<u32>) {
    if !site.range.has_min_values() {
        return;
    }
    let (stock, purchase) = (&site.range.stock, &site.purchase);
    let is_other = |offer: &usize| stock.offers[*offer].is_spot != stock.offers[purchase.offer].is_spot;
    let others = chosen.iter().map(|offer| *offer as usize).filter(is_other);
    if stock.diverse_enough(others.chain([purchase.offer])).is_err() {
        chosen.retain(|offer| !is_other(&(*offer as usize)) || purchase.spares.contains(&(*offer as usize)));
    }
}

/// Of a node's cheapest offerings, puts first the one in the zone that has fewest nodes. Nodes that have
/// no choice are counted before those that have.
fn balance_zones(supply: &Supply<'_>, nodes: &[Node], sites: &[Site<'_>], lists: &mut [Vec<u32>]) {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    nodes
        .iter()
        .filter_map(|node| node.label(labels::ZONE))
        .for_each(|zone| *counts.entry(zone).or_default() += 1);
    let twins = sites.iter().zip(lists).map(|(site, list)| {
        let entries = &supply.shelves[supply.market(site.range.market).shelf].entries;
        let first = entries[list[0] as usize];
        let twins = list.iter().map(|entry| entries[*entry as usize]).take_while(|entry| {
            entry.price == first.price
                && entry.instance_type.name == first.instance_type.name
                && entry.offering.capacity_type == first.offering.capacity_type
        });
        (twins.map(|entry| &*entry.offering.zone).collect::<Vec<_>>(), list)
    });
    let mut twins: Vec<_> = twins.collect();
    twins.sort_by_key(|(zones, _)| zones.len());
    for (zones, list) in twins {
        let emptiest = (0..zones.len()).min_by_key(|place| counts.get(zones[*place])).unwrap_or_default();
        *counts.entry(zones[emptiest]).or_default() += 1;
        list[..=emptiest].rotate_right(1);
    }
}

/// A launch names one partition. Each node keeps the emptiest that its first offering could be in.
fn balance_partitions(supply: &Supply<'_>, nodes: &[Node], sites: &[Site<'_>], lists: &mut [Vec<u32>]) {
    let mut counts: BTreeMap<[Option<&str>; 3], usize> = BTreeMap::new();
    const PLACE: [&str; 3] = [labels::PLACEMENT_GROUP_ID, labels::ZONE, labels::PARTITION];
    for node in nodes.iter().filter(|node| node.label(labels::PARTITION).is_some()) {
        *counts.entry(PLACE.map(|key| node.label(key))).or_default() += 1;
    }
    for (site, list) in sites.iter().zip(lists) {
        let entries = &supply.shelves[supply.market(site.range.market).shelf].entries;
        let first = entries[list[0] as usize];
        if first.offering.siting.partition.is_none() {
            continue;
        }
        let place = |entry: &Entry<'_>| {
            (
                entry.instance_type.name.clone(),
                entry.offering.zone.clone(),
                entry.offering.capacity_type,
                entry.price,
            )
        };
        let twins = list.iter().enumerate().map(|(at, entry)| (at, entries[*entry as usize]));
        let (at, emptiest) = (twins.filter(|(_, entry)| place(entry) == place(&first)))
            .min_by_key(|(_, entry)| counts.get(&PLACE.map(|key| entry.label(key))).copied())
            .unwrap_or((0, first));
        *counts.entry(PLACE.map(|key| emptiest.label(key))).or_default() += 1;
        list[..=at].rotate_right(1);
        list.retain(|entry| entries[*entry as usize].offering.siting == emptiest.offering.siting);
    }
}

/// A node of these offerings, with DaemonSets alone.
fn empty_node(supply: &Supply<'_>, market: usize, chosen: &[u32]) -> PlannedNode {
    let market = supply.market(market);
    let shelf = &supply.shelves[market.shelf];
    let entries: Vec<_> = chosen.iter().map(|entry| shelf.entries[*entry as usize]).collect();
    let (mut instance_types, mut seen) = (Vec::new(), FixedBitSet::with_capacity(shelf.last_entries.len()));
    let mut charge = Resources::from_iter([(NODES, 1)]);
    for Entry { instance_type, kind, .. } in &entries {
        if !seen.put(*kind) {
            instance_types.push(instance_type.name.to_string());
            charge.raise_to(&instance_type.nominal_capacity());
        }
    }
    let mut node_labels = market.labels.clone();
    node_labels.extend(
        shelf.pool.labels.iter().map(|(key, value)| (labels::canonical(key).to_owned(), value.clone())),
    );
    let mut requirements = shelf.requirements.intersection(&Requirements::from_labels(&node_labels));
    let values = |key: &str| {
        entries.iter().filter_map(|entry| entry.label(key)).fold(BTreeSet::new(), |mut all, value| {
            all.insert(value);
            all
        })
    };
    let is_reserved = entries[0].offering.capacity_type == CapacityType::Reserved;
    requirements.require(labels::INSTANCE_TYPE, Requirement::one_of(&instance_types));
    for key in [labels::ZONE, labels::CAPACITY_TYPE]
        .into_iter()
        .chain(entries[0].label(labels::RESERVATION_ID).map(|_| labels::RESERVATION_ID))
        .chain(entries[0].offering.siting.partition.map(|_| labels::PARTITION))
        .chain(entries[0].offering.siting.is_dedicated.then_some(labels::TENANCY))
    {
        requirements.require(key, Requirement::one_of(values(key)));
    }
    let mut is_relaxed = false;
    for (key, _) in shelf.min_values() {
        let requested = entries.iter().filter(|entry| {
            key == labels::CAPACITY_TYPE || entry.offering.capacity_type == entries[0].offering.capacity_type
        });
        let values: BTreeSet<_> = requested.filter_map(|entry| entry.label(key)).collect();
        is_relaxed |= requirements.cap_min_values(key, values.len());
    }

    let offerings =
        entries.iter().map(|Entry { instance_type, offering, price, is_committed, .. }| PlannedOffering {
            instance_type: instance_type.name.clone(),
            zone: offering.zone.clone(),
            capacity_type: offering.capacity_type,
            price: *price,
            siting: offering.siting,
            reservation: offering.reservation.as_ref().map(|reservation| reservation.id.clone()),
            commitment: offering
                .commitment
                .as_ref()
                .filter(|_| *is_committed)
                .map(|commitment| commitment.name.clone()),
        });
    PlannedNode {
        pool: shelf.pool.name.clone(),
        pods: Vec::new(),
        requests: Resources::clone(&market.overheads.requests[chosen[0] as usize]),
        price: entries[0].price,
        labels: node_labels,
        requirements: Arc::new(requirements),
        instance_types: instance_types.into(),
        offerings: offerings.collect(),
        charge,
        min_values_relaxed: is_relaxed && !is_reserved,
    }
}
