//! A pool's offerings in order of price, and sets of them as bitsets.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::classes::Dimension;
use super::ledger::Ledger;
use crate::catalogue::{CapacityType, InstanceType, Offering};
use crate::daemon::DaemonSet;
use crate::labels::{self, Labels};
use crate::pack::{Charge, Offer, Stock};
use crate::price::Price;
use crate::reason::PoolReason;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{CPU, MEMORY, NODES, PODS, Resources};
use crate::snapshot::Pool;
use crate::storage::EBS_DRIVER;

pub(super) struct Shelf<'a> {
    pub pool: &'a Pool,
    pub requirements: Requirements,
    /// The offerings that the pool's requirements allow. Bitsets and stocks share this order.
    pub entries: Vec<Entry<'a>>,
    /// Why the pool is of no use to any pod.
    pub fault: Option<PoolReason>,
    pub available: FixedBitSet,
    /// For each kind, the last of its entries.
    pub last_entries: Vec<usize>,
    /// The budget of each of the pool's limits.
    pub limits: Vec<usize>,
    /// For each entry.
    charges: Vec<Charge>,
    daemons: &'a [DaemonSet],
    dimensions: &'a [Dimension],
    matches: RefCell<BTreeMap<(String, Requirement), FixedBitSet>>,
    /// By the terms of each DaemonSet that a node's custom labels meet.
    overheads: RefCell<BTreeMap<Vec<DaemonTerm>, Rc<Overheads>>>,
}

/// The position of a DaemonSet, and of one of its terms.
type DaemonTerm = (usize, usize);

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub instance_type: &'a InstanceType,
    /// The type's position in its pool.
    pub kind: usize,
    pub is_exotic: bool,
    pub offering: &'a Offering,
    pub price: Price,
    /// An offering under a commitment is two entries: this one, and one at its list price.
    pub is_committed: bool,
}

/// A shelf once DaemonSets have taken their share.
pub(super) struct Overheads {
    /// For each DaemonSet, the entries that it runs on.
    pub runs_on: Vec<FixedBitSet>,
    /// For each entry, what its DaemonSets ask for together.
    pub requests: Vec<Rc<Resources>>,
    /// The entries that hold their DaemonSets.
    pub roomy: FixedBitSet,
    pub stock: Rc<Stock>,
}

impl<'a> Entry<'a> {
    pub fn label(self, key: &str) -> Option<&'a str> {
        self.instance_type.label_on(self.offering, key)
    }

    /// What it takes from a limit on `resource`.
    pub fn charge(self, resource: &str) -> i64 {
        match resource {
            NODES => 1,
            MEMORY => self.instance_type.nominal_memory(),
            _ => self.instance_type.capacity.get(resource),
        }
    }
}

impl Overheads {
    /// The entries on which at least one of these DaemonSets runs.
    pub fn running_any(&self, daemons: &[usize]) -> FixedBitSet {
        let mut entries = FixedBitSet::with_capacity(self.requests.len());
        daemons.iter().for_each(|daemon| entries.union_with(&self.runs_on[*daemon]));
        entries
    }
}

impl<'a> Shelf<'a> {
    pub fn new(
        pool: &'a Pool,
        daemons: &'a [DaemonSet],
        dimensions: &'a [Dimension],
        ledger: &mut Ledger<'a>,
    ) -> Self {
        let requirements = pool.all_requirements();
        let (mut entries, fault) = match allowed_entries(pool, &requirements) {
            Ok(entries) => (entries, None),
            Err(fault) => (Vec::new(), Some(fault)),
        };
        entries.sort_by_cached_key(
            |&Entry { instance_type, is_exotic, offering, price, is_committed, .. }| {
                let size = Reverse([CPU, MEMORY].map(|name| instance_type.allocatable.get(name)));
                let place =
                    (&offering.zone, offering.reservation.as_ref().map(|reservation| &reservation.id));
                (
                    price,
                    offering.siting.is_dedicated,
                    is_exotic,
                    offering.capacity_type,
                    size,
                    &instance_type.name,
                    place,
                    is_committed,
                )
            },
        );
        let available = subset(&entries, |entry| entry.offering.available);
        let mut last_entries = vec![0; pool.instance_types.len()];
        entries.iter().enumerate().for_each(|(index, entry)| last_entries[entry.kind] = index);
        let limits = ledger.open_limits(pool);
        let charges = entries.iter().map(|entry| ledger.charge(*entry, pool, &limits)).collect();
        let (matches, overheads) = Default::default();
        Self {
            pool,
            requirements,
            entries,
            fault,
            available,
            last_entries,
            limits,
            charges,
            daemons,
            dimensions,
            matches,
            overheads,
        }
    }

