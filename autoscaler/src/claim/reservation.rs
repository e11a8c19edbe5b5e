//! An instance outlives its capacity reservation, and is then paid for on demand. One in a capacity block does not.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, label};
use keelson_planner::{CapacityType, Price};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::shared::Shared;

const POLL: Duration = Duration::from_secs(30);
const GLANCE: Duration = Duration::from_secs(1);

/// Returns how long until the next look.
pub async fn follow(
    shared: &Shared,
    claim: &Arc<NodeClaim>,
    node: &Arc<Node>,
    checked: &mut Option<Instant>,
) -> Result<Duration, Fault> {
    let (Some(id), Some(instance_id)) = (claim.labels().get(label::RESERVATION_ID), claim.instance_id())
    else {
        return Ok(Duration::MAX);
    };
    let class = match shared.cluster().class_for(&claim.spec.node_class_ref) {
        // An edit is being looked up. Relabelling now would leave the node with no price for good.
        Err(fault) if fault.passing => return Ok(GLANCE),
        class => class.ok(),
    };
    let reservation = class.as_ref().and_then(|class| class.reservation(id));
    if reservation.is_some_and(|it| it.is_expiring) {
        let why =
            format!("the capacity block {id} ends within 40 minutes, and EC2 ends its instances before that");
        return super::remove(shared, claim, &Fault::new("CapacityReservationExpiring", why), None).await;
    }
    if reservation.is_some() || checked.is_some_and(|at| at.elapsed() < POLL) {
        return Ok(POLL);
    }
    // The class may merely have stopped selecting it.
    let Some(instance) = shared.cloud.instance(instance_id).await?.filter(|it| it.reservation.is_none())
    else {
        *checked = Some(Instant::now());
        return Ok(POLL);
    };
    let offers = class.map(|class| {
        let cluster = shared.cluster();
        shared.catalogue.market().offers_in(&cluster, claim.pool(), &class)
    });
    let offer =
        offers.iter().flat_map(|offers| offers.iter()).find(|offer| *offer.name == instance.instance_type);
    let price =
        offer.and_then(|offer| offer.offering(&instance.zone, CapacityType::OnDemand)).map(|it| it.price);
    // The claim's label is what brings another try, so it goes last.
    shared.edit(node, |node| mark_on_demand(node, price)).await?;
    shared.edit(claim, |claim| mark_on_demand(claim, price)).await?;
    shared.note(
        &claim.object_ref(&()),
        "ReservationEnded",
        &format!("{id} has ended, so the node is now on demand"),
    );
    Ok(Duration::MAX)
}

fn mark_on_demand(object: &mut impl ResourceExt, price: Option<Price>) {
    let labels = object.labels_mut();
    labels.insert(label::CAPACITY_TYPE.to_owned(), CapacityType::OnDemand.to_string());
    for key in [label::RESERVATION_ID, label::RESERVATION_TYPE, label::RESERVATION_INTERRUPTIBLE] {
        labels.remove(key);
    }
    match price {
        Some(price) => {
            object.annotations_mut().insert(annotation::USD_PER_HOUR.to_owned(), price.to_string())
        }
        None => object.annotations_mut().remove(annotation::USD_PER_HOUR),
    };
}
