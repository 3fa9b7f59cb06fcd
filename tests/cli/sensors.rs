//! Sensors of every kind of hardware, and readings that cannot be true.
