//! All that the pools can launch, and which part of it some pods can reach.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::classes::Dimension;
use super::ledger::Ledger;
use super::shelf::{Overheads, Shelf, unmet_custom_key, values_of};
use crate::daemon::DaemonSet;
use crate::labels::{self, Labels};
use crate::pack::{Budgets, Range, Ranges};
use crate::requirements::{Requirement, Requirements};
use crate::snapshot::Snapshot;

pub(super) struct Supply<'a> {
    /// Heaviest first.
    pub shelves: Vec<Shelf<'a>>,
    /// For each shelf. Pools of one weight are one tier, and compete on price.
    pub tiers: Vec<usize>,
    /// Before anything is planned.
    pub budgets: Budgets,
    /// The budgets of placement groups.
    pub places: Vec<usize>,
    pub ranges: Ranges,
    markets: RefCell<Vec<Rc<Market>>>,
    market_ids: RefCell<BTreeMap<(usize, Labels, bool), usize>>,
    reaches: RefCell<HashMap<Wants, Rc<Reach>>>,
    pieces: RefCell<HashMap<(usize, Cut), Pieces>>,
}

type Pieces = Rc<[Rc<Reach>]>;

/// A pool with its custom labels settled.
pub(super) struct Market {
    pub shelf: usize,
    pub labels: Labels,
    pub overheads: Rc<Overheads>,
    pub waives_min_values: bool,
}

/// What a pod asks of a new node, room and other pending pods aside.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Wants {
    pub requirements: Requirements,
    /// For each shelf, whether the pod may use it.
    pub shelves: Vec<bool>,
    /// DaemonSets that must not run on the node.
    pub hostile: Vec<usize>,
    /// Lists of DaemonSets, of each of which one must.
    pub companions: Vec<Vec<usize>>,
    pub waives_min_values: bool,
}

/// The offers that meet some wants.
pub(super) struct Reach {
    pub id: usize,
    pub wants: Wants,
    ranges: RefCell<Vec<OnceCell<Option<Rc<Range>>>>>,
    homes: OnceCell<Vec<Rc<Range>>>,
}

/// A way to divide a reach by one label: into each of its values, or by whether it meets a requirement.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Cut {
    pub key: String,
    pub by: Option<Requirement>,
}

impl<'a> Supply<'a> {
    pub fn new(snapshot: &'a Snapshot, daemons: &'a [DaemonSet], dimensions: &'a [Dimension]) -> Self {
        let mut pools: Vec<_> = snapshot.pools.iter().collect();
        pools.sort_by_key(|pool| (Reverse(pool.weight), &pool.name));
        let equals = pools.chunk_by(|a, b| a.weight == b.weight).enumerate();
        let tiers = equals.flat_map(|(tier, pools)| std::iter::repeat_n(tier, pools.len())).collect();
        let mut ledger = Ledger::new(&snapshot.commitments);
        let shelves =
            pools.into_iter().map(|pool| Shelf::new(pool, daemons, dimensions, &mut ledger)).collect();
        let (ranges, markets, market_ids, reaches, pieces) = Default::default();
        let (places, budgets) = (ledger.places(), ledger.budgets);
        Self { shelves, tiers, budgets, places, ranges, markets, market_ids, reaches, pieces }
    }

    pub fn market(&self, id: usize) -> Rc<Market> {
        self.markets.borrow()[id].clone()
    }

    pub fn tier_of(&self, range: &Range) -> usize {
        self.tiers[self.markets.borrow()[range.market].shelf]
    }

    pub fn tier_count(&self) -> usize {
        self.tiers.last().map_or(0, |last| last + 1)
    }

    pub fn reach(&self, wants: Wants) -> Rc<Reach> {
        let mut reaches = self.reaches.borrow_mut();
        let id = reaches.len();
        let new = |wants: &Wants| {
            Rc::new(Reach { id, wants: wants.clone(), ranges: RefCell::default(), homes: OnceCell::new() })
        };
        reaches.entry(wants).or_insert_with_key(new).clone()
    }

    pub fn narrowed(&self, reach: &Reach, requirements: &Requirements) -> Rc<Reach> {
        self.reach(Wants {
            requirements: reach.wants.requirements.intersection(requirements),
            ..reach.wants.clone()
        })
    }

