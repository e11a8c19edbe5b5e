//! The flags about the generated kinds, under ACK's names.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::value_parser;
use keelson_runtime::accounts::Policy;
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes;
use keelson_runtime::reconcile::DEFAULT_CONSISTENCY_WINDOW;
use keelson_runtime::reconcile::{DefaultTag, DeletionPolicy, LabelSelector, Scope, Settings};
use keelson_runtime::tenancy::Tenancy;
use keelson_runtime::util::variable;

use super::gates::{self, Gates};
use super::options::{Switch, items};
use crate::services;

const ACK_DEFAULT_TAGS: &str = "services.k8s.aws/controller-version=%CONTROLLER_SERVICE%-%CONTROLLER_VERSION%,\
                                services.k8s.aws/namespace=%K8S_NAMESPACE%";
const DEFAULT_RESYNC_SECONDS: u64 = 600;
const WEEK_SECONDS: u64 = 7 * 24 * 3600;

type PerKind = Vec<(&'static str, NonZeroUsize)>;

#[derive(clap::Args)]
#[group(id = "kinds")]
#[command(next_help_heading = "AWS resources")]
pub struct Options {
    /// What deleting an object does to its resource, unless an annotation says: delete or retain
    #[arg(long, env = "DELETION_POLICY", value_name = "POLICY", default_value = "delete")]
    deletion_policy: DeletionPolicy,

    /// Tags for every resource, as key=value,... Empty for none
    #[arg(long, env = "ACK_RESOURCE_TAGS", value_name = "TAGS", default_value = ACK_DEFAULT_TAGS, value_parser = tags)]
    resource_tags: Vec<Vec<DefaultTag>>,

    /// Act only in these namespaces, as a,b [default: all]
    #[arg(long, env = "ACK_WATCH_NAMESPACE", value_name = "NAMES", value_parser = namespaces)]
    watch_namespace: Vec<Vec<String>>,

    /// Act only on objects that match this label selector
    #[arg(long, env = "ACK_WATCH_SELECTORS", value_name = "SELECTOR")]
    watch_selectors: Option<LabelSelector>,

    /// Run only these kinds, as VPC,Subnet [default: all]
    #[arg(long, env = "RECONCILE_RESOURCES", value_name = "KINDS", value_parser = kinds)]
    reconcile_resources: Vec<Vec<&'static str>>,

    /// How often a settled object is compared with AWS. 0 means the default
    #[arg(long, env = "RECONCILE_DEFAULT_RESYNC_SECONDS", value_name = "SECONDS")]
    #[arg(default_value_t = DEFAULT_RESYNC_SECONDS, value_parser = value_parser!(u64).range(..=WEEK_SECONDS))]
    reconcile_default_resync_seconds: u64,

    /// The same for one kind. Repeatable
    #[arg(long, value_name = "KIND=SECONDS", value_parser = per_kind)]
    reconcile_resource_resync_seconds: Vec<PerKind>,

    /// How many objects of one kind may write to one account and region at once
    #[arg(long, env = "RECONCILE_DEFAULT_MAX_CONCURRENT_SYNCS", value_name = "COUNT", default_value = "10")]
    reconcile_default_max_concurrent_syncs: NonZeroUsize,

    /// The same for one kind. Repeatable
    #[arg(long, value_name = "KIND=COUNT", value_parser = per_kind)]
    reconcile_resource_max_concurrent_syncs: Vec<PerKind>,

    /// How long after a create AWS may still fail to list the resource
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_CONSISTENCY_WINDOW.as_secs(), value_parser = value_parser!(u64).range(1..=1800))]
    consistency_window_seconds: u64,

    /// Let references and FieldExports name other namespaces
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true")]
    pub enable_cross_namespace: Switch,

    /// Confine each namespace to its own role, resources and Secrets
    #[arg(long, value_name = "BOOL", default_value = "false", num_args = 0..=1, default_missing_value = "true")]
    strict_tenancy: Switch,

    /// Namespaces that --strict-tenancy does not confine, besides the controller's, as a,b
    #[arg(long, value_name = "NAMES", value_parser = namespaces)]
    trusted_namespaces: Vec<Vec<String>>,

    /// Reach other accounts through the role maps [default: true, unless the gate IAMRoleSelector is on]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    enable_carm: Option<bool>,

    /// Let the identity endpoint, and those that namespaces name, use plain http
    #[arg(long, value_name = "BOOL", default_value = "false", num_args = 0..=1, default_missing_value = "true")]
    pub allow_unsafe_aws_endpoint_urls: Switch,

    /// ACK's and Karpenter's gates, as Name=true,...
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", value_parser = gates::parse)]
    feature_gates: Vec<Vec<(String, bool)>>,
}

impl Options {
    pub fn gates(&self) -> Gates {
        Gates::new(self.feature_gates.concat())
    }

    pub fn consistency_window(&self) -> Duration {
        Duration::from_secs(self.consistency_window_seconds)
    }

