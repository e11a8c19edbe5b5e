//! The objects in a VPC, each under the one that it is in, whether it names that by reference or by ID.

use std::collections::{BTreeMap, BTreeSet};

use keelson_api::reference::Reference;
use keelson_runtime::directory::ObjectKey;
use keelson_runtime::path;
use keelson_runtime::reconcile::inspect::View;
use serde::Deserialize;

use super::scene::Scene;
use super::verdict;
use crate::explain::answer::{Answer, Health};

type Links = BTreeMap<ObjectKey, BTreeSet<ObjectKey>>;

pub fn of(scene: &Scene, vpc: View<'_>) -> Answer {
    let root = vpc.key();
    let (targets, in_other_vpcs) = links(scene, &root);
    let mut referrers = Links::new();
    for (key, targets) in &targets {
        for target in targets {
            referrers.entry(target.clone()).or_default().insert(key.clone());
        }
    }
    // Breadth first, so that each hangs as near to the VPC as it can.
    let (mut order, mut children) = (vec![root.clone()], Links::new());
    let mut placed: BTreeSet<_> = in_other_vpcs.into_iter().chain([root.clone()]).collect();
    let mut next = 0;
    while let Some(parent) = order.get(next).cloned() {
        next += 1;
        for child in referrers.get(&parent).into_iter().flatten().filter(|it| placed.insert((*it).clone())) {
            order.push(child.clone());
            children.entry(parent.clone()).or_default().insert(child.clone());
        }
    }
    // What lies outside every VPC, such as an address, hangs under its first user.
    for user in &order {
        let is_outside = |key: &&ObjectKey| {
            key.kind != root.kind && scene.get(key).is_some_and(|it| it.kind().references.is_empty())
        };
        let used = targets.get(user).into_iter().flatten().filter(is_outside);
        children
            .entry(user.clone())
            .or_default()
            .extend(used.filter(|it| placed.insert((*it).clone())).cloned());
    }
    let all: Vec<_> = children.values().flatten().filter_map(|key| scene.get(key)).map(verdict::of).collect();
    let ready = all.iter().filter(|it| it.health == Health::Good).count();
    let message =
        if all.is_empty() { "no objects".to_owned() } else { format!("{ready} of {} ready", all.len()) };
    Answer::neutral("In it", message).with_causes(branches(scene, &children, &root))
}

fn branches(scene: &Scene, children: &Links, parent: &ObjectKey) -> Vec<Answer> {
    let own = children.get(parent).into_iter().flatten().filter_map(|key| scene.get(key));
    own.map(|object| verdict::of(object).with_causes(branches(scene, children, &object.key()))).collect()
}

/// What each object names, and the objects that name VPCs but not this one.
fn links(scene: &Scene, vpc: &ObjectKey) -> (Links, Vec<ObjectKey>) {
    let mut by_id = BTreeMap::<String, BTreeSet<ObjectKey>>::new();
    for object in scene.all() {
        if let Some(id) = object.entry().id {
            by_id.entry(id).or_default().insert(object.key());
        }
    }
    let (mut links, mut elsewhere) = (Links::new(), Vec::new());
    for object in scene.all() {
        let spec = &object.raw().data["spec"];
        let (mut named, mut names_a_vpc) = (BTreeSet::from_iter(object.targets()), false);
        named.retain(|target| target.kind != vpc.kind);
        for reference in object.kind().references {
            if reference.target == vpc.kind {
                // Deeper in a spec, as in a rule, a VPC is a peer's.
                if reference.at.contains('.') {
                    continue;
                }
                let given = path::all(spec, reference.at)
                    .into_iter()
                    .filter_map(|it| Reference::deserialize(it).ok());
                let home = object.key().namespace;
                named.extend(given.filter_map(|it| {
                    Some(ObjectKey::new(vpc.kind, it.namespace().unwrap_or(&home), it.name()?))
                }));
            }
            let parent = reference.at.rsplit_once('.').map_or("", |(parent, _)| parent);
            let ids = ["", "[]"]
                .map(|each| path::all(spec, &format!("{parent}.{}{each}", reference.fills)))
                .concat();
            let ids: Vec<_> = ids.into_iter().filter_map(|it| it.as_str()).collect();
            named.extend(ids.iter().filter_map(|id| by_id.get(*id)).flatten().cloned());
            // A flow log's may be a subnet's.
            let is_given =
                ids.iter().any(|id| id.starts_with("vpc-")) || !path::all(spec, reference.at).is_empty();
            names_a_vpc |= reference.target == vpc.kind && is_given;
        }
        if names_a_vpc && !named.contains(vpc) {
            elsewhere.push(object.key());
        }
        links.insert(object.key(), named);
    }
    (links, elsewhere)
}
