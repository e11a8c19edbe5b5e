//! The commands that show what keelson would do, and change nothing.

pub mod doctor;
mod explain_nodes;
mod explain_objects;
mod import;
mod plan;
mod plan_nodes;
mod shadow;
pub mod shadow_nodes;
