//! What `otop::sample` had.
