//! Guesses the size of each node's output from the sizes of its inputs.

use arrow::datatypes::DataType;
use datafusion::{
    common::{DFSchema, JoinType},
    logical_expr::{
        Aggregate, Expr, FetchType, Filter, Join, LogicalPlan, expr_rewriter::unalias, utils::split_conjunction,
    },
};

use super::{
    calls::{Measures, has_call},
    columns::{self, LEFT, RIGHT},
    leaf::Leaf,
    place_calls::descend,
};

/// Of a predicate that could not be tried on a sample.
pub(super) const SELECTIVITY: f64 = 0.33;
/// Low, so that a `HAVING` runs early and its true size is soon known.
const HAVING_SELECTIVITY: f64 = 0.01;
/// Of a plan with no statistics, such as a table function.
const UNKNOWN_ROWS: f64 = 1000.0;

#[derive(Clone, Debug)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    pub(super) columns: Vec<ColumnEstimate>,
    pub(super) measures: Option<Measures>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnEstimate {
    /// An upper bound on its distinct values before any filter.
    pub(super) domain: f64,
    /// The bound comes from a range that the values fill, so it is close.
    pub(super) dense: bool,
    /// The rows of the table that it comes from.
    pub(super) table_rows: f64,
    pub(super) width: f64,
    /// Rows with near values are stored together.
    pub(super) clustered: bool,
}

impl ColumnEstimate {
    pub(super) fn unknown(kind: &DataType, rows: f64) -> Self {
        let (width, domain) = match kind {
            DataType::Boolean => (1.0, 2.0),
            _ => (kind.primitive_width().map_or(32.0, |width| width as f64), rows.max(1.0)),
        };
        Self { domain, dense: false, table_rows: rows, width, clustered: false }
    }
}

/// How many values some equated columns are drawn from. A foreign key's bound is loose and its
/// primary key's is not, so the least is taken unless one is known to be close.
pub(super) fn shared_domain(columns: &[ColumnEstimate]) -> f64 {
    let least = columns.iter().map(|column| column.domain).fold(f64::MAX, f64::min);
    columns.iter().filter(|column| column.dense).map(|column| column.domain).fold(least, f64::max).max(1.0)
}

/// A filter's predicate in terms of the call that it tests, which may have a projection of its own.
fn tested_call(filter: &Filter) -> Option<Expr> {
    let beneath =
        descend(&filter.input, &filter.predicate).filter(|_| matches!(*filter.input, LogicalPlan::Projection(_)));
    Some(beneath.map_or_else(|| filter.predicate.clone(), |(_, predicate)| predicate)).filter(has_call)
}

impl Estimate {
    pub(super) fn unknown(schema: &DFSchema, rows: f64) -> Self {
        Self {
            rows,
            columns: schema.fields().iter().map(|f| ColumnEstimate::unknown(f.data_type(), rows)).collect(),
            measures: None,
        }
    }

    pub(super) fn of(plan: &LogicalPlan) -> Self {
        match Leaf::of(plan) {
            Some(leaf) => leaf.estimate.clone(),
            None => Self::after(plan, &plan.inputs().into_iter().map(Self::of).collect::<Vec<_>>()),
        }
    }

