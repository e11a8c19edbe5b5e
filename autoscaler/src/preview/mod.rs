//! What the autoscaler would do, asked of its own controllers with nothing changed.
//!
//! They work on a private cache, into which their edits go in place of the API server. So no answer rests on what
//! a running controller has written, and each holds beside Karpenter too.

mod health;
mod rehearsal;
mod unowned;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use keelson_api::karpenter::EC2NodeClass;
use keelson_runtime::Context;
use keelson_runtime::aws::Service;
use keelson_runtime::directory::Directory;
use keelson_runtime::kubernetes::KubernetesError;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::health::Health;
use self::rehearsal::Workers;
pub use self::unowned::{Sort, Unowned};
pub use crate::fault::Fault;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::shared::Shared;
use crate::{catalogue, cluster};

const LIST_DEADLINE: Duration = Duration::from_secs(300);

/// The cluster at one moment, with its classes looked up in AWS.
pub struct Preview {
    shared: Shared,
    /// As the cluster has them, with what a controller has found out by trying.
    stored_classes: HashMap<String, Arc<EC2NodeClass>>,
    /// Set once prices are read, with what had to be done without.
    market_notes: OnceCell<Vec<String>>,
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
        if !timeout(LIST_DEADLINE, cluster::list_once(&shared)).await.map_err(late)?? {
            return Ok(None);
        }
        let stored_classes =
            shared.cluster().classes.keyed().map(|(name, class)| (name.to_owned(), class.clone())).collect();
        shared.catalogue.await_no_prices();
        Workers::default().look_up_classes(&shared, |_| true).await;
        Ok(Some(Self { shared, stored_classes, market_notes: OnceCell::new() }))
    }

    /// What the answers so far have had to do without, such as AWS's prices.
    pub fn notes(&self) -> Vec<String> {
        self.market_notes.get().cloned().unwrap_or_default()
    }

    pub async fn read_market(&self) {
        self.market_notes.get_or_init(|| Box::pin(catalogue::read_once(&self.shared))).await;
    }
}
