//! Whether the controller's service account has the rights that the chart would grant under its flags.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use k8s_openapi::api::rbac::v1::PolicyRule;
use keelson_runtime::kubernetes::{access_review, call};
use keelson_runtime::util::name_some;
use kube::Api;
use serde::Deserialize;
use serde_json::Value;

use super::check::{Area, Check};
use super::setup::Setup;
use crate::run;
use crate::selection::Chosen;

const RULES: &str = include_str!("../../charts/keelson/files/rbac.yaml");
const READS: [&str; 3] = ["get", "list", "watch"];
const AT_ONCE: usize = 16;
const NAMED: usize = 8;

/// An empty namespace is the whole cluster, and an empty name is any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    namespace: String,
    group: String,
    resource: String,
    name: String,
    verb: String,
}

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let api = &Api::<SubjectAccessReview>::all(setup.installation()?.context.kube.clone());
    let (namespace, name) =
        setup.service_account().context("no Deployment names the controller's service account")?;
    let rights = rights(setup.options(), &setup.chosen, &namespace)?;
    let reviews = futures::stream::iter(&rights).map(async |right| {
        let review = right.review(&namespace, name);
        let reply = call("review the controller's rights", api.create(&Default::default(), &review)).await?;
        anyhow::Ok((!reply.status.is_some_and(|status| status.allowed)).then_some(right))
    });
    let answers: Vec<_> = reviews.buffered(AT_ONCE).try_collect().await?;
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    answers
        .into_iter()
        .flatten()
        .for_each(|right| lacking.entry(right.object()).or_default().push(&*right.verb));
    let account = format!("the service account {namespace}/{name}");
    if lacking.is_empty() {
        return Ok(vec![Check::passed(
            Area::Rbac,
            format!("{account} has all {} rights that it needs", rights.len()),
        )]);
    }
    let lacking: Vec<_> =
        lacking.iter().map(|(object, verbs)| format!("{} {object}", verbs.join("/"))).collect();
    let remedy =
        "`helm upgrade` with the release's values restores its roles. Otherwise add these rules to yours";
    Ok(vec![Check::failed(Area::Rbac, format!("{account} may not {}", name_some(&lacking, NAMED)), remedy)])
}

/// As the chart's `_rbac.tpl` chooses them. `own` is the controller's namespace.
fn rights(options: &run::Options, chosen: &Chosen, own: &str) -> Result<BTreeSet<Right>> {
    let file: Value = serde_saphyr::from_str(RULES)?;
    let (policy, scope) = (options.kinds.policy()?, options.kinds.scope());
    let watched: Vec<_> = scope.namespaces.iter().map(String::as_str).collect();
    let watched = if watched.is_empty() { vec![""] } else { watched };
    let (serves, scales) = (chosen.service_kinds().next().is_some(), chosen.has_autoscaler());
    let lease = options.lease_namespace(own);
    let mut rights = BTreeSet::new();
    for (section, is_needed, namespaces) in [
        ("crds", true, &[""][..]),
        ("events", serves, &watched),
        ("fieldExport", serves && options.enable_field_export_reconciler && !options.shadow, &watched),
        ("namespaces", serves, &[""]),
        ("roleSelectors", serves && policy.selectors, &[""]),
        ("accountMap", serves && policy.role_maps, &[own]),
        ("teamMap", serves && policy.role_maps && policy.teams, &[own]),
        ("autoscaler", scales, &[""]),
        ("events", scales, &[""]),
        ("learnedCapacity", scales, &[own]),
        ("mirrors", scales, &[own]),
        ("rivals", options.detects_rivals(), &[""]),
        ("lease", options.elects_a_leader(), &[lease]),
    ] {
        let is_run = |right: &Right| chosen.service_kinds().any(|kind| kind.plural == right.resource);
        for rule in Vec::<PolicyRule>::deserialize(&file[section])?.iter().filter(|_| is_needed) {
            rights.extend(
                Right::all_of(rule, namespaces).into_iter().filter(|it| section != "mirrors" || is_run(it)),
            );
        }
    }
    for kind in chosen.service_kinds() {
        let status = format!("{}/status", kind.plural);
        let reads = kind
            .reads
            .iter()
            .filter_map(|crd| crd.split_once('.'))
            .map(|(plural, group)| (group, plural, "reference"));
        let own = [(&*kind.api_group, &*kind.plural, "kind"), (&kind.api_group, &status, "status")];
        for (group, resource, verbs) in own.into_iter().chain(reads) {
            let rule = PolicyRule {
                api_groups: Some(vec![group.to_owned()]),
                resources: Some(vec![resource.to_owned()]),
                verbs: Vec::deserialize(&file["verbs"][verbs])?,
                ..PolicyRule::default()
            };
            rights.extend(Right::all_of(&rule, &watched));
        }
    }
    rights.retain(|right| !options.shadow || READS.contains(&right.verb.as_str()));
    Ok(rights)
}

impl Right {
    fn all_of(rule: &PolicyRule, namespaces: &[&str]) -> Vec<Self> {
        let names = rule.resource_names.clone().unwrap_or_else(|| vec![String::new()]);
        let mut all = Vec::new();
        for (namespace, group) in
            namespaces.iter().flat_map(|it| rule.api_groups.iter().flatten().map(move |group| (it, group)))
        {
            for (resource, name) in
                rule.resources.iter().flatten().flat_map(|it| names.iter().map(move |name| (it, name)))
            {
                all.extend(rule.verbs.iter().map(|verb| Self {
                    namespace: (*namespace).to_owned(),
                    group: group.clone(),
                    resource: resource.clone(),
                    name: name.clone(),
                    verb: verb.clone(),
                }));
            }
        }
        all
    }

    fn review(&self, namespace: &str, account: &str) -> SubjectAccessReview {
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        let attributes = ResourceAttributes {
            namespace: given(&self.namespace),
            group: given(&self.group),
            resource: given(resource),
            subresource: given(subresource),
            name: given(&self.name),
            verb: given(&self.verb),
            ..ResourceAttributes::default()
        };
        access_review(namespace, account, attributes)
    }

    fn object(&self) -> String {
        let parts =
            [("", &self.resource), (" of ", &self.group), (" named ", &self.name), (" in ", &self.namespace)];
        parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .map(|(word, part)| format!("{word}{part}"))
            .collect()
    }
}
