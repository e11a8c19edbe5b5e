//! Marks drifted claims in a preview's cache.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::condition as types;

use super::standard::{Pruned, Standards};
use super::{findings, tags, verdict};
use crate::aws::Attachments;
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::shared::Shared;

/// How a claim differs from its pool and class.
pub struct Divergence {
    pub claim: Arc<NodeClaim>,
    /// Its condition `Drifted`.
    pub drift: Option<Fault>,
    pub fields: Vec<String>,
    /// The keys of the tags that would be changed in place.
    pub tags: Vec<String>,
}

/// On a failure, the claims that needed no look at their instance have been judged all the same.
pub async fn rehearse(shared: &Shared, pruned: &Pruned) -> Result<(), Fault> {
    let wanted = judge_all(shared, pruned, &HashMap::new());
    let seen = shared.cloud.attachments(&wanted).await?;
    if !seen.is_empty() {
        judge_all(shared, pruned, &seen.into_iter().map(|it| (it.instance.clone(), it)).collect());
    }
    Ok(())
}

/// Returns the instances that verdicts wait for.
fn judge_all(shared: &Shared, pruned: &Pruned, seen: &HashMap<String, Attachments>) -> Vec<String> {
    let (cluster, now, mut wanted) = (&mut *shared.cluster(), Timestamp::now(), Vec::new());
    let standards = Standards::new(cluster, &shared.catalogue.market(), pruned);
    for claim in &standards.claims {
        let id = claim.instance_id();
        let verdict = verdict::judge(claim, &standards, id.and_then(|id| seen.get(id)), now);
        wanted.extend(id.filter(|_| verdict.needs_instance).map(str::to_owned));
        if let Cow::Owned(judged) = verdict.claim {
            cluster.claims.amend(&claim.metadata, judged);
        }
    }
    wanted
}

/// The claims that are marked, or that are due for new tags.
pub fn divergences(shared: &Shared, pruned: &Pruned) -> Vec<Divergence> {
    let standards = {
        let cluster = shared.cluster();
        Standards::new(&cluster, &shared.catalogue.market(), pruned)
    };
    let divergence = |claim: &Arc<NodeClaim>| {
        let mark = claim.condition(types::DRIFTED).filter(|_| claim.is(types::DRIFTED));
        let class = standards.class_of(claim).filter(|class| class.resolved.is_some());
        let tags = class.and_then(|class| tags::due(claim, class));
        (mark.is_some() || tags.is_some()).then(|| Divergence {
            claim: claim.clone(),
            drift: mark.map(|it| Fault::new(&it.reason, &it.message)),
            fields: mark.map(|it| findings::fields(claim, &it.reason, &standards)).unwrap_or_default(),
            tags: tags.into_iter().flatten().collect(),
        })
    };
    standards.claims.iter().filter_map(divergence).collect()
}
