//! NodeOverlays: the prices that are really paid, and resources that EC2 does not list.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use keelson_api::karpenter::NodeOverlay;

use crate::catalogue::{CapacityType, Commitment, InstanceType, Offering};
use crate::labels;
use crate::node::Node;
use crate::price::Price;
use crate::requirements::{Expression, Requirements};
use crate::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS, Resources};
use crate::snapshot::Pool;

/// A percentage is read as a price is, so 100% is a hundred billion.
const WHOLE: i128 = 100_000_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overlay {
    pub name: String,
    pub weight: i32,
    pub requirements: Requirements,
    pub price: Option<PriceChange>,
    /// Extended resources.
    pub capacity: Resources,
    /// The summed capacity, and the number as `nodes`, of the nodes that get the price. Empty for all.
    pub covers: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriceChange(Change);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    To(Price),
    ByAmount(i128),
    ByPercent(i128),
}

/// Overlays in order of precedence, without those that conflict.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overlays {
    applied: Vec<Overlay>,
    conflicts: BTreeMap<String, String>,
}

impl PriceChange {
    pub fn absolute(text: &str) -> Result<Self, String> {
        text.parse().map(|price| Self(Change::To(price))).map_err(|why| format!("{why}"))
    }

    /// Reads `+0.2` or `-10%`.
    pub fn adjustment(text: &str) -> Result<Self, String> {
        let read = || {
            let (sign, rest) = text
                .strip_prefix('+')
                .map(|rest| (1, rest))
                .or_else(|| Some((-1, text.strip_prefix('-')?)))?;
            let number = rest.strip_suffix('%').unwrap_or(rest);
            number.bytes().any(|c| c.is_ascii_digit()).then_some(())?;
            let amount = sign * i128::from(format!("0{number}").parse::<Price>().ok()?.nanodollars());
            if number == rest {
                Some(Change::ByAmount(amount))
            } else {
                (amount >= -WHOLE).then_some(Change::ByPercent(amount))
            }
        };
        read().map(Self).ok_or_else(|| {
            format!("{text:?} is neither an amount such as +0.2 nor a percentage from -100% up")
        })
    }

    /// An adjustment needs a price to adjust.
    fn applied_to(self, listed: Option<Price>) -> Option<Price> {
        let listed = listed.map(|price| i128::from(price.nanodollars()));
        let changed = match self.0 {
            Change::To(price) => return Some(price),
            Change::ByAmount(amount) => listed? + amount,
            Change::ByPercent(percent) => listed?.saturating_mul(WHOLE + percent) / WHOLE,
        };
        Some(Price::from_nanodollars(changed.max(0).try_into().unwrap_or(u64::MAX)))
    }
}

impl Overlay {
    /// The error names the field.
    pub fn from_k8s(overlay: &NodeOverlay) -> Result<Self, String> {
        let spec = &overlay.spec;
        let price = match (&spec.price, &spec.price_adjustment) {
            (Some(_), Some(_)) => {
                return Err("spec.price and spec.priceAdjustment exclude each other".to_owned());
            }
            (Some(price), None) => {
                Some(PriceChange::absolute(price).map_err(|why| format!("spec.price: {why}"))?)
            }
            (None, Some(change)) => {
                Some(PriceChange::adjustment(change).map_err(|why| format!("spec.priceAdjustment: {why}"))?)
            }
            (None, None) => None,
        };
        let expressions =
            spec.requirements.iter().map(|requirement| Expression::from_k8s(&requirement.into()));
        let overlay = Self {
            name: overlay.metadata.name.clone().unwrap_or_default(),
            weight: spec.weight.unwrap_or_default(),
            requirements: Requirements::parse(expressions)
                .map_err(|why| format!("spec.requirements: {why}"))?,
            price,
            capacity: Resources::from_k8s(&spec.capacity).map_err(|why| format!("spec.capacity: {why}"))?,
            covers: Resources::from_k8s(&spec.limits).map_err(|why| format!("spec.limits: {why}"))?,
        };
        overlay.validate().map(|()| overlay)
    }

    pub fn validate(&self) -> Result<(), String> {
        if let Some((name, _)) =
            self.capacity.iter().find(|(name, _)| [CPU, MEMORY, EPHEMERAL_STORAGE, PODS].contains(name))
        {
            return Err(format!("spec.capacity takes extended resources only, not {name}"));
        }
        let of_offering = Offering::LABELS.into_iter().find(|key| self.requirements.get(key).is_some());
        if let Some(key) = of_offering.filter(|_| !self.capacity.is_empty()) {
            return Err(format!(
                "spec.capacity applies to an instance type however it is bought, so spec.requirements cannot name {key}"
            ));
        }
        if !self.covers.is_empty() && self.price.is_none() {
            return Err("spec.limits needs a price or a priceAdjustment".to_owned());
        }
        Ok(())
    }

    fn matches(&self, pool: &Pool, instance_type: &InstanceType, offering: &Offering) -> bool {
        self.requirements.matches_with(|key| match key {
            labels::NODE_POOL => Some(&pool.name),
            _ => instance_type.label_on(offering, key).or_else(|| pool.labels.get(key).map(String::as_str)),
        })
    }

    fn matches_type(&self, pool: &Pool, instance_type: &InstanceType) -> bool {
        instance_type.priced_or_not().any(|offering| self.matches(pool, instance_type, offering))
    }

