//! The planner, through its public interface. Every plan made here is also audited by the checker.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod catalogue;
mod checker;
mod clusters;
mod existing;
mod fixtures;
mod limits;
mod moves;
mod pods;
mod pools;
mod price;
mod properties;
mod purchasing;
mod requirements;
mod rest;
#[path = "../../benches/day/simulation/mod.rs"]
mod simulation;
mod spot;
mod topology;
mod volumes;
#[path = "../../benches/plan/workloads.rs"]
mod workloads;
