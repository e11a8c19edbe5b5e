//! Why no pool takes a pod: for each pool, the first constraint that leaves no offering.

use std::cmp::Reverse;

use super::census::Duty;
use super::classes::{Class, Dimension};
use super::draft::{Draft, Site};
use super::groups::Kind;
use super::level::Level;
use super::shelf::{Overheads, Shelf};
use super::supply::Wants;
use crate::labels;
use crate::pack::{Budgets, Mark, Tally, add_to, covers};
use crate::reason::{PoolReason, Reason};
use crate::requirements::{Requirement, Requirements};
use crate::resources::{CPU, MEMORY};
use crate::snapshot::MinValuesPolicy;

impl Draft<'_, '_> {
    /// For the pods that are left in a class, with every preference given up.
    pub fn explain(&self, index: usize) -> Reason {
        let (class, level) = (&self.scene.classes[index], self.scene.last_level(index));
        let shelves = &self.scene.supply.shelves;
        if shelves.is_empty() {
            return Reason::NoPools;
        }
        let reasons = shelves.iter().enumerate().map(|(place, shelf)| {
            let terms = class
                .shape
                .terms
                .iter()
                .flat_map(|term| class.traits.volumes.terms.iter().map(move |volumes| (term, volumes)));
            let reasons = terms.zip(&level.reaches).map(|((term, volumes), reach)| {
                let alone = self.assess(shelf, class, level, [term, volumes], &reach.wants);
                alone.err().unwrap_or_else(|| self.blame_topology(place, class, level))
            });
            (
                shelf.pool.name.clone(),
                reasons.min_by_key(|reason| Reverse(reason.progress())).unwrap_or(PoolReason::NoOfferings),
            )
        });
        Reason::Pools(reasons.collect())
    }

    /// Whether the pool could launch a node for one pod, if no other pending pod mattered.
    fn assess(
        &self,
        shelf: &Shelf<'_>,
        class: &Class<'_>,
        level: &Level,
        [term, volumes]: [&Requirements; 2],
        wants: &Wants,
    ) -> Result<(), PoolReason> {
        let scene = self.scene;
        shelf.fault.clone().or(shelf.pool.replicas.map(|_| PoolReason::Static)).map_or(Ok(()), Err)?;
        if let Some(taint) = class.shape.repelled_by(&shelf.pool.taints) {
            return Err(PoolReason::Taint(taint.clone()));
        }
        let select = |term: &Requirements| Ok((shelf.custom_labels_for(term)?, shelf.matching(term)?));
        select(term)?;
        let mut term = term.intersection(volumes);
        let mut selected = select(&term).map_err(blame_volumes)?;
        for duty in level.duties.iter().filter(|duty| duty.is_member) {
            let key = scene.groups.rules[duty.group].key;
            for (value, pod) in &scene.atlas.bans[duty.group] {
                term.require(key, Requirement::none_of([*value]));
                let banned = |_| PoolReason::AntiAffinity {
                    pod: (*pod).clone(),
                    key: key.to_owned(),
                    value: (*value).to_owned(),
                };
                selected = select(&term).map_err(banned)?;
            }
        }
        let (custom_labels, mut entries) = selected;
        let overheads = shelf.overheads(&custom_labels);
        for daemon in &wants.hostile {
            entries.difference_with(&overheads.runs_on[*daemon]);
            if entries.is_clear() {
                let daemon = &scene.daemons[*daemon];
                let daemon_set = format!("{}/{}", daemon.namespace, daemon.name);
                return Err(match class.shape.port_clash(&daemon.shape) {
                    Some(port) => PoolReason::HostPort { port: port.clone(), daemon_set },
                    None => PoolReason::DaemonAntiAffinity { daemon_set },
                });
            }
        }
        wants.companions.iter().for_each(|daemons| entries.intersect_with(&overheads.running_any(daemons)));
        if entries.is_clear() {
            return Err(PoolReason::Affinity { key: labels::HOSTNAME.to_owned() });
        }
        let holders =
            large_enough(shelf, &overheads, entries.ones().collect(), scene.dimensions, &class.size)?;
        purchasable(shelf, &overheads, holders, &self.budgets, scene.snapshot.options.min_values)
    }

