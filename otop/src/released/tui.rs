//! What `otop::tui` had.
