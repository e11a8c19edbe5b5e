//! explain_nodes.
