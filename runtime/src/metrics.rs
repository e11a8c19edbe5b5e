//! The process's Prometheus metrics. Label values come from fixed sets, never from objects.

use std::sync::{Arc, Mutex};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use crate::aws::Operation;
use crate::util::lock;

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Mutex<Registry>>,
    aws_calls: Family<Labels<3>, Counter>,
    aws_errors: Family<Labels<3>, Counter>,
    passes: Family<Labels<2>, Counter>,
    running: Family<Labels<1>, Gauge>,
    rivals: Family<Labels<1>, Gauge>,
    missing_fields: Family<Labels<1>, Gauge>,
    shadow_objects: Family<Labels<2>, Gauge>,
    shadow_calls: Family<Labels<2>, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            registry: Arc::default(),
            aws_calls: Family::default(),
            aws_errors: Family::default(),
            passes: Family::default(),
            running: Family::default(),
            rivals: Family::default(),
            missing_fields: Family::default(),
            shadow_objects: Family::default(),
            shadow_calls: Family::default(),
        };
        metrics.register("ack_outbound_api_requests", "Requests sent to AWS", metrics.aws_calls.clone());
        metrics.register(
            "ack_outbound_api_requests_error",
            "Requests to AWS that failed",
            metrics.aws_errors.clone(),
        );
        metrics.register(
            "keelson_reconciles",
            "Passes, by the reason they ended with",
            metrics.passes.clone(),
        );
        metrics.register(
            "keelson_unit_running",
            "Whether a kind or the autoscaler runs",
            metrics.running.clone(),
        );
        metrics.register(
            "keelson_crd_missing_fields",
            "Fields that this controller knows and an installed CRD lacks",
            metrics.missing_fields.clone(),
        );
        metrics.register(
            "keelson_rival_running",
            "Whether a group stands down for ACK or Karpenter",
            metrics.rivals.clone(),
        );
        let (objects, calls) = (metrics.shadow_objects.clone(), metrics.shadow_calls.clone());
        metrics.register("keelson_shadow_objects", "Objects, by what a shadow would do about them", objects);
        metrics.register("keelson_shadow_calls", "Calls to AWS that a shadow would make", calls);
        metrics
    }
}

impl Metrics {
    /// Call this once per metric and process, not each time a unit starts. Counters gain `_total`.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        lock(&self.registry).register(name, help, metric);
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &lock(&self.registry))?;
        Ok(text)
    }

    pub(crate) fn count_aws_call(&self, operation: Operation) {
        let labels = [
            ("service", operation.service),
            ("op_type", ack_type(operation.name)),
            ("op_id", operation.name),
        ];
        self.aws_calls.get_or_create(&owned(labels)).inc();
    }

    pub(crate) fn count_aws_error(&self, operation: Operation, status: Option<u16>) {
        let status = status.map_or(-1, i32::from).to_string();
        let labels = [("service", operation.service), ("op_id", operation.name), ("status_code", &status)];
        self.aws_errors.get_or_create(&owned(labels)).inc();
    }

    pub(crate) fn count_pass(&self, kind: &str, reason: &str) {
        self.passes.get_or_create(&owned([("kind", kind), ("reason", reason)])).inc();
    }

    pub(crate) fn set_missing_fields(&self, crd: &str, count: usize) {
        self.missing_fields.get_or_create(&owned([("crd", crd)])).set(count.try_into().unwrap_or(i64::MAX));
    }

    pub(crate) fn shadow_objects(&self, kind: &str, action: &str) -> Gauge {
        self.shadow_objects.get_or_create_owned(&owned([("kind", kind), ("action", action)]))
    }

    pub(crate) fn shadow_calls(&self, kind: &str, operation: &str) -> Gauge {
        self.shadow_calls.get_or_create_owned(&owned([("kind", kind), ("operation", operation)]))
    }

    pub(crate) fn set_rival(&self, group: &str, running: bool) {
        self.rivals.get_or_create(&owned([("group", group)])).set(running.into());
    }

    pub(crate) fn set_running(&self, unit: &str, running: bool) {
        self.running.get_or_create(&owned([("unit", unit)])).set(running.into());
    }
}

fn owned<const N: usize>(labels: [(&'static str, &str); N]) -> Labels<N> {
    labels.map(|(name, value)| (name, value.to_owned()))
}

/// ACK's `op_type`, so that its dashboards keep working.
fn ack_type(operation: &str) -> &'static str {
    let starts = |verbs: &[&str]| verbs.iter().any(|verb| operation.starts_with(verb));
    if starts(&["Describe", "List"]) {
        "READ_MANY"
    } else if starts(&["Get"]) {
        "GET"
    } else if starts(&["Create", "Run", "Allocate"]) {
        "CREATE"
    } else if starts(&["Delete", "Terminate", "Release", "Cancel"]) {
        "DELETE"
    } else {
        "UPDATE"
    }
}
