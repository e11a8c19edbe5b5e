//! The autoscaler's settings, under Karpenter's flag and variable names.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use keelson_api::karpenter::duration;
use keelson_planner::catalogue::builtin;
use keelson_planner::{MinValuesPolicy, PreferencePolicy, Price};
use keelson_runtime::reconcile::DEFAULT_CONSISTENCY_WINDOW;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "autoscaler")]
#[command(next_help_heading = "Autoscaler")]
pub struct Options {
    /// Plan once no pod has gone pending for this long
    #[arg(long, env = "BATCH_IDLE_DURATION", default_value = "1s", value_parser = duration::parse)]
    pub batch_idle_duration: Duration,

    /// Plan at the latest this long after the first pod went pending
    #[arg(long, env = "BATCH_MAX_DURATION", default_value = "10s", value_parser = duration::parse)]
    pub batch_max_duration: Duration,

    /// Hold each new node back until the pods that were planned for it are nominated to it
    #[arg(long, env = "STEER_PODS", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    pub steer_pods: bool,

    /// Whether a pod's preferred affinities and soft spread may buy a node: Respect or Ignore
    #[arg(long, env = "PREFERENCE_POLICY", value_name = "POLICY", default_value = "Respect")]
    pub preference_policy: PreferencePolicy,

    /// Whether a node is launched when a pool's minValues cannot be met: Strict or BestEffort
    #[arg(long, env = "MIN_VALUES_POLICY", value_name = "POLICY", default_value = "Strict")]
    pub min_values_policy: MinValuesPolicy,

    /// The API server's URL for new nodes [default: the one that EKS gives]
    #[arg(long, env = "CLUSTER_ENDPOINT", value_parser = endpoint)]
    pub cluster_endpoint: Option<String>,

    /// The API server's certificate authority for new nodes, as PEM in base64 [default: the controller's own]
    #[arg(long, env = "CLUSTER_CA_BUNDLE", value_parser = bundle)]
    pub cluster_ca_bundle: Option<String>,

    /// Do not call services that have no VPC endpoint; built-in on-demand prices then apply
    #[arg(long, env = "ISOLATED_VPC", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub isolated_vpc: bool,

    /// A table from `keelson prices`, to use in place of the built-in on-demand prices
    #[arg(long, env = "PRICE_TABLE", value_name = "FILE", value_parser = price_table)]
    pub price_table: Option<Arc<BTreeMap<String, Price>>>,

    /// The fraction of an instance's memory that its node never reports
    #[arg(long, env = "VM_MEMORY_OVERHEAD_PERCENT", default_value = "0.075", value_parser = fraction)]
    pub vm_memory_overhead_percent: f64,

    /// Network interfaces of each node that pods cannot use, as with custom networking
    #[arg(long, env = "RESERVED_ENIS", default_value = "0")]
    pub reserved_enis: u32,

    /// The name or URL of the SQS queue that EventBridge sends EC2's interruption notices to
    #[arg(long, env = "INTERRUPTION_QUEUE", value_name = "QUEUE")]
    pub interruption_queue: Option<String>,

    /// Launch nothing in a zone that the cluster's traffic is shifted away from
    #[arg(long, env = "ENABLE_ZONAL_SHIFT", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub enable_zonal_shift: bool,

    /// Take the Kubernetes version for image aliases from EKS, not from the API server
    #[arg(long, env = "EKS_CONTROL_PLANE", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub eks_control_plane: bool,

    /// Do not try a class's launch with DryRun before it counts as ready
    #[arg(long, env = "DISABLE_DRY_RUN", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub disable_dry_run: bool,

    /// How often a class's images are looked up; at least a minute
    #[arg(long, env = "AMI_REFRESH_INTERVAL", default_value = "1m", value_parser = interval)]
    pub ami_refresh_interval: Duration,

    /// How often a class's subnets are looked up; at least a minute
    #[arg(long, env = "SUBNET_REFRESH_INTERVAL", default_value = "1m", value_parser = interval)]
    pub subnet_refresh_interval: Duration,

    /// How long a launch template is kept after its last use. Only tests have cause to change it.
    #[arg(long, hide = true, default_value = "10m", value_parser = duration::parse)]
    pub unused_template_lifetime: Duration,

    /// How long after a launch EC2 may still not list its instance. Its flag is shared with the other kinds.
    #[arg(skip = DEFAULT_CONSISTENCY_WINDOW)]
    pub consistency_window: Duration,

    /// From the list of feature gates, which is shared too.
    #[arg(skip)]
    pub features: Features,
}

/// Karpenter's feature gates. Those that do nothing until a manifest asks for it are on.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub node_overlay: bool,
    pub capacity_buffer: bool,
    pub static_capacity: bool,
    pub reserved_capacity: bool,
    pub node_repair: bool,
    /// Whether consolidation may replace a spot node with another.
    pub spot_to_spot: bool,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            node_overlay: true,
            capacity_buffer: true,
            static_capacity: true,
            reserved_capacity: true,
            node_repair: false,
            spot_to_spot: false,
        }
    }
}

impl Options {
    pub(crate) fn planning(&self) -> keelson_planner::Options {
        keelson_planner::Options {
            preferences: self.preference_policy,
            min_values: self.min_values_policy,
            steering: self.steer_pods,
            ..Default::default()
        }
    }
}

fn endpoint(text: &str) -> Result<String, &'static str> {
    let host =
        text.strip_prefix("https://").filter(|host| !host.is_empty() && !host.contains(char::is_whitespace));
    (text.is_empty() || host.is_some())
        .then(|| text.to_owned())
        .ok_or("it must be a URL that starts with https://")
}

fn bundle(text: &str) -> Result<String, &'static str> {
    STANDARD
        .decode(text.trim())
        .map(|_| text.trim().to_owned())
        .map_err(|_| "it must be PEM, encoded in base64")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(60)..=Duration::from_secs(24 * 3600);
    let interval = duration::parse(text).ok().filter(|interval| allowed.contains(interval));
    interval.ok_or("it must be a duration from 1m to 24h")
}

fn price_table(path: &str) -> Result<Arc<BTreeMap<String, Price>>, String> {
    const LARGEST: usize = 1 << 20;
    let mut text = String::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(LARGEST as u64 + 1).read_to_string(&mut text));
    if read.map_err(|error| format!("it cannot be read: {error}"))? > LARGEST {
        return Err("it is larger than 1 MiB".to_owned());
    }
    builtin::read_prices(&text).map(Arc::new)
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let fraction = text.parse().ok().filter(|fraction| (0.0..1.0).contains(fraction));
    fraction.ok_or("it must be a fraction from 0 to below 1, such as 0.075")
}
