//! What claims are measured against: each pool and class, as far as it can be trusted just now.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use keelson_api::condition::{self, READY, Status};
use keelson_api::karpenter::names::{condition as types, label};
use keelson_api::karpenter::{self, EC2NodeClass, NodeClaim, NodePool, TagUpdatePolicy};
use keelson_planner::Expression;
use keelson_planner::{InstanceType, Requirement};
use keelson_runtime::supervisor::Started;
use kube::{CustomResourceExt, ResourceExt};

use super::Stamp;
use crate::catalogue::Market;
use crate::cluster::{ClaimExt, Cluster};
use crate::fault::STALE;
use crate::node_class::ResolvedClass;
use crate::node_pool;

/// The fields of a spec that the installed CRDs lack. The API server drops them, which looks like an edit.
#[derive(Default)]
pub struct Pruned {
    pub of_pools: Vec<String>,
    pub of_classes: Vec<String>,
}

pub struct Standards {
    /// Those that have launched and are not being deleted.
    pub claims: Vec<Arc<NodeClaim>>,
    pools: HashMap<String, PoolStandard>,
    classes: HashMap<String, ClassStandard>,
}

pub struct PoolStandard {
    pub stamp: Stamp,
    /// As written and as parsed, in the pool's order. `None` while the pool is not valid.
    pub requirements: Option<Vec<(karpenter::Requirement, Requirement)>>,
}

pub struct ClassStandard {
    pub stamp: Stamp,
    pub retags: bool,
    /// `None` unless the class is ready and the last try of every lookup was answered.
    pub resolved: Option<Arc<ResolvedClass>>,
    pub uses_reservations: bool,
    /// The types of its claims. `None` for one that EC2 does not list.
    pub types: HashMap<String, Option<Listing>>,
}

pub struct Listing {
    pub zones: BTreeSet<String>,
    /// The image that the type would be launched from now.
    pub image: Option<String>,
}

impl Pruned {
    pub fn of(started: &Started) -> Self {
        let of = |crd| {
            started.missing_fields(crd).iter().filter(|path| path.starts_with("spec")).cloned().collect()
        };
        Self { of_pools: of(NodePool::crd_name()), of_classes: of(EC2NodeClass::crd_name()) }
    }
}

impl Standards {
    pub fn new(cluster: &Cluster, market: &Market, pruned: &Pruned) -> Self {
        let claims = cluster.own_claims().filter(|claim| claim.is(types::LAUNCHED) && !claim.is_deleting());
        let claims: Vec<_> = claims.cloned().collect();
        let pools = cluster.own_pools().filter(|_| pruned.of_pools.is_empty());
        let pools = pools.map(|pool| (pool.name_any(), PoolStandard::new(cluster, pool))).collect();
        let mut classes = HashMap::new();
        for claim in claims.iter().filter(|_| pruned.of_classes.is_empty()) {
            let class = claim.spec.node_class_ref.ec2_name().and_then(|name| cluster.classes.get(name));
            if let Some(class) = class {
                let standard = classes.entry(class.name_any());
                standard.or_insert_with(|| ClassStandard::new(cluster, class, claim)).list(claim, market);
            }
        }
        Self { claims, pools, classes }
    }

    pub fn pool_of(&self, claim: &NodeClaim) -> Option<&PoolStandard> {
        self.pools.get(claim.pool())
    }

    pub fn class_of(&self, claim: &NodeClaim) -> Option<&ClassStandard> {
        self.classes.get(claim.spec.node_class_ref.ec2_name()?)
    }
}

impl PoolStandard {
    fn new(cluster: &Cluster, pool: &NodePool) -> Self {
        let rules = pool.spec.template.spec.requirements.iter();
        let rules = rules.map(|it| Some((it.clone(), Requirement::parse(&Expression::from_k8s(it)).ok()?)));
        let is_valid = node_pool::read(pool, cluster.features).is_ok();
        Self {
            stamp: Stamp::of_pool(&pool.spec.template),
            requirements: rules.collect::<Option<_>>().filter(|_| is_valid),
        }
    }
}

impl ClassStandard {
    fn new(cluster: &Cluster, class: &EC2NodeClass, user: &NodeClaim) -> Self {
        Self {
            stamp: Stamp::of_class(&class.spec),
            retags: class.spec.tag_update_policy == Some(TagUpdatePolicy::InPlace),
            resolved: cluster.class_for(&user.spec.node_class_ref).ok().filter(|_| is_fresh(class)),
            uses_reservations: cluster.features.reserved_capacity,
            types: HashMap::new(),
        }
    }

    fn list(&mut self, claim: &NodeClaim, market: &Market) {
        let Some((class, name)) = self.resolved.as_ref().zip(claim.labels().get(label::INSTANCE_TYPE)) else {
            return;
        };
        self.types.entry(name.clone()).or_insert_with(|| {
            let listed = market.listed(name)?;
            let image = class.image_for(&InstanceType::new(&listed.facts, &class.settings, Vec::new()));
            Some(Listing { zones: listed.zones.clone(), image: image.map(str::to_owned) })
        });
    }
}

/// A class stays ready through an outage, on answers that its conditions then call stale.
fn is_fresh(class: &EC2NodeClass) -> bool {
    let conditions = class.status.as_ref().map_or(&[][..], |status| &status.conditions);
    condition::find(conditions, READY)
        .is_some_and(|it| it.status == Status::True && it.observed_generation == class.metadata.generation)
        && conditions.iter().all(|it| it.reason != STALE)
}
