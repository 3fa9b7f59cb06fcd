//! The place for old public paths of `otop::sample`. There are none at present.
