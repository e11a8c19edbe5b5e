//! What EC2 sells in the region. Nothing is asked of AWS until a node class needs it.

mod learned;
mod learning;
pub mod left_out;
mod market;
mod overlaid;
mod prices;
mod shortages;

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use keelson_runtime::util::lock;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub use self::learning::learn_capacity;
pub use self::market::Market;
pub use self::prices::{follow_prices, price_table, read_once};
pub use self::shortages::{QuotaGroup, Shortage, Shortages, vcpus_of};
use crate::aws::Cloud;
use crate::fault::Fault;

const LISTING_REFRESH: Duration = Duration::from_secs(12 * 3600);
/// How long the first launch waits for AWS's prices and for what nodes have taught, before it goes by
/// built-in prices and estimates.
const PRICE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Catalogue {
    market: Mutex<Market>,
    /// Held while listing, so that all classes share one listing. It has when the last ended, and how.
    listing: tokio::sync::Mutex<Option<(Instant, Result<(), Fault>)>>,
    wanted: CancellationToken,
    on_demand_tried: CancellationToken,
    spot_tried: CancellationToken,
    learned_tried: CancellationToken,
}

impl Catalogue {
    pub fn market(&self) -> MutexGuard<'_, Market> {
        let mut market = lock(&self.market);
        market.forget_old_shortages(Instant::now());
        market
    }

    /// For a run that reads prices later or never.
    pub fn await_no_prices(&self) {
        [&self.on_demand_tried, &self.spot_tried, &self.learned_tried]
            .into_iter()
            .for_each(CancellationToken::cancel);
    }

    /// Whether there has been a node class since the start.
    pub fn is_wanted(&self) -> bool {
        self.wanted.is_cancelled()
    }

    /// Lists the instance types, unless that was done lately.
    pub async fn refresh_types(&self, cloud: &Cloud) -> Result<(), Fault> {
        self.wanted.cancel();
        let asked = Instant::now();
        let mut listing = self.listing.lock().await;
        // Those who waited for a listing share its failure too, or each would wait out the others' deadlines.
        let holds = |(at, outcome): &&(Instant, Result<(), Fault>)| {
            *at > asked || outcome.is_ok() && at.elapsed() < LISTING_REFRESH
        };
        if let Some((_, outcome)) = listing.as_ref().filter(holds) {
            return outcome.clone();
        }
        let outcome = self.list_types(cloud).await;
        *listing = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn list_types(&self, cloud: &Cloud) -> Result<(), Fault> {
        let types = cloud.instance_types().await?;
        if types.is_empty() {
            return Err(Fault::passing(
                "InstanceTypesNotFound",
                format!("EC2 offers no type in {}", cloud.region()),
            ));
        }
        self.market().set_types(types);
        let tried = async {
            tokio::join!(
                self.on_demand_tried.cancelled(),
                self.spot_tried.cancelled(),
                self.learned_tried.cancelled()
            )
        };
        let _ = timeout(PRICE_PATIENCE, tried).await;
        Ok(())
    }
}
