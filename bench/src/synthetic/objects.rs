//! 10,000 settled EC2 objects, through the first pass, a resync and a relist.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use keelson_sandbox::Options;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::copies::{Copies, identifiers};
use super::kubernetes::Stores;
use super::store::Store;
use super::{World, read_all, seed};
use crate::cluster::{resource, text};
use crate::report::{Figures, figures};
use crate::trial::{self, Trial};
use crate::workloads::scaled;
use crate::{Settings, network};

const NETWORKS: usize = 250;
/// Each copy has a namespace of its own and keeps the seed's names, so that the records of its specs still hold.
const NAMESPACE: &str = "tenant";
/// Some statuses, such as a route table's associations, are complete only after a resync.
const SEED_RESYNC: Duration = Duration::from_secs(4);

pub async fn run(settings: &Settings) -> Result<Figures> {
    let networks = scaled(NETWORKS, settings.scale);
    // The first pass must end within a period. EC2's rate limit holds it to 10 networks a second.
    let period = (networks / 5).max(20);
    let [flags, seed_flags] = [period as u64, SEED_RESYNC.as_secs()]
        .map(|seconds| [format!("--reconcile-default-resync-seconds={seconds}")]);
    trial::in_sandbox(settings, Options::api_only(), async |sandbox, access| {
        let (contents, uids) =
            seed(sandbox, settings, access, &seed_flags, async |trial| settle(trial, networks).await).await?;
        let world = World::start(sandbox, settings, access, contents, &flags).await?;
        // A resource has its object's UID in a tag, and no other resource has.
        let unread = async || world.ec2.front.unread(&uids);

        let listed = world.listed().await?;
        let passed = world.until("the first pass", unread).await?;
        let first_peak = world.rest().await?;
        world.ec2.front.forget_reads();
        world.until("a resync", unread).await?;
        let resync_peak = world.rest().await?;
        let relisted = world.relist().await?;
        world.rest().await?;
        let own = figures([
            ("objects", (networks * uids.len()) as f64),
            ("seconds to the first list", listed),
            ("seconds until all are read", passed),
            ("seconds for the relist", relisted),
            ("peak MiB after the first pass", first_peak),
            ("peak MiB after the resync", resync_peak),
        ]);
        Ok([own, world.costs()?].concat())
    })
    .await
}

/// Settles one network. Returns its copies, and the UIDs of its objects.
async fn settle(trial: &Trial<'_>, networks: usize) -> Result<((Copies, Stores), Vec<String>)> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    let mut manifests = network::manifests(1);
    manifests.iter_mut().for_each(|object| object["metadata"]["namespace"] = NAMESPACE.into());
    trial.cluster.apply(std::slice::from_ref(&namespace)).await?;
    trial.cluster.apply(&manifests).await?;
    trial.cluster.until_ready(&manifests).await?;
    sleep(SEED_RESYNC * 2).await;
    trial.cluster.until_ready(&manifests).await?;

    let mut kinds = Vec::new();
    for kind in manifests.iter().chain([&namespace]).map(resource).collect::<HashSet<_>>() {
        kinds.push((read_all(trial, &kind).await?, kind.plural));
    }
    let all = || kinds.iter().flat_map(|(objects, _)| objects);
    let uid = |object: &Value| text(&object["metadata"]["uid"]).to_owned();
    let uids: Vec<_> = all().filter(|it| it["metadata"]["namespace"] == NAMESPACE).map(uid).collect();
    ensure!(uids.len() == network::OBJECTS, "the seed has {} objects", uids.len());

    // Some IDs, such as that of the default security group, are only in the calls.
    let mut varying = BTreeSet::from([NAMESPACE.to_owned()]);
    varying.extend(identifiers(&json!(trial.gateway().calls()).to_string()));
    for object in all().map(Value::to_string).filter(|object| object.contains(NAMESPACE)) {
        varying.extend(identifiers(&object));
    }
    let copies = Copies::new(networks, varying);
    let stores =
        kinds.iter().map(|(objects, plural)| (plural.clone(), Store::of(objects, &copies))).collect();
    Ok(((copies, stores), uids))
}
