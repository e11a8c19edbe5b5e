//! Work that is repeated on a timer, and the wait after a failure.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::fault::Fault;

pub const INTERVAL: Duration = Duration::from_secs(60);

/// Runs a chore every minute, and when woken. A failure is logged when it is new.
pub async fn repeat<F: Future<Output = Result<(), Fault>>>(
    doing: &str,
    wake: &Notify,
    chore: impl Fn() -> F,
) {
    every(INTERVAL, doing, wake, chore).await;
}

pub async fn every<F: Future<Output = Result<(), Fault>>>(
    interval: Duration,
    doing: &str,
    wake: &Notify,
    chore: impl Fn() -> F,
) {
    let mut last = Ok(());
    loop {
        let outcome = chore().await;
        if let Err(fault) = &outcome
            && outcome != last
        {
            tracing::warn!(reason = fault.reason, "cannot {doing}: {fault}");
        }
        last = outcome;
        sleep(Duration::from_secs(1)).await;
        let _ = timeout(interval, wake.notified()).await;
    }
}

/// `first` after one failure, doubling up to `longest`.
pub fn backoff(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(longest)
}
