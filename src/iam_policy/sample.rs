//! Calls that the policy allows, made up to ask IAM's simulator about.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use keelson_autoscaler::PriceList;
use keelson_runtime::aws::arn;

use super::document::{Grant, IS_ABSENT, NONE_LIKE};
use super::place::{Partition, Place};
use super::{autoscaler, needs_of_kinds, queue_arn};
use crate::selection::Chosen;

const REQUESTED_REGION: &str = "aws:RequestedRegion";

/// What one installation's policy depends on.
pub struct Installed<'a> {
    pub region: &'a str,
    pub account: &'a str,
    pub cluster: Option<&'a str>,
    /// ARNs.
    pub node_roles: Vec<String>,
    /// Its name, and its account if that is given.
    pub queue: Option<(&'a str, Option<&'a str>)>,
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
        if let Some((name, owner)) = installed.queue {
            let arn = queue_arn(name).replace("{account}", owner.unwrap_or(installed.account));
            autoscaler::add_queue(&mut needs, &arn);
        }
        if installed.zonal_shift {
            autoscaler::add_zonal_shift(&mut needs);
        }
    }
    let mut merged = BTreeMap::<_, BTreeSet<String>>::new();
    for grant in &needs.grants {
        let resources: Vec<_> = grant.resources.iter().map(|arn| one_arn(arn, installed, word)).collect();
        for action in &grant.actions {
            let mut context = context(grant, installed, word);
            // Every real call has it, whether or not keelson's own policy asks.
            context
                .insert(REQUESTED_REGION.to_owned(), requested_region(action, installed.region).to_owned());
            merged.entry((resources.clone(), context)).or_default().insert(action.clone());
        }
    }
    let sample =
        |((resources, context), actions)| Sample { actions: Vec::from_iter(actions), resources, context };
    Ok(merged.into_iter().map(sample).collect())
}

/// Where the call goes that needs the action, from a controller in `region`.
fn requested_region<'a>(action: &str, region: &'a str) -> &'a str {
    match action.split_once(':') {
        // It is no call. A launch needs it.
        Some(("iam", "PassRole")) => region,
        Some(("iam" | "route53", _)) => Partition::of(region).iam_region,
        Some(("pricing", _)) => PriceList::of(region).map_or(region, |list| list.served_from),
        _ => region,
    }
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
    let Some(arn::Arn { partition, service, region, account, resource }) = arn::Arn::parse(pattern) else {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::Selection;

    #[test]
    fn each_sample_has_the_region_that_its_call_goes_to_and_a_queue_its_own_account() {
        let installed = Installed {
            region: "eu-west-1",
            account: "111122223333",
            cluster: Some("prod"),
            node_roles: vec!["arn:aws:iam::111122223333:role/node".into()],
            queue: Some(("notices", Some("444455556666"))),
            zonal_shift: false,
        };
        let all = samples(&Selection::default().resolve().unwrap(), &installed, "x").unwrap();
        assert!(all.iter().all(|it| it.context.contains_key(REQUESTED_REGION)));
        let of = |action: &str| all.iter().find(|it| it.actions.iter().any(|own| own == action)).unwrap();
        assert_eq!(
            ["ec2:CreateFleet", "iam:PassRole", "iam:GetInstanceProfile", "pricing:GetProducts"]
                .map(|action| of(action).context[REQUESTED_REGION].as_str()),
            ["eu-west-1", "eu-west-1", "us-east-1", "eu-central-1"]
        );
        assert_eq!(of("sqs:ReceiveMessage").resources, ["arn:aws:sqs:eu-west-1:444455556666:notices"]);
    }
}
