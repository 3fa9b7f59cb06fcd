//! The place for old public paths of `otop::source`. There are none at present.
