//! The flags of `keelson run`. Names follow ACK's and Karpenter's.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, ensure};
use keelson_api::karpenter::duration;
use keelson_runtime::kind::Kind;
use keelson_runtime::reconcile::Settings;
use keelson_runtime::util::variable;
use tracing::Level;

/// A flag that takes `=true` and `=false`, as ACK's do. clap would give a plain `bool` no value.
pub type Switch = bool;

#[derive(clap::Args)]
pub struct Options {
    /// The cluster's name, which goes into every resource's ownership tags
    #[arg(long, env = "CLUSTER_NAME", value_name = "NAME", value_parser = cluster_name)]
    pub cluster_name: String,

    /// The AWS region [default: AWS_REGION, or the AWS profile's]
    #[arg(long, value_name = "REGION")]
    pub aws_region: Option<String>,

    /// Send every AWS call here [default: AWS_ENDPOINT_URL, or AWS itself]
    #[arg(long, value_name = "URL")]
    pub aws_endpoint_url: Option<String>,

    /// Send STS calls here instead
    #[arg(long, env = "AWS_IDENTITY_ENDPOINT_URL", value_name = "URL")]
    pub aws_identity_endpoint_url: Option<String>,

    /// How long one attempt at an AWS call may take
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = timeout)]
    pub http_client_timeout: Duration,

    /// Where /healthz and /readyz listen
    #[arg(long, env = "HEALTH_PROBE_PORT", value_name = "ADDRESS", default_value = "0.0.0.0:8081", value_parser = address)]
    pub healthz_addr: SocketAddr,

    /// Where /metrics listens
    #[arg(long, env = "METRICS_PORT", value_name = "ADDRESS", default_value = "0.0.0.0:8080", value_parser = address)]
    pub metrics_addr: SocketAddr,

    /// error, warn, info or debug [default: ACK_LOG_LEVEL, or info]
    #[arg(long, env = "LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<Level>,

    /// Log plain text in place of JSON
    #[arg(long, value_name = "BOOL", default_value = "false", num_args = 0..=1, default_missing_value = "true")]
    pub enable_development_logging: Switch,

    /// Write nothing to AWS or the cluster, and report what would be done through logs and metrics
    #[arg(long, value_name = "BOOL", default_value = "false", num_args = 0..=1, default_missing_value = "true")]
    pub shadow: Switch,

    /// Act without holding the lease. Safe only while no other replica runs
    #[arg(long, env = "DISABLE_LEADER_ELECTION")]
    disable_leader_election: bool,

    /// ACK's name for the opposite
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true")]
    #[arg(conflicts_with = "disable_leader_election")]
    enable_leader_election: Option<bool>,

    /// Where the lease is [default: the controller's namespace]
    #[arg(long, env = "LEADER_ELECTION_NAMESPACE", value_name = "NAME")]
    leader_election_namespace: Option<String>,

    /// More deletions of resources and nodes than this within 10 minutes wait for a person. 0 for no limit
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    pub max_deletions: u32,

    /// Run FieldExports
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true")]
    pub enable_field_export_reconciler: Switch,

    #[arg(long, hide = true, default_value = "false", num_args = 0..=1, default_missing_value = "true")]
    enable_webhook_server: Switch,

    #[arg(long, hide = true, default_value = "false", num_args = 0..=1, default_missing_value = "true")]
    aws_endpoint_use_path_style: Switch,

    #[command(flatten)]
    pub groups: crate::selection::Groups,

    #[command(flatten)]
    pub kinds: super::kinds::Options,

    #[command(flatten)]
    autoscaler: keelson_autoscaler::Options,

    #[command(flatten)]
    pub(super) rivals: super::rivals::Options,
}

impl Options {
    pub fn autoscaler(&self) -> keelson_autoscaler::Options {
        let consistency_window = self.kinds.consistency_window();
        let features = self.kinds.gates().autoscaler();
        keelson_autoscaler::Options { consistency_window, features, ..self.autoscaler.clone() }
    }

    /// The kinds of AWS services that run, each with its settings.
    pub fn chosen_kinds(&self) -> Result<Vec<(&'static Kind, Settings)>> {
        let mut chosen = self.kinds.settings()?;
        chosen.retain(|(kind, _)| self.groups.runs(kind.name.group));
        Ok(chosen)
    }

    /// `own` is the controller's.
    pub fn lease_namespace<'a>(&'a self, own: &'a str) -> &'a str {
        self.leader_election_namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(own)
    }

    pub fn elects_a_leader(&self) -> bool {
        // A shadow that held the lease would keep the real controller from acting.
        !self.shadow && self.enable_leader_election.unwrap_or(!self.disable_leader_election)
    }

    pub fn log_level(&self) -> Result<Level> {
        let of_ack = || variable("ACK_LOG_LEVEL").map(|level| level.parse());
        let level = self.log_level.map(Ok).or_else(of_ack).unwrap_or(Ok(Level::INFO));
        level.map_err(|_| anyhow::anyhow!("ACK_LOG_LEVEL must be error, warn, info or debug"))
    }

    /// ACK's flags that can have no effect here.
    pub fn refuse_unsupported(&self) -> Result<()> {
        ensure!(
            !self.enable_webhook_server,
            "--enable-webhook-server is not supported: keelson has no webhooks"
        );
        ensure!(
            !self.aws_endpoint_use_path_style,
            "--aws-endpoint-use-path-style is not supported: it is for S3"
        );
        Ok(())
    }
}

/// The name ends up in tags, IAM names and user data, so it is held to the characters that all of them take.
pub fn cluster_name(name: &str) -> Result<String, &'static str> {
    let plain = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
    if plain && (1..=100).contains(&name.len()) {
        Ok(name.to_owned())
    } else {
        Err("it must be 1 to 100 letters, digits, dots, dashes or underscores")
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let any_host = || {
        Some(SocketAddr::from((Ipv4Addr::UNSPECIFIED, text.strip_prefix(':').unwrap_or(text).parse().ok()?)))
    };
    text.parse().ok().or_else(any_host).ok_or("it must be IP:PORT, :PORT or PORT")
}

/// A call must end well within the default consistency window.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(120);
    duration::parse(text).ok().filter(|it| allowed.contains(it)).ok_or("it must be a duration from 1s to 2m")
}

/// The items of a list with commas.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}
