//! Packing for price, on numbers alone. It is given pods that already have a place, and finds cheaper
//! nodes for the same pods, so it can never do worse than what it was given.

mod by_value;
mod columns;
mod diversity;
mod exact;
mod fill;
mod random;
mod refine;
mod stock;
mod tally;
mod unsteered;
mod values;

use std::rc::Rc;

use self::by_value::Search;
use self::diversity::DIVERSE;
pub(crate) use self::stock::{Budgets, Charge, Offer, Purchase, Range, Ranges, Stock, add_to, covers, raise};
pub(crate) use self::tally::{Mark, Tally};
use crate::price::Price;

/// The most pairs of a set of pods and a subset that an exhaustive search may try: 13 different pods.
const EXACT_PAIRS: usize = 1_600_000;
/// Of the effort, what packing by value gets. It finds most of the saving, on any problem.
const ROUNDS_PERCENT: usize = 67;
/// What is left for refining, whose gains are small and soon dry up.
const REFINE_PERCENT: usize = 100 - ROUNDS_PERCENT;
/// Column generation comes on top. It runs only on few items, where the other two often end early.
const COLUMNS_PERCENT: usize = 100;

pub(crate) struct Problem<'a> {
    /// Largest first.
    pub items: Vec<Item>,
    pub ranges: &'a Ranges,
    /// What the budgets allow before any of these pods has a node.
    pub budgets: Budgets,
    /// How often an item may be weighed for a place on a node. It bounds the time without a clock.
    pub effort: usize,
    /// Whether each pod will be steered to its node.
    pub is_steered: bool,
}

/// Pods that are alike for packing.
pub(crate) struct Item {
    pub size: Vec<i64>,
    pub marks: Tally,
    /// The offers that it may run on, in order of market.
    pub ranges: Rc<[Rc<Range>]>,
    pub count: usize,
}

/// Items, and how many of each.
pub(crate) type Filling = Vec<(usize, usize)>;

/// A new node.
#[derive(Clone)]
pub(crate) struct Bin {
    pub filling: Filling,
    pub range: Rc<Range>,
    pub purchase: Purchase,
}

/// Nodes for the same pods as `given`, at no higher price. If `given` is beyond the budgets, they are
/// nodes within them at any price, or `given` again if none are found.
pub(crate) fn improve(problem: &Problem<'_>, given: Vec<Bin>) -> Vec<Bin> {
    let everything: Filling = problem.items.iter().map(|item| item.count).enumerate().collect();
    let (ceiling, mut search) = (cost(&given).0, Search::new(problem));
    let is_small = exact::pairs(&everything) <= EXACT_PAIRS.min(2 * problem.effort);
    let mut best = given;
    if is_small {
        problem.keep_better(&mut best, exact::solve(problem, &everything, &problem.budgets));
    } else {
        let starts = [Some(search.values.clone()), values::by_resource(problem)].into_iter().flatten();
        let starts = starts.map(|start| values::with_crowding(problem, start)).collect();
        problem.keep_better(
            &mut best,
            search.best_of_rounds(&everything, &problem.budgets, starts, problem.share(ROUNDS_PERCENT)),
        );
        // The linear program knows no budgets, so it would take a reservation to be endless.
        let has_reservations = search
            .aisles
            .iter()
            .any(|aisle| aisle.offers.iter().any(|offer| aisle.range.stock.offers[*offer].is_reserved));
        if problem.items.len() <= columns::MOST_ITEMS && !has_reservations {
            let values = search.values.clone();
            let found = columns::solve(&mut search, problem.share(COLUMNS_PERCENT));
            if !problem.keep_better(&mut best, found) {
                search.values = values;
            }
        }
    }
    if !problem.affords(&best) {
        return best;
    }
    if !is_small {
        best = refine::refine(&mut search, best, problem.share(REFINE_PERCENT));
    }
    if problem.is_steered || best.len() == 1 {
        best
    } else {
        unsteered::sturdiest(&mut search, best, ceiling)
    }
}

