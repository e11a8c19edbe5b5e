//! What there is to check: as much of the installation as can be reached, and the kinds that it runs.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use clap::{Args, FromArgMatches};
use k8s_openapi::api::apps::v1::Deployment;
use keelson_runtime::aws::Aws;
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes::{self, call};
use kube::{Api, Client, ResourceExt};

use super::check::{Area, Check};
use crate::cluster::{Crd, reach};
use crate::installation::UNNAMED;
use crate::installation::{Flags, Installation};
use crate::selection::{Chosen, Entry, Selection};
use crate::{run, services};

pub struct Setup {
    found: Found,
    pub selection: Selection,
    pub chosen: Chosen,
}

enum Found {
    Whole(Box<Installation>),
    Parts { client: Option<Client>, aws: Option<Aws>, options: Box<run::Options> },
}

impl Setup {
    /// With what there is to say of the way there.
    pub async fn find(flags: &Flags) -> Result<(Self, Vec<Check>)> {
        let (found, checks) = match flags.find().await {
            Ok(found) => {
                let message = format!("{} answers", found.context.kube_config.cluster_url);
                (Found::Whole(Box::new(found)), vec![Check::passed(Area::Cluster, message)])
            }
            Err(error) => parts(flags, &error).await?,
        };
        let mut setup =
            Self { found, selection: Selection::default(), chosen: Selection::default().resolve()? };
        setup.selection = setup.select().await?;
        setup.chosen = setup.selection.resolve()?;
        Ok((setup, checks))
    }

    pub fn installation(&self) -> Result<&Installation> {
        match &self.found {
            Found::Whole(found) => Ok(found),
            Found::Parts { .. } => {
                self.client().and(Err(anyhow::anyhow!("the controller's settings are not known")))
            }
        }
    }

    pub fn client(&self) -> Result<&Client> {
        match &self.found {
            Found::Whole(found) => Ok(&found.context.kube),
            Found::Parts { client, .. } => client.as_ref().context("the cluster cannot be reached"),
        }
    }

    pub fn aws(&self) -> Result<&Aws> {
        match &self.found {
            Found::Whole(found) => Ok(&found.context.aws),
            Found::Parts { aws, .. } => aws.as_ref().context("the AWS settings cannot be used"),
        }
    }

    pub fn options(&self) -> &run::Options {
        match &self.found {
            Found::Whole(found) => &found.options,
            Found::Parts { options, .. } => options,
        }
    }

    pub fn deployment(&self) -> Option<&Deployment> {
        self.installation().ok()?.deployment.as_ref()
    }

    /// The namespace and name of the controller's service account.
    pub fn service_account(&self) -> Option<(String, &str)> {
        let deployment = self.deployment()?;
        let pod = deployment.spec.as_ref()?.template.spec.as_ref()?;
        Some((deployment.namespace()?, pod.service_account_name.as_deref().unwrap_or("default")))
    }

    pub fn cluster_name(&self) -> Result<&str> {
        let name = Some(self.options().cluster_name.as_str()).filter(|name| *name != UNNAMED);
        name.context("the cluster's name is not known: pass --cluster-name")
    }

    pub fn kinds(&self) -> impl Iterator<Item = &'static Kind> {
        services::kinds().filter(|kind| self.chosen.has(kind.name.group, kind.name.kind))
    }

    /// A controller that is given no groups runs those whose CRDs are installed.
    async fn select(&self) -> Result<Selection> {
        let options = self.options();
        let mut groups: BTreeSet<_> = options.groups.given().iter().copied().collect();
        if groups.is_empty()
            && let Ok(client) = self.client()
        {
            let api = &Api::<Crd>::all(client.clone());
            let entries =
                Entry::all().filter(|entry| entry.is_of_a_service() || entry.is_of_the_autoscaler());
            let installed = entries.map(async |entry| {
                call("read a CRD", api.get_metadata(&entry.crd_name()))
                    .await
                    .ok()
                    .map(|_| entry.group.as_str())
            });
            groups.extend(futures::future::join_all(installed).await.into_iter().flatten());
        }
        let kinds: Vec<_> = options.kinds.settings()?.iter().map(|(kind, _)| kind.name.kind).collect();
        Ok(Selection::of(groups, &kinds))
    }
}

/// The cluster and AWS each on its own, after the two together have failed.
async fn parts(flags: &Flags, whole: &anyhow::Error) -> Result<(Found, Vec<Check>)> {
    let cluster = async {
        let config = flags.target.config().await?;
        anyhow::Ok((reach(&config, kubernetes::read_only_client).await?, config.cluster_url))
    };
    let (cluster, aws) = tokio::join!(cluster, flags.aws_alone());
    let mut checks = vec![match &cluster {
        Ok(_) if aws.is_ok() => Check::failed(
            Area::Controller,
            format!("{whole:#}"),
            "correct its flags, or give others after `--`",
        ),
        Ok((_, url)) => Check::passed(Area::Cluster, format!("{url} answers")),
        Err(error) => {
            let remedy = "check --context, --kubeconfig and the network, until `kubectl version` works";
            Check::failed(Area::Cluster, format!("{error:#}"), remedy)
        }
    }];
    let (aws, options) = match aws {
        Ok((aws, options)) => (Some(aws), options),
        Err(error) => {
            checks.push(Check::failed(
                Area::Credentials,
                format!("{error:#}"),
                "correct that flag or variable",
            ));
            let command = run::Options::augment_args(clap::Command::new("run"));
            let name = format!("--cluster-name={}", UNNAMED);
            (None, run::Options::from_arg_matches(&command.try_get_matches_from(["run", &name])?)?)
        }
    };
    Ok((
        Found::Parts { client: cluster.ok().map(|(client, _)| client), aws, options: Box::new(options) },
        checks,
    ))
}
