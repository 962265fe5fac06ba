//! Every file format but Parquet, read into Arrow. Nothing here is async or does I/O of its own.
//!
//! A file is surveyed once, in three steps, so that the bulk can run anywhere and in any order:
//! [`Layout::read`] looks at its head, [`Layout::examine`] at each of its [`Layout::stretches`], and
//! [`Layout::settle`] joins the findings into an [`Outline`]. [`survey`] does all three. A [`Union`]
//! of outlines gives a table's schema and, for each file, the [`Reading`] that opens its splits.

mod coding;
mod conform;
mod csv;
mod error;
mod excel;
mod format;
mod header;
mod ipc;
mod json;
mod layout;
mod options;
mod orc;
mod outline;
mod reading;
mod source;
mod typed;
mod typing;
mod union;
mod widen;
mod xml;

pub use conform::conform;
pub use error::{Error, Result};
pub use format::Format;
pub use layout::{Finding, Layout, STRETCH_BYTES, Stretch, survey};
pub use options::{DateOrder, Options};
pub use outline::{Bounds, Column, Outline, Split};
pub use reading::{Reading, Reject, Rejects, WINDOW_ROWS, Window, Windows};
pub use source::{InMemory, Source};
pub use typing::Evidence;
pub use union::{Matching, Union};
pub use widen::widen;
