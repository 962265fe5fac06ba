//! The async shell around the planner and the scheduler.

mod agent_link;
mod batches;
mod budget;
mod client;
mod company;
mod door;
mod engine;
mod explain;
mod exporters;
mod kept;
mod listener;
mod members;
mod pool;
mod query;
mod requests;
mod running;
mod runs;
mod service;
mod survey;
mod unmet;
mod upkeep;

pub use crate::{sql::Parameters, store::Job};
pub use agent_link::{AgentLink, Attached};
pub use client::{Answering, Client, Description, Refusal, TableName, Told};
pub use engine::{Engine, Settings};
pub use listener::{Keeping, Listener};
pub use query::Asker;
pub use runs::{Stop, Totals};
pub use service::Service;
