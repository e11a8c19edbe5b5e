//! A class's placement group, and the zones in which it has no room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelson_api::karpenter::{NodeClaim, PlacementGroupSelector};
use keelson_planner::Expression;
use keelson_planner::{Places, Requirements, Siting, labels};
use kube::ResourceExt;

use super::selector::{Term, nothing_found};
use crate::aws::{Cloud, PlacementGroup, Subnet};
use crate::cluster::{ClaimExt, Cluster};
use crate::fault::Fault;

/// The running instances that a spread group holds in one zone.
const MOST_SPREAD: usize = 7;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub group: PlacementGroup,
    /// How many of the cluster's nodes are in it, by zone.
    pub nodes: BTreeMap<String, usize>,
}

pub async fn find(
    cloud: &Cloud,
    selector: Option<PlacementGroupSelector>,
) -> Result<Option<PlacementGroup>, Fault> {
    let Some(PlacementGroupSelector { id, name }) = selector else { return Ok(None) };
    let all = cloud
        .placement_groups()
        .await
        .map_err(|error| Fault::from(error).at("spec.placementGroupSelector"))?;
    let is_wanted =
        |group: &&PlacementGroup| id.as_ref() == Some(&group.id) || name.as_ref() == Some(&group.name);
    if let Some(group) = all.iter().find(is_wanted) {
        return Ok(Some(group.clone()));
    }
    let term = |id, name| Term { id, name, ..Term::default() };
    let existing: Vec<_> = all.into_iter().map(|group| term(Some(group.id), Some(group.name))).collect();
    Err(Fault::new(
        "PlacementGroupNotFound",
        nothing_found("placement group", &[term(id, name)], cloud.region(), &existing),
    ))
}

impl Placement {
    pub fn new(group: PlacementGroup, cluster: &Cluster) -> Self {
        let inside = cluster.own_claims().map(|claim| claim.labels());
        let inside = inside.filter(|all| all.get(labels::PLACEMENT_GROUP_ID) == Some(&group.id));
        let mut nodes = BTreeMap::<String, usize>::new();
        inside
            .filter_map(|all| all.get(labels::ZONE))
            .for_each(|zone| *nodes.entry(zone.clone()).or_default() += 1);
        Self { group, nodes }
    }

    /// What a spread group still holds in each of the subnets' zones. A claim that is yet to launch has a place
    /// in every zone that it allows.
    pub fn places(&self, subnets: &[Subnet], cluster: &Cluster) -> Option<Vec<Arc<Places>>> {
        if self.group.strategy != "spread" {
            return None;
        }
        let is_coming = |claim: &NodeClaim| {
            let class = cluster.class_for(&claim.spec.node_class_ref);
            class.is_ok_and(|class| class.placement.as_ref().is_some_and(|it| it.group.id == self.group.id))
        };
        let coming = cluster.own_claims().filter(|claim| claim.is_launching() && is_coming(claim));
        let coming: Vec<_> = coming
            .filter_map(|claim| {
                Requirements::parse(claim.spec.requirements.iter().map(Expression::from_k8s)).ok()
            })
            .collect();
        let launched = Self::new(self.group.clone(), cluster).nodes;
        let in_zone = |zone: &str| {
            let booked =
                coming.iter().filter(|it| it.get(labels::ZONE).is_none_or(|rule| rule.allows(Some(zone))));
            let free = MOST_SPREAD.saturating_sub(launched.get(zone).unwrap_or(&0) + booked.count());
            Arc::new(Places { group: self.group.name.as_str().into(), zone: zone.into(), free: free as u32 })
        };
        Some(
            BTreeSet::from_iter(subnets.iter().map(|subnet| &*subnet.zone))
                .into_iter()
                .map(in_zone)
                .collect(),
        )
    }

    pub fn partitions(&self) -> impl Iterator<Item = u8> {
        1..=if self.group.strategy == "partition" {
            self.group.partitions.min(Siting::MOST_PARTITIONS)
        } else {
            0
        }
    }

    pub fn has_room_in(&self, zone: &str) -> bool {
        match self.group.strategy.as_str() {
            "cluster" => self.nodes.is_empty() || self.nodes.contains_key(zone),
            "spread" => self.nodes.get(zone).is_none_or(|count| *count < MOST_SPREAD),
            _ => true,
        }
    }

    /// Why some zone has no room.
    pub fn why_closed(&self) -> Option<String> {
        let zones =
            |open| Vec::from_iter(self.nodes.keys().filter(|zone| self.has_room_in(zone) == open).cloned());
        let (zones, what) = match self.group.strategy.as_str() {
            "cluster" => (zones(true), "is bound to".to_owned()),
            _ => (zones(false), format!("is full, with {MOST_SPREAD} instances, in")),
        };
        (!zones.is_empty())
            .then(|| format!("the placement group {} {what} {}", self.group.name, zones.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_group_stays_in_its_zone_and_a_spread_group_fills_up() {
        let placed = |strategy: &str, nodes| {
            let group = PlacementGroup {
                name: "rack".into(),
                strategy: strategy.into(),
                ..PlacementGroup::default()
            };
            let placement = Placement { group, nodes: [("a".to_owned(), nodes)].into() };
            (["a", "b"].map(|zone| placement.has_room_in(zone)), placement.why_closed().unwrap_or_default())
        };
        assert_eq!(placed("cluster", 1), ([true, false], "the placement group rack is bound to a".into()));
        assert_eq!(placed("spread", 6), ([true, true], String::new()));
        assert_eq!(
            placed("spread", 7),
            ([false, true], "the placement group rack is full, with 7 instances, in a".into())
        );
        assert_eq!(placed("partition", 70), ([true, true], String::new()));
    }
}
