//! Recordings as they are found: many, overlapping, vanished or cut short.
