//! What each pool can launch once NodeOverlays have been applied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use keelson_planner::{InstanceType, Overlay, Overlays, Pool};
use kube::{Resource, ResourceExt};

use super::Market;
use crate::cluster::Cluster;
use crate::fault::Fault;
use crate::node_class::ResolvedClass;
use crate::node_pool;

#[derive(Default)]
pub struct Overlaid {
    pub in_force: Overlays,
    /// The overlays that do not apply, by name.
    pub refused: BTreeMap<String, Fault>,
    /// The UID and generation of each overlay and pool that this was worked out from.
    versions: Vec<(Option<String>, Option<i64>)>,
    /// By pool name: its types before and after.
    offers: HashMap<String, [Arc<[InstanceType]>; 2]>,
}

impl Market {
    /// What a claim of this pool can launch from the class. A claim that was made by hand has no pool,
    /// and one that is older than an edit of its pool may have another class.
    pub fn offers_in(
        &mut self,
        cluster: &Cluster,
        pool: &str,
        class: &Arc<ResolvedClass>,
    ) -> Arc<[InstanceType]> {
        self.offer_dedicated(cluster.names_tenancy);
        let (plain, overlaid) = (self.offers(class), self.overlays(cluster));
        match overlaid.offers.get(pool) {
            Some([before, after]) if Arc::ptr_eq(before, &plain) => after.clone(),
            _ => overlaid.in_force.apply(&Pool {
                name: pool.to_owned(),
                instance_types: plain,
                ..Pool::default()
            }),
        }
    }

    /// Worked out again only when an overlay, a pool or an offer has changed.
    pub fn overlays(&mut self, cluster: &Cluster) -> Arc<Overlaid> {
        if cluster.overlays.count() == 0 {
            self.overlaid = Arc::default();
            return self.overlaid.clone();
        }
        let usable = cluster.own_pools().filter_map(|pool| {
            Some((pool, self.offers(&cluster.class_for(&pool.spec.template.spec.node_class_ref).ok()?)))
        });
        let pools: Vec<_> = usable.collect();
        let metas = cluster
            .overlays
            .iter()
            .map(|overlay| overlay.meta())
            .chain(pools.iter().map(|(pool, _)| pool.meta()));
        let versions: Vec<_> = metas.map(|meta| (meta.uid.clone(), meta.generation)).collect();
        let is_current = self.overlaid.versions == versions
            && pools.iter().all(|(pool, plain)| {
                self.overlaid
                    .offers
                    .get(&pool.name_any())
                    .is_some_and(|[before, _]| Arc::ptr_eq(before, plain))
            });
        if !is_current {
            let pools = pools.into_iter().map(|(pool, instance_types)| Pool {
                name: pool.name_any(),
                labels: pool.node_labels(),
                requirements: node_pool::read(pool, cluster.features)
                    .map(|read| read.requirements)
                    .unwrap_or_default(),
                instance_types,
                ..Pool::default()
            });
            self.overlaid = Arc::new(Overlaid { versions, ..evaluate(cluster, &pools.collect::<Vec<_>>()) });
        }
        self.overlaid.clone()
    }
}

fn evaluate(cluster: &Cluster, pools: &[Pool]) -> Overlaid {
    let (mut valid, mut refused) = (Vec::new(), BTreeMap::new());
    for overlay in cluster.overlays.iter() {
        match Overlay::from_k8s(overlay) {
            _ if !cluster.features.node_overlay => {
                drop(refused.insert(overlay.name_any(), Fault::gate_is_off("NodeOverlay")))
            }
            Ok(read) => valid.push(read),
            Err(why) => drop(refused.insert(overlay.name_any(), Fault::new("RuntimeValidation", why))),
        }
    }
    let in_force = Overlays::new(valid, pools);
    refused
        .extend(in_force.conflicts().iter().map(|(name, why)| (name.clone(), Fault::new("Conflict", why))));
    let offers =
        pools.iter().map(|pool| (pool.name.clone(), [pool.instance_types.clone(), in_force.apply(pool)]));
    Overlaid { offers: offers.collect(), in_force, refused, versions: Vec::new() }
}
