//! What CreateFleet's reply means.

use std::collections::BTreeMap;

use keelson_planner::CapacityType;
use keelson_runtime::aws::Cause;
use keelson_runtime::manager::Phase;

use super::{Launch, NO_CAPACITY};
use crate::aws::{FleetError, FleetReply, Instance, Override};
use crate::catalogue::{QuotaGroup, Shortage};
use crate::fault::Fault;

const SHORTAGE_CODES: [&str; 7] = [
    "InsufficientInstanceCapacity",
    "InsufficientVolumeCapacity",
    "InvalidFleetConfiguration",
    "MaxFleetCountExceeded",
    "ReservationCapacityExceeded",
    "UnfulfillableCapacity",
    "Unsupported",
];
const QUOTA_CODES: [&str; 2] = ["MaxSpotInstanceCountExceeded", "VcpuLimitExceeded"];
const PASSING_CODES: [&str; 5] =
    ["InternalError", "InternalFailure", "RequestLimitExceeded", "ServiceUnavailable", "Unavailable"];
const SUBNET_FULL: &str = "InsufficientFreeAddressesInSubnet";
const SPOT_NOT_SET_UP: &str = "AuthFailure.ServiceLinkedRoleCreationNotPermitted";
const CODES_SHOWN: usize = 3;

/// A call may launch all that it asked for, a part or nothing.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// Each ID, and what the instance is if EC2 said.
    pub instances: Vec<(String, Option<Instance>)>,
    /// What EC2 has run out of, with what it said. It may say so beside a full fleet.
    pub shortages: Vec<(Shortage, String)>,
    /// Why a claim gets no instance. Its reason is [`NO_CAPACITY`] if other offerings may do.
    pub shortfall: Option<Fault>,
}

impl Outcome {
    pub fn failed(fault: Fault) -> Self {
        Self { shortfall: Some(fault), ..Self::default() }
    }

    /// Without anything that was inferred from the request.
    pub fn undescribed(self) -> Self {
        let instances = self.instances.into_iter().map(|(id, _)| (id, None)).collect();
        Self { instances, shortages: Vec::new(), ..self }
    }
}

pub fn interpret(launch: &Launch, reply: FleetReply) -> Outcome {
    let said = |error| shortages(launch, error).into_iter().map(move |it| (it, cause(error)));
    let shortages: Vec<_> = reply.errors.iter().flat_map(said).collect();
    let shortfall = (reply.launched.is_empty() || !reply.errors.is_empty()).then(|| {
        let reason = if shortages.is_empty() { reason_of(&reply.errors) } else { NO_CAPACITY };
        let passing =
            shortages.is_empty() && reply.errors.iter().any(|it| PASSING_CODES.contains(&it.code.as_str()));
        Fault { passing, ..Fault::new(reason, describe(&reply)) }
    });
    let instances = reply.launched.iter().map(|(id, chosen)| (id.clone(), instance(launch, id, chosen)));
    Outcome { instances: instances.collect(), shortages, shortfall }
}

/// Karpenter's names, but for a denial, which has one name wherever it comes from.
fn reason_of(errors: &[FleetError]) -> &'static str {
    let reason = |FleetError { code, message, .. }: &FleetError| match code.as_str() {
        "UnauthorizedOperation" | "AccessDenied" => Some(Cause::Denied.reason()),
        "RequestLimitExceeded" => Some(Cause::Throttled.reason()),
        code if code.starts_with("InvalidAMIID") => Some("AMINotFound"),
        _ if message.contains("Invalid IAM Instance Profile") => Some("InstanceProfileNameInvalid"),
        _ if message.contains("different networks") => Some("SecurityGroupSubnetVPCMismatch"),
        _ => None,
    };
    errors.iter().find_map(reason).unwrap_or("LaunchFailed")
}

fn instance(launch: &Launch, id: &str, chosen: &Override) -> Option<Instance> {
    let (template, _) = launch.templates.iter().find(|(_, overrides)| overrides.contains(chosen))?;
    Some(Instance {
        id: id.to_owned(),
        instance_type: chosen.instance_type.clone(),
        zone: zone(launch, chosen)?,
        subnet: Some(chosen.subnet_id.clone()),
        capacity_type: if launch.reservation.is_some() {
            CapacityType::OnDemand
        } else {
            launch.capacity_type
        },
        reservation: launch.reservation.as_deref().map(str::to_owned),
        image_id: template.data.as_ref()?.image_id.clone(),
        clusters: vec![launch.class.access.name.clone()],
        launch_id: None,
        launched: None,
        phase: Phase::Pending("pending".to_owned()),
        end_reason: None,
    })
}