    /// The pool could launch a node for the pod, but not in a domain that it may go to.
    fn blame_topology(&self, shelf: usize, class: &Class<'_>, level: &Level) -> PoolReason {
        if level.ties.iter().any(|tie| tie.is_owner && !self.census.allows_together(tie, 0)) {
            if self.yields_to_a_spread(class, level) {
                return PoolReason::Postponed;
            }
            return PoolReason::Affinity { key: labels::HOSTNAME.to_owned() };
        }
        let supply = &self.scene.supply;
        let on_offer = level.choices.iter().filter(|choice| {
            let mut homes = supply
                .homes(&choice.lot.reach)
                .iter()
                .filter(|home| supply.market(home.market).shelf == shelf);
            homes.any(|home| home.buy(&choice.lot.size, &self.budgets, 0).is_some())
        });
        let reasons = on_offer.map(|choice| {
            let mut duties = level.duties.iter().zip(&choice.domains);
            // A pod that another's affinity selects only waits for that one to be bound.
            let only_waits = |duty: &Duty| duty.kind == Kind::Together && !duty.is_owner;
            let broken =
                duties.find(|(duty, domain)| !only_waits(duty) && !self.census.allows(duty, **domain));
            broken.map_or(PoolReason::Postponed, |(duty, domain)| self.blame(duty, *domain))
        });
        let distance = |reason: &PoolReason| match reason {
            PoolReason::Spread { count, .. } => (Reverse(reason.progress()), *count),
            _ => (Reverse(reason.progress()), 0),
        };
        // Within any one domain, the offerings are too few for `minValues`.
        let too_few = || {
            supply.shelves[shelf]
                .min_values()
                .next()
                .map(|(key, needed)| PoolReason::MinValuesInDomain { key: key.to_owned(), needed })
        };
        reasons.min_by_key(distance).or_else(too_few).unwrap_or(PoolReason::Postponed)
    }

    /// Whether a node with the pods that it seeks would take the pod, were it not for the spread by hostname
    /// of a pod that this plan puts there. That ends once the other is bound.
    fn yields_to_a_spread(&self, class: &Class<'_>, level: &Level) -> bool {
        let (rules, supply) = (&self.scene.groups.rules, &self.scene.supply);
        let is_anothers_spread = |mark: &Mark| {
            mark.cap == Mark::NO_CAP
                && rules.get(mark.counter).is_some_and(|rule| matches!(rule.kind, Kind::Spread { .. }))
        };
        let mut lasting = Tally::default();
        level
            .marks
            .marks()
            .iter()
            .filter(|mark| !is_anothers_spread(mark))
            .for_each(|mark| lasting.note(*mark));
        let is_sole_bar = |node: &Tally| {
            self.keeps_ties(level, node) && node.room_for(&level.marks) == 0 && node.room_for(&lasting) > 0
        };
        let holds_it = |site: &Site<'_>| {
            let mut load = site.load.clone();
            add_to(&mut load, &class.size, 1);
            let ranges = level.reaches.iter().filter_map(|reach| supply.range_in(reach, site.range.market));
            let mut shared = ranges.filter_map(|range| supply.ranges.meet(&range, &site.range));
            shared.any(|range| range.holders(&load, &supply.budgets, 0).next().is_some())
        };
        level
            .hosts
            .ones()
            .any(|host| is_sole_bar(&self.tallies[host]) && covers(&self.free[host], &class.size))
            || self.sites.iter().any(|site| is_sole_bar(&site.tally) && holds_it(site))
    }

    fn blame(&self, duty: &Duty, domain: Option<usize>) -> PoolReason {
        let key = self.scene.groups.rules[duty.group].key.to_owned();
        let Some(domain) = domain else {
            return PoolReason::Label { key, requirement: Requirement::present(), offered: Vec::new() };
        };
        let value = self.scene.atlas.name_of(domain);
        match duty.kind {
            Kind::Apart => PoolReason::Apart { key, value },
            Kind::Together => PoolReason::Affinity { key },
            Kind::Spread { max_skew, .. } => {
                let (count, least) = self.census.skew(duty, domain).unwrap_or_default();
                PoolReason::Spread { key, value, count, least, max_skew, is_own: duty.is_owner }
            }
        }
    }
}

fn blame_volumes(reason: PoolReason) -> PoolReason {
    match reason {
        PoolReason::Label { key, requirement, offered } => {
            PoolReason::VolumeLabel { key, requirement, offered }
        }
        other => other,
    }
}

