//! What is a GPU, and which one a process is on.
