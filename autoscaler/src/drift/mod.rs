//! Keeps each claim's condition `Drifted` true to its pool and class, and changes tags in place.
//!
//! A pass reads only the cache. EC2 is asked, for all claims at once, just for what a claim does not record.

mod findings;
mod record;
mod rehearsal;
mod standard;
mod tags;
mod takeovers;
#[cfg(test)]
mod tests;
mod verdict;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::{annotation, condition as types};
use keelson_runtime::supervisor::Started;
use keelson_runtime::util::lock;
use kube::{Resource, ResourceExt};
use tokio::sync::Notify;

pub use self::record::Stamp;
pub use self::rehearsal::{Divergence, divergences, rehearse};
use self::standard::{Pruned, Standards};
pub use self::takeovers::Takeovers;
use self::verdict::Verdict;
use crate::aws::Attachments;
use crate::chores::repeat;
use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::shared::Shared;
use crate::wording::listed;

const WRITES_AT_ONCE: usize = 16;

/// Its three loops are apart, so that a slow EC2 delays no verdict.
struct Detector<'a> {
    shared: &'a Shared,
    pruned: Pruned,
    /// The instances that verdicts wait for.
    wanted: Mutex<BTreeSet<String>>,
    /// The last answer about them, by ID.
    seen: Mutex<Arc<HashMap<String, Attachments>>>,
    look: Notify,
    retag: Notify,
}

pub async fn run(shared: &Shared, started: &Started) {
    let pruned = Pruned::of(started);
    let (wanted, seen, look, retag) = Default::default();
    let detector = Detector { shared, pruned, wanted, seen, look, retag };
    tokio::join!(
        repeat("mark drifted NodeClaims", &shared.wake.drift, || detector.pass()),
        repeat("read instances to check them for drift", &detector.look, || detector.read_instances()),
        tags::run(shared, &detector.retag, || detector.standards()),
    );
}

/// Whether a change of a claim can change its verdict.
pub fn concerns(old: Option<&NodeClaim>, new: &NodeClaim) -> bool {
    new.is(types::LAUNCHED)
        && old.is_none_or(|old| {
            !old.is(types::LAUNCHED)
                || (old.labels(), old.annotations()) != (new.labels(), new.annotations())
                || old.condition(types::DRIFTED) != new.condition(types::DRIFTED)
        })
}

impl Detector<'_> {
    fn standards(&self) -> Standards {
        let cluster = self.shared.cluster();
        Standards::new(&cluster, &self.shared.catalogue.market(), &self.pruned)
    }

    async fn pass(&self) -> Result<(), Fault> {
        let (standards, seen, now) = (self.standards(), lock(&self.seen).clone(), Timestamp::now());
        self.warn_of_pruning(&standards);
        let (mut wanted, mut writes) = (BTreeSet::new(), Vec::new());
        for claim in &standards.claims {
            let id = claim.instance_id().unwrap_or_default();
            let verdict = verdict::judge(claim, &standards, seen.get(id), now);
            // An answer that a verdict still rests on is renewed.
            let rests_on_it = || verdict::judge(&verdict.claim, &standards, None, now).needs_instance;
            if !id.is_empty() && (verdict.needs_instance || seen.contains_key(id) && rests_on_it()) {
                wanted.insert(id.to_owned());
            }
            if matches!(verdict.claim, Cow::Owned(_)) {
                writes.push(self.write(claim, verdict));
            }
        }
        if std::mem::replace(&mut *lock(&self.wanted), wanted.clone()) != wanted {
            self.look.notify_one();
        }
        self.retag.notify_one();
        let outcomes: Vec<_> = futures::stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    async fn write(&self, claim: &Arc<NodeClaim>, verdict: Verdict<'_>) -> Result<(), Fault> {
        let written = match self.shared.edit(claim, |claim| *claim = verdict.claim.into_owned()).await {
            Ok(written) => written,
            Err(error) if error.is_not_found() => return Ok(()),
            Err(error) if error.is_conflict() => {
                self.shared.wake.drift.notify_one();
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        for finding in verdict.excused {
            let message = format!(
                "{}. That was so before keelson looked for drift, so the node stays until that changes again or \
                 the annotation {} is removed",
                finding.message,
                annotation::DRIFT_EXCUSED
            );
            self.shared.note(&claim.object_ref(&()), "DriftExcused", &message);
        }
        match written.condition(types::DRIFTED) {
            Some(it) if !claim.is(types::DRIFTED) && written.is(types::DRIFTED) => {
                tracing::info!(claim = claim.name_any(), reason = it.reason, "drifted: {}", it.message);
            }
            None if claim.is(types::DRIFTED) => tracing::info!(claim = claim.name_any(), "no longer drifted"),
            _ => {}
        }
        Ok(())
    }

    async fn read_instances(&self) -> Result<(), Fault> {
        let wanted = Vec::from_iter(lock(&self.wanted).clone());
        let answer = self.shared.cloud.attachments(&wanted).await;
        let found = answer.iter().flatten().map(|it| (it.instance.clone(), it.clone()));
        *lock(&self.seen) = Arc::new(found.collect());
        if !wanted.is_empty() {
            self.shared.wake.drift.notify_one();
        }
        Ok(answer.map(drop)?)
    }

    fn warn_of_pruning(&self, standards: &Standards) {
        let Pruned { of_pools, of_classes } = &self.pruned;
        if standards.claims.is_empty() {
            return;
        }
        let cluster = self.shared.cluster();
        let pools = cluster.own_pools().map(|pool| (pool.object_ref(&()), of_pools));
        let classes = cluster.classes.iter().map(|class| (class.object_ref(&()), of_classes));
        for (object, fields) in pools.chain(classes).filter(|(_, fields)| !fields.is_empty()) {
            let message = format!(
                "its nodes are not checked for drift, because its CRD is older than this controller and lacks {}. \
                 `helm upgrade` or `keelson crds apply` updates it",
                listed(fields)
            );
            self.shared.warn(&object, "DriftUnchecked", &message);
        }
    }
}
