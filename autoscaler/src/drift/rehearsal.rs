//! Marks drifted claims in a preview's cache.
//!
//! It judges as under this release's CRDs. Karpenter's lack keelson's own fields, which is no cause to say nothing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::condition as types;

use super::standard::{Pruned, Standards};
use super::{Takeovers, findings, tags, verdict};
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
pub async fn rehearse(shared: &Shared, takeovers: &mut Takeovers) -> Result<(), Fault> {
    let wanted = judge_all(shared, takeovers, &HashMap::new());
    if wanted.is_empty() {
        return Ok(());
    }
    let answer = shared.cloud.attachments(&wanted).await;
    // Even without an answer, since a watch may have undone verdicts meanwhile.
    judge_all(
        shared,
        takeovers,
        &answer.iter().flatten().map(|it| (it.instance.clone(), it.clone())).collect(),
    );
    Ok(answer.map(drop)?)
}

/// Returns the instances that verdicts wait for.
fn judge_all(shared: &Shared, takeovers: &mut Takeovers, seen: &HashMap<String, Attachments>) -> Vec<String> {
    let (cluster, now, mut wanted) = (&mut *shared.cluster(), Timestamp::now(), Vec::new());
    let standards = Standards::new(cluster, &shared.catalogue.market(), &Pruned::default());
    takeovers.forget_all_but(&standards.claims);
    for claim in &standards.claims {
        let (id, adopted) = (claim.instance_id(), takeovers.put_back(claim));
        let verdict = verdict::judge(&adopted, &standards, id.and_then(|id| seen.get(id)), now);
        wanted.extend(id.filter(|_| verdict.needs_instance).map(str::to_owned));
        if matches!(adopted, Cow::Owned(_)) || matches!(verdict.claim, Cow::Owned(_)) {
            let judged = verdict.claim.into_owned();
            takeovers.keep(&adopted, &judged);
            cluster.claims.amend(&claim.metadata, judged);
        }
    }
    wanted
}

/// The claims that are marked, or that are due for new tags.
pub fn divergences(shared: &Shared) -> Vec<Divergence> {
    let standards = {
        let cluster = shared.cluster();
        Standards::new(&cluster, &shared.catalogue.market(), &Pruned::default())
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
