//! Reads on-demand and spot prices, and keeps them fresh.

use std::sync::Arc;
use std::time::Duration;

use keelson_planner::catalogue::builtin;
use keelson_runtime::aws::{AwsError, Service};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::learning;
use crate::aws::{Cloud, PriceList};
use crate::chores::backoff;
use crate::options::Options;
use crate::shared::Shared;

const ON_DEMAND_REFRESH: Duration = Duration::from_secs(12 * 3600);
const SPOT_REFRESH: Duration = Duration::from_secs(3600);
const SPOT_FALLBACK: &str = "on-demand prices stand in";

/// The on-demand prices of a list, as a table for `--price-table`. That of a commercial region has the format of
/// the built-in one.
pub async fn price_table(ec2: Arc<dyn Service>, list: &PriceList) -> Result<String, AwsError> {
    let cloud = Cloud::new(ec2);
    let prices = cloud.on_demand_prices(list).await?;
    if list.is_in_another_partition() || list.is_in_yuan() {
        return Ok(builtin::write_prices(&prices.into_iter().collect()));
    }
    let types = cloud.instance_types().await?;
    Ok(builtin::write(
        types.into_iter().filter_map(|it| prices.get(&it.facts.name).map(|price| (it.facts, *price))),
    ))
}

/// The list that a controller refreshes its on-demand prices from, or why there is none.
fn live_list(region: &str, options: &Options) -> Result<PriceList, String> {
    let list = PriceList::of(region)?;
    if options.isolated_vpc {
        Err("the VPC is isolated".to_owned())
    } else if list.is_in_another_partition() {
        Err("GovCloud has no Pricing API".to_owned())
    } else if list.is_in_yuan() && options.price_table.is_none() {
        Err("AWS's prices are in yuan, which only --price-table can switch to".to_owned())
    } else {
        Ok(list)
    }
}

/// Sets what stands in for AWS's on-demand prices, and says what that is.
fn set_fallback(shared: &Shared) -> &'static str {
    let table = shared.options.price_table.clone();
    let source = if table.is_some() { "the prices of --price-table apply" } else { "built-in prices apply" };
    shared.catalogue.market().set_table(table.unwrap_or_default());
    source
}

fn has_spot_prices_in_yuan(shared: &Shared) -> bool {
    shared.cloud.region().starts_with("cn-") && shared.options.price_table.is_none()
}

async fn read_on_demand(shared: &Shared, list: &PriceList) -> Result<(), AwsError> {
    shared.cloud.on_demand_prices(list).await.map(|prices| shared.catalogue.market().set_on_demand(prices))
}

async fn read_spot(shared: &Shared) -> Result<(), AwsError> {
    shared.cloud.spot_prices().await.map(|prices| shared.catalogue.market().set_spot(prices))
}

pub async fn follow_prices(shared: &Shared) {
    let (catalogue, source) = (&shared.catalogue, set_fallback(shared));
    catalogue.wanted.cancelled().await;
    let on_demand = async {
        let list = match live_list(shared.cloud.region(), &shared.options) {
            Ok(list) => list,
            Err(why) => {
                tracing::info!("{why}, so {source}");
                return catalogue.on_demand_tried.cancel();
            }
        };
        let refresh = || read_on_demand(shared, &list);
        keep_fresh("on-demand", source, ON_DEMAND_REFRESH, &catalogue.on_demand_tried, refresh).await;
    };
    let spot = async {
        if has_spot_prices_in_yuan(shared) {
            tracing::info!("spot prices are in yuan and the built-in ones in dollars, so {SPOT_FALLBACK}");
            return catalogue.spot_tried.cancel();
        }
        keep_fresh("spot", SPOT_FALLBACK, SPOT_REFRESH, &catalogue.spot_tried, || read_spot(shared)).await;
    };
    tokio::join!(on_demand, spot);
}

/// Reads prices and what nodes have taught, for a command that asks once. Returns what it had to do without.
pub async fn read_once(shared: &Shared) -> Vec<String> {
    let source = set_fallback(shared);
    let on_demand = async {
        let list = live_list(shared.cloud.region(), &shared.options).ok()?;
        let error = read_on_demand(shared, &list).await.err()?;
        Some(format!("cannot read on-demand prices, so {source}: {error}"))
    };
    let spot = async {
        if has_spot_prices_in_yuan(shared) {
            return None;
        }
        Some(format!("cannot read spot prices, so {SPOT_FALLBACK}: {}", read_spot(shared).await.err()?))
    };
    let learned = async {
        Some(format!("the sizes of new nodes are estimates: {}", learning::load(shared).await.err()?))
    };
    <[_; 3]>::from(tokio::join!(on_demand, spot, learned)).into_iter().flatten().collect()
}

/// An outage is said once, however long it lasts.
async fn keep_fresh<F>(
    kind: &str,
    fallback: &str,
    every: Duration,
    tried: &CancellationToken,
    refresh: impl Fn() -> F,
) where
    F: Future<Output = Result<(), AwsError>>,
{
    let (mut failures, mut fallback) = (0, fallback);
    loop {
        match refresh().await {
            Ok(()) => {
                tracing::info!("read {kind} prices from AWS");
                (failures, fallback) = (0, "the last prices stay in use");
            }
            Err(error) => {
                if failures == 0 {
                    tracing::warn!("cannot read {kind} prices, so {fallback}: {error}");
                }
                failures += 1;
            }
        }
        tried.cancel();
        sleep(if failures == 0 { every } else { backoff(Duration::from_secs(60), failures, SPOT_REFRESH) })
            .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_controller_asks_only_its_own_partition_and_for_yuan_only_beside_a_table() {
        let tabled = Options { price_table: Some(Arc::default()), ..fixture::options() };
        let asks = |region| [&fixture::options(), &tabled].map(|options| live_list(region, options).is_ok());
        assert_eq!(
            ["eu-west-1", "cn-north-1", "us-gov-west-1", "us-iso-east-1"].map(asks),
            [[true, true], [false, true], [false, false], [false, false]]
        );
    }
}
