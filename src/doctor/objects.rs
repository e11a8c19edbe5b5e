//! The objects of generated kinds that are not ready, and the tagged resources that have no object.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::join_all;
use keelson_api::condition::{self, READY};
use keelson_runtime::aws::Cause;
use keelson_runtime::kind::{Kind, Select};
use keelson_runtime::manager::Resource;
use keelson_runtime::reconcile::inspect::View;
use keelson_runtime::reconcile::ownership::{CLUSTER, OBJECT, UID};

use super::check::{Area, Check};
use super::endpoints::{self, Probes};
use super::setup::Setup;
use crate::cluster::Objects;

/// What only the controller can find out, since it has other credentials and another network.
const OF_THE_CONTROLLER: [(Cause, &str); 4] = [
    (Cause::Credentials, "give the controller's service account a role that trusts it, and restart its pods"),
    (Cause::Denied, "allow that action: see `keelson iam-policy`"),
    (Cause::Unreachable, "give the controller's pods a way to that endpoint"),
    (Cause::TimedOut, "check the proxies and firewalls between the controller's pods and that endpoint"),
];

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let (client, scope) = (setup.client()?, setup.options().kinds.scope());
    let lists =
        setup.kinds().map(async |kind| (kind, Objects::new(client, kind.api_resource()).all(None).await));
    let (mut by_reason, mut unread, mut ready) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), 0);
    for (kind, listed) in join_all(lists).await {
        for raw in listed.map_err(|error| unread.push(error)).iter().flatten().filter(|it| scope.includes(it))
        {
            let object = View::new(kind, raw);
            let Some(why) = object.entry().not_ready else {
                ready += 1;
                continue;
            };
            let said = condition::find(&object.conditions(), READY)
                .filter(|it| it.message == why)
                .map(|it| it.reason.clone());
            by_reason.entry(said.unwrap_or_default()).or_default().push((object.key(), why));
        }
    }
    let mut checks = Vec::from_iter(
        unread.first().map(|why| Check::unchecked(Area::Objects, format!("{} kinds: {why}", unread.len()))),
    );
    if setup.kinds().count() > unread.len() && (ready > 0 || by_reason.is_empty()) {
        checks.push(Check::passed(
            Area::Objects,
            if ready == 0 { "there are none".to_owned() } else { format!("{ready} ready") },
        ));
    }
    for (reason, objects) in by_reason {
        let (key, why) = &objects[0];
        let others =
            if objects.len() > 1 { format!(", like {} more", objects.len() - 1) } else { String::new() };
        let message = format!("{key} is not ready{others}: {why}");
        checks.push(match OF_THE_CONTROLLER.iter().find(|(cause, _)| cause.reason() == reason) {
            Some((_, remedy)) => Check::failed(Area::Objects, message, *remedy),
            None => Check::warning(
                Area::Objects,
                message,
                format!("`keelson explain {} {} -n {}`", key.kind.kind, key.name, key.namespace),
            ),
        });
    }
    Ok(checks)
}

pub async fn unowned(setup: &Setup, probes: &Probes) -> Result<Vec<Check>> {
    setup.installation()?;
    let cluster = setup.cluster_name()?;
    let outcomes = setup.kinds().map(async |kind| (kind, unowned_of(setup, probes, kind, cluster).await));
    let (mut checks, mut unread, mut read) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
    for (kind, outcome) in join_all(outcomes).await {
        read += usize::from(outcome.is_ok());
        for resource in outcome
            .map_err(|why| unread.entry(why.to_string()).or_default().push(kind.name.kind))
            .iter()
            .flatten()
        {
            let object = resource.tag(OBJECT).unwrap_or("an object");
            checks.push(Check::warning(
                Area::Unowned,
                format!("{} {} has the tags of {object}, which is gone or has another resource", kind.name.kind, resource.id),
                "adopt it with adopt-or-create, or delete it in AWS. If it is kept on purpose, remove its keelson.dev/ tags",
            ));
        }
    }
    if checks.is_empty() && read > 0 {
        checks.push(Check::passed(
            Area::Unowned,
            format!("in {read} kinds, all that is tagged for {cluster} has its object"),
        ));
    }
    checks.extend(unread.iter().map(|(why, kinds)| {
        Check::unchecked(Area::Unowned, format!("{}: {why}", keelson_runtime::util::name_some(kinds, 3)))
    }));
    Ok(checks)
}

async fn unowned_of(
    setup: &Setup,
    probes: &Probes,
    kind: &'static Kind,
    cluster: &str,
) -> Result<Vec<Resource>> {
    probes.require(kind.service)?;
    let can_be_listed = !matches!(kind.read.select, Select::Single(_)) && kind.tags_lookup().is_none();
    let manager = endpoints::manager(setup.aws()?, kind)
        .filter(|_| can_be_listed)
        .context("AWS lists these without tags")?;
    let mut tagged = manager.tagged(CLUSTER, cluster).await?;
    tagged.retain(|resource| !resource.phase.is_ending());
    if tagged.is_empty() {
        return Ok(tagged);
    }
    // Listed after the resources, so that the object of one that has just been created is among them.
    let objects = Objects::new(setup.client()?, kind.api_resource()).all(None).await?;
    let entries: Vec<_> = objects.iter().map(|raw| View::new(kind, raw).entry()).collect();
    let owned: BTreeSet<_> = entries.iter().filter(|it| it.owns).filter_map(|it| it.id.as_deref()).collect();
    let creating: BTreeSet<_> =
        entries.iter().filter(|it| it.id.is_none()).map(|it| it.uid.as_str()).collect();
    tagged.retain(|it| {
        !owned.contains(it.id.as_str()) && it.tag(UID).is_none_or(|uid| !creating.contains(uid))
    });
    Ok(tagged)
}
