//! Numbers the things that run out: pools' limits, reservations, placement groups and commitments.

use std::collections::BTreeMap;

use super::shelf::Entry;
use crate::catalogue::Places;
use crate::pack::{Budgets, Charge};
use crate::resources::{NODES, Resources};
use crate::snapshot::Pool;

pub(super) struct Ledger<'a> {
    pub budgets: Budgets,
    commitments: &'a BTreeMap<String, Resources>,
    shared: BTreeMap<Shared<'a>, usize>,
}

/// A budget that several pools may draw on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Shared<'a> {
    Reservation(&'a str),
    Places(&'a Places),
    /// Its name, and a resource.
    Commitment(&'a str, &'a str),
}

impl<'a> Ledger<'a> {
    pub fn new(commitments: &'a BTreeMap<String, Resources>) -> Self {
        Self { budgets: Budgets::default(), commitments, shared: BTreeMap::new() }
    }

    /// A budget for each limit, in order of name.
    pub fn open_limits(&mut self, pool: &Pool) -> Vec<usize> {
        let first = self.budgets.0.len();
        self.budgets.0.extend(
            pool.limits.iter().map(|(name, limit)| limit.saturating_sub(pool.usage.get(name)).max(0)),
        );
        (first..self.budgets.0.len()).collect()
    }

    pub fn charge(&mut self, entry: Entry<'a>, pool: &Pool, limits: &[usize]) -> Charge {
        let mut charge: Charge = limits
            .iter()
            .zip(pool.limits.iter())
            .map(|(budget, (name, _))| (*budget, entry.charge(name)))
            .collect();
        if let Some(reservation) = &entry.offering.reservation {
            charge.push((self.share(Shared::Reservation(&reservation.id), reservation.free.into()), 1));
        }
        if let Some(places) = &entry.offering.places {
            charge.push((self.share(Shared::Places(places), places.free.into()), 1));
        }
        if let Some(commitment) = entry.offering.commitment.as_ref().filter(|_| entry.is_committed) {
            let left = self.commitments.get(&*commitment.name);
            for (name, amount) in left.map_or_else(|| vec![(NODES, 0)], |left| left.iter().collect()) {
                let taken = if name == NODES { 1 } else { entry.instance_type.capacity.get(name) };
                charge.push((self.share(Shared::Commitment(&commitment.name, name), amount), taken));
            }
        }
        charge.retain(|(_, amount)| *amount > 0);
        charge
    }

    /// The budgets of placement groups.
    pub fn places(&self) -> Vec<usize> {
        let places = self.shared.iter().filter(|(key, _)| matches!(key, Shared::Places(_)));
        places.map(|(_, budget)| *budget).collect()
    }

    /// Where pools disagree on what is left, the least counts.
    fn share(&mut self, key: Shared<'a>, amount: i64) -> usize {
        let budgets = &mut self.budgets.0;
        let budget = *self.shared.entry(key).or_insert_with(|| {
            budgets.push(amount);
            budgets.len() - 1
        });
        budgets[budget] = budgets[budget].min(amount).max(0);
        budget
    }
}
