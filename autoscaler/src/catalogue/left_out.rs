//! The planner sees only what a class offers, so it blames the pool or the pod for a type that is missing. This
//! finds the types that would have done, and says why they are not on offer.

use std::collections::{BTreeMap, BTreeSet};

use keelson_planner::labels::{self, is_decided_by_offering};
use keelson_planner::{CapacityType, InstanceType, Offering, Pool, PoolReason, Requirements, Shape};

use crate::node_class::ResolvedClass;
use crate::wording::listed;

const OBSTACLES_SHOWN: usize = 2;

/// A type with those of its offerings that the obstacle takes away.
pub struct LeftOut {
    pub instance_type: InstanceType,
    pub obstacle: Obstacle,
}

/// In the order in which they are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Image,
    Price,
    /// What the class asks, and the type does not support.
    Demand(&'static str),
    Family,
    /// Most types are also sold in some zone that the class has no subnet in, so this is named only alone.
    Subnet,
}

/// The offerings that would have got a pod past the reason for its refusal.
struct Wanted<'a> {
    /// An offering must meet one.
    terms: Vec<Requirements>,
    /// The pod, if room was the reason.
    shape: Option<&'a Shape>,
    /// The resource that was short, and how much of it a type needs.
    least: Option<(&'a str, i64)>,
}

#[derive(Default)]
struct Found<'a> {
    types: Vec<&'a InstanceType>,
    zones: BTreeSet<&'a str>,
    capacity_types: BTreeSet<CapacityType>,
}

/// Whether types that are left out can be behind this reason at all.
pub fn may_explain(reason: &PoolReason) -> bool {
    match reason {
        PoolReason::PoolRequirement { key, .. }
        | PoolReason::Label { key, .. }
        | PoolReason::VolumeLabel { key, .. }
        | PoolReason::MinValues { key, .. } => is_decided_by_offering(key),
        PoolReason::NoOfferings | PoolReason::TooLarge { .. } | PoolReason::DaemonsTooLarge { .. } => true,
        _ => false,
    }
}

