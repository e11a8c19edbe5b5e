//! Time for benchmarks.

use std::time::{Duration, Instant};

/// The thread's CPU time where Linux tells it, so that other work on the machine counts for less.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let on_cpu = || {
        std::thread::yield_now();
        let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        statistics.split(' ').next()?.parse().ok().filter(|time| *time > 0).map(Duration::from_nanos)
    };
    let (started, before) = (Instant::now(), on_cpu());
    let result = work();
    (result, on_cpu().zip(before).map_or_else(|| started.elapsed(), |(after, before)| after - before))
}
