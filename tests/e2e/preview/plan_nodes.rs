//! plan_nodes.
