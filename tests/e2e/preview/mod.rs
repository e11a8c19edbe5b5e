//! The commands that show what keelson would do, and change nothing.

mod doctor;
mod explain_nodes;
mod explain_objects;
mod import;
mod plan;
mod plan_nodes;
mod shadow;
mod shadow_nodes;
