//! `keelson finalizers release`: after it, objects and CRDs can be deleted with no controller, and nothing
//! in AWS or on a node follows from that.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use keelson_api::LEASE;
use keelson_api::VERSION_ANNOTATION;
use keelson_api::field_export;
use keelson_api::karpenter::names::finalizer;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::{self, Crd, Objects, Target};
use crate::selection::{Entry, Selection};
use crate::terminal::say;

const EXPORTS: &str = "fieldexports.services.k8s.aws";
/// A leader that has not renewed its lease for ten seconds has stopped.
const SECONDS_OF_SILENCE: u32 = 11;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remove keelson's finalizers from all objects and nodes. Nothing in AWS changes
    ///
    /// With neither --groups nor --kinds, it takes every kind whose CRD is keelson's, and so leaves alone
    /// the objects of an ACK controller or a Karpenter that runs in the same cluster.
    Release(Release),
}

#[derive(clap::Args)]
pub struct Release {
    #[command(flatten)]
    selection: Selection,

    /// Only say what would be released
    #[arg(long)]
    dry_run: bool,

    /// Go on although a controller holds the lease, as when it runs other groups
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    target: Target,
}

/// What keelson has put on the objects of one kind.
enum Hold {
    Finalizer(String),
    Autoscaler,
    /// Also the owner: a Node would be collected with its NodeClaim, and its pods with it.
    Node,
}

pub async fn run(Command::Release(options): Command) -> Result<()> {
    let client = options.target.connect().await?;
    let kinds = options.kinds(&client).await?;
    if !(options.force || options.dry_run) {
        refuse_while_led(&client).await?;
    }
    let mut total = 0;
    // Nodes first: a NodeClaim that is being deleted goes as soon as it is released.
    if kinds.iter().any(|(entry, _)| entry.kind == "NodeClaim") {
        let nodes = Objects::new(&client, ApiResource::erase::<Node>(&()));
        total += options.release(&nodes, &Hold::Node, |_| true).await?;
    }
    for (entry, crd) in &kinds {
        let Some(crd) = crd else { continue };
        total += options.release(&Objects::of_crd(&client, crd)?, &Hold::of(entry), |_| true).await?;
    }
    if let Some(crd) = cluster::installed(&client, EXPORTS).await? {
        let is_of_ours = |export: &DynamicObject| {
            let source = &export.data["spec"]["from"]["resource"];
            kinds.iter().any(|(entry, _)| source["group"] == entry.api_group && source["kind"] == entry.kind)
        };
        let hold = Hold::Finalizer(field_export::FINALIZER.to_owned());
        total += options.release(&Objects::of_crd(&client, &crd)?, &hold, is_of_ours).await?;
    }
    say(&match options.dry_run {
        true => format!("Objects that would be released: {total}. Nothing was changed."),
        false => format!("Objects released: {total}. AWS resources and nodes are as they were."),
    });
    Ok(())
}

impl Release {
    /// Each kind to release, with its CRD if that is still there.
    async fn kinds(&self, client: &Client) -> Result<Vec<(&'static Entry, Option<Crd>)>> {
        let chosen = self.selection.resolve()?;
        let (mut kinds, mut foreign) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for entry in Entry::all().filter(|entry| entry.is_of_a_service() || entry.is_of_the_autoscaler()) {
            let is_chosen = chosen.has(&entry.api_group, &entry.kind);
            if !is_chosen && !self.selection.is_default() {
                continue;
            }
            match cluster::installed(client, &entry.crd_name()).await? {
                Some(crd)
                    if self.selection.is_default() && !crd.annotations().contains_key(VERSION_ANNOTATION) =>
                {
                    foreign.entry(&entry.group).or_default().push(entry.kind.as_str());
                }
                None if !is_chosen => {}
                crd => kinds.push((entry, crd)),
            }
        }
        for (group, names) in foreign {
            let names = names.join(", ");
            say(&format!("Skipped {names}: the CRDs are not keelson's. --groups {group} takes them too."));
        }
        Ok(kinds)
    }

    async fn release(
        &self,
        objects: &Objects,
        hold: &Hold,
        is_ours: impl Fn(&DynamicObject) -> bool,
    ) -> Result<usize> {
        let held = objects.list(|object| hold.is_on(&object.metadata) && is_ours(object)).await?;
        if !self.dry_run {
            objects.edit(&held, |object| hold.lifted(object)).await?;
        }
        for object in &held {
            let note = match object.deletion_timestamp {
                Some(_) => " (it was being deleted: whatever is left of it in AWS stays there)",
                None => "",
            };
            let verb = if self.dry_run { "would release" } else { "released" };
            say(&format!("{verb} {}{note}", objects.title(object)));
        }
        Ok(held.len())
    }
}

