//! The cluster as the autoscaler knows it: the objects that it watches, and what it remembers of them.

mod intake;
mod objects;
mod plan_names;
mod pod;
mod pod_budget;
mod reactions;
mod store;
mod surroundings;
mod watch;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::names::{CLASS_GROUP, CLASS_KIND, label};
use keelson_api::karpenter::{CapacityBuffer, EC2NodeClass, NodeClaim, NodeClassRef, NodeOverlay, NodePool};
use keelson_planner::PodKey;
use kube::ResourceExt;

pub use self::objects::{CORDON, ClaimExt, NodeExt, is_foreign};
pub use self::plan_names::name_in_plans;
pub use self::pod::{Pod, Surge, TEMPLATE_HASH};
pub use self::pod_budget::PodBudget;
use self::store::Store;
pub use self::surroundings::Surroundings;
pub use self::watch::{UNFINISHED, Watched, follow, list_afresh, list_once, listed, pods_on_node_afresh};
pub use self::write::{Editable, has_finalizer};
use crate::buffer::Buffered;
use crate::disruption::Moves;
use crate::fault::CLASS_TERMINATING;
use crate::fault::CLASS_UNKNOWN;
use crate::fault::Fault;
use crate::node_class::{Resolution, ResolvedClass};
use crate::node_pool::Health;
use crate::options::Features;
use crate::provision::{Nominations, Pace};
use crate::time::after;

/// A watch that keeps failing is tried again within this.
const WATCH_RECOVERY: Duration = Duration::from_secs(20);

pub struct Cluster {
    pub classes: Store<EC2NodeClass>,
    pub pools: Store<NodePool>,
    /// Grouped by instance ID.
    pub claims: Store<NodeClaim>,
    /// Grouped by instance ID.
    pub nodes: Store<Node>,
    /// Those that have not finished, grouped by node. The unbound ones are in the group `""`.
    pub pods: Store<Pod>,
    pub overlays: Store<NodeOverlay>,
    pub buffers: Store<CapacityBuffer>,
    pub around: Surroundings,
    pub features: Features,
    /// Whether a pool, claim or pod has named a tenancy since the start.
    pub names_tenancy: bool,
    /// By the buffer's `namespace/name`.
    pub buffered: HashMap<String, Buffered>,
    /// By class name.
    pub resolutions: HashMap<String, Resolution>,
    /// By pool name.
    pub health: HashMap<String, Health>,
    /// When a pod last came to each node or left it.
    pub last_pod_event: HashMap<String, Timestamp>,
    pub nominations: Nominations,
    pub pace: Pace,
    pub moves: Moves,
    /// The kind whose watch failed last, and when.
    pub watch_failure: Option<(String, Timestamp)>,
    shapes: pod::Interner,
}

impl Cluster {
    pub fn new(features: Features) -> Self {
        Self {
            classes: Store::default(),
            pools: Store::default(),
            claims: Store::grouped_by(ClaimExt::instance_id),
            nodes: Store::grouped_by(NodeExt::instance_id),
            pods: Store::grouped_by(|pod| Some(pod.node.as_deref().unwrap_or_default())),
            overlays: Store::default(),
            buffers: Store::default(),
            around: Surroundings::default(),
            features,
            names_tenancy: false,
            buffered: HashMap::new(),
            resolutions: HashMap::new(),
            health: HashMap::new(),
            last_pod_event: HashMap::new(),
            nominations: Nominations::default(),
            pace: Pace::default(),
            moves: Moves::default(),
            watch_failure: None,
            shapes: pod::Interner::default(),
        }
    }