/// Price, and then fewer nodes.
fn cost(bins: &[Bin]) -> (Price, usize) {
    (bins.iter().map(|bin| bin.purchase.price).sum(), bins.len())
}

/// The pods of several nodes together.
fn pooled<'a>(bins: impl IntoIterator<Item = &'a Bin>) -> Filling {
    merged(bins.into_iter().flat_map(|bin| &bin.filling).copied().collect())
}

/// Each item once, in order.
fn merged(mut filling: Filling) -> Filling {
    filling.sort_unstable();
    filling.dedup_by(|later, first| {
        let is_same = later.0 == first.0;
        first.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    filling
}

/// Never zero, so that it can divide.
fn nanodollars(price: Price) -> f64 {
    price.nanodollars().max(1) as f64
}

impl Item {
    fn range_in(&self, market: usize) -> Option<&Rc<Range>> {
        self.ranges.binary_search_by_key(&market, |range| range.market).ok().map(|index| &self.ranges[index])
    }
}

impl Problem<'_> {
    fn share(&self, percent: usize) -> usize {
        self.effort / 100 * percent
    }

    /// Returns whether the rival won.
    fn keep_better(&self, best: &mut Vec<Bin>, rival: Option<Vec<Bin>>) -> bool {
        let winner = rival.filter(|rival| cost(rival) <= cost(best) || !self.affords(best));
        winner.map(|winner| *best = winner).is_some()
    }

    fn affords(&self, bins: &[Bin]) -> bool {
        let mut budgets = self.budgets.clone();
        bins.iter().for_each(|bin| budgets.take(&bin.purchase.charge));
        !budgets.is_overdrawn()
    }

    fn load_of(&self, filling: &[(usize, usize)]) -> Vec<i64> {
        let mut load = vec![0; self.items[0].size.len()];
        filling.iter().for_each(|(item, count)| add_to(&mut load, &self.items[*item].size, *count as i64));
        load
    }

    fn may_share(&self, filling: &[(usize, usize)]) -> bool {
        let mut tally = Tally::default();
        filling.iter().all(|(item, count)| {
            let marks = &self.items[*item].marks;
            let has_room = tally.room_for(marks) >= *count;
            tally.add(marks, *count);
            has_room
        })
    }

    /// The offers of a market that all the pods may run on.
    fn range_of(&self, filling: &[(usize, usize)], market: usize) -> Option<Rc<Range>> {
        let mut ranges = filling.iter().map(|(item, _)| self.items[*item].range_in(market));
        let first = ranges.next()??.clone();
        ranges.try_fold(first, |all, range| self.ranges.meet(&all, range?))
    }

    /// That range in each market where there is one.
    fn ranges_of<'s>(&'s self, filling: &'s [(usize, usize)]) -> impl Iterator<Item = Rc<Range>> + 's {
        let markets =
            filling.iter().map(|(item, _)| &*self.items[*item].ranges).min_by_key(|ranges| ranges.len());
        markets.into_iter().flatten().filter_map(|range| self.range_of(filling, range.market))
    }

    /// Whether it is a spot node with too few types to fall back on, and fewer than any of its pods has alone.
    fn is_brittle(&self, Bin { filling, range, purchase }: &Bin) -> bool {
        if !range.stock.offers[purchase.offer].is_spot {
            return false;
        }
        let types = range.spot_types(purchase.offer, &self.load_of(filling));
        types < DIVERSE
            && filling
                .iter()
                .all(|(item, _)| types < range.spot_types(purchase.offer, &self.items[*item].size))
    }

    fn cheapest_bin(&self, filling: &[(usize, usize)], budgets: &Budgets) -> Option<Bin> {
        if !self.may_share(filling) {
            return None;
        }
        let load = self.load_of(filling);
        let purchases =
            self.ranges_of(filling).filter_map(|range| Some((range.buy(&load, budgets, 0)?, range)));
        let (purchase, range) = purchases.min_by_key(|(purchase, _)| purchase.price)?;
        Some(Bin { filling: filling.to_vec(), range, purchase })
    }
}
