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
pub mod fleet;
mod interruptions;
mod launch_causes;
mod launches;
mod learning;
mod life;
pub mod manifests;
mod misfits;
pub mod moves;
mod offers;
mod repair;
mod restores;
mod rotation;
mod safety;
mod settling;
mod standing;
mod steering;
