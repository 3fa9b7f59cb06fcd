//! Containers and batch jobs.
