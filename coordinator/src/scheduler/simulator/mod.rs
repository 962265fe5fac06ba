//! Runs the real scheduler and LP against simulated agents on a virtual clock.
//!
//! `scenario` describes a run and `world` performs it, while `ledger` checks every command. The
//! tests are in `seeds` (random scenarios), `figures` (speed) and the rest (one behaviour each).

mod budgets;
mod caches;
mod faults;
mod figures;
mod ledger;
mod machine;
mod needs;
mod network;
mod quota;
mod scenario;
mod seeds;
mod specialities;
mod truth;
mod world;
