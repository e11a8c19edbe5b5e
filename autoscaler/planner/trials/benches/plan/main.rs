//! Price and speed on whole workloads: `cargo bench -p keelson-planner-trials [-- NAME...]`.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod bound;
mod clock;
mod workloads;

use keelson_planner::{Effort, Plan, Snapshot, audit, plan};

use self::clock::{RUNS, Times, timed};

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!(
        "| Workload | Pods | Nodes | $/h | First fit, $/h | Bound, $/h | Over the bound | Plan, s | Audit, s | Both, s |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for (name, known_bound, make) in workloads::ALL {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            measure(name, known_bound, make());
        }
    }
}

fn measure(name: &str, known_bound: Option<f64>, mut snapshot: Snapshot) {
    let (mut best, [mut planning, mut auditing, mut both]) = (Plan::default(), <[Times; 3]>::default());
    for _ in 0..RUNS {
        let (planned, to_plan) = timed(|| plan(&snapshot));
        let ((audited, violations), to_audit) = timed(|| audit(&snapshot, planned));
        assert_eq!(violations, []);
        best = audited;
        planning.add(to_plan);
        auditing.add(to_audit);
        both.add(to_plan + to_audit);
    }
    assert_eq!(best.unschedulable.first(), None);
    snapshot.options.effort = Effort::FirstFit;
    let (price, first_fit) = (best.price().dollars(), plan(&snapshot).price().dollars());
    let bound = known_bound.unwrap_or_else(|| bound::pooled(&snapshot, &best));
    println!(
        "| {name} | {} | {} | {price:.2} | {first_fit:.2} | {bound:.2} | {:.3} | {planning} | {auditing} | {both} |",
        snapshot.pending.len(),
        best.nodes.len(),
        price / bound,
    );
}
