//! What is asked of a controller, and what is measured meanwhile.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use keelson_sandbox::Options;
use keelson_sandbox::fixtures::node_class;
use tokio::time::{sleep, timeout};

use crate::account::{self, Fleet};
use crate::controller::Product;
use crate::report::{Figures, figures};
use crate::trial::{self, Trial, WARM_UP};
use crate::workloads::{self, SERVICES, TABLES, Workload, scaled};
use crate::{Settings, network, synthetic};

const LAUNCHES: &[&str] = &["CreateFleet", "RunInstances"];
const FLEET_CHANGES: &[&str] = &["CreateFleet", "RunInstances", "TerminateInstances"];
/// 1,000 objects.
const MANY_NETWORKS: usize = 25;
/// A call is counted when it arrives, a moment before it takes effect.
const CHANGE_SHOWS: Duration = Duration::from_millis(500);
const RESYNCS: u32 = 2;
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, ValueEnum)]
pub enum Scenario {
    /// A network of 40 objects, from one apply to all Ready
    Network,
    /// One resync of 1,000 settled objects
    Resync,
    /// The hourly price once every pod runs, for three workloads
    Price,
    /// One pod, to the launch call
    Launch,
    /// 5,000 pods, to the last launch call
    Burst,
    /// Price, evictions and time after halving a workload
    Settle,
    /// Memory and CPU with no objects
    Idle,
    /// Memory and CPU for 1,000 EC2 objects and 5,000 pods on 500 nodes; a peer does its own half
    Footprint,
    /// Memory for 10,000 settled EC2 objects, through a resync and a relist; keelson only
    Objects,
    /// Memory for 50,000 pods on 2,000 nodes, through a relist; keelson only
    Relist,
}

impl Scenario {
    pub fn suits(self, product: Product) -> bool {
        match self {
            Self::Network | Self::Resync => product.runs_networks(),
            Self::Price | Self::Launch | Self::Burst | Self::Settle => product.runs_nodes(),
            Self::Idle | Self::Footprint => true,
            Self::Objects | Self::Relist => product == Product::Keelson,
        }
    }

    pub async fn run(self, settings: &Settings) -> Result<Figures> {
        match self {
            Self::Network => trial::run(settings, Options::api_only(), &[], one_apply).await,
            Self::Resync => resync(settings).await,
            Self::Price => prices(settings).await,
            Self::Launch => trial::run(settings, Options::default(), &[], launch).await,
            Self::Burst => trial::run(settings, Options::default(), &[], burst).await,
            Self::Settle => trial::run(settings, Options::default(), &[], settle).await,
            Self::Idle => trial::run(settings, Options::api_only(), &[], idle).await,
            Self::Footprint => trial::run(settings, Options::default(), &[], footprint).await,
            Self::Objects => synthetic::objects::run(settings).await,
            Self::Relist => synthetic::relist::run(settings).await,
        }
    }
}

async fn one_apply(trial: &Trial<'_>) -> Result<Figures> {
    let objects = network::manifests(scaled(1, trial.settings.scale));
    let start = trial.start()?;
    establish(trial, &objects).await?;
    let own =
        figures([("objects", objects.len() as f64), ("seconds", start.instant.elapsed().as_secs_f64())]);
    Ok([own, trial.costs(&start, 1)?].concat())
}

async fn resync(settings: &Settings) -> Result<Figures> {
    let networks = scaled(MANY_NETWORKS, settings.scale);
    // A controller that cannot get through its objects in one period would seem to make fewer calls.
    let period = Duration::from_millis(300 * (networks * network::OBJECTS) as u64).as_secs().max(20);
    let flags = [format!("--reconcile-default-resync-seconds={period}")];
    let period = Duration::from_secs(period);
    trial::run(settings, Options::api_only(), &flags, async |trial| {
        let objects = establish_networks(trial, networks).await?;
        sleep(period).await;
        let start = trial.start()?;
        sleep(RESYNCS * period).await;
        let own = figures([("objects", objects.len() as f64), ("period in seconds", period.as_secs_f64())]);
        let costs = trial.costs(&start, RESYNCS)?;
        trial.cluster.until_ready(&objects).await?;
        Ok([own, costs].concat())
    })
    .await
}

