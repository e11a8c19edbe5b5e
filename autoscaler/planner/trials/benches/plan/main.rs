//! Price and speed on whole workloads: `cargo bench -p keelson-planner-trials [-- NAME...]`.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod bound;
mod clock;
mod workloads;

use keelson_planner::{Effort, Snapshot, check, plan};

use self::clock::timed;

const RUNS: usize = 3;

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!(
        "| Workload | Pods | Nodes | $/h | First fit, $/h | Bound, $/h | Over the bound | Plan, s | Check, s |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (name, known_bound, make) in workloads::ALL {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            measure(name, known_bound, make());
        }
    }
}

fn measure(name: &str, known_bound: Option<f64>, mut snapshot: Snapshot) {
    let (best, planning) =
        (0..RUNS).map(|_| timed(|| plan(&snapshot))).min_by_key(|(_, time)| *time).unwrap();
    let (verdict, checking) = timed(|| check(&snapshot, &best));
    verdict.unwrap();
    assert_eq!(best.unschedulable.first(), None);
    snapshot.options.effort = Effort::FirstFit;
    let (price, first_fit) = (best.price().dollars(), plan(&snapshot).price().dollars());
    let bound = known_bound.unwrap_or_else(|| bound::pooled(&snapshot, &best));
    println!(
        "| {name} | {} | {} | {price:.2} | {first_fit:.2} | {bound:.2} | {:.3} | {:.2} | {:.2} |",
        snapshot.pending.len(),
        best.nodes.len(),
        price / bound,
        planning.as_secs_f64(),
        checking.as_secs_f64(),
    );
}
