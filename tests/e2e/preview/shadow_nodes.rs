//! shadow_nodes.