/// Only offerings that were asked for are ruled out, so each failure makes the next request differ.
fn shortages(launch: &Launch, error: &FleetError) -> Vec<Shortage> {
    let matches = |named: &str, asked: &str| named.is_empty() || named == asked;
    let asked = launch.templates.iter().flat_map(|(_, overrides)| overrides).filter(|asked| {
        matches(&error.about.instance_type, &asked.instance_type)
            && matches(&error.about.subnet_id, &asked.subnet_id)
    });
    let offering = |asked: &Override| {
        let (instance_type, capacity_type) = (asked.instance_type.clone(), launch.capacity_type);
        Some(Shortage::Offering { instance_type, zone: zone(launch, asked)?, capacity_type })
    };
    let quota = |Override { instance_type, .. }: &Override| {
        let (group, vcpus) = (QuotaGroup::of(instance_type), *launch.vcpus.get(instance_type)?);
        Some(Shortage::Quota { group, capacity_type: launch.capacity_type, vcpus })
    };
    match error.code.as_str() {
        code if QUOTA_CODES.contains(&code) => asked.filter_map(quota).collect(),
        SPOT_NOT_SET_UP if launch.capacity_type == CapacityType::Spot => {
            vec![Shortage::AllSpot]
        }
        SUBNET_FULL => asked.map(|asked| Shortage::Subnet(asked.subnet_id.clone())).collect(),
        // A reservation that has ended since the class was looked up is as good as full.
        code if SHORTAGE_CODES.contains(&code) || code.starts_with("InvalidCapacityReservation") => {
            asked.filter_map(offering).collect()
        }
        _ => Vec::new(),
    }
}

fn zone(launch: &Launch, each: &Override) -> Option<String> {
    launch.class.subnets.iter().find(|subnet| subnet.id == each.subnet_id).map(|subnet| subnet.zone.clone())
}

/// One message for each code.
fn describe(FleetReply { launched, errors }: &FleetReply) -> String {
    let by_code: BTreeMap<_, _> = errors.iter().rev().map(|error| (&error.code, error)).collect();
    match by_code.into_values().take(CODES_SHOWN).map(cause).collect::<Vec<_>>().join("; ") {
        nothing if nothing.is_empty() => "ec2:CreateFleet launched nothing, and gave no error".to_owned(),
        causes if launched.is_empty() => format!("ec2:CreateFleet launched nothing: {causes}"),
        causes => format!("ec2:CreateFleet launched only a part: {causes}"),
    }
}

fn cause(FleetError { code, message, about }: &FleetError) -> String {
    // The encoded part differs on every call.
    let message = message.split("Encoded authorization failure").next().unwrap_or_default().trim();
    let lacks_subnet = code == SUBNET_FULL && !message.contains(&about.subnet_id);
    let subnet = if lacks_subnet { format!(" ({})", about.subnet_id) } else { String::new() };
    format!("{code}: {}{subnet}", keelson_runtime::util::shorten(message, 600))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    fn interpreted(launched: &[Override], errors: &[(&str, Override)]) -> Outcome {
        let launch = fixture::launch(&fixture::claim_for(&["m5.large", "m6g.xlarge"], &["on-demand"]));
        let error = |(code, about): &(&str, Override)| FleetError {
            code: (*code).into(),
            message: "no".into(),
            about: about.clone(),
        };
        let launched = launched.iter().map(|chosen| ("i-1".into(), chosen.clone())).collect();
        interpret(&launch, FleetReply { launched, errors: errors.iter().map(error).collect() })
    }

    fn of(instance_type: &str, subnet_id: &str) -> Override {
        Override { instance_type: instance_type.into(), subnet_id: subnet_id.into() }
    }

    #[test]
    fn a_partial_fleet_has_instances_for_some_claims_and_a_shortage_for_the_rest() {
        let errors = [("InsufficientInstanceCapacity", of("m6g.xlarge", "subnet-a1"))];
        let outcome = interpreted(&[of("m5.large", "subnet-b1")], &errors);
        let instance = outcome.instances[0].1.as_ref().unwrap();
        assert_eq!((instance.zone.as_str(), instance.image_id.as_deref()), ("b", Some("ami-amd64")));
        let (instance_type, zone, capacity_type) = ("m6g.xlarge".into(), "a".into(), CapacityType::OnDemand);
        let shortage = Shortage::Offering { instance_type, zone, capacity_type };
        assert_eq!(outcome.shortages, [(shortage, "InsufficientInstanceCapacity: no".to_owned())]);
        assert_eq!(outcome.shortfall.unwrap().reason, NO_CAPACITY);
    }

    #[test]
    fn a_shortage_that_names_no_offering_covers_all_that_were_asked_for() {
        let outcome = interpreted(&[], &[("UnfulfillableCapacity", Override::default())]);
        let said = "ec2:CreateFleet launched nothing: UnfulfillableCapacity: no";
        assert_eq!((outcome.shortfall, outcome.shortages.len()), (Some(Fault::new(NO_CAPACITY, said)), 4));
    }

    #[test]
    fn a_quota_is_about_a_size_and_not_a_zone() {
        let outcome = interpreted(&[], &[("VcpuLimitExceeded", of("m6g.xlarge", "subnet-a1"))]);
        let quota = Shortage::Quota {
            group: QuotaGroup::of("c5.large"),
            capacity_type: CapacityType::OnDemand,
            vcpus: 4,
        };
        assert_eq!(outcome.shortages, [(quota, "VcpuLimitExceeded: no".to_owned())]);
    }

    #[test]
    fn throttling_among_the_errors_is_waited_out() {
        assert!(
            interpreted(&[], &[("RequestLimitExceeded", Override::default())]).shortfall.unwrap().passing
        );
    }

    #[test]
    fn other_errors_rule_nothing_out() {
        for (code, reason) in
            [("InvalidParameterValue", "LaunchFailed"), ("InvalidAMIID.NotFound", "AMINotFound")]
        {
            let outcome = interpreted(&[], &[(code, of("m5.large", "subnet-a1"))]);
            assert_eq!((outcome.shortfall.unwrap().reason.as_str(), outcome.shortages), (reason, Vec::new()));
        }
    }
}