    /// Where a node would be opened: in each pool, with the custom labels that these wants choose.
    pub fn homes<'r>(&self, reach: &'r Reach) -> &'r [Rc<Range>] {
        reach.homes.get_or_init(|| {
            let Wants { requirements, shelves, waives_min_values, .. } = &reach.wants;
            let usable = self.shelves.iter().enumerate().filter(|(index, shelf)| {
                shelves[*index]
                    && shelf.fault.is_none()
                    && (!waives_min_values || shelf.min_values().next().is_some())
            });
            let homes = usable.filter_map(|(index, shelf)| {
                let labels = shelf.custom_labels_for(requirements).ok()?;
                self.range_in(reach, self.open_market(index, labels, *waives_min_values))
            });
            homes.collect()
        })
    }

    pub fn range_in(&self, reach: &Reach, market: usize) -> Option<Rc<Range>> {
        let mut ranges = reach.ranges.borrow_mut();
        if ranges.len() <= market {
            ranges.resize_with(market + 1, OnceCell::new);
        }
        ranges[market].get_or_init(|| self.select(&reach.wants, market)).clone()
    }

    /// In every market that has been opened so far.
    pub fn ranges_of(&self, reach: &Reach) -> Vec<Rc<Range>> {
        let markets = 0..self.markets.borrow().len();
        markets.filter_map(|market| self.range_in(reach, market)).collect()
    }

    /// The parts of a reach in which every cut is decided.
    pub fn cells(&self, reach: Rc<Reach>, cuts: &[Cut]) -> Vec<Rc<Reach>> {
        cuts.iter().fold(vec![reach], |cells, cut| {
            cells.iter().flat_map(|cell| self.cut(cell, cut).to_vec()).collect()
        })
    }

    fn cut(&self, reach: &Reach, cut: &Cut) -> Pieces {
        let memo = (reach.id, cut.clone());
        if let Some(known) = self.pieces.borrow().get(&memo) {
            return known.clone();
        }
        let values = self.values(reach, &cut.key);
        let mut pins: Vec<_> = match &cut.by {
            None => values.iter().map(|value| Requirement::one_of([value])).collect(),
            Some(by) => {
                vec![by.clone(), Requirement::one_of(values.iter().filter(|value| !by.allows(Some(value))))]
            }
        };
        if !cut.by.as_ref().is_some_and(|by| by.allows(None)) {
            pins.push(Requirement::absent());
        }
        let pieces = pins.into_iter().map(|pin| {
            let mut pinned = Requirements::default();
            pinned.require(&cut.key, pin);
            self.narrowed(reach, &pinned)
        });
        let pieces: Pieces = pieces.filter(|piece| !self.homes(piece).is_empty()).collect();
        self.pieces.borrow_mut().insert(memo, pieces.clone());
        pieces
    }

    /// The values that a label could have on a new node.
    fn values(&self, reach: &Reach, key: &str) -> BTreeSet<String> {
        let mut values = BTreeSet::new();
        for home in self.homes(reach) {
            let market = self.market(home.market);
            let shelf = &self.shelves[market.shelf];
            if labels::is_decided_by_offering(key) {
                values.extend(values_of(key, home.offers.ones().map(|entry| shelf.entries[entry])));
            } else if let Some(allowed) = shelf.requirements.get(key) {
                let wanted = reach.wants.requirements.get(key).unwrap_or(allowed);
                values.extend(allowed.intersection(wanted).listed().into_iter().flatten().map(str::to_owned));
                values.extend(market.labels.get(key).cloned());
            } else {
                values.extend(labels::once_joined(key).map(str::to_owned));
            }
        }
        values
    }

    fn open_market(&self, shelf: usize, labels: Labels, waives_min_values: bool) -> usize {
        *self.market_ids.borrow_mut().entry((shelf, labels, waives_min_values)).or_insert_with_key(
            |(_, labels, _)| {
                let overheads = self.shelves[shelf].overheads(labels);
                let mut markets = self.markets.borrow_mut();
                markets.push(Rc::new(Market { shelf, labels: labels.clone(), overheads, waives_min_values }));
                markets.len() - 1
            },
        )
    }

    fn select(&self, wants: &Wants, id: usize) -> Option<Rc<Range>> {
        let market = self.market(id);
        if !wants.shelves[market.shelf]
            || (market.waives_min_values && !wants.waives_min_values)
            || unmet_custom_key(&wants.requirements, &market.labels).is_some()
        {
            return None;
        }
        let (shelf, overheads) = (&self.shelves[market.shelf], &market.overheads);
        let mut entries = shelf.matching(&wants.requirements).ok()?;
        entries.intersect_with(&shelf.available);
        entries.intersect_with(&overheads.roomy);
        wants.hostile.iter().for_each(|daemon| entries.difference_with(&overheads.runs_on[*daemon]));
        wants.companions.iter().for_each(|daemons| entries.intersect_with(&overheads.running_any(daemons)));
        self.ranges.of(id, &overheads.stock, market.waives_min_values, entries)
    }
}

impl Reach {
    /// The one value that a label has throughout, if it has been pinned to one.
    pub fn value_of(&self, key: &str) -> Option<&str> {
        let mut listed = self.wants.requirements.get(key)?.listed()?;
        listed.next().filter(|_| listed.next().is_none())
    }

    pub fn implies(&self, key: &str, requirement: &Requirement) -> bool {
        self.wants.requirements.get(key).is_some_and(|own| own.implies(requirement))
    }
}
