//! What must come to hold once the faults have stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use keelson_sandbox::{Element, Gateway};
use serde_json::Value;
use tokio::time::sleep;

use crate::arena::Arena;
use crate::objects::{CLAIMS, CLASSES, DEPLOYMENTS, NODES, POOLS, condition, is_ready, name, text};
use crate::referee;
use crate::replicas::RESYNC;
use crate::stage::Scenery;
use crate::world::{BLOCKS, KINDS, Object, World};

/// Back-offs, silent watches and the collection of a leaked instance each take a minute or two.
const PATIENCE: Duration = Duration::from_secs(420);
/// Every object is compared with AWS in this time.
const QUIET: Duration = RESYNC.saturating_add(Duration::from_secs(5));

/// Waits until everything is as it was asked for, and nothing is written any more.
pub async fn settled(arena: &Arena, scenery: &Scenery, world: &mut World<'_>) -> Result<()> {
    let started = Instant::now();
    loop {
        world.note_departures().await?;
        match check(arena, scenery, world).await {
            Ok(()) => return Ok(()),
            Err(error) if started.elapsed() > PATIENCE => {
                return Err(error).with_context(|| format!("{PATIENCE:?} after the last fault"));
            }
            Err(_) => sleep(Duration::from_secs(3)).await,
        }
    }
}

async fn check(arena: &Arena, scenery: &Scenery, world: &World<'_>) -> Result<()> {
    let mut owners = BTreeMap::new();
    let others = scenery.0.iter().chain(&world.retained).map(|id| (id.clone(), "somebody else".to_owned()));
    for (id, owner) in others.chain(of_objects(arena, world).await?).chain(of_nodes(arena).await?) {
        if let Some(first) = owners.insert(id.clone(), owner.clone()) {
            bail!("{id} belongs to both {first} and {owner}");
        }
    }
    let present: BTreeSet<_> = arena.sandbox.leftovers().await?.into_iter().collect();
    if let Some((id, owner)) = owners.iter().find(|(id, _)| !present.contains(*id)) {
        bail!("{id}, which belongs to {owner}, does not exist");
    }
    let unowned: Vec<_> = present.iter().filter(|id| !owners.contains_key(*id)).collect();
    ensure!(unowned.is_empty(), "nothing owns {unowned:?}");
    match arena.referee.last_write().filter(|(_, at)| at.elapsed() < QUIET) {
        Some((write, _)) => bail!("the writes have not stopped. The last was {write}"),
        None => Ok(()),
    }
}

fn ensure_ready(object: &Value) -> Result<()> {
    ensure!(is_ready(object), "{} is not ready: {}", name(object), object["status"]["conditions"]);
    Ok(())
}

/// The ID and name of each object's resource.
async fn of_objects(arena: &Arena, world: &World<'_>) -> Result<Vec<(String, String)>> {
    let mut owned = Vec::new();
    for kind in KINDS {
        for found in arena.list(&kind.path()).await? {
            let asked = world.network.objects.iter().find(|it| it.name == name(&found));
            let asked =
                asked.with_context(|| format!("{} stays: {}", name(&found), condition(&found, "Ready")))?;
            ensure_ready(&found)?;
            let id = text(&found["status"][kind.id]);
            let first = world.first_ids.get(&asked.name).map_or(id, String::as_str);
            ensure!(first == id, "{} had {first}, and now has {id}", asked.name);
            compare(arena.sandbox.gateway(), asked, id)
                .await
                .with_context(|| format!("{} is {id}", asked.name))?;
            owned.push((id.to_owned(), asked.name.clone()));
        }
    }
    ensure!(owned.len() == world.network.objects.len(), "an object has vanished");
    Ok(owned)
}

/// Does not take the object's word for it.
async fn compare(gateway: &Gateway, asked: &Object, id: &str) -> Result<()> {
    let by = |name| [("Filter.1.Name", name), ("Filter.1.Value.1", id)];
    let tags = gateway.ec2("DescribeTags", &by("resource-id")).await?;
    let revisions: Vec<_> =
        tags.texts("tagSet/item/key").into_iter().filter(|it| it.starts_with("revision")).collect();
    ensure!(revisions == [asked.tag()], "it has the tags {revisions:?}, and should have {}", asked.tag());
    let listed = match asked.kind.name {
        "SecurityGroup" => gateway.ec2("DescribeSecurityGroupRules", &by("group-id")).await?,
        "RouteTable" => gateway.ec2("DescribeRouteTables", &by("route-table-id")).await?,
        "ManagedPrefixList" => gateway.ec2("GetManagedPrefixListEntries", &[("PrefixListId", id)]).await?,
        _ => return Ok(()),
    };
    let (found, wanted) =
        (blocks(&listed), BTreeSet::from_iter(asked.items.iter().map(|(block, _)| block.as_str())));
    ensure!(found == wanted, "it has {found:?}, and should have {wanted:?}");
    Ok(())
}

fn blocks(element: &Element) -> BTreeSet<&str> {
    let own = Some(element.content.as_str()).filter(|text| text.starts_with(BLOCKS));
    element.children.iter().flat_map(blocks).chain(own).collect()
}

/// The instance of each claim, and what the class has.
async fn of_nodes(arena: &Arena) -> Result<Vec<(String, String)>> {
    for app in arena.list(DEPLOYMENTS).await? {
        let (wanted, running) = (app["spec"]["replicas"].as_u64(), app["status"]["readyReplicas"].as_u64());
        ensure!(wanted == running.or(Some(0)), "{} has {running:?} of {wanted:?} pods", name(&app));
    }
    let (claims, classes) = (arena.list(CLAIMS).await?, arena.list(CLASSES).await?);
    claims.iter().chain(&classes).chain(&arena.list(POOLS).await?).try_for_each(ensure_ready)?;
    if let Some(foul) = referee::cores_over_limit(claims.iter().collect()) {
        bail!(foul);
    }
    for node in arena.list(NODES).await?.iter().filter(|node| name(node) != keelson_sandbox::SYSTEM_NODE) {
        ensure!(
            claims.iter().any(|it| it["status"]["nodeName"] == name(node)),
            "{} has no claim",
            name(node)
        );
        let is_open = node["spec"]["unschedulable"] != true
            && !node["spec"]["taints"].to_string().contains("/disrupted");
        ensure!(is_open, "{} is left closed: {}", name(node), node["spec"]);
    }
    let instance = |claim: &Value| {
        text(&claim["status"]["providerID"]).rsplit('/').next().unwrap_or_default().to_owned()
    };
    let mut owned: Vec<_> = claims.iter().map(|claim| (instance(claim), name(claim).to_owned())).collect();
    for class in &classes {
        let (gateway, profile) = (arena.sandbox.gateway(), text(&class["status"]["instanceProfile"]));
        let profile = gateway.iam("GetInstanceProfile", &[("InstanceProfileName", profile)]).await?;
        let filter =
            [("Filter.1.Name", "tag:karpenter.k8s.aws/ec2nodeclass"), ("Filter.1.Value.1", name(class))];
        let templates = gateway.ec2("DescribeLaunchTemplates", &filter).await?;
        let ids = [
            templates.texts("launchTemplates/item/launchTemplateId"),
            profile.texts("GetInstanceProfileResult/InstanceProfile/Arn"),
        ];
        owned.extend(ids.concat().into_iter().map(|id| (id.to_owned(), "the class".to_owned())));
    }
    Ok(owned)
}