    /// The output of `node`, given its inputs.
    pub(super) fn after(node: &LogicalPlan, inputs: &[Self]) -> Self {
        let output = match (node, inputs) {
            (LogicalPlan::Join(join), [left, right]) => Self::joined(join, [left, right]),
            (_, [input]) => {
                let mut output = Self::unknown(node.schema(), input.rows_after(node));
                if let LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) = node
                    && let exprs = node.expressions()
                    && exprs.len() == output.columns.len()
                {
                    let widths = exprs.iter().map(|expr| input.width(expr, node.inputs()[0].schema()));
                    output.columns.iter_mut().zip(widths).for_each(|(column, width)| column.width = width);
                }
                for (column, source) in output.columns.iter_mut().zip(columns::sources(node)) {
                    *column = source.map_or(*column, |source| input.columns[source]);
                }
                output
            }
            (LogicalPlan::Values(values), _) => Self::unknown(node.schema(), values.values.len() as f64),
            (LogicalPlan::EmptyRelation(_), _) => Self::unknown(node.schema(), 1.0),
            (_, []) => Self::unknown(node.schema(), UNKNOWN_ROWS),
            _ => {
                let mut output = Self::unknown(node.schema(), inputs.iter().map(|input| input.rows).sum());
                for input in inputs {
                    output
                        .columns
                        .iter_mut()
                        .zip(&input.columns)
                        .for_each(|(all, one)| all.width = all.width.max(one.width));
                }
                output
            }
        };
        Self { measures: inputs.iter().find_map(|input| input.measures.clone()), ..output }
    }

    pub(super) fn bytes(&self) -> f64 {
        self.rows * self.columns.iter().map(|column| column.width).sum::<f64>()
    }

    pub(super) fn distinct(&self, column: usize) -> f64 {
        self.columns[column].domain.min(self.rows)
    }

    fn rows_after(&self, node: &LogicalPlan) -> f64 {
        match node {
            LogicalPlan::Filter(filter) if let Some(call) = tested_call(filter) => self.rows * self.passing(&call),
            LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::Aggregate(_)) => {
                self.rows * HAVING_SELECTIVITY
            }
            LogicalPlan::Filter(filter) => {
                self.rows * SELECTIVITY.powi(split_conjunction(&filter.predicate).len().min(2) as i32)
            }
            LogicalPlan::Aggregate(aggregate) => self.groups(aggregate),
            LogicalPlan::Sort(sort) => sort.fetch.map_or(self.rows, |fetch| self.rows.min(fetch as f64)),
            LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(fetch))) => self.rows.min(fetch as f64),
                _ => self.rows,
            },
            _ => self.rows,
        }
    }

    fn groups(&self, aggregate: &Aggregate) -> f64 {
        let values = |expr: &Expr| -> f64 {
            let read = unalias(expr.clone());
            let read = read.column_refs().into_iter().filter_map(|c| aggregate.input.schema().maybe_index_of_column(c));
            read.map(|column| self.distinct(column)).product()
        };
        aggregate.group_expr.iter().map(values).product::<f64>().min(self.rows).max(1.0)
    }

    pub(super) fn joined(join: &Join, sides: [&Self; 2]) -> Self {
        let pairs = columns::equated(join);
        let key = |pair: &[usize; 2]| [sides[LEFT].columns[pair[LEFT]], sides[RIGHT].columns[pair[RIGHT]]];
        let keys: Vec<_> = pairs.iter().map(key).collect();
        let domain = match keys[..] {
            [] if join.on.is_empty() => 1.0,
            [] => sides[LEFT].rows.min(sides[RIGHT].rows).max(1.0),
            _ => {
                // A key of several columns has no more values than the smaller table has rows.
                let table_rows = |side: usize| keys.iter().map(|key| key[side].table_rows).fold(1.0, f64::max);
                let domains = || keys.iter().map(|key| shared_domain(key));
                domains()
                    .product::<f64>()
                    .min(table_rows(LEFT).min(table_rows(RIGHT)))
                    .max(domains().fold(1.0, f64::max))
            }
        };
        let selectivity = super::pairs::selectivity(join, sides);
        let matches = sides[LEFT].rows * sides[RIGHT].rows / domain * selectivity;
        let [left, right] = sides.map(|side| side.rows);
        let rows = match join.join_type {
            JoinType::Inner => matches,
            JoinType::Left => matches.max(left),
            JoinType::Right => matches.max(right),
            JoinType::Full => matches.max(left).max(right),
            JoinType::LeftSemi => matches.min(left),
            JoinType::RightSemi => matches.min(right),
            JoinType::LeftAnti => (left - matches).max(left * SELECTIVITY),
            JoinType::RightAnti => (right - matches).max(right * SELECTIVITY),
            JoinType::LeftMark => left,
            JoinType::RightMark => right,
        };
        let mut output = Self::unknown(&join.schema, rows);
        let co_clustered = keys.iter().any(|key| key.iter().all(|column| column.clustered));
        for (side, offset) in columns::offsets(join).into_iter().enumerate() {
            let Some(offset) = offset else { continue };
            let streams = co_clustered || sides[side].rows >= sides[1 - side].rows;
            for (column, source) in output.columns[offset..].iter_mut().zip(&sides[side].columns) {
                *column = ColumnEstimate { clustered: source.clustered && streams, ..*source };
            }
        }
        output
    }
}
