//! What the autoscaler would do, asked of its own controllers with nothing changed.
//!
//! They work on a private cache, into which their edits go in place of the API server. So no answer rests on what
//! a running controller has written, and each holds beside Karpenter too.

mod effects;
mod explain;
mod health;
mod launches;
mod rehearsal;
pub(crate) mod shadow;
mod unowned;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keelson_api::karpenter::EC2NodeClass;
use keelson_runtime::Context;
use keelson_runtime::aws::Service;
use keelson_runtime::directory::Directory;
use keelson_runtime::kubernetes::KubernetesError;
use keelson_runtime::util::lock;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::effects::{DriftedNode, Effects, Hold, NotReady, Resized, Retagged};
pub use self::explain::{Explanation, State};
pub use self::health::{Health, REPORTED};
use self::rehearsal::{Outages, Workers};
pub use self::unowned::{Sort, Unowned};
pub use crate::fault::Fault;
use crate::interruption::zonal_shift;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::provision::Forecast;
use crate::shared::Shared;
use crate::{catalogue, cluster, drift, provision};

const LIST_DEADLINE: Duration = Duration::from_secs(300);

/// The cluster at one moment, with its classes looked up in AWS.
pub struct Preview {
    shared: Shared,
    /// As the cluster has them, with what a controller has found out by trying.
    stored_classes: HashMap<String, Arc<EC2NodeClass>>,
    /// What kept the first lookup of a class from an answer, by its name.
    outages: Outages,
    notes: Mutex<Vec<String>>,
}

impl Preview {
    /// `None` if Karpenter's three CRDs are not installed.
    pub async fn take(
        context: Context,
        ec2: Arc<dyn Service>,
        options: Options,
    ) -> Result<Option<Self>, Fault> {
        let unusable = |error| Fault::from(KubernetesError::new("make a client", &error));
        let context = if context.is_read_only() { context } else { context.read_only().map_err(unusable)? };
        let context = Context { directory: Directory::default(), ..context };
        let metrics = Metrics::register(&Default::default());
        let (shared, _) =
            Shared::new(context, ec2, options, metrics, CancellationToken::new()).map_err(unusable)?;
        let late = |_| {
            Fault::passing("TimedOut", format!("cannot list the cluster in {} s", LIST_DEADLINE.as_secs()))
        };
        let Some(forbidden) = timeout(LIST_DEADLINE, cluster::list_once(&shared)).await.map_err(late)??
        else {
            return Ok(None);
        };
        let left_out = |kind| format!("you may not list {kind}, so the answer leaves out any that exist");
        let notes = Mutex::new(forbidden.iter().map(left_out).collect());
        let stored_classes =
            shared.cluster().classes.keyed().map(|(name, class)| (name.to_owned(), class.clone())).collect();
        shared.catalogue.await_no_prices();
        let outages = Workers::default().look_up_classes(&shared, |_| true).await;
        Ok(Some(Self { shared, stored_classes, outages, notes }))
    }

    /// What the answers so far have had to do without, such as AWS's prices.
    pub fn notes(&self) -> Vec<String> {
        lock(&self.notes).clone()
    }

    fn note(&self, text: String) {
        let mut notes = lock(&self.notes);
        if !notes.contains(&text) {
            notes.push(text);
        }
    }

    /// Reads prices, which is slow and which few answers need.
    async fn read_market(&self) {
        let shared = &self.shared;
        Box::pin(catalogue::read_once(shared)).await.into_iter().for_each(|note| self.note(note));
        if shared.options.enable_zonal_shift
            && let Err(fault) = Box::pin(zonal_shift::read_once(shared)).await
        {
            self.note(format!("a zonal shift would go unnoticed: {fault}"));
        }
    }

    /// Comes after [`Self::read_market`], and before any look at disruption.
    async fn forecast(&self) -> Result<Forecast, Fault> {
        Workers::default().read_buffers(&self.shared).await;
        provision::forecast(&self.shared).await
    }

    /// Returns what left nodes unchecked, which is in the notes too.
    async fn judge_drift(&self) -> Option<Fault> {
        let fault = Box::pin(drift::rehearse(&self.shared, &mut drift::Takeovers::default())).await.err()?;
        let fault = fault.at("some nodes are not checked against their EC2NodeClass");
        self.note(fault.message.clone());
        Some(fault)
    }
}
