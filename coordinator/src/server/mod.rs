//! The async shell around the planner and the scheduler.

mod agent_link;
mod engine;
mod explain;
mod listener;
mod pool;
mod query;
mod requests;
mod screen;

pub use agent_link::{AgentLink, Attached};
pub use engine::{Engine, Settings};
pub use listener::{Listener, ListenerFiles};
pub use query::Asker;
