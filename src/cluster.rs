//! The cluster as the one-off commands see it: CRDs, and the metadata of objects of any kind.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use keelson_runtime::kubernetes::{self, KubernetesError, call};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::{Value, json};

const PAGE: u32 = 250;
const AT_ONCE: usize = 16;
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// The objects of one kind, in every namespace.
pub struct Objects {
    client: Client,
    resource: ApiResource,
}

impl Target {
    /// Whether a flag names a cluster.
    pub fn is_given(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some()
    }

    /// `None` in a pod, which has no kubeconfig.
    pub fn context(&self) -> Option<String> {
        let file = || self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok();
        self.context.clone().or_else(|| file()?.current_context)
    }

    pub async fn connect(&self) -> Result<Client> {
        reach(&self.config().await?, Client::try_from).await
    }

    pub async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (None, None) => crate::run::kube_config().await?,
            (Some(path), _) => {
                let config =
                    async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
                config
                    .await
                    .map_err(|error| anyhow!("cannot use the kubeconfig {}: {error}", path.display()))?
            }
            (None, Some(name)) => {
                let config = Config::from_kubeconfig(&options).await;
                config.map_err(|error| anyhow!("cannot use the context {name}: {error}"))?
            }
        })
    }
}

/// A client from `build`, once the API server has answered it.
pub async fn reach(config: &Config, build: fn(Config) -> kube::Result<Client>) -> Result<Client> {
    let client = build(config.clone()).map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?;
    call(&format!("reach the cluster at {}", config.cluster_url), client.apiserver_version()).await?;
    Ok(client)
}

pub async fn installed(client: &Client, name: &str) -> Result<Option<Crd>> {
    Ok(call(&format!("read the CRD {name}"), Api::<Crd>::all(client.clone()).get_opt(name)).await?)
}

impl Objects {
    pub fn new(client: &Client, resource: ApiResource) -> Self {
        Self { client: client.clone(), resource }
    }

    /// In the version that is stored if it can be, which needs no conversion.
    pub fn of_crd(client: &Client, crd: &Crd) -> Result<Self> {
        let (spec, names) = (&crd.spec, &crd.spec.names);
        let version = spec.versions.iter().filter(|it| it.served).max_by_key(|it| it.storage);
        let version = version.with_context(|| format!("the CRD of {} serves no version", names.kind))?;
        let kind = GroupVersionKind::gvk(&spec.group, &version.name, &names.kind);
        Ok(Self::new(client, ApiResource::from_gvk_with_plural(&kind, &names.plural)))
    }

    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// As `VPC team/main`.
    pub fn title(&self, object: &ObjectMeta) -> String {
        let namespace = object.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        format!("{} {namespace}{}", self.resource.kind, object.name.as_deref().unwrap_or_default())
    }

    pub async fn list(&self, is_wanted: impl Fn(&DynamicObject) -> bool) -> Result<Vec<ObjectMeta>> {
        let mut wanted = Vec::new();
        let keep = |page: Vec<DynamicObject>| {
            wanted.extend(page.into_iter().filter(&is_wanted).map(|object| object.metadata));
            Ok(())
        };
        self.pages(None, keep).await?;
        Ok(wanted)
    }

    /// Whole objects, of one namespace or of all. There are none if the kind's CRD is not installed.
    pub async fn all(&self, namespace: Option<&str>) -> Result<Vec<DynamicObject>> {
        let mut all = Vec::new();
        let keep = |page: Vec<DynamicObject>| {
            all.extend(page);
            Ok(())
        };
        match self.pages(namespace, keep).await {
            Err(error) if !error.downcast_ref().is_some_and(KubernetesError::is_not_found) => Err(error),
            _ => Ok(all),
        }
    }

    /// Hands over a page at a time, of one namespace or of all.
    pub async fn pages(
        &self,
        namespace: Option<&str>,
        take: impl FnMut(Vec<DynamicObject>) -> Result<()>,
    ) -> Result<()> {
        self.pages_of(namespace, ListParams::default(), take).await
    }

    /// Like [`Self::pages`], for the objects that `params` select.
    pub async fn pages_of(
        &self,
        namespace: Option<&str>,
        params: ListParams,
        take: impl FnMut(Vec<DynamicObject>) -> Result<()>,
    ) -> Result<()> {
        kubernetes::pages(
            &format!("list {}", self.resource.plural),
            &self.api(namespace),
            params.limit(PAGE),
            take,
        )
        .await
    }

    pub fn api(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &self.resource),
            None => Api::all_with(self.client.clone(), &self.resource),
        }
    }

    /// Merges what `change` returns into the metadata of each object that still exists.
    pub async fn edit(&self, objects: &[ObjectMeta], change: impl Fn(&ObjectMeta) -> Value) -> Result<()> {
        let edits = futures::stream::iter(objects).map(|object| self.edit_one(object.clone(), &change));
        edits.buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn edit_one(&self, mut object: ObjectMeta, change: impl Fn(&ObjectMeta) -> Value) -> Result<()> {
        let (title, name) = (self.title(&object), object.name.clone().unwrap_or_default());
        let api = self.api(object.namespace.as_deref());
        for _ in 0..ATTEMPTS {
            let mut metadata = change(&object);
            // A merge replaces whole lists, so it must not land on an object that has changed.
            metadata["resourceVersion"] = json!(object.resource_version);
            let patch = Patch::Merge(json!({"metadata": metadata}));
            match call(&format!("edit {title}"), api.patch(&name, &PatchParams::default(), &patch)).await {
                Err(error) if error.is_conflict() => {}
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => return Ok(()),
            }
            match call(&format!("read {title}"), api.get_metadata_opt(&name)).await? {
                Some(latest) => object = latest.metadata,
                None => return Ok(()),
            }
        }
        bail!("cannot edit {title}: something else changed it during each of {ATTEMPTS} attempts")
    }
}
