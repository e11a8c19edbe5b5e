//! The sandbox as a campaign finds it: CRDs, the chart's RBAC, a network for nodes, and resources of others.

use std::collections::BTreeSet;

use anyhow::Result;
use keelson_sandbox::fixtures::{NodeNetwork, discoverable_subnet};
use keelson_sandbox::{IMAGE_ID, Options, Sandbox};

use crate::arena::Arena;

pub const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const NAMESPACE: &str = "keelson";
pub const ACCOUNT: &str = "system:serviceaccount:keelson:keelson";

/// The IDs of what was in the account before the controller started.
pub struct Scenery(pub BTreeSet<String>);

pub async fn start() -> Result<Sandbox> {
    Sandbox::start(Options::default()).await
}

pub async fn prepare(arena: &Arena) -> Result<Scenery> {
    let sandbox = &arena.sandbox;
    sandbox.install_crds([format!("{CHECKOUT}/crds")]).await?;
    sandbox.kubectl(["create", "namespace", NAMESPACE]).run().await?;
    let rights = sandbox
        .helm(["template", "keelson", &format!("{CHECKOUT}/charts/keelson"), "--namespace", NAMESPACE])
        .args(["-s=templates/serviceaccount.yaml", "-s=templates/rbac.yaml"])
        .arg("--set=crds.install=false,settings.clusterName=a,aws.region=a");
    sandbox.apply(&rights.run().await?).await?;
    create_resources(arena).await?;
    Ok(Scenery(sandbox.leftovers().await?.into_iter().collect()))
}

/// The nodes' network is left alone too, though launches name it.
async fn create_resources(arena: &Arena) -> Result<()> {
    let create = async |action, id, parameters: &[(&str, &str)]| {
        anyhow::Ok(arena.sandbox.gateway().ec2(action, parameters).await?.text(id).to_owned())
    };
    let tag = async |id: &str, tags: &[(&str, &str)]| {
        for (key, value) in tags {
            create("CreateTags", "", &[("ResourceId.1", id), ("Tag.1.Key", key), ("Tag.1.Value", value)])
                .await?;
        }
        anyhow::Ok(())
    };
    let network = NodeNetwork::create(arena.sandbox.gateway()).await?;
    let subnet =
        discoverable_subnet(arena.sandbox.gateway(), &network.vpc, "us-east-1a", "10.0.0.0/17").await?;
    // Another cluster has an object of the same name as our first.
    tag(
        &network.vpc,
        &[
            ("keelson.dev/cluster", "other"),
            ("keelson.dev/object", "default/vpcs-1"),
            ("keelson.dev/uid", "u"),
        ],
    )
    .await?;
    arena.referee.forbid(&network.vpc);
    // A node of another cluster, and one of a cluster that was given our name.
    for (cluster, launch) in [("other", "a"), ("sandbox", "a_000000000000")] {
        let request = [("ImageId", IMAGE_ID), ("SubnetId", &subnet), ("MinCount", "1"), ("MaxCount", "1")];
        let instance = create("RunInstances", "instancesSet/item/instanceId", &request).await?;
        let tags = [
            (&*format!("kubernetes.io/cluster/{cluster}"), "owned"),
            ("eks:eks-cluster-name", cluster),
            ("karpenter.sh/nodepool", "default"),
            ("karpenter.k8s.aws/ec2nodeclass", "default"),
            ("keelson.dev/launch-id", launch),
        ];
        tag(&instance, &tags).await?;
        arena.referee.forbid(&instance);
    }
    Ok(())
}
