//! `run --shadow`: says in logs and metrics what the autoscaler would do.
//!
//! It does not read the interruption queue, because that would hide notices from the controller that acts on them.

mod journal;
mod metrics;
mod report;

use std::sync::Mutex;
use std::time::Duration;

use futures::future::OptionFuture;
use keelson_runtime::util::lock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::journal::Journal;
pub use self::metrics::Metrics;
use self::report::Round;
use super::rehearsal::Workers;
use super::unowned::{self, Sort, Unowned};
use super::{effects, health};
use crate::chores;
use crate::disruption::Searcher;
use crate::drift::{self, Takeovers};
use crate::fault::Fault;
use crate::interruption::zonal_shift;
use crate::shared::Shared;
use crate::{catalogue, collect, disruption, provision};

const INTERVAL: Duration = Duration::from_secs(5);
/// In a large cluster rounds are this many times their length apart.
const REST_RATIO: u32 = 10;
/// A round may be long only because it has waited for AWS.
const LONGEST_REST: Duration = Duration::from_secs(60);

pub async fn run(shared: &Shared, metrics: &Metrics) {
    tokio::join!(
        catalogue::follow_prices(shared),
        catalogue::learn_capacity(shared),
        OptionFuture::from(shared.options.enable_zonal_shift.then(|| zonal_shift::follow(shared))),
        rounds(shared, metrics),
        leaks(shared, metrics, Sort::Instance, chores::INTERVAL, || unowned::instances(shared)),
        leaks(shared, metrics, Sort::LaunchTemplate, chores::INTERVAL, || unowned::templates(shared)),
        leaks(shared, metrics, Sort::InstanceProfile, collect::PROFILE_INTERVAL, || unowned::profiles(
            shared
        )),
    );
}

async fn rounds(shared: &Shared, metrics: &Metrics) {
    let (mut workers, mut journal, mut last) = (Workers::default(), Journal::default(), None);
    let (mut takeovers, mut searcher) = (Takeovers::default(), Searcher::default());
    loop {
        workers.look_up_classes(shared, |_| true).await;
        workers.read_buffers(shared).await;
        let started = Instant::now();
        let trouble = match round(shared, &mut takeovers, &mut searcher).await {
            Ok((round, trouble)) => {
                journal.tell(round.intents());
                metrics.show(&round);
                trouble
            }
            Err(fault) => Some(fault),
        };
        if let Some(fault) = trouble.as_ref().filter(|_| trouble != last) {
            tracing::warn!(reason = fault.reason, "cannot tell all that it would do: {fault}");
        }
        last = trouble;
        sleep((started.elapsed() * REST_RATIO).clamp(INTERVAL, LONGEST_REST)).await;
    }
}

/// With what it had to do without.
async fn round(
    shared: &Shared,
    takeovers: &mut Takeovers,
    searcher: &mut Searcher,
) -> Result<(Round, Option<Fault>), Fault> {
    let forecast = provision::forecast(shared).await?;
    let resizes = provision::resizes(shared).await;
    // Nothing is awaited between the verdicts and the review, so no watch undoes a verdict before it counts.
    let trouble = drift::rehearse(shared, takeovers).await.err();
    let divergences = drift::divergences(shared);
    let outlook = disruption::outlook(shared, searcher).await;
    let replicas = resizes.iter().flat_map(|it| it.added.iter().flatten()).cloned().collect();
    let resized = resizes.into_iter().map(effects::resized).collect();
    let health = health::all(&shared.cluster());
    Ok((Round { forecast, replicas, resized, divergences, outlook, health }, trouble))
}

async fn leaks<F>(shared: &Shared, metrics: &Metrics, sort: Sort, interval: Duration, find: impl Fn() -> F)
where
    F: Future<Output = Result<Vec<Unowned>, Fault>>,
{
    let (journal, never) = (Mutex::new(Journal::default()), Notify::new());
    let look = || async {
        let found = if collect::is_in_use(shared) { find().await? } else { Vec::new() };
        metrics.show_leaks(sort, found.len());
        lock(&journal)
            .tell(found.into_iter().map(|it| (format!("remove the {sort} {}", it.id), it.why)).collect());
        Ok(())
    };
    chores::every(interval, &format!("look for leaked {sort}s"), &never, look).await;
}