async fn prices(settings: &Settings) -> Result<Figures> {
    let mut all = Figures::new();
    let is_chosen =
        |name: &str| settings.workload.is_empty() || settings.workload.iter().any(|it| it == name);
    for (name, table) in TABLES.into_iter().filter(|(name, _)| is_chosen(name)) {
        let workload = Workload::from_table(table, settings.scale)?;
        let own = trial::run(settings, Options::default(), &[], async |trial| {
            open_pool(trial, workload.has_gpus()).await?;
            establish(trial, &workload.manifests()).await?;
            fleet_figures(trial, &workload).await
        });
        all.extend(
            own.await.context(name)?.into_iter().map(|(figure, value)| (format!("{name}: {figure}"), value)),
        );
    }
    Ok(all)
}

async fn launch(trial: &Trial<'_>) -> Result<Figures> {
    open_pool(trial, false).await?;
    let (pod, start) = ([workloads::lone_pod()], trial.start()?);
    trial.cluster.apply(&pod).await?;
    trial.within("a launch", async { Ok(trial.next_call(LAUNCHES, 0).await) }).await?;
    let seconds = start.instant.elapsed().as_secs_f64();
    // A launch that leads to no node is not a result.
    trial.cluster.until_ready(&pod).await?;
    Ok([figures([("seconds to the launch", seconds)]), trial.costs(&start, 1)?].concat())
}

async fn burst(trial: &Trial<'_>) -> Result<Figures> {
    open_pool(trial, false).await?;
    let start = trial.start()?;
    Ok([run_burst(trial).await?, trial.costs(&start, 1)?].concat())
}

async fn run_burst(trial: &Trial<'_>) -> Result<Figures> {
    let workload = Workload::burst(trial.settings.scale);
    let (objects, start) = (workload.manifests(), Instant::now());
    let (mut running, mut calls, mut last) = (pin!(establish(trial, &objects)), 0, Duration::ZERO);
    loop {
        tokio::select! {
            count = trial.next_call(LAUNCHES, calls) => (calls, last) = (count, start.elapsed()),
            outcome = &mut running => break outcome?,
        }
    }
    let own = figures([
        ("seconds to the last launch", last.as_secs_f64()),
        ("seconds until all run", start.elapsed().as_secs_f64()),
        ("launch calls", calls as f64),
    ]);
    Ok([own, fleet_figures(trial, &workload).await?].concat())
}

async fn settle(trial: &Trial<'_>) -> Result<Figures> {
    open_pool(trial, false).await?;
    let whole = Workload::from_table(SERVICES, trial.settings.scale)?;
    let half = whole.scaled(0.5);
    establish(trial, &whole.manifests()).await?;
    establish(trial, &half.manifests()).await?;
    let before = running(trial).await?;

    let (mut pool, start) = (workloads::pool(false, "0s"), trial.start()?);
    pool["spec"]["disruption"]["consolidationPolicy"] = trial.settings.policy.as_str().into();
    trial.cluster.apply(&[pool]).await?;
    let quiet = Duration::from_secs(trial.settings.quiet_seconds);
    let changes = async {
        let (mut calls, mut last, mut prices) = (0, Duration::ZERO, vec![(0.0, before.dollars_an_hour)]);
        while let Ok(count) = timeout(quiet, trial.next_call(FLEET_CHANGES, calls)).await {
            last = start.instant.elapsed();
            sleep(CHANGE_SHOWS).await;
            let price = running(trial).await?.dollars_an_hour;
            prices.push((start.instant.elapsed().as_secs_f64(), price));
            calls = count;
        }
        Ok((prices, last))
    };
    let (prices, last_change) = trial.within("the fleet to settle", changes).await?;
    trial.cluster.until_ready(&half.manifests()).await?;

    let (after, evictions) = (running(trial).await?, f64::from(trial.writes(&start)?.evictions));
    let mut own = figures([
        ("pods left", half.pods() as f64),
        ("$/h before", before.dollars_an_hour),
        ("$/h after", after.dollars_an_hour),
        ("instances after", after.instances),
        ("seconds to 95% of the saving", time_to_save(0.95, &prices)),
        ("seconds to the last change", last_change.as_secs_f64()),
        ("evictions", evictions),
    ]);
    let saved = before.dollars_an_hour - after.dollars_an_hour;
    own.extend((saved > 0.0).then(|| ("evictions per $/h saved".to_owned(), evictions / saved)));
    Ok([own, trial.costs(&start, 1)?].concat())
}

