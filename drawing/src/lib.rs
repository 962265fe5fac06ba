//! Draws reports as SVG, for the dashboard and the benchmark report.
//!
//! A drawing has classes and no styles of its own, so a page needs [`STYLE`], and may forbid inline
//! styles. Every text in it is escaped.

mod agents;
mod bars;
mod chart;
mod kind;
mod rectangle;
mod svg;
mod timeline;

pub use agents::Agents;
pub use bars::{Bar, bars};
pub use rectangle::rectangle;
pub use svg::escape;
pub use timeline::{Mark, Timeline};

/// Its colours follow the page's `color-scheme`.
pub const STYLE: &str = include_str!("style.css");
