//! Timeouts, faults and resets in the kernel's log.
