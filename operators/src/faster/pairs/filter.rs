//! Lets a GPU rule out rows for a costly predicate, in a filter or in a scan.

use std::{fmt, hash::Hash, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{FieldRef, Schema},
};
use datafusion::{
    common::tree_node::TreeNode,
    error::Result,
    logical_expr::ColumnarValue,
    physical_expr::{PhysicalExpr, ScalarFunctionExpr},
    physical_expr_common::physical_expr::is_volatile,
    physical_plan::filter::{FilterExec, FilterExecBuilder},
};
use gleaner_kernels::{Filter, Gpus};

use super::{Expr, translate::Translator};
use crate::{
    InputExec, Source,
    faster::{Plan, evaluate},
};

/// The same node, if it has a predicate that a GPU might test faster.
pub(in crate::faster) fn on_gpu(node: &Plan, gpus: &Gpus) -> Result<Option<Plan>> {
    if let Some(filter) = node.downcast_ref::<FilterExec>() {
        let Some(screened) = Screened::of(filter.predicate(), &filter.input().schema(), gpus) else { return Ok(None) };
        return Ok(Some(Arc::new(FilterExecBuilder::from(filter).with_predicate(screened).build()?)));
    }
    let Some(input @ InputExec { source: Source::Files(scan), .. }) = node.downcast_ref() else { return Ok(None) };
    let mut changed = None;
    for (position, predicate) in scan.predicates.iter().enumerate() {
        if let Some(screened) = Screened::of(predicate, &scan.columns, gpus) {
            changed.get_or_insert_with(|| (**scan).clone()).predicates[position] = screened;
        }
    }
    Ok(changed.map(|scan| {
        let mut input = input.clone();
        input.source = Source::Files(Arc::new(scan));
        Arc::new(input) as Plan
    }))
}

/// True where its predicate is. Elsewhere it may be NULL in place of false.
struct Screened {
    filter: Arc<Filter>,
    /// The predicate, then the filter's inputs.
    children: Vec<Expr>,
}

impl Screened {
    fn of(predicate: &Expr, schema: &Schema, gpus: &Gpus) -> Option<Expr> {
        let calls = predicate.exists(|expr| Ok(expr.is::<ScalarFunctionExpr>())).ok()?;
        if !calls || is_volatile(predicate) || !gpus.is_present() {
            return None;
        }
        let (condition, [_, inputs]) = Translator::new(schema, None).translate(predicate)?;
        let filter = Arc::new(Filter::new(condition, inputs.len(), gpus)?);
        Some(Arc::new(Self { filter, children: [predicate.clone()].into_iter().chain(inputs).collect() }))
    }
}

impl PhysicalExpr for Screened {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        Ok(Arc::new(self.children[0].return_field(schema)?.as_ref().clone().with_nullable(true)))
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        self.filter.run(&evaluate(&self.children[1..], batch)?, |candidates| match candidates {
            Some(candidates) => self.children[0].evaluate_selection(batch, &candidates),
            None => self.children[0].evaluate(batch),
        })
    }

    fn children(&self) -> Vec<&Expr> {
        self.children.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Expr>) -> Result<Expr> {
        Ok(Arc::new(Self { filter: self.filter.clone(), children }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.children[0].fmt_sql(f)
    }
}

impl fmt::Display for Screened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.children[0].fmt(f)
    }
}

impl fmt::Debug for Screened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Screened({self})")
    }
}

impl PartialEq for Screened {
    fn eq(&self, other: &Self) -> bool {
        self.children == other.children
    }
}

impl Eq for Screened {}

impl Hash for Screened {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.children.hash(state);
    }
}
