//! What cannot be launched at present, and why.

use std::collections::BTreeMap;
use std::time::Duration;

use keelson_planner::resources::CPU;
use keelson_planner::{CapacityType, InstanceType, Offering};
use tokio::time::Instant;

use crate::aws::Subnet;
use crate::node_class::ResolvedClass;

const SHORTAGE_LASTS: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    Offering {
        instance_type: String,
        zone: String,
        capacity_type: CapacityType,
    },
    /// A quota has no room for `vcpus` more. Smaller types may still fit.
    Quota {
        group: QuotaGroup,
        capacity_type: CapacityType,
        vcpus: u32,
    },
    /// A subnet with no free address.
    Subnet(String),
    AllSpot,
}

/// The types whose vCPUs count against one of EC2's quotas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaGroup(&'static str);

impl QuotaGroup {
    pub fn of(instance_type: &str) -> Self {
        const APART: [(&str, &str); 11] = [
            ("dl", "DL"),
            ("f", "F"),
            ("g", "G and VT"),
            ("vt", "G and VT"),
            ("hpc", "HPC"),
            ("inf", "Inf"),
            ("mac", "Mac"),
            ("p", "P"),
            ("trn", "Trn"),
            ("u", "High Memory"),
            ("x", "X"),
        ];
        let apart = APART.iter().find(|(prefix, _)| instance_type.starts_with(prefix));
        Self(apart.map_or("Standard", |(_, group)| group))
    }
}

pub fn vcpus_of(instance_type: &InstanceType) -> u32 {
    (instance_type.capacity.get(CPU) / 1000).try_into().unwrap_or_default()
}

#[derive(Default)]
pub struct Shortages {
    /// When each was last met, and what EC2 said.
    noted: BTreeMap<Shortage, (Instant, String)>,
    /// The zones that traffic is shifted away from, by zone ID, and why.
    impaired: BTreeMap<String, String>,
}

impl Shortages {
    pub(super) fn note(&mut self, shortage: Shortage, why: String, now: Instant) {
        self.noted.insert(shortage, (now, why));
    }

    /// Returns whether any was forgotten.
    pub(super) fn forget_old(&mut self, now: Instant) -> bool {
        let before = self.noted.len();
        self.noted.retain(|_, (since, _)| now < *since + SHORTAGE_LASTS);
        self.noted.len() < before
    }

    /// Returns whether that is a change.
    pub(super) fn set_impaired(&mut self, zones: BTreeMap<String, String>) -> bool {
        std::mem::replace(&mut self.impaired, zones) != self.impaired
    }

    /// Why some zone is impaired, if one is.
    pub fn impairment(&self) -> Option<&str> {
        self.impaired.values().next().map(String::as_str)
    }

    /// The class's subnets in a zone that have not lately run out of addresses.
    pub fn open_subnets<'a>(&self, class: &'a ResolvedClass, zone: &str) -> impl Iterator<Item = &'a Subnet> {
        class.subnets.iter().filter(move |subnet| subnet.zone == zone && self.why_full(subnet).is_none())
    }

    /// Why the class cannot launch an offering, if it cannot.
    pub fn why(&self, class: &ResolvedClass, name: &str, vcpus: u32, offering: &Offering) -> Option<&str> {
        if let Some(why) = offering.zone_id.as_deref().and_then(|zone| self.impaired.get(zone)) {
            return Some(why);
        }
        if self.noted.is_empty() {
            return None;
        }
        let Offering { zone, capacity_type, .. } = offering;
        let this = Shortage::Offering {
            instance_type: name.to_owned(),
            zone: zone.to_string(),
            capacity_type: *capacity_type,
        };
        let quota =
            |vcpus| Shortage::Quota { group: QuotaGroup::of(name), capacity_type: *capacity_type, vcpus };
        let noted = (self.noted.range(quota(0)..=quota(vcpus)).next().map(|(_, noted)| noted))
            .or_else(|| self.noted.get(&Shortage::AllSpot).filter(|_| *capacity_type == CapacityType::Spot))
            .or_else(|| self.noted.get(&this));
        noted.map(|(_, why)| why.as_str()).or_else(|| {
            let in_zone = class.subnets.iter().filter(|subnet| subnet.zone == **zone);
            in_zone.map(|subnet| self.why_full(subnet)).collect::<Option<Vec<_>>>()?.first().copied()
        })
    }

    fn why_full(&self, subnet: &Subnet) -> Option<&str> {
        self.noted.get(&Shortage::Subnet(subnet.id.clone())).map(|(_, why)| why.as_str())
    }
}

#[cfg(test)]
mod tests {
    use keelson_planner::Price;

    use super::*;
    use crate::fixture;

    fn why(shortages: &Shortages, (name, vcpus): (&str, u32), zone: &str) -> Option<String> {
        let offering = Offering::new(zone, CapacityType::OnDemand, Price::default());
        let offering = Offering { zone_id: Some(format!("id-{zone}").into()), ..offering };
        shortages.why(&fixture::resolved_class(), name, vcpus, &offering).map(str::to_owned)
    }

    #[test]
    fn a_quota_rules_out_the_types_that_share_it_and_are_no_smaller_until_it_is_forgotten() {
        let (mut shortages, now) = (Shortages::default(), Instant::now());
        let (group, capacity_type) = (QuotaGroup::of("m5.4xlarge"), CapacityType::OnDemand);
        shortages.note(Shortage::Quota { group, capacity_type, vcpus: 16 }, "quota".into(), now);
        let is_short = |of| why(&shortages, of, "a").is_some();
        assert!(is_short(("c7i.4xlarge", 16)) && is_short(("i4i.8xlarge", 32)));
        assert!(
            !is_short(("m5.2xlarge", 8)) && !is_short(("inf2.8xlarge", 32)) && !is_short(("g5.4xlarge", 16))
        );

        assert!(
            !shortages.forget_old(now + SHORTAGE_LASTS / 2) && shortages.forget_old(now + SHORTAGE_LASTS)
        );
        assert_eq!(why(&shortages, ("c7i.4xlarge", 16), "a"), None);
    }

    #[test]
    fn a_zone_is_out_when_it_is_impaired_or_its_last_subnet_is_full() {
        let (mut shortages, large) = (Shortages::default(), ("m5.large", 2));
        for subnet in ["subnet-a1", "subnet-b1"] {
            shortages.note(Shortage::Subnet(subnet.into()), format!("{subnet} is full"), Instant::now());
        }
        assert_eq!(why(&shortages, large, "a"), None);
        assert_eq!(why(&shortages, large, "b").unwrap(), "subnet-b1 is full");

        assert!(shortages.set_impaired([("id-a".to_owned(), "shifted".to_owned())].into()));
        assert_eq!(why(&shortages, large, "a").unwrap(), "shifted");
    }
}