/// When this share of the final saving was first made, by prices over time. Later replacements raise the price
/// for as long as they overlap the nodes that they replace, which does not undo it.
fn time_to_save(share: f64, prices: &[(f64, f64)]) -> f64 {
    let Some(((_, first), (_, last))) = prices.first().zip(prices.last()) else { return 0.0 };
    let reached = prices.iter().find(|(_, price)| first - price >= share * (first - last));
    reached.map_or(0.0, |(time, _)| *time)
}

async fn idle(trial: &Trial<'_>) -> Result<Figures> {
    let start = trial.start()?;
    sleep(IDLE).await;
    Ok([figures([("resident MiB", trial.usage()?.resident_mib)]), trial.costs(&start, 1)?].concat())
}

async fn footprint(trial: &Trial<'_>) -> Result<Figures> {
    let (Settings { product, scale, .. }, mut own) = (trial.settings, Figures::new());
    let start = trial.start()?;
    if product.runs_networks() {
        let objects = establish_networks(trial, scaled(MANY_NETWORKS, *scale)).await?;
        let spent = trial.cpu_seconds(&start)?;
        own.extend(figures([("EC2 objects", objects.len() as f64), ("CPU seconds for those", spent)]));
    }
    if product.runs_nodes() {
        open_pool(trial, false).await?;
        own.extend(run_burst(trial).await?);
    }
    sleep(IDLE).await;
    Ok([own, figures([("resident MiB", trial.usage()?.resident_mib)]), trial.costs(&start, 1)?].concat())
}

async fn establish(trial: &Trial<'_>, objects: &[serde_json::Value]) -> Result<()> {
    trial.cluster.apply(objects).await?;
    trial.cluster.until_ready(objects).await
}

/// In stages, because ACK backs off for minutes from an object that has long waited for another.
async fn establish_networks(trial: &Trial<'_>, networks: usize) -> Result<Vec<serde_json::Value>> {
    let stages = network::stages(networks);
    for stage in &stages {
        establish(trial, stage).await?;
    }
    Ok(stages.concat())
}

/// Returns when a pool that does not consolidate is ready to launch.
async fn open_pool(trial: &Trial<'_>, has_gpus: bool) -> Result<()> {
    trial.within("the nodes' network", account::create_node_network(trial.gateway())).await?;
    if has_gpus {
        trial.cluster.apply(&[workloads::device_plugin()]).await?;
    }
    establish(trial, &[node_class("default"), workloads::pool(has_gpus, "Never")]).await?;
    sleep(WARM_UP).await;
    Ok(())
}

async fn running(trial: &Trial<'_>) -> Result<Fleet> {
    trial.within("the list of instances", Fleet::running(trial.gateway())).await
}

async fn fleet_figures(trial: &Trial<'_>, workload: &Workload) -> Result<Figures> {
    let fleet = running(trial).await?;
    Ok(figures([
        ("pods", workload.pods() as f64),
        ("instances", fleet.instances),
        ("$/h", fleet.dollars_an_hour),
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_late_move_does_not_count_towards_the_time_to_most_of_the_saving() {
        let prices = [(0.0, 100.0), (5.0, 120.0), (9.0, 60.0), (20.0, 51.0), (400.0, 50.0)];
        assert_eq!([0.5, 0.95, 1.0].map(|share| time_to_save(share, &prices)), [9.0, 20.0, 400.0]);
    }
}