    /// What both would set, if anything.
    fn overlap(&self, other: &Self, pools: &[Pool]) -> Option<String> {
        let both_price = self.price.is_some() && other.price.is_some();
        let resource =
            self.capacity.iter().find(|(name, _)| other.capacity.iter().any(|(known, _)| known == *name));
        let mut types =
            pools.iter().flat_map(|pool| pool.instance_types.iter().map(move |known| (pool, known)));
        types.find_map(|(pool, known)| {
            let shared =
                |offering| self.matches(pool, known, offering) && other.matches(pool, known, offering);
            if both_price && known.priced_or_not().any(shared) {
                return Some(format!("the price of {}", known.name));
            }
            let (name, _) = resource?;
            (self.matches_type(pool, known) && other.matches_type(pool, known))
                .then(|| format!("{name} on {}", known.name))
        })
    }
}

impl Overlays {
    /// The heaviest wins, and then the last by name. `pools` have their types as EC2 lists them.
    pub fn new(mut overlays: Vec<Overlay>, pools: &[Pool]) -> Self {
        overlays.sort_by_cached_key(|overlay| Reverse((overlay.weight, overlay.name.clone())));
        let mut all = Self::default();
        for overlay in overlays {
            let mut equals = all.applied.iter().filter(|earlier| earlier.weight == overlay.weight);
            match equals.find_map(|earlier| Some((&earlier.name, earlier.overlap(&overlay, pools)?))) {
                Some((rival, what)) => {
                    all.conflicts.insert(
                        overlay.name,
                        format!("NodeOverlay {rival} has the same weight, and also sets {what}"),
                    );
                }
                None => all.applied.push(overlay),
            }
        }
        all
    }

    /// The overlays that are not applied, and why.
    pub fn conflicts(&self) -> &BTreeMap<String, String> {
        &self.conflicts
    }

    /// The pool's types, with the overlays' prices and resources.
    pub fn apply(&self, pool: &Pool) -> Arc<[InstanceType]> {
        let touches = |known| self.applied.iter().any(|overlay| overlay.matches_type(pool, known));
        if !pool.instance_types.iter().any(touches) {
            return pool.instance_types.clone();
        }
        pool.instance_types.iter().map(|known| self.overlaid(pool, known)).collect()
    }

    /// What each commitment still covers, once the nodes that it matches have taken their share.
    pub fn remaining(&self, nodes: &[Node]) -> BTreeMap<String, Resources> {
        let committed = self.applied.iter().filter(|overlay| !overlay.covers.is_empty());
        let mut left: BTreeMap<_, _> =
            committed.map(|overlay| (overlay.name.clone(), overlay.covers.clone())).collect();
        for node in nodes
            .iter()
            .filter(|node| node.label(labels::CAPACITY_TYPE) != Some(CapacityType::Reserved.as_str()))
        {
            let mut pricing = self.applied.iter().filter(|overlay| overlay.price.is_some());
            let overlay = pricing.find(|overlay| overlay.requirements.matches(&node.labels));
            let Some(left) = overlay.and_then(|overlay| left.get_mut(&overlay.name)) else { continue };
            let taken = |name: &str| {
                if name == NODES { 1 } else { node.capacity.get(name).max(node.allocatable.get(name)) }
            };
            *left =
                left.iter().map(|(name, amount)| (name, amount.saturating_sub(taken(name)).max(0))).collect();
        }
        left
    }

    fn overlaid(&self, pool: &Pool, listed: &InstanceType) -> InstanceType {
        let mut changed = listed.clone();
        let sizing = self
            .applied
            .iter()
            .rev()
            .filter(|overlay| !overlay.capacity.is_empty() && overlay.matches_type(pool, listed));
        for (name, amount) in sizing.flat_map(|overlay| overlay.capacity.iter()) {
            changed.capacity.set(name, amount);
            changed.allocatable.set(name, amount);
            changed.capacity_overlaid = true;
        }
        // Huge pages are carved out of memory.
        let huge_pages = changed.capacity.iter().filter(|(name, _)| name.starts_with("hugepages-"));
        let memory =
            huge_pages.fold(changed.allocatable.get(MEMORY), |left, (_, amount)| left.saturating_sub(amount));
        changed.allocatable.set(MEMORY, memory.max(0));

        // A reservation is paid for already.
        for offering in changed.offerings.iter_mut().filter(|offering| offering.reservation.is_none()) {
            if let Some(repriced) = self.priced(pool, listed, offering, Some(offering.price)) {
                *offering = repriced;
            }
        }
        for offering in std::mem::take(&mut changed.unpriced) {
            match self.priced(pool, listed, &offering, None) {
                Some(priced) => changed.offerings.push(priced),
                None => changed.unpriced.push(offering),
            }
        }
        changed
    }

    /// `None` if no overlay gives it a price, or if none would hold beyond the winner's limits.
    fn priced(
        &self,
        pool: &Pool,
        listed: &InstanceType,
        offering: &Offering,
        list_price: Option<Price>,
    ) -> Option<Offering> {
        let matching = self.applied.iter().filter(|overlay| overlay.matches(pool, listed, offering));
        let mut priced =
            matching.filter_map(|overlay| Some((overlay, overlay.price?.applied_to(list_price)?)));
        let (winner, price) = priced.next()?;
        let (name, mut commitment) = (Arc::<str>::from(winner.name.as_str()), offering.commitment.clone());
        if !winner.covers.is_empty() {
            let beyond = priced.find(|(overlay, _)| overlay.covers.is_empty()).map(|(_, price)| price);
            commitment = Some(Commitment { name: name.clone(), list_price: beyond.or(list_price)? });
        }
        Some(Offering { price, commitment, overlay: Some(name), ..offering.clone() })
    }
}