    fn default_tags(&self) -> Result<Vec<DefaultTag>> {
        let (tags, mut keys) = (self.resource_tags.concat(), std::collections::BTreeSet::new());
        match tags.iter().find(|tag| !keys.insert(tag.key())) {
            Some(tag) => anyhow::bail!("--resource-tags has the key {} twice", tag.key()),
            None => Ok(tags),
        }
    }

    pub fn default_resync(&self) -> Duration {
        let given = Some(self.reconcile_default_resync_seconds).filter(|seconds| *seconds > 0);
        Duration::from_secs(given.unwrap_or(DEFAULT_RESYNC_SECONDS))
    }

    pub fn scope(&self) -> Scope {
        let labels = self.watch_selectors.clone().unwrap_or_default();
        Scope { namespaces: self.watch_namespace.concat().into_iter().collect(), labels }
    }

    pub fn tenancy(&self) -> Tenancy {
        if self.strict_tenancy {
            Tenancy::strict(self.trusted_namespaces.concat())
        } else {
            Tenancy::default()
        }
    }

    pub fn policy(&self) -> Result<Policy> {
        let names_trusted = !self.trusted_namespaces.concat().is_empty();
        ensure!(self.strict_tenancy || !names_trusted, "--trusted-namespaces needs --strict-tenancy");
        let gates = self.gates();
        let selectors = gates.is_on(gates::SELECTORS);
        let role_maps = self.enable_carm.unwrap_or(!selectors);
        ensure!(
            !(role_maps && selectors),
            "--enable-carm and the feature gate IAMRoleSelector exclude each other"
        );
        Ok(Policy {
            role_maps,
            selectors,
            teams: gates.is_on(gates::TEAMS),
            per_service: gates.is_on(gates::PER_SERVICE),
            unsafe_endpoints: self.allow_unsafe_aws_endpoint_urls,
        })
    }

    /// The kinds to run, each with its settings.
    pub fn settings(&self) -> Result<Vec<(&'static Kind, Settings)>> {
        let named = self.reconcile_resources.concat();
        let kinds = services::kinds().filter(|kind| named.is_empty() || named.contains(&kind.name.kind));
        kinds.map(|kind| Ok((kind, self.settings_of(kind.name.kind)?))).collect()
    }

    fn settings_of(&self, kind: &str) -> Result<Settings> {
        let own = |flags: &[PerKind], prefix: &str| {
            let name = format!("{prefix}_{}", kind.to_uppercase());
            let flag =
                flags.iter().flatten().rfind(|(named, _)| *named == kind).map(|(_, number)| Ok(*number));
            // ACK's chart sets it to Kind=N.
            let of_variable =
                || variable(&name).map(|text| number(text.rsplit('=').next().unwrap_or_default()));
            flag.or_else(of_variable).transpose().map_err(|why| anyhow!("{name}: {why}"))
        };
        let resync = own(&self.reconcile_resource_resync_seconds, "RECONCILE_RESOURCE_RESYNC_SECONDS")?;
        let writes =
            own(&self.reconcile_resource_max_concurrent_syncs, "RECONCILE_RESOURCE_MAX_CONCURRENT_SYNCS")?;
        let gates = self.gates();
        Ok(Settings {
            deletion_policy: self.deletion_policy,
            default_tags: self.default_tags()?,
            resync: resync.map_or(self.default_resync(), |seconds| Duration::from_secs(seconds.get() as u64)),
            concurrent_writes: writes.unwrap_or(self.reconcile_default_max_concurrent_syncs),
            consistency_window: self.consistency_window(),
            scope: self.scope(),
            cross_namespace: self.enable_cross_namespace,
            tenancy: self.tenancy(),
            adoption: gates.is_on(gates::ADOPTION),
            read_only: gates.is_on(gates::READ_ONLY),
        })
    }
}

fn tags(text: &str) -> Result<Vec<DefaultTag>, &'static str> {
    items(text).map(str::parse).collect()
}

pub(super) fn namespaces(text: &str) -> Result<Vec<String>, &'static str> {
    items(text)
        .map(|name| kubernetes::is_name(name).then(|| name.to_owned()).ok_or("it must list namespaces"))
        .collect()
}

fn kind(name: &str) -> Result<&'static str, String> {
    let mut known = services::kinds().map(|kind| kind.name.kind);
    known
        .find(|known| known.eq_ignore_ascii_case(name.trim()))
        .ok_or(format!("{name:?} is not a kind such as VPC"))
}

fn kinds(text: &str) -> Result<Vec<&'static str>, String> {
    items(text).map(kind).collect()
}

fn number(text: &str) -> Result<NonZeroUsize, String> {
    let number = text.trim().parse().ok().filter(|number: &NonZeroUsize| number.get() as u64 <= WEEK_SECONDS);
    number.ok_or(format!("{text:?} is not a number from 1 to {WEEK_SECONDS}"))
}

fn per_kind(text: &str) -> Result<PerKind, String> {
    let pair = |item: &str| {
        let (name, value) = item.split_once('=').ok_or("it must be Kind=N")?;
        Ok((kind(name)?, number(value)?))
    };
    items(text).map(pair).collect()
}
