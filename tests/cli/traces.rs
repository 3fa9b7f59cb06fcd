//! Traces as other tools write them.
