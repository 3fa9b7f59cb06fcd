//! A path that the user names is opened with that user's own rights.
