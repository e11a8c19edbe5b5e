//! A cluster on a simulated clock, run by keelson's planner or by a plain baseline.

mod baseline;
mod keelson;
mod scenarios;
mod world;

pub use self::keelson::fleet;
pub use self::scenarios::{day, first_fit_fleet, settle};
pub use self::world::{Controller, World};
