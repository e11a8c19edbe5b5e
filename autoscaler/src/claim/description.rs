//! What a claim says of its instance.

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types, label};
use keelson_planner::{InstanceType, Offering};
use kube::ResourceExt;

use super::set_progress;
use crate::aws::Instance;
use crate::fault::holds;
use crate::launch;

/// Puts on the claim all that is known of its instance.
pub fn describe(claim: &mut NodeClaim, instance: &Instance, offers: &[InstanceType]) {
    let offer = offers.iter().find(|offer| *offer.name == instance.instance_type);
    let offering = offer.and_then(|offer| offering_of(claim, instance, offer));
    let mut labels = launch::labels_before_launch(claim);
    let basics = [
        (label::INSTANCE_TYPE, instance.instance_type.as_str()),
        (label::ZONE, &instance.zone),
        (label::CAPACITY_TYPE, instance.capacity_type.as_str()),
    ];
    labels.extend(basics.map(|(key, value)| (key.to_owned(), value.to_owned())));
    if let Some((offer, offering)) = offer.zip(offering) {
        labels.extend(offer.labels(offering));
        let planned =
            launch::allowed(claim, offers).into_iter().find(|choice| std::ptr::eq(choice.offering, offering));
        let price = planned.map_or(offering.price, |choice| choice.price);
        let is_discounted = offering.overlay.is_some()
            && offering.commitment.as_ref().is_none_or(|it| price != it.list_price);
        let marks = [
            Some((annotation::USD_PER_HOUR, price.to_string())),
            is_discounted.then(|| (annotation::PRICE_OVERLAY_APPLIED, "true".to_owned())),
            offer.capacity_overlaid.then(|| (annotation::CAPACITY_OVERLAY_APPLIED, "true".to_owned())),
        ];
        // A claim that was restored from a backup keeps what was true at its launch.
        for (key, value) in marks.into_iter().flatten() {
            claim.annotations_mut().entry(key.to_owned()).or_insert(value);
        }
    }
    claim.metadata.labels = Some(labels);
    claim.annotations_mut().insert(annotation::INSTANCE_ID.to_owned(), instance.id.clone());
    claim.annotations_mut().extend(instance.subnet.clone().map(|id| (annotation::SUBNET_ID.to_owned(), id)));
    claim.annotations_mut().remove(annotation::OFFERINGS);

    let room = offer.map(|offer| {
        [&offer.capacity, &offer.allocatable].map(|all| launch::within_pod_cap(claim, all).to_k8s())
    });
    let status = claim.status.get_or_insert_default();
    status.provider_id = Some(format!("aws:///{}/{}", instance.zone, instance.id));
    status.image_id.clone_from(&instance.image_id);
    if let Some(room) = room {
        [status.capacity, status.allocatable] = room;
    }
    set_progress(claim, holds(types::LAUNCHED));
}

/// An instance that drifted into an open reservation which its class does not select counts as on demand.
fn offering_of<'a>(claim: &NodeClaim, instance: &Instance, offer: &'a InstanceType) -> Option<&'a Offering> {
    let is_its_reservation = |offering: &&Offering| {
        offering.reservation.as_ref().is_some_and(|it| Some(&*it.id) == instance.reservation.as_deref())
    };
    let is_its_market =
        |it: &&Offering| *it.zone == instance.zone && it.capacity_type == instance.capacity_type;
    // Only the claim tells which tenancy and partition were asked for.
    let allowed = launch::allowed(claim, std::slice::from_ref(offer));
    let all = || allowed.iter().map(|choice| choice.offering).chain(&offer.offerings);
    all().find(is_its_reservation).or_else(|| all().find(is_its_market))
}
