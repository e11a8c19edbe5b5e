//! Instance types: their labels, their size as a node, and where and at what price they are offered.

pub mod builtin;
pub mod class;
mod facts;
mod kubelet;
mod sizing;

use std::fmt;
use std::sync::Arc;

pub use self::facts::{Accelerator, Gpu, InstanceFacts};
pub use self::sizing::{NodeSettings, Threshold, ThresholdError};
use crate::labels::{self, Labels};
use crate::price::Price;
use crate::resources::{MEMORY, MIB, Resources};
use crate::storage::{AttachLimits, EBS_DRIVER};

/// An instance type as one node class would run it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceType {
    pub name: Arc<str>,
    pub capacity: Resources,
    /// What is left for pods, those of DaemonSets included.
    pub allocatable: Resources,
    pub offerings: Vec<Offering>,
    /// The offerings for which no price is known. No plan uses one unless an overlay gives it a price.
    pub unpriced: Vec<Offering>,
    /// How many EBS volumes pods can attach.
    pub ebs_slots: u32,
    /// Whether an overlay has added resources.
    pub capacity_overlaid: bool,
    labels: Vec<(&'static str, Box<str>)>,
}

/// One way to buy an instance type. A zone and capacity type appear once for each siting, and once for
/// each reservation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offering {
    pub zone: Arc<str>,
    pub zone_id: Option<Arc<str>>,
    pub capacity_type: CapacityType,
    pub price: Price,
    /// False while EC2 is known to have none. It is then used only to explain a pending pod.
    pub available: bool,
    pub siting: Siting,
    pub reservation: Option<Arc<Reservation>>,
    /// Set in a placement group that holds only so many instances in a zone.
    pub places: Option<Arc<Places>>,
    /// Set if `price` holds only for a set amount.
    pub commitment: Option<Commitment>,
    /// The overlay that set the price.
    pub overlay: Option<Arc<str>>,
}

/// Where in its zone an instance runs. A launch template says this, so one launch has one siting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Siting {
    /// On hardware that no other account uses.
    pub is_dedicated: bool,
    /// In a placement group that has partitions: from 1 to [`Siting::MOST_PARTITIONS`].
    pub partition: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub id: Arc<str>,
    /// `default` or `capacity-block`.
    pub kind: Arc<str>,
    /// Whether its owner may take it back, which ends the instances in it.
    pub is_interruptible: bool,
    /// The instances that can still be launched, by all pools together.
    pub free: u32,
}

/// What a spread placement group still holds in one zone, for all pools together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Places {
    /// Its name.
    pub group: Arc<str>,
    pub zone: Arc<str>,
    pub free: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commitment {
    /// Its key in [`Snapshot::commitments`](crate::Snapshot::commitments).
    pub name: Arc<str>,
    /// The price once it is used up.
    pub list_price: Price,
}

/// In order of preference at equal prices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CapacityType {
    Reserved,
    Spot,
    OnDemand,
}

impl InstanceType {
    pub fn new(facts: &InstanceFacts, settings: &NodeSettings, offerings: Vec<Offering>) -> Self {
        let capacity = settings.capacity(facts);
        Self {
            name: facts.name.as_str().into(),
            allocatable: settings.allocatable(facts, &capacity),
            capacity,
            offerings,
            unpriced: Vec::new(),
            ebs_slots: settings.ebs_slots(facts),
            capacity_overlaid: false,
            labels: facts.labels(settings),
        }
    }

    /// What a node counts against its pool's limits until its kubelet reports. The memory is all that the
    /// instance has, because `capacity` holds an estimate that the report may exceed.
    pub fn nominal_capacity(&self) -> Resources {
        let mut nominal = self.capacity.clone();
        nominal.set(MEMORY, self.nominal_memory());
        nominal
    }

    pub(crate) fn nominal_memory(&self) -> i64 {
        let mib = self.label(labels::MEMORY).and_then(|mib| mib.parse::<u32>().ok()).unwrap_or_default();
        self.capacity.get(MEMORY).max(i64::from(mib) * MIB)
    }