    /// The keys that have `minValues`, in the order of [`Stock::min_values`].
    pub fn min_values(&self) -> impl Iterator<Item = (&str, usize)> {
        self.requirements.iter().filter_map(|(key, requirement)| Some((key, requirement.min_values()?)))
    }

    /// The entries that meet a term's well-known keys.
    pub fn matching(&self, term: &Requirements) -> Result<FixedBitSet, PoolReason> {
        let mut left = FixedBitSet::with_capacity(self.entries.len());
        left.insert_range(..);
        let mut matches = self.matches.borrow_mut();
        for (key, requirement) in term.iter().filter(|(key, _)| labels::is_decided_by_offering(key)) {
            let allowed = (matches.entry((key.to_owned(), requirement.clone())))
                .or_insert_with(|| subset(&self.entries, meets(key, requirement)));
            if left.is_disjoint(allowed) {
                let offered = values_of(key, left.ones().map(|entry| self.entries[entry]));
                return Err(PoolReason::Label {
                    key: key.to_owned(),
                    requirement: requirement.clone(),
                    offered,
                });
            }
            left.intersect_with(allowed);
        }
        Ok(left)
    }

    /// Values for the pool's custom keys that meet a term too. A key that the pool does not mention
    /// is absent from its nodes.
    pub fn custom_labels_for(&self, term: &Requirements) -> Result<Labels, PoolReason> {
        let mut chosen = Labels::new();
        for (key, pool_allows) in custom(&self.requirements) {
            let requirement = term.get(key).unwrap_or(pool_allows);
            let value =
                pool_allows.intersection(requirement).choose().ok_or_else(|| PoolReason::CustomLabel {
                    key: key.to_owned(),
                    requirement: requirement.clone(),
                    pool_allows: Box::new(pool_allows.clone()),
                })?;
            chosen.extend(value.map(|value| (key.to_owned(), value)));
        }
        match unmet_custom_key(term, &chosen) {
            None => Ok(chosen),
            Some((key, requirement)) => {
                let offered = labels::once_joined(key).map(str::to_owned).into_iter().collect();
                Err(PoolReason::Label { key: key.to_owned(), requirement: requirement.clone(), offered })
            }
        }
    }

    pub fn overheads(&self, custom_labels: &Labels) -> Rc<Overheads> {
        let tolerant = self.daemons.iter().enumerate();
        let tolerant = tolerant.filter(|(_, daemon)| daemon.shape.repelled_by(&self.pool.taints).is_none());
        let terms = tolerant.flat_map(|(index, daemon)| {
            let terms = daemon.shape.terms.iter().enumerate();
            terms
                .filter(|(_, term)| unmet_custom_key(term, custom_labels).is_none())
                .map(move |(term, _)| (index, term))
        });
        let mut overheads = self.overheads.borrow_mut();
        overheads.entry(terms.collect()).or_insert_with_key(|terms| Rc::new(self.with_daemons(terms))).clone()
    }

    fn with_daemons(&self, terms: &[DaemonTerm]) -> Overheads {
        let mut runs_on = vec![FixedBitSet::with_capacity(self.entries.len()); self.daemons.len()];
        for (daemon, term) in terms {
            if let Ok(entries) = self.matching(&self.daemons[*daemon].shape.terms[*term]) {
                runs_on[*daemon].union_with(&entries);
            }
        }
        let (mut sums, mut present) = (BTreeMap::<Vec<usize>, Rc<Resources>>::new(), Vec::new());
        let sum_on = |entry| {
            present.clear();
            present.extend((0..runs_on.len()).filter(|daemon| runs_on[*daemon].contains(entry)));
            sums.get(&present).cloned().unwrap_or_else(|| {
                let mut sum = Resources::default();
                present.iter().for_each(|daemon| sum.add(&self.daemons[*daemon].shape.requests));
                sums.entry(present.clone()).or_insert(Rc::new(sum)).clone()
            })
        };
        let requests: Vec<_> = (0..self.entries.len()).map(sum_on).collect();
        let mut roomy = FixedBitSet::with_capacity(self.entries.len());
        for (index, (entry, daemons)) in self.entries.iter().zip(&requests).enumerate() {
            roomy.set(index, daemons.fits_in(&entry.instance_type.allocatable));
        }
        Overheads { stock: Rc::new(self.stock(&requests)), runs_on, requests, roomy }
    }

