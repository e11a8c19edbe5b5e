//! Instance types, their prices, and what EC2 has lately run out of.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_planner::catalogue::builtin;
use keelson_planner::resources::{MEMORY, MIB};
use keelson_planner::{CapacityType, InstanceType, Offering, Price, Reservation, Siting};
use tokio::time::Instant;

use super::learned::Learned;
use super::left_out::{LeftOut, Obstacle};
use super::overlaid::Overlaid;
use super::shortages::{Shortage, Shortages};
use crate::aws::{ListedType, SpotPrices, Subnet};
use crate::cluster::Cluster;
use crate::identity;
use crate::node_class::ResolvedClass;

/// A reserved place is paid for whether it is used or not. What is left of the price keeps their order.
const RESERVED_DISCOUNT: u64 = 10_000_000;

#[derive(Default)]
pub struct Market {
    types: Vec<ListedType>,
    on_demand: HashMap<String, Price>,
    /// From `--price-table`.
    table: Arc<BTreeMap<String, Price>>,
    spot: Option<SpotPrices>,
    /// Dedicated offerings would slow every plan, so there are none until something names a tenancy.
    offers_dedicated: bool,
    pub(super) learned: Learned,
    shortages: Shortages,
    /// What each class can launch, by its name, until the market or the class changes.
    offers: HashMap<String, Offers>,
    pub(super) overlaid: Arc<Overlaid>,
}

struct Offers {
    class: Arc<ResolvedClass>,
    types: Arc<[InstanceType]>,
    /// Worked out only when a pod needs an explanation.
    left_out: Option<Arc<[LeftOut]>>,
}

/// The ID of each zone, by its name.
type Zones = BTreeMap<Arc<str>, Option<Arc<str>>>;

impl Market {
    pub fn set_types(&mut self, types: Vec<ListedType>) {
        self.types = types;
        self.offers.clear();
    }

    pub fn has_types(&self) -> bool {
        !self.types.is_empty()
    }

    pub fn listed(&self, instance_type: &str) -> Option<&ListedType> {
        self.types.iter().find(|listed| listed.facts.name == instance_type)
    }

    pub(super) fn set_table(&mut self, prices: Arc<BTreeMap<String, Price>>) {
        self.table = prices;
        self.offers.clear();
    }

    pub(super) fn offer_dedicated(&mut self, wanted: bool) {
        if std::mem::replace(&mut self.offers_dedicated, wanted) != wanted {
            self.offers.clear();
        }
    }

    /// For a node that has just started, and may be gone before the next round of [`Self::learn`].
    pub fn learn_from(&mut self, claim: &NodeClaim, node: &Node, now: Timestamp) {
        if self.learned.observe(claim, node, now) {
            self.offers.clear();
        }
    }

    /// Takes in the memory that the nodes of claims report.
    pub fn learn(&mut self, cluster: &Cluster, now: Timestamp) {
        let today = now.to_zoned(TimeZone::UTC).date();
        let mut has_changed = self.learned.forget_old(today);
        for (claim, node) in cluster.nodes.iter().filter_map(|node| Some((cluster.claim_of(node)?, node))) {
            has_changed |= self.learned.observe(claim, node, now);
        }
        if has_changed {
            self.offers.clear();
        }
    }

    pub(super) fn load_learned(&mut self, stored: &BTreeMap<String, String>) {
        self.learned.load(stored);
        self.offers.clear();
    }

    pub fn set_on_demand(&mut self, prices: HashMap<String, Price>) {
        self.on_demand = prices;
        self.offers.clear();
    }

    pub fn set_spot(&mut self, prices: SpotPrices) {
        self.spot = Some(prices);
        self.offers.clear();
    }

    /// Until then, on-demand prices stand in for them.
    pub fn has_spot_prices(&self) -> bool {
        self.spot.is_some()
    }

    pub fn shortages(&self) -> &Shortages {
        &self.shortages
    }

    /// Each comes with its cause.
    pub fn note_shortages(&mut self, shortages: impl IntoIterator<Item = (Shortage, String)>, now: Instant) {
        for (shortage, why) in shortages {
            self.shortages.note(shortage, why, now);
            self.offers.clear();
        }
    }

    pub fn forget_old_shortages(&mut self, now: Instant) {
        if self.shortages.forget_old(now) {
            self.offers.clear();
        }
    }

