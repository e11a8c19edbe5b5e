//! Time for benchmarks.

use std::fmt;
use std::time::{Duration, Instant};

pub const RUNS: usize = 5;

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

/// Prints as seconds: the median, and in brackets the least and the most.
#[derive(Default)]
pub struct Times(Vec<Duration>);

impl Times {
    pub fn add(&mut self, time: Duration) {
        self.0.insert(self.0.partition_point(|known| *known < time), time);
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] =
            [0, self.0.len() / 2, self.0.len() - 1].map(|run| self.0[run].as_secs_f64());
        write!(f, "{median:.3} ({least:.3}–{most:.3})")
    }
}
