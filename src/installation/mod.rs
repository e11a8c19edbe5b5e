//! The keelson that acts on a cluster, or would: its settings, and read-only ways to its cluster and account.
//!
//! A preview is true only under the controller's own flags, so those are read from its Deployment.

mod cluster_name;
mod deployment;
pub mod presence;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::{Args, FromArgMatches};
use k8s_openapi::api::apps::v1::Deployment;
use keelson_autoscaler::preview::Preview;
use keelson_runtime::aws::Aws;
use keelson_runtime::directory::Directory;
use keelson_runtime::events::Events;
use keelson_runtime::metrics::Metrics;
use keelson_runtime::{Context, kubernetes};
use kube::ResourceExt;

use crate::cluster::{Target, reach};
use crate::run;
use crate::terminal::show_progress;

/// Stands in for the cluster's name while nothing gives it.
pub const UNNAMED: &str = "unnamed-cluster";

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster and its controller")]
pub struct Flags {
    #[command(flatten)]
    pub target: Target,

    /// The cluster's name [default: the controller's, or CLUSTER_NAME, or the one in ownership tags]
    #[arg(long, value_name = "NAME", value_parser = run::cluster_name)]
    cluster_name: Option<String>,

    /// The AWS region [default: the controller's, or AWS_REGION, or the AWS profile's]
    #[arg(long, value_name = "REGION")]
    aws_region: Option<String>,

    /// Send every AWS call here [default: AWS_ENDPOINT_URL, or AWS itself]
    #[arg(long, value_name = "URL")]
    aws_endpoint_url: Option<String>,

    /// Where the controller runs [default: where its Deployment is]
    #[arg(long, value_name = "NAME")]
    controller_namespace: Option<String>,

    /// Flags of `keelson run`, in place of the Deployment's
    #[arg(last = true, value_name = "RUN_FLAGS")]
    run_flags: Vec<String>,
}

pub struct Installation {
    /// Its clients refuse every write, and carry the user's credentials, not the controller's.
    pub context: Context,
    pub options: run::Options,
    pub deployment: Option<Deployment>,
}

impl Flags {
    pub async fn find(&self) -> Result<Installation> {
        show_progress("looking for the controller");
        let kube_config = self.target.config().await?;
        let kube = reach(&kube_config, kubernetes::read_only_client).await?;
        let deployment = deployment::find(&kube, self.controller_namespace.as_deref()).await?;
        let options = self.options(deployment.as_ref())?;
        let namespace = deployment.as_ref().and_then(ResourceExt::namespace);
        let namespace = namespace.or(self.controller_namespace.clone()).or_else(run::own_namespace);
        let metrics = Metrics::default();
        let context = Context {
            aws: run::connect_aws(&options, metrics.clone()).await?,
            cluster_name: options.cluster_name.clone(),
            namespace: namespace.unwrap_or_else(|| kube_config.default_namespace.clone()),
            directory: Directory::default(),
            events: Events::new(kube.clone(), "keelson"),
            kube,
            kube_config,
            metrics,
            fence: Default::default(),
            breaker: Default::default(),
        };
        let mut found = Installation { context: context.read_only()?, options, deployment };
        if !found.knows_cluster_name()
            && let Some(name) = cluster_name::in_tags(&found.context).await
        {
            (found.context.cluster_name, found.options.cluster_name) = (name.clone(), name);
        }
        Ok(found)
    }

    /// For a command that needs no cluster. The account refuses every write.
    pub async fn aws_alone(&self) -> Result<(Aws, run::Options)> {
        let options = self.options(None)?;
        Ok((run::connect_aws(&options, Metrics::default()).await?.read_only(), options))
    }

    fn options(&self, deployment: Option<&Deployment>) -> Result<run::Options> {
        let command = run::Options::augment_args(clap::Command::new("keelson run"));
        let own = [
            ("cluster-name", &self.cluster_name),
            ("aws-region", &self.aws_region),
            ("aws-endpoint-url", &self.aws_endpoint_url),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let given: Vec<_> = own.chain(self.run_flags.iter().cloned()).collect();
        let mut flags = deployment.map(|it| deployment::flags(it, &command)).unwrap_or_default();
        flags.retain(|flag| given.iter().all(|own| deployment::name_of(own) != deployment::name_of(flag)));
        deployment::check_region(&flags)?;
        flags.extend(given);
        let command = command.mut_arg("cluster_name", |name| name.required(false).default_value(UNNAMED));
        let matches = command.no_binary_name(true).try_get_matches_from(flags);
        matches.and_then(|matches| run::Options::from_arg_matches(&matches)).map_err(|error| {
            anyhow!(
                "cannot use the controller's flags: {}",
                crate::one_line(&error).replacen("error: ", "", 1)
            )
        })
    }
}

impl Installation {
    pub fn knows_cluster_name(&self) -> bool {
        self.context.cluster_name != UNNAMED
    }

    /// Nothing unless the autoscaler's CRDs are installed.
    pub async fn preview_of_nodes(&self) -> Result<Option<Preview>> {
        let ec2 = Arc::new(keelson_ec2::Ec2::new(self.context.aws.clone()));
        Ok(Box::pin(Preview::take(self.context.clone(), ec2, self.options.autoscaler())).await?)
    }

    /// The one given, or the kubeconfig's.
    pub fn namespace<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        given.unwrap_or(&self.context.kube_config.default_namespace)
    }
}
