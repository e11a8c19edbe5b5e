//! What every unit shares.

use crate::aws::Aws;
use crate::breaker::Breaker;
use crate::directory::Directory;
use crate::events::Events;
use crate::fence::Fence;
use crate::kubernetes;
use crate::metrics::Metrics;

/// The clients and shared state of one controller process. Clones share them.
#[derive(Clone)]
pub struct Context {
    pub kube: kube::Client,
    /// For building a client with other settings, such as one that does not retry.
    pub kube_config: kube::Config,
    pub aws: Aws,
    pub cluster_name: String,
    /// The controller's own namespace.
    pub namespace: String,
    pub directory: Directory,
    pub events: Events,
    pub metrics: Metrics,
    pub fence: Fence,
    pub breaker: Breaker,
}

impl Context {
    /// The same cluster and account, through clients that refuse every write. Its Events go nowhere.
    pub fn read_only(self) -> kube::Result<Self> {
        let kube = kubernetes::read_only_client(self.kube_config.clone())?;
        Ok(Self { aws: self.aws.read_only(), events: Events::silent(kube.clone()), kube, ..self })
    }

    pub fn is_read_only(&self) -> bool {
        self.aws.is_read_only()
    }

    /// A client with other settings, and no more rights than [`Self::kube`].
    pub fn client_with(&self, config: kube::Config) -> kube::Result<kube::Client> {
        if self.is_read_only() {
            kubernetes::read_only_client(config)
        } else {
            kubernetes::fenced_client(config, self.fence.clone())
        }
    }
}
