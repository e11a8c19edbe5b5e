//! Which offerings a claim may be launched from.

use std::collections::BTreeSet;

use keelson_api::karpenter::names::{annotation, label};
use keelson_api::karpenter::{NodeClaim, Operator};
use keelson_planner::Expression;
use keelson_planner::labels::is_decided_by_offering;
use keelson_planner::resources::{EFA, PODS};
use keelson_planner::{CapacityType, InstanceType, Labels, Offering, Price, Requirements, Resources};
use kube::ResourceExt;

use super::{NO_CAPACITY, offerings};
use crate::cluster::ClaimExt;
use crate::fault::Fault;

/// As many types as Karpenter sends, which EC2 is known to take.
const MOST_TYPES: usize = 60;

#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
    /// As planned, which is the list price for a node that is beyond a commitment.
    pub price: Price,
}

/// The offerings that meet the claim's requirements and hold its requests, available ones first and
/// then by price. A claim that comes from a plan has only those of the plan, in its order. A claim that cannot be read has none.
pub fn allowed<'a>(claim: &NodeClaim, offers: &'a [InstanceType]) -> Vec<Choice<'a>> {
    let requests = claim.spec.resources.as_ref().map(|resources| Resources::from_k8s(&resources.requests));
    let (Some(requirements), Ok(requests)) = (requirements(claim), requests.transpose()) else {
        return Vec::new();
    };
    let (requests, names) = (requests.unwrap_or_default(), requirements.get(label::INSTANCE_TYPE));
    let decided: Vec<_> = requirements.iter().filter(|(key, _)| is_decided_by_offering(key)).collect();
    let types = offers.iter().filter(|offer| names.is_none_or(|names| names.allows(Some(&offer.name))));
    let planned = claim.annotation(annotation::OFFERINGS).map(offerings::read);
    let mut choices = Vec::new();
    for instance_type in types.filter(|offer| requests.fits_in(&offer.allocatable)) {
        for offering in &instance_type.offerings {
            let place = match &planned {
                Some(planned) => {
                    planned.get(&(&*instance_type.name, offering.capacity_type, &*offering.zone)).copied()
                }
                None => Some((0, offering.price)),
            };
            let meets =
                |_: &_| decided.iter().all(|(key, rule)| rule.allows(instance_type.label_on(offering, key)));
            if let Some((rank, price)) = place.filter(meets) {
                let order = (!offering.available, rank, price, offering.capacity_type);
                choices.push((order, Choice { instance_type, offering, price }));
            }
        }
    }
    choices.sort_by_key(|(order, _)| *order);
    choices.into_iter().map(|(_, choice)| choice).collect()
}

/// A fleet has one capacity type and siting: those of the cheapest offering. Spot is never bought at more than on
/// demand would cost, unless the claim's `minValues` needs the variety.
pub fn shortlist<'a>(
    claim: &NodeClaim,
    offers: &'a [InstanceType],
) -> Result<(CapacityType, Vec<Choice<'a>>), Fault> {
    let mut choices = allowed(claim, offers);
    let (capacity_type, siting) = match choices.first() {
        Some(cheapest) if cheapest.offering.available => {
            (cheapest.offering.capacity_type, cheapest.offering.siting)
        }
        Some(_) => {
            return Err(Fault::new(NO_CAPACITY, "every offering that the claim allows is set aside"));
        }
        None => {
            return Err(Fault::new(
                "NoCompatibleInstanceTypes",
                "no offering meets the claim's requirements and requests",
            ));
        }
    };
    choices.retain(|choice| choice.offering.available && choice.offering.siting == siting);
    let on_demand = choices.iter().find(|choice| choice.offering.capacity_type == CapacityType::OnDemand);
    let needs_variety =
        claim.spec.requirements.iter().any(|rule| rule.min_values.is_some_and(|least| least > 1));
    let ceiling = on_demand
        .filter(|_| capacity_type == CapacityType::Spot && !needs_variety)
        .map(|choice| choice.price);
    let mut types = BTreeSet::new();
    choices.retain(|Choice { instance_type, offering, price }| {
        offering.capacity_type == capacity_type
            && ceiling.is_none_or(|ceiling| *price <= ceiling)
            && (types.contains(&instance_type.name)
                || types.len() < MOST_TYPES && types.insert(&instance_type.name))
    });
    // A template can aim at one reservation only.
    if capacity_type == CapacityType::Reserved {
        choices.truncate(1);
    }
    Ok((capacity_type, choices))
}

/// The labels that hold whatever is launched. A claim that was made by hand may leave some to be chosen.
pub fn labels_before_launch(claim: &NodeClaim) -> Labels {
    let requirements = requirements(claim).unwrap_or_default();
    let custom = requirements.iter().filter(|(key, _)| !is_decided_by_offering(key));
    let chosen = custom.filter_map(|(key, requirement)| Some((key.to_owned(), requirement.choose()??)));
    let class = (label::NODE_CLASS.to_owned(), claim.spec.node_class_ref.name.clone());
    chosen.chain(claim.labels().clone()).chain([class]).collect()
}

