//! A node in a spread placement group may fall back only on zones in which it has booked a place.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Site;
use super::fallbacks::drop_thin_capacity_type;
use super::supply::Supply;
use crate::catalogue::Places;
use crate::pack::Budgets;

/// Lets fallbacks be chosen as if there were no groups. [`settle`] then narrows them.
pub(super) fn lift(supply: &Supply<'_>, budgets: &mut Budgets) {
    supply.places.iter().for_each(|budget| budgets.0[*budget] = u32::MAX.into());
}

/// Purchases fill one zone before the next, so a node moves to the zone of its first entry while that has room.
/// One with `minValues` stays where its spares are.
pub(super) fn settle(supply: &Supply<'_>, sites: &[Site<'_>], lists: &mut [Vec<u32>]) {
    if supply.places.is_empty() {
        return;
    }
    let places_of = |site: &Site<'_>, entry: usize| {
        supply.shelves[supply.market(site.range.market).shelf].entries[entry].offering.places.as_deref()
    };
    let booked = |site: &Site<'_>| -> BTreeSet<&Places> {
        let bought = std::iter::once(&site.purchase.offer).chain(&site.purchase.spares);
        bought.filter_map(|entry| places_of(site, *entry)).collect()
    };
    let mut taken: BTreeMap<&Places, u32> = BTreeMap::new();
    sites.iter().flat_map(booked).for_each(|places| *taken.entry(places).or_default() += 1);
    for (site, list) in sites.iter().zip(lists) {
        let Some(best) = places_of(site, list[0] as usize) else { continue };
        let mut own = booked(site);
        if !site.range.has_min_values() && *taken.entry(best).or_default() < best.free {
            own.iter().for_each(|places| *taken.entry(places).or_default() -= 1);
            *taken.entry(best).or_default() += 1;
            own = [best].into();
        }
        list.retain(|entry| places_of(site, *entry as usize).is_some_and(|places| own.contains(places)));
        drop_thin_capacity_type(site, list);
    }
}