    /// By zone ID, with the cause. Returns whether that is a change.
    pub fn set_impaired_zones(&mut self, zones: BTreeMap<String, String>) -> bool {
        let has_changed = self.shortages.set_impaired(zones);
        if has_changed {
            self.offers.clear();
        }
        has_changed
    }

    /// The types that support what the class asks, and that it has an image and a subnet for. Some may be unpriced.
    pub fn offers(&mut self, class: &Arc<ResolvedClass>) -> Arc<[InstanceType]> {
        if let Some(known) = self.known(class) {
            return known.types.clone();
        }
        let (zones, class_hash) = (zones_of(class), identity::class_hash(&class.spec));
        let types = self.types.iter().filter(|listed| class.obstacle_to(listed).is_none());
        let types = types.filter_map(|listed| self.offer(listed, class, &class_hash, &zones));
        let types: Arc<[_]> = types.filter(|offer| offer.priced_or_not().next().is_some()).collect();
        let offers = Offers { class: class.clone(), types: types.clone(), left_out: None };
        self.offers.insert(class.name.clone(), offers);
        types
    }

    /// What the region sells and the class does not offer.
    pub fn left_out(&mut self, class: &Arc<ResolvedClass>) -> Arc<[LeftOut]> {
        if let Some(known) = self.known(class).and_then(|known| known.left_out.clone()) {
            return known;
        }
        let (near, mut left_out) = (zones_of(class), Vec::new());
        for listed in &self.types {
            let nearby = self.listed_in(listed, class, &near);
            let imageless = || class.image_for(&nearby).is_none().then_some(Obstacle::Image);
            let obstacle = class.obstacle_to(listed).or_else(imageless);
            left_out.extend(obstacle.map(|obstacle| LeftOut { instance_type: nearby, obstacle }));
            let far = listed.zones.iter().filter(|zone| !near.contains_key(zone.as_str()));
            let far: Zones = far.map(|zone| (zone.as_str().into(), None)).collect();
            if !far.is_empty() {
                let instance_type = self.listed_in(listed, class, &far);
                left_out.push(LeftOut { instance_type, obstacle: Obstacle::Subnet });
            }
        }
        let left_out: Arc<[_]> = left_out.into();
        self.known(class).into_iter().for_each(|known| known.left_out = Some(left_out.clone()));
        left_out
    }

    fn known(&mut self, class: &Arc<ResolvedClass>) -> Option<&mut Offers> {
        self.offers.get_mut(&class.name).filter(|known| Arc::ptr_eq(&known.class, class))
    }

    /// `None` if the class has no image for the type.
    fn offer(
        &self,
        listed: &ListedType,
        class: &ResolvedClass,
        class_hash: &str,
        zones: &Zones,
    ) -> Option<InstanceType> {
        let (facts, mut offer) = (&listed.facts, self.listed_in(listed, class, zones));
        let image = class.image_for(&offer)?;
        if let Some(bytes) = self.learned.capacity(&facts.name, image) {
            offer.set_memory(bytes.min(i64::from(facts.memory_mib) * MIB), facts, &class.settings);
        }
        // It may only lower the figure: the node that it came from may have had a pool's lower pod limit.
        if let Some(bytes) = self.learned.allocatable(&facts.name, image, class_hash) {
            offer.allocatable.set(MEMORY, bytes.min(offer.allocatable.get(MEMORY)));
        }
        Some(offer)
    }

