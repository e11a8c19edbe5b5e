//! What a preview would have written on the claims that it takes over. The cache loses that with each write of
//! the controller that has them, and a second takeover would excuse all that has changed since the first.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use keelson_api::karpenter::NodeClaim;
use keelson_api::karpenter::names::annotation;
use kube::ResourceExt;

use crate::cluster::ClaimExt;
use crate::identity::HASH_VERSION;

const KEYS: [&str; 9] = [
    annotation::POOL_HASH,
    annotation::POOL_HASH_VERSION,
    annotation::POOL_FIELDS,
    annotation::CLASS_HASH,
    annotation::CLASS_HASH_VERSION,
    annotation::CLASS_FIELDS,
    annotation::SUBNET_ID,
    annotation::SECURITY_GROUP_IDS,
    annotation::DRIFT_EXCUSED,
];

/// The values of [`KEYS`], by the claim's UID.
#[derive(Default)]
pub struct Takeovers(HashMap<Option<String>, [Option<String>; KEYS.len()]>);

impl Takeovers {
    /// Remembers what a verdict has changed.
    pub(super) fn keep(&mut self, claim: &NodeClaim, judged: &NodeClaim) {
        if claim.annotations() != judged.annotations() {
            self.0.insert(judged.uid(), KEYS.map(|key| judged.annotation(key).map(str::to_owned)));
        }
    }

    pub(super) fn put_back<'a>(&self, claim: &'a NodeClaim) -> Cow<'a, NodeClaim> {
        let mut claim = Cow::Borrowed(claim);
        let Some(values) = self.0.get(&claim.uid()).filter(|_| !is_taken_over(&claim)) else { return claim };
        for (key, value) in KEYS.into_iter().zip(values) {
            if claim.annotation(key) != value.as_deref() {
                let annotations = claim.to_mut().annotations_mut();
                annotations.remove(key);
                annotations.extend(value.clone().map(|value| (key.to_owned(), value)));
            }
        }
        claim
    }

    pub(super) fn forget_all_but(&mut self, claims: &[Arc<NodeClaim>]) {
        let present: HashSet<_> = claims.iter().map(|claim| claim.uid()).collect();
        self.0.retain(|uid, _| present.contains(uid));
    }
}

/// Then nothing has been lost, or a real keelson has the claim and its records count.
fn is_taken_over(claim: &NodeClaim) -> bool {
    [
        (annotation::POOL_HASH_VERSION, annotation::POOL_FIELDS),
        (annotation::CLASS_HASH_VERSION, annotation::CLASS_FIELDS),
    ]
    .into_iter()
    .all(|(version, record)| {
        claim.annotation(version) == Some(HASH_VERSION) && claim.annotation(record).is_some()
    })
}
