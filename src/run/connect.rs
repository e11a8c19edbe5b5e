//! Finding the cluster and AWS. Whatever is missing is named in one line before anything starts.

use anyhow::{Context as _, Result, anyhow};
use keelson_runtime::accounts::check_endpoint;
use keelson_runtime::aws::{self, Aws, Tuning};
use keelson_runtime::breaker::Breaker;
use keelson_runtime::directory::Directory;
use keelson_runtime::events::Events;
use keelson_runtime::fence::Fence;
use keelson_runtime::metrics::Metrics;
use keelson_runtime::util::variable;
use keelson_runtime::{Context, kubernetes};

use super::Options;

pub async fn context(options: &Options, identity: &str) -> Result<Context> {
    let (metrics, fence) = (Metrics::default(), Fence::default());
    let aws = connect_aws(options, metrics.clone()).await?.fenced(fence.clone());
    let kube_config = kube_config().await?;
    let kube = kubernetes::fenced_client(kube_config.clone(), fence.clone())
        .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?;
    // The rest of the proxy's URL may hold a password.
    let proxy = kube_config.proxy_url.as_ref().and_then(|url| url.authority()?.as_str().rsplit('@').next());
    let way = proxy.map(|proxy| format!(" through the proxy {proxy}")).unwrap_or_default();
    let reach = format!("reach the cluster at {}{way}", kube_config.cluster_url);
    kubernetes::call(&reach, kube.apiserver_version()).await?;
    let context = Context {
        namespace: own_namespace().unwrap_or_else(|| kube_config.default_namespace.clone()),
        cluster_name: options.cluster_name.clone(),
        directory: Directory::default(),
        events: Events::new(kube.clone(), identity),
        kube,
        kube_config,
        aws,
        breaker: Breaker::new(options.max_deletions, &metrics),
        metrics,
        fence,
    };
    Ok(if options.shadow { context.read_only()? } else { context })
}

/// The controller's, if the environment names it.
pub fn own_namespace() -> Option<String> {
    variable("ACK_SYSTEM_NAMESPACE").or_else(|| variable("K8S_NAMESPACE"))
}

pub async fn kube_config() -> Result<kube::Config> {
    let from_file = match kube::Config::from_kubeconfig(&kube::config::KubeConfigOptions::default()).await {
        Ok(config) => return Ok(config),
        Err(error) => error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
    };
    // A kubeconfig that was asked for must not give way to another cluster.
    let in_cluster = variable("KUBECONFIG").is_none().then(kube::Config::incluster).and_then(Result::ok);
    in_cluster.with_context(|| format!("no cluster: set KUBECONFIG or run in a pod ({from_file})"))
}

pub async fn connect_aws(options: &Options, metrics: Metrics) -> Result<Aws> {
    let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
    let identity_endpoint = given(&options.aws_identity_endpoint_url);
    if let Some(url) = &identity_endpoint {
        check_endpoint(url, options.kinds.allow_unsafe_aws_endpoint_urls)
            .map_err(|why| anyhow!("the identity endpoint {url:?} {why}"))?;
    }
    let (region, endpoint) = (given(&options.aws_region), given(&options.aws_endpoint_url));
    let config = aws::load_config(region, endpoint, identity_endpoint.as_deref()).await?;
    let aws =
        Aws::tuned(config, Tuning { deadline: options.http_client_timeout, identity_endpoint }, metrics);
    crate::account::checked(aws)
}
