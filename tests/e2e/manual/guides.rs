//! The guides for a new user, word for word.

use crate::autoscaler::fleet::*;
use crate::autoscaler::manifests::CAPACITY_TYPE;

const NETWORK: &str = include_str!("../../../docs/first-network.md");
const POOL: &str = include_str!("../../../docs/first-pool.md");
const UPGRADING: &str = include_str!("../../../docs/upgrading.md");

#[tokio::test]
async fn the_first_network_and_the_first_pool_go_as_their_guides_say() {
    let fleet = super::installed().await;
    let shows = async |page, heading, words: &[&str]| {
        let printed = fleet.follow(page, heading).await;
        assert!(words.iter().all(|words| printed.contains(words)), "{heading}: {printed}");
    };
    shows(
        NETWORK,
        "See what it would do",
        &["VPC default/production will be created", "ec2:CreateNatGateway"],
    )
    .await;
    assert_eq!(fleet.writes(), [""; 0]);
    shows(NETWORK, "Apply", &[" vpc-", " subnet-", " nat-"]).await;
    fleet.gateway().reset_calls();
    fleet.follow(NETWORK, "Change it").await;
    assert_eq!(fleet.writes(), ["ModifySubnetAttribute"]);
    shows(NETWORK, "Ask why", &["prodution", "does not exist"]).await;

    shows(POOL, "Price it", &["an hour"]).await;
    fleet.follow(POOL, "Say what nodes are made of").await;
    shows(POOL, "Add a pool and pods", &["us-east-1"]).await;
    assert!(fleet.running("example-spot", 3).await.iter().all(|claim| label(claim, CAPACITY_TYPE) == "spot"));
    shows(POOL, "Ask why", &["riscv64", "NodeClaim example-spot-"]).await;

    fleet.follow(POOL, "Remove it").await;
    fleet.follow(NETWORK, "Remove it").await;
    assert_eq!(fleet.resources("").await, [""; 0]);
}

#[tokio::test]
async fn upgrading_and_uninstalling_as_their_guide_says_leaves_every_resource_and_node() {
    let fleet = super::installed().await;
    fleet.follow(NETWORK, "Apply").await;
    fleet.follow(POOL, "Say what nodes are made of").await;
    fleet.follow(POOL, "Add a pool and pods").await;
    fleet.running("example-spot", 3).await;
    let state = async || {
        let columns = "UID:.metadata.uid,DELETED:.metadata.deletionTimestamp";
        (
            fleet.run(&format!("get nodes,pods --output=custom-columns={columns}")).await,
            fleet.resources("").await,
        )
    };
    let before = state().await;
    for heading in ["With Helm", "Rolling back the controller alone", "Uninstalling"] {
        fleet.follow(UPGRADING, heading).await;
        assert_eq!(state().await, before, "{heading}");
    }
    // Those are `doctor`'s, which runs as the user. The controller's policy need not allow them.
    assert_eq!(
        fleet.gateway().denials(),
        ["eks:ListPodIdentityAssociations on *", "iam:SimulatePrincipalPolicy on *"]
    );
    fleet.gateway().reset_denials();
    assert_eq!(fleet.run("get crds --output=name").await.lines().count(), 2, "those of services.k8s.aws");
}
