//! A class with everything looked up: all that a launch needs, and which instance types can give it.

use keelson_api::karpenter::{EC2NodeClassSpec, SelectedAmi};
use keelson_planner::resources::POD_ENI;
use keelson_planner::{InstanceType, NodeSettings, PoolReason};

use super::{ClusterAccess, Placement, images};
use crate::aws::{ListedType, Reservation, Subnet};
use crate::catalogue::left_out::Obstacle;

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedClass {
    pub name: String,
    pub spec: EC2NodeClassSpec,
    pub settings: NodeSettings,
    /// Those with most free addresses first.
    pub subnets: Vec<Subnet>,
    pub security_group_ids: Vec<String>,
    pub images: Vec<SelectedAmi>,
    /// Whether one of `amiSelectorTerms` found nothing.
    pub has_empty_image_term: bool,
    pub reservations: Vec<Reservation>,
    pub placement: Option<Placement>,
    pub instance_profile: String,
    pub access: ClusterAccess,
}

/// Something that not every type supports, and the test of that.
type Demand = (&'static str, fn(&ResolvedClass, &ListedType) -> bool);

impl ResolvedClass {
    /// Why the class cannot run on the type, whatever its images and subnets.
    pub fn obstacle_to(&self, listed: &ListedType) -> Option<Obstacle> {
        if !self.settings.runs_on(&listed.facts) {
            return Some(Obstacle::Family);
        }
        self.demands().find(|(_, supports)| !supports(self, listed)).map(|(what, _)| Obstacle::Demand(what))
    }

    pub fn image_for(&self, instance_type: &InstanceType) -> Option<&str> {
        self.images.iter().find(|image| images::suits(image, instance_type)).map(|image| &*image.id)
    }

    pub fn reservation(&self, id: &str) -> Option<&Reservation> {
        self.reservations.iter().find(|reservation| reservation.id == id)
    }

    /// What the class has to do with a pool's having no node for a pod, which the planner cannot know.
    pub fn remark_on(&self, reason: &PoolReason) -> Option<String> {
        match reason {
            PoolReason::NoCapacity { .. } => self.placement.as_ref()?.why_closed(),
            PoolReason::TooLarge { resource, most: 0, .. } if resource == POD_ENI => Some(
                "no API gives this figure, so a type that is newer than keelson's table needs a NodeOverlay"
                    .to_owned(),
            ),
            _ => None,
        }
    }

    /// Names what leaves types out, if anything does.
    pub fn narrowing(&self) -> Option<String> {
        let demands: Vec<_> = self.demands().map(|(what, _)| what).collect();
        (!demands.is_empty()).then(|| {
            format!("the EC2NodeClass {} offers only types that support {}", self.name, demands.join(" and "))
        })
    }

    fn demands(&self) -> impl Iterator<Item = Demand> {
        let spec = &self.spec;
        let nested = spec.cpu_options.as_ref().and_then(|cpu| cpu.nested_virtualization.as_deref());
        let all: [(bool, Demand); 6] = [
            (spec.connection_tracking.is_some(), ("spec.connectionTracking", |_, listed| is_nitro(listed))),
            (
                nested == Some("enabled"),
                ("spec.cpuOptions.nestedVirtualization", |_, listed| listed.can_nest),
            ),
            (spec.ip_prefix_count > Some(0), ("spec.ipPrefixCount", |_, listed| is_nitro(listed))),
            (!spec.network_interfaces.is_empty(), ("spec.networkInterfaces", Self::takes_interfaces)),
            (self.placement.is_some(), ("the strategy of its placement group", Self::joins_group)),
            // Pods get their IPv6 addresses from prefixes.
            (self.access.is_ipv6(), ("IPv6", |_, listed| listed.has_ipv6 && is_nitro(listed))),
        ];
        all.into_iter().filter_map(|(applies, demand)| applies.then_some(demand))
    }

    fn takes_interfaces(&self, listed: &ListedType) -> bool {
        let interfaces = &self.spec.network_interfaces;
        let efa = interfaces.iter().filter(|interface| interface.is_efa_only()).count();
        let has_place = |card, device| listed.network_cards.get(card).is_some_and(|most| device < most);
        efa <= listed.facts.efa_interfaces as usize
            && interfaces.iter().all(|it| has_place(&it.network_card_index, &it.device_index))
    }

    fn joins_group(&self, listed: &ListedType) -> bool {
        self.placement.as_ref().is_none_or(|it| listed.placement_strategies.contains(&it.group.strategy))
    }
}

/// Bare metal is Nitro too, and names no hypervisor.
fn is_nitro(listed: &ListedType) -> bool {
    listed.facts.hypervisor.as_deref() != Some("xen")
}

#[cfg(test)]
mod tests {
    use keelson_planner::InstanceFacts;
    use serde_json::{Value, json};

    use super::*;
    use crate::aws::PlacementGroup;
    use crate::fixture;

    #[test]
    fn a_type_is_offered_only_if_it_supports_all_that_the_class_asks() {
        let listed = |hypervisor: &str| InstanceFacts {
            hypervisor: Some(hypervisor.into()),
            ..InstanceFacts::default()
        };
        let old =
            ListedType { facts: listed("xen"), network_cards: [(0, 1)].into(), ..ListedType::default() };
        let new = ListedType {
            facts: InstanceFacts { efa_interfaces: 1, ..listed("nitro") },
            network_cards: [(0, 2)].into(),
            has_ipv6: true,
            can_nest: true,
            placement_strategies: vec!["cluster".into()],
            ..ListedType::default()
        };
        let base = || (*fixture::resolved_class()).clone();
        let with = |fields: Value| ResolvedClass { spec: fixture::class_with(fields).spec, ..base() };
        let efa_on = |card: u8| json!({"networkInterfaces": [{"networkCardIndex": card, "deviceIndex": 1, "interfaceType": "efa-only"}]});
        let group = PlacementGroup { strategy: "cluster".into(), ..PlacementGroup::default() };
        let access = ClusterAccess { service_cidr: "fd00::/108".into(), ..fixture::cluster_access() };
        assert!(base().obstacle_to(&old).is_none() && base().narrowing().is_none());
        assert!(with(efa_on(1)).obstacle_to(&new).is_some());
        for (class, named) in [
            (with(json!({"connectionTracking": {"udpTimeout": 30}})), "spec.connectionTracking"),
            (with(json!({"cpuOptions": {"nestedVirtualization": "enabled"}})), "nestedVirtualization"),
            (with(json!({"ipPrefixCount": 1})), "spec.ipPrefixCount"),
            (with(efa_on(0)), "spec.networkInterfaces"),
            (
                ResolvedClass { placement: Some(Placement { group, ..Placement::default() }), ..base() },
                "placement group",
            ),
            (ResolvedClass { access, ..base() }, "IPv6"),
        ] {
            assert_eq!(class.obstacle_to(&new), None, "{named}");
            assert!(matches!(class.obstacle_to(&old), Some(Obstacle::Demand(what)) if what.ends_with(named)));
            assert!(class.narrowing().unwrap().ends_with(named));
        }
    }
}
