//! The place for old public paths of `otop::model`. There are none at present.
