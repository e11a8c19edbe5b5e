//! What the autoscaler counts, under Karpenter's metric names where it has one.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use keelson_planner::Resources;
use keelson_planner::resources::CPU;
use keelson_runtime::util::lock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Metric;

use crate::fault::Fault;

type Labels = Vec<(&'static str, String)>;

/// A counter outlives its pool, so a cluster that keeps making pools would otherwise add series for ever.
const MOST_SERIES: usize = 1000;

#[derive(Clone, Default)]
pub struct Counters {
    family: Family<Labels, Counter>,
    series: Arc<AtomicUsize>,
}

impl Counters {
    fn of(family: Family<Labels, Counter>) -> Self {
        Self { family, series: Arc::default() }
    }

    pub fn count(&self, labels: &[(&'static str, &str)]) {
        self.add(labels, 1);
    }

    pub fn add(&self, labels: &[(&'static str, &str)], amount: usize) {
        let mut labels: Labels = labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        let is_new = self.family.get(&labels).is_none();
        if is_new && self.series.fetch_add(1, Ordering::Relaxed) >= MOST_SERIES {
            labels.iter_mut().for_each(|(_, value)| "_other".clone_into(value));
        }
        self.family.get_or_create(&labels).inc_by(amount as u64);
    }
}

/// An amount of each resource, for each pool.
#[derive(Clone, Default)]
pub struct PoolGauges {
    family: Family<Labels, Gauge<f64, AtomicU64>>,
    shown: Arc<Mutex<HashMap<String, Vec<Labels>>>>,
}

impl PoolGauges {
    /// Replaces all that was shown of the pool.
    pub fn set(&self, pool: &str, amounts: &Resources) {
        let (mut shown, mut current) = (lock(&self.shown), Vec::new());
        // A user names these, and the encoder escapes nothing.
        let plain = |name: &str| {
            name.to_lowercase().replace(|it: char| !(it.is_ascii_alphanumeric() || "./".contains(it)), "_")
        };
        for (name, amount) in amounts.iter() {
            let labels = vec![("nodepool", pool.to_owned()), ("resource_type", plain(name))];
            self.family.get_or_create(&labels).set(amount as f64 / if name == CPU { 1000.0 } else { 1.0 });
            current.push(labels);
        }
        for stale in shown.remove(pool).iter().flatten().filter(|labels| !current.contains(labels)) {
            self.family.remove(stale);
        }
        shown.extend((!current.is_empty()).then(|| (pool.to_owned(), current)));
    }
}

/// Numbers by any labels, which are all set at once.
#[derive(Clone, Default)]
pub struct Gauges {
    family: Family<Labels, Gauge<f64, AtomicU64>>,
    shown: Arc<Mutex<Vec<Labels>>>,
}

impl Gauges {
    pub fn of(family: Family<Labels, Gauge<f64, AtomicU64>>) -> Self {
        Self { family, shown: Arc::default() }
    }

    /// Replaces all that was shown. Amounts with the same labels are added up.
    pub fn set(&self, amounts: impl IntoIterator<Item = (Labels, f64)>) {
        let mut sums = BTreeMap::<_, f64>::new();
        amounts.into_iter().for_each(|(labels, amount)| *sums.entry(labels).or_default() += amount);
        let before = std::mem::replace(&mut *lock(&self.shown), sums.keys().cloned().collect());
        for stale in before.iter().filter(|labels| !sums.contains_key(*labels)) {
            self.family.remove(stale);
        }
        for (labels, sum) in &sums {
            self.family.get_or_create(labels).set(*sum);
        }
    }
}

#[derive(Clone)]
pub struct Metrics {
    pub claims_created: Counters,
    pub claims_terminated: Counters,
    pub nodes_created: Counters,
    pub nodes_terminated: Counters,
    pub disruption_decisions: Counters,
    pub fleet_price: Gauges,
    pub available_saving: Gauge<f64, AtomicU64>,
    pub saved: Gauge<f64, AtomicU64>,
    pub moved_pods: Counters,
    pub moves_called_off: Counters,
    pub search_seconds: Histogram,
    pub planning_seconds: Histogram,
    pub pod_startup_seconds: Histogram,
    pub node_count: Gauge,
    pub synced: Gauge,
    pub unsynced_seconds: Gauge,
    pub pool_usage: PoolGauges,
    pub pool_limits: PoolGauges,
    pub messages_received: Counters,
    pub messages_deleted: Counter,
    pub message_seconds: Histogram,
    pub instances_unhealthy: Counters,
    cloud_errors: Counters,
}

impl Metrics {
    pub fn register(registry: &keelson_runtime::metrics::Metrics) -> Self {
        fn add<M: Metric + Clone>(
            registry: &keelson_runtime::metrics::Metrics,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(&format!("karpenter_{name}"), help, metric.clone());
            metric
        }
        fn add_own<M: Metric + Clone>(
            registry: &keelson_runtime::metrics::Metrics,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(&format!("keelson_{name}"), help, metric.clone());
            metric
        }
        let own_counters = |name, help| Counters::of(add_own(registry, name, help, Family::default()));
        let counters = |name, help| Counters::of(add(registry, name, help, Family::default()));
        let gauge = |name, help| add(registry, name, help, Gauge::default());
        let seconds = |name, help, least| {
            add(registry, name, help, Histogram::new(exponential_buckets(least, 2.0, 14)))
        };
        let by_pool = |name, help| PoolGauges {
            family: add(registry, name, help, Family::default()),
            shown: Arc::default(),
        };
        let build = add(registry, "build_info", "Always 1", Family::<Labels, Gauge>::default());
        build.get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").to_owned())]).set(1);
        Self {
            claims_created: counters("nodeclaims_created", "NodeClaims created"),
            claims_terminated: counters("nodeclaims_terminated", "NodeClaims that were finalized"),
            nodes_created: counters("nodes_created", "Nodes that registered"),
            nodes_terminated: counters("nodes_terminated", "Nodes whose instance was terminated"),
            disruption_decisions: counters("voluntary_disruption_decisions", "Moves that were carried out"),
            fleet_price: Gauges::of(add_own(
                registry,
                "fleet_usd_per_hour",
                "What a pool's nodes cost",
                Family::default(),
            )),
            available_saving: add_own(
                registry,
                "fleet_available_saving_usd_per_hour",
                "What the moves that are known would save",
                Gauge::default(),
            ),
            saved: add_own(
                registry,
                "disruption_saved_usd_per_hour",
                "What moves have taken off the fleet's price",
                Gauge::default(),
            ),
            moved_pods: own_counters(
                "disruption_moved_pods",
                "Pods that moves evicted, by where their successors landed",
            ),
            moves_called_off: own_counters(
                "disruption_called_off",
                "Moves that were undone before any eviction",
            ),
            search_seconds: add_own(
                registry,
                "disruption_search_duration_seconds",
                "Time per search for moves",
                Histogram::new(exponential_buckets(0.005, 2.0, 14)),
            ),
            planning_seconds: seconds("scheduler_scheduling_duration_seconds", "Time per plan", 0.005),
            pod_startup_seconds: seconds(
                "pods_startup_duration_seconds",
                "From a pod's creation until it runs",
                0.5,
            ),
            node_count: gauge("cluster_state_node_count", "Nodes in the cluster"),
            synced: gauge("cluster_state_synced", "Whether every kind of object has been listed"),
            unsynced_seconds: gauge(
                "cluster_state_unsynced_time_seconds",
                "How long that listing has been going on",
            ),
            pool_usage: by_pool("nodepools_usage", "What a pool's nodes count against its limits"),
            pool_limits: by_pool("nodepools_limit", "A pool's limits"),
            messages_received: counters("interruption_received_messages", "Messages read from the queue"),
            messages_deleted: add(
                registry,
                "interruption_deleted_messages",
                "Messages dealt with",
                Counter::default(),
            ),
            message_seconds: seconds(
                "interruption_message_queue_duration_seconds",
                "From an event until it is read",
                0.05,
            ),
            instances_unhealthy: counters(
                "interruption_instance_status_unhealthy",
                "Nodes removed for their status",
            ),
            cloud_errors: counters(
                "cloudprovider_errors",
                "Launches, terminations and lists of instances that failed",
            ),
        }
    }

    /// `method` is `Create`, `Delete` or `List`.
    pub fn count_cloud_error(&self, method: &str, fault: &Fault) {
        let controller = if method == "List" { "instance.garbagecollection" } else { "nodeclaim.lifecycle" };
        self.cloud_errors.count(&[
            ("controller", controller),
            ("method", method),
            ("provider", "aws"),
            ("error", &fault.reason),
        ]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pools_that_come_and_go_do_not_add_series_for_ever() {
        let registry = Default::default();
        let metrics = Metrics::register(&registry);
        (0..MOST_SERIES + 7).for_each(|pool| metrics.nodes_created.count(&[("nodepool", &pool.to_string())]));
        let text = registry.encode().unwrap();
        assert_eq!(text.matches("karpenter_nodes_created_total{").count(), MOST_SERIES + 1);
        assert!(text.contains(r#"karpenter_nodes_created_total{nodepool="_other"} 7"#));
    }
}
