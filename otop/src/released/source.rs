//! What `otop::source` had.