    /// What a launch from this class would use, or why there can be none. A passing fault means that
    /// the class's latest version has not been looked up yet.
    pub fn class_for(&self, reference: &NodeClassRef) -> Result<Arc<ResolvedClass>, Fault> {
        let NodeClassRef { group, kind, name } = reference;
        let fault = |reason: &str, what: &str| Fault::new(reason, format!("its {CLASS_KIND} {name} {what}"));
        if reference.ec2_name().is_none() {
            let message =
                format!("its nodeClassRef is to a {kind} of {group}, not an {CLASS_KIND} of {CLASS_GROUP}");
            return Err(Fault::new("NodeClassNotFound", message));
        }
        let Some(class) = self.classes.get(name) else {
            return Err(match self.classes.unreadable().find(|(unreadable, _)| unreadable == name) {
                Some((_, why)) => fault("Unreadable", &format!("cannot be read: {why}")),
                None => fault("NodeClassNotFound", &format!("does not exist{}", self.nearest_class(name))),
            });
        };
        if class.metadata.deletion_timestamp.is_some() {
            return Err(fault(CLASS_TERMINATING, "is being deleted"));
        }
        let is_current = |latest: &&Resolution| {
            latest.uid == class.uid() && latest.generation == class.metadata.generation
        };
        match self.resolutions.get(name).filter(is_current) {
            Some(latest) => {
                latest.outcome.clone().map_err(|why| fault(&why.reason, &format!("is not ready: {why}")))
            }
            None => Err(Fault { passing: true, ..fault(CLASS_UNKNOWN, "is being looked up") }),
        }
    }

    /// Names a kind of which the cache may be behind.
    pub fn stale_kind(&self, now: Timestamp) -> Option<&str> {
        let relisting = [
            ("pods", self.pods.is_listing()),
            ("nodes", self.nodes.is_listing()),
            ("nodeclaims", self.claims.is_listing()),
            ("nodepools", self.pools.is_listing()),
            ("ec2nodeclasses", self.classes.is_listing()),
            ("poddisruptionbudgets", self.around.pod_budgets.is_listing()),
        ];
        let failed = self.watch_failure.as_ref().filter(|(_, at)| now < after(*at, WATCH_RECOVERY));
        failed.map(|(kind, _)| kind.as_str()).or(relisting.into_iter().find(|it| it.1).map(|it| it.0))
    }

    /// The pools that this autoscaler acts on.
    pub fn own_pools(&self) -> impl Iterator<Item = &Arc<NodePool>> {
        self.pools.iter().filter(|pool| !is_foreign(&pool.spec.template.spec.node_class_ref))
    }

    pub fn pod(&self, key: &PodKey) -> Option<&Arc<Pod>> {
        self.pods.get(&key.to_string())
    }

    /// The claims that this autoscaler acts on.
    pub fn own_claims(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.claims.iter().filter(|claim| !is_foreign(&claim.spec.node_class_ref))
    }

    pub fn claims_of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
        self.own_claims().filter(move |claim| claim.pool() == pool)
    }

    /// There should be one at most.
    pub fn nodes_of(&self, claim: &NodeClaim) -> Vec<Arc<Node>> {
        claim.instance_id().into_iter().flat_map(|id| self.nodes.group(id)).cloned().collect()
    }

    /// Such a claim still counts against its pool's limits and budgets, and only its Node names that pool.
    pub fn nodes_of_unreadable_claims(&self, pool: &str) -> Vec<&Arc<Node>> {
        if self.claims.unreadable().next().is_none() {
            return Vec::new();
        }
        let is_in_pool = |node: &Node| node.labels().get(label::NODE_POOL).is_some_and(|it| it == pool);
        self.nodes.iter().filter(|node| is_in_pool(node) && self.claim_of(node).is_none()).collect()
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Arc<NodeClaim>> {
        self.own_claim_of_instance(node.instance_id()?)
    }

    pub fn own_claim_of_instance(&self, id: &str) -> Option<&Arc<NodeClaim>> {
        self.claims.group(id).find(|claim| !is_foreign(&claim.spec.node_class_ref))
    }

    fn nearest_class(&self, wanted: &str) -> String {
        let names = self.classes.iter().map(|class| class.name_any());
        let nearest = names.min_by_key(|name| strsim::damerau_levenshtein(name, wanted));
        nearest.map_or_else(String::new, |name| format!("; the nearest name is {name}"))
    }
}
