//! What Gleaner's processes say to each other: plain data, and apart from it the transport.

mod exchange;
mod ids;
mod measure;
mod report;
mod space;
mod stage;
pub mod transport;

pub use exchange::*;
pub use ids::*;
pub use measure::*;
pub use report::*;
pub use space::*;
pub use stage::*;
