//! What `otop::model` had.