/// What to say in place of `reason`, if something that is left out would have done. A replica has no `shape`.
pub fn explain(
    reason: &PoolReason,
    shape: Option<&Shape>,
    pool: &Pool,
    class: &ResolvedClass,
    left_out: &[LeftOut],
) -> Option<String> {
    let (wanted, mut found) = (Wanted::new(reason, shape, pool), BTreeMap::<Obstacle, Found<'_>>::new());
    let unpriced = pool.instance_types.iter().map(|each| (Obstacle::Price, each, &each.unpriced));
    // A type that is too small here is so in any zone, though its copy there has only the estimate of its memory.
    let tried = pool.instance_types.iter().filter(|each| wanted.least.is_some() && wanted.allows_some(each));
    let tried: BTreeSet<_> = tried.map(|each| &each.name).collect();
    let others = left_out
        .iter()
        .filter(|it| it.obstacle != Obstacle::Subnet || !tried.contains(&it.instance_type.name));
    let others = others.flat_map(|LeftOut { instance_type, obstacle }| {
        [&instance_type.offerings, &instance_type.unpriced].map(|all| (*obstacle, instance_type, all))
    });
    for (obstacle, each, offerings) in unpriced.chain(others).filter(|(_, each, _)| wanted.has_room_on(each))
    {
        for offering in offerings.iter().filter(|offering| wanted.allows(each, offering)) {
            let found = found.entry(obstacle).or_default();
            if found.types.last().is_none_or(|last| last.name != each.name) {
                found.types.push(each);
            }
            found.zones.insert(&offering.zone);
            found.capacity_types.insert(offering.capacity_type);
        }
    }
    match reason {
        PoolReason::MinValues { key, .. } if key == labels::ZONE => {
            found.retain(|it, _| *it == Obstacle::Subnet)
        }
        PoolReason::MinValues { .. } => drop(found.remove(&Obstacle::Subnet)),
        _ if found.len() > 1 => drop(found.remove(&Obstacle::Subnet)),
        _ => {}
    }
    let (start, which) = match reason {
        PoolReason::NoOfferings | PoolReason::PoolRequirement { .. } => (None, "that its requirements allow"),
        PoolReason::TooLarge { .. } | PoolReason::DaemonsTooLarge { .. } => (Some(reason), "that have room"),
        PoolReason::MinValues { .. } => (Some(reason), "that could count too"),
        _ => (Some(reason), "that meet that"),
    };
    let causes =
        found.iter().take(OBSTACLES_SHOWN).map(|(obstacle, found)| found.say(*obstacle, which, class));
    let parts: Vec<_> = start.map(ToString::to_string).into_iter().chain(causes).collect();
    (!found.is_empty()).then(|| parts.join("; "))
}

impl<'a> Wanted<'a> {
    fn new(reason: &'a PoolReason, shape: Option<&'a Shape>, pool: &Pool) -> Self {
        let mut own = pool.all_requirements();
        if let PoolReason::Label { key, requirement, .. } | PoolReason::VolumeLabel { key, requirement, .. } =
            reason
        {
            own.require(key, requirement.clone());
        }
        let shape =
            shape.filter(|_| !matches!(reason, PoolReason::NoOfferings | PoolReason::PoolRequirement { .. }));
        let terms = match shape {
            Some(shape) => shape.terms.iter().map(|term| term.intersection(&own)).collect(),
            None => vec![own],
        };
        let mut wanted = Self { terms, shape: None, least: None };
        match reason {
            PoolReason::TooLarge { resource, needed, most, .. } => {
                wanted.shape = shape;
                // Where a type on offer looks large enough, the difference is what DaemonSets take.
                let alike = pool
                    .instance_types
                    .iter()
                    .filter(|each| wanted.has_room_on(each) && wanted.allows_some(each));
                let taken = alike.map(|each| each.allocatable.get(resource) - most).max().unwrap_or(0);
                wanted.least = Some((resource, needed.saturating_add(taken.max(0))));
            }
            PoolReason::DaemonsTooLarge { resource, needed, .. } => wanted.least = Some((resource, *needed)),
            PoolReason::MinValues { .. } => wanted.shape = shape,
            _ => {}
        }
        wanted
    }

    fn has_room_on(&self, each: &InstanceType) -> bool {
        self.shape.is_none_or(|shape| shape.requests.fits_in(&each.allocatable))
            && self.least.is_none_or(|(resource, least)| each.allocatable.get(resource) >= least)
    }

    fn allows_some(&self, each: &InstanceType) -> bool {
        each.offerings.iter().any(|offering| self.allows(each, offering))
    }

    fn allows(&self, each: &InstanceType, offering: &Offering) -> bool {
        self.terms.iter().any(|term| {
            term.iter()
                .all(|(key, rule)| !is_decided_by_offering(key) || rule.allows(each.label_on(offering, key)))
        })
    }
}

impl Found<'_> {
    fn say(&self, obstacle: Obstacle, which: &str, class: &ResolvedClass) -> String {
        let names: BTreeSet<_> = self.types.iter().map(|each| each.name.to_string()).collect();
        let types = format!("the types {which} ({})", listed(&Vec::from_iter(names)));
        let (its_class, join) = (format!("its EC2NodeClass {}", class.name), |all: BTreeSet<&str>| {
            Vec::from_iter(all).join(", ")
        });
        match obstacle {
            Obstacle::Image => {
                let rules = class.images.iter().flat_map(|image| &image.requirements);
                let values = rules.filter(|rule| rule.key == labels::ARCH).flat_map(|rule| &rule.values);
                let has: BTreeSet<_> = values.flatten().map(String::as_str).collect();
                let is_covered =
                    |each: &&InstanceType| each.label(labels::ARCH).is_some_and(|it| has.contains(it));
                let finds = match self.types.iter().all(is_covered) {
                    true => "no variant for their accelerators, or for types without any".to_owned(),
                    false => format!("images only for {}", join(has)),
                };
                format!("{its_class} has no image for {types}: spec.amiSelectorTerms finds {finds}")
            }
            Obstacle::Price if self.capacity_types.iter().all(|it| *it == CapacityType::Spot) => {
                format!("no spot price is known for {types} in {}", join(self.zones.clone()))
            }
            Obstacle::Price => {
                format!(
                    "no price is known for {types}: a NodeOverlay with spec.price and no limits can give one"
                )
            }
            Obstacle::Demand(what) => {
                format!("{its_class} offers only types that support {what}, unlike {types}")
            }
            Obstacle::Family => {
                format!(
                    "{its_class} has the family {:?}, which does not run on {types}",
                    class.settings.family
                )
            }
            Obstacle::Subnet => {
                let has = join(class.subnets.iter().map(|subnet| subnet.zone.as_str()).collect());
                format!(
                    "{its_class} has subnets only in {has}, and the types {which} need one in {}",
                    Vec::from_iter(self.zones.clone()).join(" or ")
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use keelson_planner::resources::{MEMORY, MIB};

    use super::*;
    use crate::fixture;

    #[test]
    fn a_type_that_proved_too_small_is_no_reason_for_another_subnet() {
        let (mut market, class) = (fixture::market(), fixture::resolved_class());
        let (learned, needed) = (5000 * MIB, 6000 * MIB);
        let mut offer = market.offers(&class).iter().find(|it| &*it.name == "m5.large").unwrap().clone();
        assert!(offer.allocatable.get(MEMORY) > needed);
        offer.allocatable.set(MEMORY, learned);
        let left_out = market.left_out(&class);
        let said = |reason: &PoolReason, types: &[&str]| {
            let mut pool = Pool { instance_types: [offer.clone()].into(), ..Pool::default() };
            pool.requirements
                .require(labels::INSTANCE_TYPE, keelson_planner::Requirement::one_of(types.to_vec()));
            explain(reason, None, &pool, &class, &left_out)
        };
        for reason in [
            PoolReason::TooLarge { resource: MEMORY.into(), needed, most: learned, given: Vec::new() },
            PoolReason::DaemonsTooLarge { resource: MEMORY.into(), needed, allocatable: learned },
        ] {
            assert_eq!(said(&reason, &["m5.large"]), None);
            // The pool has no offering of the larger type.
            assert!(said(&reason, &["m5.large", "m5.xlarge"]).unwrap().ends_with("need one in c"));
        }
    }
}
