//! The benchmark workloads are in `workloads/`.
