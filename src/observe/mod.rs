//! Metrics, probes and the console.
