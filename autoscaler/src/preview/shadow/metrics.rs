//! One round's findings, in numbers. Labels are pools, and reasons or sorts from short lists.

use std::sync::atomic::AtomicU64;

use keelson_api::karpenter::DisruptionReason;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Metric;

use super::report::Round;
use crate::cluster::ClaimExt;
use crate::metrics::Gauges;
use crate::preview::Sort;

type Number = Gauge<f64, AtomicU64>;

#[derive(Clone)]
pub struct Metrics {
    rounds: Counter,
    launches: Gauges,
    launch_price: Gauges,
    unhelped_pods: Number,
    removals: Gauges,
    saving: Number,
    drifted: Gauges,
    leaks: Family<[(&'static str, String); 1], Number>,
}

impl Metrics {
    pub fn register(registry: &keelson_runtime::metrics::Metrics) -> Self {
        fn add<M: Metric + Clone + Default>(
            registry: &keelson_runtime::metrics::Metrics,
            name: &str,
            help: &str,
        ) -> M {
            let metric = M::default();
            registry.register(&format!("keelson_shadow_{name}"), help, metric.clone());
            metric
        }
        let gauges = |name, help| Gauges::of(add(registry, name, help));
        Self {
            rounds: add(
                registry,
                "autoscaler_rounds",
                "Times that the autoscaler has worked out what it would do",
            ),
            launches: gauges("nodes_to_launch", "Nodes that would be launched for pods or replicas"),
            launch_price: gauges("launch_usd_per_hour", "What those nodes would cost"),
            unhelped_pods: add(registry, "pods_without_node", "Pods that would have no node coming"),
            removals: gauges("nodes_to_remove", "Nodes whose removal would begin now"),
            saving: add(
                registry,
                "saving_usd_per_hour",
                "What those of them would save that go to save money",
            ),
            drifted: gauges("nodes_drifted", "Nodes that would be marked as drifted"),
            leaks: add(
                registry,
                "node_leaks",
                "Instances, launch templates and instance profiles that would be removed",
            ),
        }
    }

    pub fn show(&self, round: &Round) {
        let of_pool = |pool: &str| vec![("nodepool", pool.to_owned())];
        let with_reason =
            |pool: &str, reason: String| (vec![("nodepool", pool.to_owned()), ("reason", reason)], 1.0);
        let launches = || round.forecast.plan.nodes.iter().chain(&round.replicas);
        self.launches.set(launches().map(|node| (of_pool(&node.pool), 1.0)));
        self.launch_price.set(launches().map(|node| (of_pool(&node.pool), node.price.dollars())));
        self.unhelped_pods.set(round.forecast.troubles.len() as f64);

        let removals = &round.outlook.removals;
        let moved = removals.iter().flat_map(|it| {
            it.order
                .sources
                .iter()
                .map(|source| with_reason(source.claim.pool(), it.order.reason.as_str().to_owned()))
        });
        let surplus = round
            .resized
            .iter()
            .flat_map(|it| it.remove.iter().map(|_| with_reason(&it.pool, "ScaledDown".into())));
        self.removals.set(moved.chain(surplus));
        let paying = removals.iter().filter(|it| it.order.reason != DisruptionReason::Drifted);
        self.saving.set(paying.fold(0.0, |sum, it| sum + it.saving()));
        let drifted = round.divergences.iter().filter(|it| it.drift.is_some());
        self.drifted.set(drifted.map(|it| (of_pool(it.claim.pool()), 1.0)));
        self.rounds.inc();
    }

    pub fn show_leaks(&self, sort: Sort, count: usize) {
        self.leaks.get_or_create(&[("sort", format!("{sort:?}"))]).set(count as f64);
    }
}
