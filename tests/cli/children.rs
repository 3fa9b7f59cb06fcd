//! A command under `stat` or `record` behaves as it does without them.