pub(super) fn large_enough(
    shelf: &Shelf<'_>,
    overheads: &Overheads,
    mut entries: Vec<usize>,
    dimensions: &[Dimension],
    size: &[i64],
) -> Result<Vec<usize>, PoolReason> {
    let allocatable = |entry: usize| &shelf.entries[entry].instance_type.allocatable;
    if !entries.iter().any(|entry| overheads.roomy.contains(*entry))
        && let Some(&largest) =
            entries.iter().max_by_key(|entry| [CPU, MEMORY].map(|name| allocatable(**entry).get(name)))
    {
        for (name, needed) in overheads.requests[largest].iter() {
            let allocatable = allocatable(largest).get(name);
            if needed > allocatable {
                return Err(PoolReason::DaemonsTooLarge { resource: name.to_owned(), needed, allocatable });
            }
        }
    }
    entries.retain(|entry| overheads.roomy.contains(*entry));

    let room = |entry: usize, dimension: usize| overheads.stock.offers[entry].room[dimension];
    let most =
        |entries: &[usize], dimension| entries.iter().map(|entry| room(*entry, dimension)).max().unwrap_or(0);
    // A resource that no type has enough of is the cause on its own, so it is looked at first.
    let mut order: Vec<_> = (0..size.len()).collect();
    order.sort_by_cached_key(|dimension| most(&entries, *dimension) >= size[*dimension]);
    let mut given = Vec::new();
    for dimension in order {
        let (resource, needed) = (dimensions[dimension].name(), size[dimension]);
        let most = most(&entries, dimension);
        if most < needed {
            return Err(PoolReason::TooLarge { resource, needed, most: most.max(0), given });
        }
        let before = entries.len();
        entries.retain(|entry| room(*entry, dimension) >= needed);
        if entries.len() < before {
            given.push(resource);
        }
    }
    Ok(entries)
}

/// Applies EC2's capacity, reservations, `minValues` and the limits to the entries that hold the pod.
pub(super) fn purchasable(
    shelf: &Shelf<'_>,
    overheads: &Overheads,
    mut entries: Vec<usize>,
    budgets: &Budgets,
    policy: MinValuesPolicy,
) -> Result<(), PoolReason> {
    let stock = &overheads.stock;
    let offerings = entries.iter().filter(|entry| !shelf.entries[**entry].is_committed).count();
    entries.retain(|entry| shelf.available.contains(*entry));
    if entries.is_empty() {
        return Err(PoolReason::NoCapacity { offerings });
    }
    let reservations = entries.len();
    let mut offerings = entries.iter().map(|entry| shelf.entries[*entry].offering);
    let places = offerings.find(|it| it.reservation.is_none()).and_then(|it| it.places.as_ref());
    entries.retain(|entry| {
        let mut shared =
            stock.offers[*entry].charge.iter().filter(|(budget, _)| !shelf.limits.contains(budget));
        shared.all(|charge| budgets.allow(&[*charge]))
    });
    if entries.is_empty() {
        let full = places.map(|places| PoolReason::GroupFull { group: places.group.to_string() });
        return Err(full.unwrap_or(PoolReason::Reserved { reservations }));
    }
    let diversity = |entries: &[usize]| {
        let is_exempt =
            |entry: &usize| policy == MinValuesPolicy::BestEffort || stock.offers[*entry].is_reserved;
        if entries.iter().any(is_exempt) {
            return Ok(());
        }
        let [spot, on_demand] = [true, false].map(|is_spot| {
            let (own, others): (Vec<usize>, Vec<usize>) =
                entries.iter().partition(|entry| stock.offers[**entry].is_spot == is_spot);
            let others = if own.is_empty() { Vec::new() } else { others };
            stock.diverse_enough(own.into_iter().chain(others))
        });
        match (spot, on_demand) {
            (Err(spot), Err(on_demand)) => Err(spot.max(on_demand)),
            _ => Ok(()),
        }
    };
    if let Err(found) = diversity(&entries)
        && let Some(((key, needed), found)) =
            shelf.min_values().zip(found).find(|((_, needed), found)| found < needed)
    {
        return Err(PoolReason::MinValues { key: key.to_owned(), needed, found });
    }
    for (budget, (name, limit)) in shelf.limits.iter().zip(shelf.pool.limits.iter()) {
        let (charge, left) = (|entry: &usize| shelf.entries[*entry].charge(name), budgets.0[*budget]);
        let (within, beyond): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| charge(entry) <= left);
        if diversity(&within).is_err() {
            return Err(PoolReason::Limit {
                resource: name.to_owned(),
                limit,
                used: (limit - left).max(shelf.pool.usage.get(name)),
                needed: beyond.iter().map(charge).min().unwrap_or(0),
            });
        }
        entries = within;
    }
    Ok(())
}