    fn stock(&self, daemon_requests: &[Rc<Resources>]) -> Stock {
        let (keys, min_values): (Vec<_>, Vec<_>) = self.min_values().unzip();
        let mut numbers = BTreeMap::new();
        let most_pods = self.pool.max_pods.map_or(i64::MAX, i64::from);
        let offers =
            self.entries.iter().zip(daemon_requests).zip(&self.charges).map(|((entry, daemons), charge)| {
                let room = |dimension: &Dimension| match dimension {
                    Dimension::Resource(name) => {
                        let allocatable = entry.instance_type.allocatable.get(name);
                        let allocatable = if name == PODS { allocatable.min(most_pods) } else { allocatable };
                        allocatable.saturating_sub(daemons.get(name))
                    }
                    Dimension::Attachments(driver) if &**driver == EBS_DRIVER => {
                        entry.instance_type.ebs_slots.into()
                    }
                    Dimension::Attachments(_) => Dimension::UNLIMITED,
                };
                let mut number = |value| {
                    let next = numbers.len();
                    *numbers.entry(value).or_insert(next)
                };
                Offer {
                    price: entry.price,
                    room: self.dimensions.iter().map(room).collect(),
                    charge: charge.clone(),
                    kind: entry.kind,
                    is_reserved: entry.offering.reservation.is_some(),
                    is_spot: entry.offering.capacity_type == CapacityType::Spot,
                    is_exotic: entry.is_exotic,
                    values: keys.iter().map(|key| entry.label(key).map(&mut number)).collect(),
                }
            });
        let capacity_type_key = keys.iter().position(|key| *key == labels::CAPACITY_TYPE);
        Stock { offers: offers.collect(), min_values, capacity_type_key }
    }
}

/// The first requirement on a custom key that a new node with these labels fails.
pub(super) fn unmet_custom_key<'t>(
    term: &'t Requirements,
    node: &Labels,
) -> Option<(&'t str, &'t Requirement)> {
    custom(term).find(|(key, requirement)| {
        !requirement.allows(node.get(*key).map(String::as_str).or_else(|| labels::once_joined(key)))
    })
}

fn custom(requirements: &Requirements) -> impl Iterator<Item = (&str, &Requirement)> {
    requirements.iter().filter(|(key, _)| !labels::is_decided_by_offering(key))
}

fn allowed_entries<'a>(pool: &'a Pool, requirements: &Requirements) -> Result<Vec<Entry<'a>>, PoolReason> {
    if let Some(cause) = &pool.not_ready {
        return Err(PoolReason::NotReady(cause.clone()));
    }
    let mut entries = Vec::new();
    for (kind, instance_type) in pool.instance_types.iter().enumerate() {
        let is_exotic = instance_type.is_exotic();
        for offering in &instance_type.offerings {
            let entry = Entry {
                instance_type,
                kind,
                is_exotic,
                offering,
                price: offering.price,
                is_committed: false,
            };
            if let Some(commitment) = &offering.commitment {
                entries.extend([
                    Entry { is_committed: true, ..entry },
                    Entry { price: commitment.list_price, ..entry },
                ]);
            } else {
                entries.push(entry);
            }
        }
    }
    if entries.is_empty() {
        return Err(PoolReason::NoOfferings);
    }
    for (key, requirement) in requirements.iter() {
        let mut allows = meets(key, requirement);
        let is_well_known = labels::is_decided_by_offering(key);
        let is_met =
            if is_well_known { entries.iter().any(&mut allows) } else { requirement.choose().is_some() };
        if !is_met {
            let offered = values_of(key, entries.into_iter());
            return Err(PoolReason::PoolRequirement {
                key: key.to_owned(),
                requirement: requirement.clone(),
                offered,
            });
        }
        if is_well_known {
            entries.retain(allows);
        }
    }
    Ok(entries)
}

/// Whether an entry meets the requirement. Neighbours are mostly of one type, whose own labels are read once.
fn meets(key: &str, requirement: &Requirement) -> impl FnMut(&Entry<'_>) -> bool {
    let (is_of_type, mut latest) = (!Offering::LABELS.contains(&key), None);
    move |entry| match latest {
        Some((kind, is_met)) if is_of_type && kind == entry.kind => is_met,
        _ => latest.insert((entry.kind, requirement.allows(entry.label(key)))).1,
    }
}

fn subset(entries: &[Entry<'_>], mut is_member: impl FnMut(&Entry<'_>) -> bool) -> FixedBitSet {
    let mut members = FixedBitSet::with_capacity(entries.len());
    members.extend((0..entries.len()).filter(|entry| is_member(&entries[*entry])));
    members
}

/// The values that a label has, with numbers in their natural order.
pub(super) fn values_of<'a>(key: &str, entries: impl Iterator<Item = Entry<'a>>) -> Vec<String> {
    let values: BTreeSet<_> = entries.filter_map(|entry| entry.label(key)).collect();
    let mut values: Vec<_> = values.into_iter().map(str::to_owned).collect();
    values.sort_by_key(|value| value.parse::<u64>().ok());
    values
}