    /// The type with its offerings in these zones, whether or not the class can run on it.
    fn listed_in(&self, listed: &ListedType, class: &ResolvedClass, zones: &Zones) -> InstanceType {
        let (name, placement) = (&listed.facts.name, class.placement.as_ref());
        let mut partitions: Vec<_> = placement.iter().flat_map(|it| it.partitions()).map(Some).collect();
        partitions.extend(partitions.is_empty().then_some(None));
        let tenancies: &[bool] = if self.offers_dedicated { &[false, true] } else { &[false] };
        let mut offer = InstanceType::new(&listed.facts, &class.settings, Vec::new());
        for (zone, zone_id) in zones.iter().filter(|(zone, _)| listed.zones.contains(&***zone)) {
            let open = tenancies.iter().flat_map(|is_dedicated| {
                listed.capacity_types.iter().map(move |capacity_type| (*capacity_type, *is_dedicated, None))
            });
            let reserved = class
                .reservations
                .iter()
                .filter(|it| it.instance_type == *name && it.zone == **zone && !it.is_expiring);
            let reserved = reserved.map(|it| {
                let (id, kind) = (it.id.as_str().into(), it.kind.as_str().into());
                let reservation =
                    Reservation { id, kind, is_interruptible: it.is_interruptible, free: it.free };
                (CapacityType::Reserved, it.tenancy == "dedicated", Some(Arc::new(reservation)))
            });
            for (capacity_type, is_dedicated, reservation) in open.chain(reserved) {
                let price = self.price(name, zone, capacity_type);
                let offerings = if price.is_some() { &mut offer.offerings } else { &mut offer.unpriced };
                let offering = Offering::new(zone.clone(), capacity_type, price.unwrap_or_default());
                let offering = Offering { zone_id: zone_id.clone(), reservation, ..offering };
                let available = self.shortages.why(class, name, listed.facts.vcpus, &offering).is_none()
                    && placement.is_none_or(|placement| placement.has_room_in(zone));
                let sitings =
                    partitions.iter().map(|partition| Siting { is_dedicated, partition: *partition });
                offerings.extend(sitings.map(|siting| Offering { available, siting, ..offering.clone() }));
            }
        }
        offer
    }

    fn price(&self, instance_type: &str, zone: &str, capacity_type: CapacityType) -> Option<Price> {
        match (capacity_type, &self.spot) {
            (CapacityType::Spot, Some(spot)) => spot.get(instance_type)?.get(zone).copied(),
            (CapacityType::Reserved, _) => {
                let list = self.price(instance_type, zone, CapacityType::OnDemand).unwrap_or_default();
                Some(Price::from_nanodollars(list.nanodollars() / RESERVED_DISCOUNT))
            }
            _ => {
                let given = self.on_demand.get(instance_type).or(self.table.get(instance_type));
                given.copied().or_else(|| builtin::price(instance_type))
            }
        }
    }
}

fn zones_of(class: &ResolvedClass) -> Zones {
    let zone = |it: &Subnet| (it.zone.as_str().into(), it.zone_id.as_deref().map(Arc::from));
    class.subnets.iter().map(zone).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    fn m5_large(market: &mut Market, class: &Arc<ResolvedClass>) -> Vec<String> {
        let offers = market.offers(class);
        let offerings = &offers.iter().find(|offer| &*offer.name == "m5.large").unwrap().offerings;
        let available = offerings.iter().filter(|offering| offering.available);
        available
            .map(|offering| format!("{} {} {}", offering.zone, offering.capacity_type, offering.price))
            .collect()
    }

    #[test]
    fn built_in_prices_apply_until_aws_gives_its_own() {
        let (mut market, class) = (fixture::market(), fixture::resolved_class());
        assert_eq!(
            m5_large(&mut market, &class),
            ["a spot 0.096", "a on-demand 0.096", "b spot 0.096", "b on-demand 0.096"]
        );

        let price = |text: &str| text.parse().unwrap();
        market.set_table(Arc::new([("m5.large".into(), price("0.1"))].into()));
        assert_eq!(m5_large(&mut market, &class)[1], "a on-demand 0.1");
        market.set_on_demand([("m5.large".into(), price("0.107"))].into());
        market.set_spot([("m5.large".into(), [("b".into(), price("0.04"))].into())].into());
        assert_eq!(m5_large(&mut market, &class), ["a on-demand 0.107", "b spot 0.04", "b on-demand 0.107"]);
    }

    #[test]
    fn a_shortage_takes_offerings_away_until_it_passes() {
        let (mut market, class, now) = (fixture::market(), fixture::resolved_class(), Instant::now());
        assert_eq!(m5_large(&mut market, &class).len(), 4);
        let shortages = [Shortage::Subnet("subnet-b1".into()), Shortage::AllSpot];
        market.note_shortages(shortages.map(|it| (it, String::new())), now);
        assert_eq!(m5_large(&mut market, &class), ["a on-demand 0.096"]);

        market.forget_old_shortages(now + std::time::Duration::from_secs(180));
        assert_eq!(m5_large(&mut market, &class).len(), 4);
    }
}
