//! What Gleaner's processes say to each other: plain data, and apart from it the transport.

mod exchange;
mod export;
mod function;
mod ids;
mod measure;
mod offer;
mod report;
mod space;
mod stage;
pub mod transport;

pub use exchange::*;
pub use export::*;
pub use function::*;
pub use ids::*;
pub use measure::*;
pub use offer::*;
pub use report::*;
pub use space::*;
pub use stage::*;
