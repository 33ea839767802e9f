//! Tests of the built `inlay` binary. They share one executable, since each would link Arrow anew.

// `allow-unwrap-in-tests` does not reach the functions that tests call.
#![allow(clippy::unwrap_used)]

mod formats;
mod loading;
mod manual;
mod nesting;
mod process;
mod shell;
mod sql_tests;
mod tour;
