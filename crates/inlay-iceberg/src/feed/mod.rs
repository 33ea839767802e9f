//! The rows that commits changed.
