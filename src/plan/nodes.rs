//! What applying NodePools and EC2NodeClasses would do to the nodes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use keelson_api::wording::counted;
use keelson_autoscaler::preview::{DriftedNode, Effects, NotReady, Resized};
use keelson_runtime::directory::{Needs, ObjectKey};
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::installation::Installation;
use crate::terminal::{Page, Tone, note};

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct NodeEffects(Effects);

/// `proposed` has pools and classes whole, as they would be stored. With none, this is every node's present drift.
pub async fn drift(installation: &Installation, proposed: &[DynamicObject]) -> Result<NodeEffects> {
    let (pools, classes) = (typed(proposed)?, typed(proposed)?);
    if pools.is_empty() && classes.is_empty() && !proposed.is_empty() {
        return Ok(NodeEffects::default());
    }
    let Some(preview) = installation.preview_of_nodes().await? else {
        return Ok(NodeEffects::default());
    };
    // The plan of the other kinds has left its forecasts there.
    let will_be_ready = |key: &ObjectKey| installation.context.directory.resolve(key, Needs::Ready).is_ok();
    let effects = Box::pin(preview.effects(pools, classes, will_be_ready)).await?;
    preview.notes().iter().for_each(|text| note(text));
    Ok(NodeEffects(effects))
}

fn typed<K: Resource<DynamicType = ()> + DeserializeOwned>(objects: &[DynamicObject]) -> Result<Vec<K>> {
    let of_kind =
        objects.iter().filter(|it| it.types.as_ref().is_some_and(|types| types.kind == K::kind(&())));
    let read = |object: &DynamicObject| {
        let typed = serde_json::to_value(object).and_then(serde_json::from_value);
        typed.with_context(|| format!("cannot read the {} {}", K::kind(&()), object.name_any()))
    };
    of_kind.map(read).collect()
}

impl NodeEffects {
    pub fn is_empty(&self) -> bool {
        let Effects { drifted, restored, retagged, resized, not_ready } = &self.0;
        drifted.len() + restored.len() + retagged.len() + resized.len() + not_ready.len() == 0
    }

    pub fn write(&self, page: &mut Page) {
        for NotReady { kind, name, reason, message } in &self.0.not_ready {
            heading(
                page,
                Tone::Bad,
                "!",
                &format!("{kind} {name}"),
                &format!("would not be ready [{reason}]"),
            );
            page.line(Tone::Plain, &format!("    {message}"));
        }
        for ((pool, reason, message), nodes) in
            grouped(&self.0.drifted, |it| (&it.pool, &it.reason, &it.message))
        {
            let verb = if nodes.iter().all(|it| it.already_drifted) { "drifted" } else { "would drift" };
            let what = format!("{} {verb}, to be replaced [{reason}]", counted(nodes.len(), "node"));
            heading(page, Tone::Warning, "-/+", &format!("NodePool {pool}:"), &what);
            page.line(Tone::Plain, &format!("    {message}"));
            nodes.into_iter().for_each(|node| write_node(page, node));
        }
        if !self.0.restored.is_empty() {
            heading(
                page,
                Tone::Good,
                "=",
                &counted(self.0.restored.len(), "node"),
                "would no longer be drifted",
            );
            self.0
                .restored
                .iter()
                .for_each(|claim| page.line(Tone::Plain, &format!("    NodeClaim {claim}")));
        }
        for ((class, tags), instances) in grouped(&self.0.retagged, |it| (&it.class, &it.tags)) {
            let what = format!(
                "the tags {} would change in place on {}",
                tags.join(", "),
                counted(instances.len(), "instance")
            );
            heading(page, Tone::Warning, "~", &format!("EC2NodeClass {class}:"), &what);
            instances.iter().for_each(|it| {
                page.line(Tone::Plain, &format!("    {} (NodeClaim {})", it.instance, it.claim))
            });
        }
        self.0.resized.iter().for_each(|pool| write_static_pool(page, pool));
    }
}

fn write_node(page: &mut Page, node: &DriftedNode) {
    let name = match &node.node {
        Some(name) => format!("    {name} (NodeClaim {})", node.claim),
        None => format!("    NodeClaim {}", node.claim),
    };
    page.put(Tone::Plain, &name)
        .put(Tone::Faint, if node.already_drifted { ", drifted already" } else { "" });
    match &node.held_by {
        Some(hold) => page.line(Tone::Warning, &format!(": held back [{}]: {}", hold.reason, hold.message)),
        None => page.line(Tone::Plain, ": goes first"),
    }
}

fn write_static_pool(page: &mut Page, Resized { pool, add, launches, shortfall, remove }: &Resized) {
    let subject = format!("NodePool {pool}:");
    if let Some(launches) = launches {
        heading(
            page,
            Tone::Good,
            "+",
            &subject,
            &format!("{} would be added: {launches}", counted(*add, "node")),
        );
    }
    if let Some(why) = shortfall {
        heading(page, Tone::Bad, "!", &subject, &format!("would stay short of its replicas: {why}"));
    }
    if !remove.is_empty() {
        heading(
            page,
            Tone::Bad,
            "-",
            &subject,
            &format!("{} would be removed", counted(remove.len(), "node")),
        );
        remove.iter().for_each(|claim| page.line(Tone::Plain, &format!("    NodeClaim {claim}")));
    }
}

fn heading(page: &mut Page, tone: Tone, mark: &str, subject: &str, what: &str) {
    page.put(tone, &format!("{mark} ")).put(Tone::Strong, subject).line(Tone::Plain, &format!(" {what}"));
}

fn grouped<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&'a T) -> K) -> BTreeMap<K, Vec<&'a T>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    items.iter().for_each(|item| groups.entry(key(item)).or_default().push(item));
    groups
}
