//! explain_objects.