    /// Puts the memory that a real node has reported in place of the estimate.
    pub fn set_memory(&mut self, bytes: i64, facts: &InstanceFacts, settings: &NodeSettings) {
        self.capacity.set(MEMORY, bytes);
        self.allocatable = settings.allocatable(facts, &self.capacity);
    }

    pub fn attach_limits(&self) -> AttachLimits {
        [(EBS_DRIVER.to_owned(), self.ebs_slots)].into()
    }

    /// A label that all the type's offerings share.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(known, _)| *known == key).map(|(_, value)| &**value)
    }

    /// A well-known label of a node launched from `offering`.
    pub fn label_on<'a>(&'a self, offering: &'a Offering, key: &str) -> Option<&'a str> {
        match key {
            labels::ZONE => Some(&offering.zone),
            labels::ZONE_ID => offering.zone_id.as_deref(),
            labels::CAPACITY_TYPE => Some(offering.capacity_type.as_str()),
            labels::RESERVATION_ID => offering.reservation.as_ref().map(|reservation| &*reservation.id),
            labels::RESERVATION_TYPE => offering.reservation.as_ref().map(|reservation| &*reservation.kind),
            labels::RESERVATION_INTERRUPTIBLE => {
                offering.reservation.as_ref().map(|it| if it.is_interruptible { "true" } else { "false" })
            }
            labels::TENANCY => Some(offering.siting.tenancy()),
            labels::PARTITION => offering.siting.partition_label(),
            _ => self.label(key),
        }
    }

    /// All the well-known labels of a node launched from `offering`.
    pub fn labels(&self, offering: &Offering) -> Labels {
        let keys = self.labels.iter().map(|(key, _)| *key).chain(Offering::LABELS);
        keys.filter_map(|key| Some((key.to_owned(), self.label_on(offering, key)?.to_owned()))).collect()
    }

    pub fn priced_or_not(&self) -> impl Iterator<Item = &Offering> {
        self.offerings.iter().chain(&self.unpriced)
    }

    pub fn offering(&self, zone: &str, capacity_type: CapacityType) -> Option<&Offering> {
        self.offerings
            .iter()
            .find(|offering| &*offering.zone == zone && offering.capacity_type == capacity_type)
    }

    /// Bare metal is slow to start and accelerators are scarce, so neither stands in for a plain type.
    pub(crate) fn is_exotic(&self) -> bool {
        self.name.contains("metal")
            || self.label(labels::GPU_COUNT).is_some()
            || self.label(labels::ACCELERATOR_COUNT).is_some()
    }
}

impl Offering {
    /// The labels that differ between the offerings of one type.
    pub(crate) const LABELS: [&str; 8] = [
        labels::ZONE,
        labels::ZONE_ID,
        labels::CAPACITY_TYPE,
        labels::RESERVATION_ID,
        labels::RESERVATION_TYPE,
        labels::RESERVATION_INTERRUPTIBLE,
        labels::TENANCY,
        labels::PARTITION,
    ];

    /// An available offering with no zone ID.
    pub fn new(zone: impl Into<Arc<str>>, capacity_type: CapacityType, price: Price) -> Self {
        Self {
            zone: zone.into(),
            zone_id: None,
            capacity_type,
            price,
            available: true,
            siting: Siting::default(),
            reservation: None,
            places: None,
            commitment: None,
            overlay: None,
        }
    }
}

impl Siting {
    /// EC2's limit for one zone.
    pub const MOST_PARTITIONS: u8 = 7;

    pub fn tenancy(self) -> &'static str {
        if self.is_dedicated { "dedicated" } else { "default" }
    }

    fn partition_label(self) -> Option<&'static str> {
        const LABELS: [&str; Siting::MOST_PARTITIONS as usize] = ["1", "2", "3", "4", "5", "6", "7"];
        LABELS.get(usize::from(self.partition?.checked_sub(1)?)).copied()
    }
}

impl CapacityType {
    /// Reads a value of the `karpenter.sh/capacity-type` label.
    pub fn parse(value: &str) -> Option<Self> {
        [Self::Reserved, Self::Spot, Self::OnDemand].into_iter().find(|known| known.as_str() == value)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
