//! Calls that the policy allows, made up to ask IAM's simulator about.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::document::{Grant, IS_ABSENT, NONE_LIKE};
use super::place::Place;
use super::{autoscaler, needs_of_kinds, queue_arn};
use crate::selection::Chosen;

/// What one installation's policy depends on.
pub struct Installed<'a> {
    pub region: &'a str,
    pub account: &'a str,
    pub cluster: Option<&'a str>,
    /// ARNs.
    pub node_roles: Vec<String>,
    pub queue: Option<&'a str>,
    pub zonal_shift: bool,
}

/// Each action on each resource, with these condition keys. Nothing in it has a wildcard but the resource `*`.
pub struct Sample {
    pub actions: Vec<String>,
    pub resources: Vec<String>,
    pub context: BTreeMap<String, String>,
}

/// `word` takes the place of wildcards.
pub fn samples(chosen: &Chosen, installed: &Installed<'_>, word: &str) -> Result<Vec<Sample>> {
    let (account, cluster) = (installed.account.to_owned(), installed.cluster.map(str::to_owned));
    let place = Place { account, cluster, ..Place::new(None, &[installed.region.to_owned()])? };
    let mut needs = needs_of_kinds(chosen, &place, &[])?;
    if chosen.has_autoscaler() {
        autoscaler::add(&mut needs, &installed.node_roles);
        installed.queue.iter().for_each(|name| autoscaler::add_queue(&mut needs, &queue_arn(name)));
        if installed.zonal_shift {
            autoscaler::add_zonal_shift(&mut needs);
        }
    }
    let mut merged = BTreeMap::<_, BTreeSet<String>>::new();
    for grant in &needs.grants {
        let resources: Vec<_> = grant.resources.iter().map(|arn| one_arn(arn, installed, word)).collect();
        merged.entry((resources, context(grant, installed, word))).or_default().extend(grant.actions.clone());
    }
    let sample =
        |((resources, context), actions)| Sample { actions: Vec::from_iter(actions), resources, context };
    Ok(merged.into_iter().map(sample).collect())
}

fn context(grant: &Grant, installed: &Installed<'_>, word: &str) -> BTreeMap<String, String> {
    let conditions = grant.conditions.iter().filter(|((operator, _), _)| *operator != IS_ABSENT);
    let value = |operator, values: &BTreeSet<String>| match values.first().filter(|_| operator != NONE_LIKE) {
        Some(arn) if arn.starts_with("arn:") => one_arn(arn, installed, word),
        Some(value) => value.replace('*', word),
        None => word.to_owned(),
    };
    conditions.map(|((operator, key), values)| (key.clone(), value(*operator, values))).collect()
}

fn one_arn(pattern: &str, installed: &Installed<'_>, word: &str) -> String {
    let ["arn", partition, service, region, account, resource] =
        pattern.splitn(6, ':').collect::<Vec<_>>()[..]
    else {
        return pattern.to_owned();
    };
    let has_no_account = ["image/", "snapshot/"].iter().any(|start| resource.starts_with(start));
    let account = account.replace('*', if has_no_account { "" } else { installed.account });
    format!(
        "arn:{partition}:{service}:{}:{account}:{}",
        region.replace('*', installed.region),
        resource.replace('*', word)
    )
}