impl Hold {
    fn of(entry: &Entry) -> Self {
        match entry.is_of_the_autoscaler() {
            true => Self::Autoscaler,
            false => Self::Finalizer(format!("finalizers.{}/{}", entry.api_group, entry.kind)),
        }
    }

    fn has_finalizer(&self, name: &str) -> bool {
        match self {
            Self::Finalizer(own) => name == own,
            Self::Autoscaler | Self::Node => {
                [finalizer::TERMINATION, finalizer::NODE_CLASS].contains(&name)
                    || name.starts_with("keelson.dev/")
            }
        }
    }

    fn has_owner(&self, owner: &OwnerReference) -> bool {
        matches!(self, Self::Node) && owner.api_version.starts_with("karpenter.sh/")
    }

    fn is_on(&self, object: &ObjectMeta) -> bool {
        object.finalizers.iter().flatten().any(|name| self.has_finalizer(name))
            || object.owner_references.iter().flatten().any(|owner| self.has_owner(owner))
    }

    /// The metadata to merge, which keeps what others have put there.
    fn lifted(&self, object: &ObjectMeta) -> Value {
        let finalizers: Vec<_> =
            object.finalizers.iter().flatten().filter(|it| !self.has_finalizer(it)).collect();
        let owners: Vec<_> =
            object.owner_references.iter().flatten().filter(|it| !self.has_owner(it)).collect();
        json!({"finalizers": finalizers, "ownerReferences": owners})
    }
}

/// A controller would put the finalizers back, and lose track of the deletions that it has begun. A lease is
/// watched rather than compared with this machine's clock, which may be wrong.
async fn refuse_while_led(client: &Client) -> Result<()> {
    let first = renewals(client).await?;
    let mut held = !first.is_empty();
    for _ in 0..SECONDS_OF_SILENCE {
        if !held {
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = renewals(client).await?;
        if let Some((namespace, _)) = now.iter().find(|(namespace, time)| first.get(*namespace) != Some(time))
        {
            bail!(
                "a controller is running, and holds the Lease {namespace}/{LEASE}. Uninstall it first, or add \
                 --force if it runs none of these kinds"
            );
        }
        held = !now.is_empty();
    }
    Ok(())
}

/// When each lease that has a holder was last renewed, by namespace.
async fn renewals(client: &Client) -> Result<BTreeMap<String, MicroTime>> {
    let (mut leases, named) = (Vec::new(), ListParams::default().fields(&format!("metadata.name={LEASE}")));
    let keep = |page: Vec<DynamicObject>| {
        leases.extend(page.into_iter().filter_map(|lease| lease.try_parse().ok()));
        Ok(())
    };
    let listed = Objects::new(client, ApiResource::erase::<Lease>(&())).pages_of(None, named, keep).await;
    listed.context("cannot see whether a controller runs")?;
    let renewal = |lease: Lease| {
        let spec =
            lease.spec.filter(|spec| spec.holder_identity.as_ref().is_some_and(|it| !it.is_empty()))?;
        Some((lease.metadata.namespace?, spec.renew_time?))
    };
    Ok(leases.into_iter().filter_map(renewal).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keelsons_finalizers_go_and_only_a_node_loses_its_owner() {
        let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": "a", "uid": "1"});
        let object =
            json!({"finalizers": ["example.com/keep", finalizer::TERMINATION], "ownerReferences": [owner]});
        let object: ObjectMeta = serde_json::from_value(object).unwrap();
        assert_eq!(
            Hold::Node.lifted(&object),
            json!({"finalizers": ["example.com/keep"], "ownerReferences": []})
        );
        assert_eq!(Hold::Autoscaler.lifted(&object)["ownerReferences"], json!([owner]));
        assert!(!Hold::Finalizer(field_export::FINALIZER.to_owned()).is_on(&object));
    }

    #[test]
    fn a_kinds_finalizer_is_the_one_that_its_reconciler_adds() {
        for kind in crate::services::kinds() {
            let entry = Entry::all().find(|entry| entry.crd_name() == kind.crd_name()).unwrap();
            assert!(Hold::of(entry).has_finalizer(&kind.finalizer()));
        }
    }
}
