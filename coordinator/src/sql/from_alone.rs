//! Reads `FROM t` as `SELECT * FROM t`. DataFusion would give its rows with no column.

use std::ops::ControlFlow;

use datafusion::{
    error::DataFusionError,
    sql::sqlparser::ast::{Select, SelectFlavor, SelectItem, VisitorMut},
};

pub(super) struct FromAlone;

impl VisitorMut for FromAlone {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            (select.flavor, select.projection) =
                (SelectFlavor::Standard, vec![SelectItem::Wildcard(Default::default())]);
        }
        ControlFlow::Continue(())
    }
}
