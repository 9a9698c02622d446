//! Rootward as a plugin of clang, `opt` and `llc`. `docs/plugin.md` is the guide.
//!
//! `host.cpp` decides when to act, and [`requests`] does the work. [`host`] joins the two.

mod host;
mod requests;
