//! Launches go by the prices that are really paid: discounts, commitments and reservations.

use keelson_sandbox::{Fault, Options, wait_for};
use serde_json::{Value, json};

use super::fleet::*;
use super::manifests::*;

const RESERVATION: &str = "karpenter.k8s.aws/capacity-reservation-id";

#[tokio::test]
async fn a_discount_holds_as_far_as_it_covers_and_a_reservation_is_filled_first_and_outlived() {
    let fleet = Fleet::start(Options::default()).await;
    tokio::join!(fleet.discoverable_network(), fleet.install_karpenter_crds());
    let _controller = fleet.controller();
    tokio::join!(a_commitment_beats_spot_as_far_as_it_covers(&fleet), a_reservation_is_filled_first(&fleet));
    assert_eq!(fleet.ever_launched().await, 7);
}

fn labels(claims: &[Value], key: &str) -> Vec<String> {
    let mut values: Vec<_> = claims.iter().map(|claim| label(claim, key)).collect();
    values.sort();
    values
}

/// Spot costs at least 30% of 0.096. The CRD arrives while the controller runs.
async fn a_commitment_beats_spot_as_far_as_it_covers(fleet: &Fleet) {
    let either = of_types(&["m5.large"], &["spot", "on-demand"]);
    fleet.put([class("general", json!({})), pool("either", "general", either)]).await;
    fleet.until_condition(POOLS, "either", ("Ready", "True"), "").await;
    fleet.install(&[OVERLAYS]).await;
    let on_demand = json!([one_of("pool", &["either"]), one_of(CAPACITY_TYPE, &["on-demand"])]);
    let deal = json!({"requirements": on_demand, "weight": 10, "price": "0.02", "limits": {"nodes": 2}});
    let rival = json!({"requirements": on_demand, "weight": 10, "priceAdjustment": "+10%"});
    fleet.put([overlay("deal", deal), overlay("a-rival", rival)]).await;
    let conflict = fleet.until_condition(OVERLAYS, "a-rival", ("ValidationSucceeded", "False"), "deal").await;
    assert_eq!(conflict["reason"], "Conflict");
    fleet.until_condition(OVERLAYS, "deal", ("Ready", "True"), "").await;

    fleet.put([deployment("paid", 3, filling(in_pool("either")))]).await;
    let claims = fleet.running("paid", 3).await;
    assert_eq!(labels(&claims, CAPACITY_TYPE), ["on-demand", "on-demand", "spot"]);
    for claim in claims {
        let is_covered = label(&claim, CAPACITY_TYPE) == "on-demand";
        assert_eq!(price(&claim) == 0.02, is_covered);
        assert_eq!(annotation(&claim, "karpenter.sh/price-overlay-applied") == "true", is_covered);
    }
    let taken = async || fleet.get(OVERLAYS, "deal").await["status"]["resources"].take();
    wait_for("the commitment's use", taken, |taken| taken["nodes"] == "2").await.unwrap();

    fleet.run("scale deployment paid --replicas=4").await;
    assert_eq!(
        labels(&fleet.running("paid", 4).await, CAPACITY_TYPE),
        ["on-demand", "on-demand", "spot", "spot"]
    );
}

/// A c5.large is cheaper on demand than the m5.large that is reserved.
async fn a_reservation_is_filled_first(fleet: &Fleet) {
    let request = [
        ("InstanceType", "m5.large"),
        ("InstancePlatform", "Linux/UNIX"),
        ("AvailabilityZone", "us-east-1a"),
        ("InstanceCount", "2"),
    ];
    let reply = fleet.gateway().ec2("CreateCapacityReservation", &request).await.unwrap();
    let id = reply.text("capacityReservation/capacityReservationId");
    let state = async || fleet.gateway().ec2("DescribeCapacityReservations", &[]).await.unwrap();
    wait_for("an active reservation", &state, |all| {
        all.text("capacityReservationSet/item/state") == "active"
    })
    .await
    .unwrap();
    let selecting = |id: &str| class("booked", json!({"capacityReservationSelectorTerms": [{"id": id}]}));
    let both = of_types(&["m5.large", "c5.large"], &["reserved", "on-demand"]);
    fleet
        .put([
            selecting(id),
            pool("booked", "booked", both),
            deployment("steady", 1, filling(in_pool("booked"))),
        ])
        .await;
    fleet.running("steady", 1).await;
    assert_eq!(fleet.get(CLASSES, "booked").await["status"]["capacityReservations"][0]["id"], id);

    fleet.run("scale deployment steady --replicas=3").await;
    let claims = fleet.running("steady", 3).await;
    assert_eq!(labels(&claims, CAPACITY_TYPE), ["on-demand", "reserved", "reserved"]);
    assert_eq!(labels(&claims, TYPE), ["c5.large", "m5.large", "m5.large"]);
    assert_eq!(labels(&fleet.list(NODES, "pool=booked").await, RESERVATION), ["", id, id]);
    assert_eq!(state().await.text("capacityReservationSet/item/availableInstanceCount"), "0");
    let is_aimed = |call: &&keelson_sandbox::Call| call.parameters.values().any(|value| value == id);
    assert_eq!(fleet.gateway().calls_of("CreateLaunchTemplate").iter().filter(is_aimed).count(), 1);

    // The edit saves waiting a minute for the next lookup.
    fleet.gateway().ec2("CancelCapacityReservation", &[("CapacityReservationId", id)]).await.unwrap();
    // The lookup hangs once, and the claims are woken meanwhile: they must wait for their price.
    fleet.gateway().inject_times("DescribeCapacityReservations", Fault::Hang, 1);
    fleet.put([selecting("cr-0")]).await;
    fleet.run("annotate nodeclaims --selector=pool=booked example.com/woken=true").await;
    fleet
        .until_condition(CLASSES, "booked", ("CapacityReservationsReady", "True"), "selects no active")
        .await;
    fleet.until_count(NODES, &format!("pool=booked,{CAPACITY_TYPE}=on-demand,!{RESERVATION}"), 3).await;
    let claims = fleet.until_count(CLAIMS, &format!("pool=booked,{TYPE}=m5.large,!{RESERVATION}"), 2).await;
    assert_eq!(price(&claims[0]), 0.096);
}
