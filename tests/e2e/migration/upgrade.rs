//! From keelson to keelson, with work in hand.

use keelson_sandbox::Fault;

use super::*;
use crate::identity::CHART;

const STEPS: u32 = 3;
const EACH: u32 = 4;

#[tokio::test]
async fn an_upgrade_and_a_rollback_under_load_duplicate_lose_and_roll_nothing() {
    let fleet = &Fleet::start(Options::with_keelson(KEELSON)).await;
    fleet.discoverable_network().await;
    let values = "--set=settings.clusterName=sandbox,aws.region=us-east-1";
    let release = |tag: &str| {
        let flags = ["-n=keelson", "--create-namespace", "--wait", values, &format!("--set=image.tag={tag}")];
        fleet.helm(["upgrade", "--install", "keelson", CHART]).args(flags)
    };
    release("old").run().await.unwrap();
    fleet.put([class("general", json!({})), pool_of("web", &["c5.large"], consolidating())]).await;
    let load = async |step: u32| {
        let networks = (step * EACH..(step + 1) * EACH).map(|index| vpc(&format!("n{index}"), "10.1.0.0/16"));
        fleet.put(networks.chain([app("web", (step + 1) * EACH, "1500m", "1Gi")])).await;
    };
    load(0).await;
    let first = fleet.running("web", EACH as usize).await;

    // The leader that is replaced has sent creates and launches whose outcome it does not know.
    let changes = [release("new"), fleet.helm(["rollback", "keelson", "-n=keelson", "--wait"])];
    for (step, change) in (1..STEPS).zip(changes) {
        fleet.gateway().reset_calls();
        let actions = ["CreateVpc", "CreateFleet"];
        actions.iter().for_each(|action| fleet.gateway().inject_times(action, Fault::HeldReply, 1));
        load(step).await;
        let are_sent = |writes: &Vec<String>| actions.iter().all(|it| writes.iter().any(|write| write == it));
        wait_for("both calls", async || fleet.writes(), are_sent).await.unwrap();
        change.run().await.unwrap();
    }
    let total = (STEPS * EACH) as usize;
    let claims = fleet.running("web", total).await;
    fleet.run("wait --for=condition=Ready --timeout=100s vpcs --all").await;
    assert!(first.iter().all(|old| claims.iter().any(|claim| instance_id(claim) == instance_id(old))));
    assert!(claims.iter().all(|claim| condition(claim, "Drifted").is_null()));
    let (instances, networks) = (fleet.ever_launched().await, fleet.resources("vpc-").await.len());
    assert_eq!((instances, networks - 1, fleet.evictions().await), (total, total, 0));
}