/// The reservation that the claim has launched into, or is bound to.
pub fn reservation_of(claim: &NodeClaim) -> Option<&str> {
    let mut required = claim
        .spec
        .requirements
        .iter()
        .filter(|rule| rule.key == label::RESERVATION_ID && rule.operator == Operator::In);
    let bound = required.find_map(|rule| rule.values.first()).filter(|_| claim.is_launching());
    claim.labels().get(label::RESERVATION_ID).or(bound).map(String::as_str)
}

/// A type's capacity or allocatable, with no more pod slots than the claim's pool allows. EFA interfaces are
/// attached at launch, so only a claim that asks for them can count on any.
pub fn within_pod_cap(claim: &NodeClaim, resources: &Resources) -> Resources {
    let mut capped = resources.clone();
    if let Some(most) = claim.annotation(annotation::MAX_PODS).and_then(|text| text.parse::<u32>().ok()) {
        capped.set(PODS, resources.get(PODS).min(most.into()));
    }
    if resources.get(EFA) > 0
        && !claim.spec.resources.as_ref().is_some_and(|it| it.requests.contains_key(EFA))
    {
        capped.set(EFA, 0);
    }
    capped
}

fn requirements(claim: &NodeClaim) -> Option<Requirements> {
    Requirements::parse(claim.spec.requirements.iter().map(Expression::from_k8s)).ok()
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::catalogue::{Market, Shortage};
    use crate::fixture;

    fn shortlisted(market: &mut Market) -> Result<Vec<String>, String> {
        let claim = fixture::claim_for(&["m5.large", "m5.xlarge"], &["spot", "on-demand"]);
        let offers = market.offers(&fixture::resolved_class());
        let (capacity_type, choices) = shortlist(&claim, &offers).map_err(|fault| fault.reason)?;
        Ok(choices
            .iter()
            .map(|c| format!("{capacity_type} {} {}", c.instance_type.name, c.offering.zone))
            .collect())
    }

    #[test]
    fn spot_comes_first_but_never_at_more_than_on_demand_and_falls_back_when_it_runs_out() {
        let mut market = fixture::market();
        assert_eq!(shortlisted(&mut market).unwrap(), ["spot m5.large a", "spot m5.large b"]);

        let shortages = [Shortage::AllSpot, Shortage::Subnet("subnet-b1".into())];
        market.note_shortages(shortages.map(|it| (it, String::new())), Instant::now());
        assert_eq!(shortlisted(&mut market).unwrap(), ["on-demand m5.large a", "on-demand m5.xlarge a"]);

        market.note_shortages(
            ["subnet-a1", "subnet-a2"].map(|id| (Shortage::Subnet(id.into()), String::new())),
            Instant::now(),
        );
        assert_eq!(shortlisted(&mut market).unwrap_err(), NO_CAPACITY);
    }

    #[test]
    fn min_values_keeps_spot_that_is_dearer_than_on_demand() {
        let offers = fixture::market().offers(&fixture::resolved_class());
        let mut claim = fixture::claim_for(&["m5.large", "m5.xlarge"], &["spot", "on-demand"]);
        claim.spec.requirements[0].min_values = Some(2);
        assert_eq!(shortlist(&claim, &offers).unwrap().1.len(), 4);
    }

    #[test]
    fn a_planned_claim_has_only_the_offerings_of_its_plan_in_that_order_and_at_that_price() {
        let offers = fixture::market().offers(&fixture::resolved_class());
        let mut claim = fixture::claim_for(&["m5.large", "m5.xlarge"], &["spot", "on-demand"]);
        let planned = "m5.xlarge on-demand 0.05 b,a\nnonsense\nm5.large spot 0.096 b";
        claim.annotations_mut().insert(annotation::OFFERINGS.into(), planned.into());
        let choices = allowed(&claim, &offers);
        let named =
            choices.iter().map(|c| format!("{} {} {}", c.instance_type.name, c.offering.zone, c.price));
        assert_eq!(named.collect::<Vec<_>>(), ["m5.xlarge b 0.05", "m5.xlarge a 0.05", "m5.large b 0.096"]);
    }

    #[test]
    fn an_open_claim_is_cut_to_the_sixty_cheapest_types() {
        let offers = fixture::market().offers(&fixture::resolved_class());
        let mut claim = fixture::claim_for(&[], &["on-demand"]);
        claim.spec.requirements.remove(0);
        let (_, choices) = shortlist(&claim, &offers).unwrap();
        assert_eq!(
            choices.iter().map(|choice| &choice.instance_type.name).collect::<BTreeSet<_>>().len(),
            60
        );
        assert!(choices.is_sorted_by_key(|choice| choice.offering.price));
    }
}
