//! The autoscaler, under the real scheduler. Each test has a sandbox of its own and several claims.

mod admission;
mod batches;
mod bursts;
mod causes;
mod classes;
mod consolidation;
mod cost;
mod differential;
mod drift;
mod fleet;
mod interruptions;
mod launch_causes;
mod launches;
mod learning;
mod life;
mod manifests;
mod misfits;
mod moves;
mod offers;
mod repair;
mod rotation;
mod safety;
mod settling;
mod standing;
mod steering;
