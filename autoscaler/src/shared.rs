//! What the controllers of one run share.

use std::sync::{Arc, Mutex, MutexGuard};

use k8s_openapi::api::core::v1::ObjectReference;
use keelson_runtime::Context;
use keelson_runtime::aws::Service;
use keelson_runtime::breaker::Deletion;
use keelson_runtime::util::lock;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::aws::Cloud;
use crate::catalogue::Catalogue;
use crate::claim::{Fleets, Retirements};
use crate::cluster::Cluster;
use crate::fault::Fault;
use crate::launch::Templates;
use crate::metrics::Metrics;
use crate::options::Options;

/// A claim's status is costly to validate. With more in flight, a small API server is too busy to renew our lease.
const STATUS_WRITES_AT_ONCE: usize = 12;

pub struct Shared {
    pub context: Context,
    /// For evictions, whose refusal is a 429 that the usual client would retry for minutes.
    pub unretried: kube::Client,
    pub options: Options,
    pub metrics: Metrics,
    pub stop: CancellationToken,
    pub cloud: Cloud,
    pub catalogue: Catalogue,
    pub templates: Templates,
    pub fleets: Fleets,
    pub retirements: Retirements,
    pub wake: Wakers,
    pub status_writers: Semaphore,
    cluster: Mutex<Cluster>,
}

/// Asks for another pass. Those with a worker for each object take its name.
pub struct Wakers {
    pub classes: Waker,
    pub pools: Waker,
    pub claims: Waker,
    pub overlays: Waker,
    pub buffers: Waker,
    pub provision: Notify,
    /// Cuts short the wait for more pods.
    pub next_wave: Notify,
    pub steer: Notify,
    pub mirrors: Notify,
    pub orphans: Notify,
    pub naming: Notify,
    pub listed: Notify,
    pub drift: Notify,
}

pub struct Waker(UnboundedSender<String>);

pub struct Wakes {
    pub classes: UnboundedReceiver<String>,
    pub pools: UnboundedReceiver<String>,
    pub claims: UnboundedReceiver<String>,
    pub overlays: UnboundedReceiver<String>,
    pub buffers: UnboundedReceiver<String>,
}

impl Waker {
    fn new() -> (Self, UnboundedReceiver<String>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn wake(&self, name: &str) {
        // Nothing listens once the unit is stopping.
        let _ = self.0.send(name.to_owned());
    }
}

impl Shared {
    pub fn new(
        context: Context,
        ec2: Arc<dyn Service>,
        options: Options,
        metrics: Metrics,
        stop: CancellationToken,
    ) -> kube::Result<(Self, Wakes)> {
        let mut config = context.kube_config.clone();
        config.default_retry = false;
        let (classes, pools, claims) = (Waker::new(), Waker::new(), Waker::new());
        let (overlays, buffers) = (Waker::new(), Waker::new());
        let (provision, next_wave, steer, mirrors, orphans, naming, listed) = Default::default();
        let cluster = Mutex::new(Cluster::new(options.features));
        let shared = Self {
            unretried: context.client_with(config)?,
            context,
            options,
            metrics,
            stop,
            cloud: Cloud::new(ec2),
            catalogue: Catalogue::default(),
            templates: Templates::default(),
            fleets: Fleets::default(),
            retirements: Retirements::default(),
            wake: Wakers {
                classes: classes.0,
                pools: pools.0,
                claims: claims.0,
                overlays: overlays.0,
                buffers: buffers.0,
                provision,
                next_wave,
                steer,
                mirrors,
                orphans,
                naming,
                listed,
                drift: Notify::new(),
            },
            status_writers: Semaphore::new(STATUS_WRITES_AT_ONCE),
            cluster,
        };
        let (overlays, buffers) = (overlays.1, buffers.1);
        Ok((shared, Wakes { classes: classes.1, pools: pools.1, claims: claims.1, overlays, buffers }))
    }

    /// Whether this run only says what it would do. Its edits then go no further than its cache.
    pub fn is_preview(&self) -> bool {
        self.context.is_read_only()
    }

    /// Lock this before the market, if both are needed.
    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        lock(&self.cluster)
    }

    pub fn ask_breaker(&self, deletion: Deletion<'_>) -> Result<(), Fault> {
        let (Context { breaker, namespace, .. }, cluster) = (&self.context, self.cluster());
        Ok(breaker.admit(deletion, namespace, cluster.around.allowance_on(namespace))?)
    }

    pub fn note(&self, object: &ObjectReference, reason: &str, message: &str) {
        self.context.events.normal(object, reason, message);
    }

    pub fn warn(&self, object: &ObjectReference, reason: &str, message: &str) {
        self.context.events.warning(object, reason, message);
    }
}
