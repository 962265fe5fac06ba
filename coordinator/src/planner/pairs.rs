//! What a join with no equality costs, gives and needs, by the kernel that agents will pick for it.

use arrow::datatypes::DataType;
use datafusion::{
    common::tree_node::{TreeNode, TreeNodeRecursion},
    execution::context::ExecutionProps,
    logical_expr::{BinaryExpr, Expr, Join, LogicalPlan},
    physical_expr::create_physical_expr,
};
use gleaner_operators::faster::{PairWork, pair_work};

use super::{
    columns::{LEFT, RIGHT},
    cost,
    estimate::{Estimate, SELECTIVITY},
};
use crate::scheduler::{Cost, Needs};

/// One term of a product of two vectors, in a matrix product.
const TERM: f64 = 0.02e-9;
/// One operation of a theta join, on one box or one row.
const OPERATION: f64 = 0.15e-9;
/// A row is taken to have this many partners within a distance or a band.
const NEIGHBOURS: f64 = 10.0;

/// In reference cores, for a card of middling speed.
const SIMILARITY_GPU_RATE: f64 = 300.0;
const THETA_GPU_RATE: f64 = 10.0;

pub(super) fn kernel(join: &Join) -> Option<PairWork> {
    let filter = join.filter.as_ref().filter(|_| join.on.is_empty())?;
    let schema = join.left.schema().join(join.right.schema()).ok()?;
    let filter = create_physical_expr(filter, &schema, &ExecutionProps::new(), &Default::default()).ok()?;
    pair_work(&filter, schema.as_arrow(), join.left.schema().fields().len())
}

/// The side that is kept while the other streams past, if the kernel depends on that.
pub(super) fn required_build(join: &Join) -> Option<usize> {
    let PairWork::Nearest { of_left, .. } = kernel(join)? else { return None };
    Some(if of_left { RIGHT } else { LEFT })
}

/// Of the longest vectors that the filter reads; 0 if it reads none.
fn dimension(join: &Join, sides: [&Estimate; 2]) -> f64 {
    let of = |column, side: usize| {
        let schema = [&join.left, &join.right][side].schema();
        let position = schema.maybe_index_of_column(column)?;
        match schema.field(position).data_type() {
            &DataType::FixedSizeList(_, size) => Some(f64::from(size)),
            DataType::List(item) | DataType::LargeList(item) => {
                Some(sides[side].columns[position].width / item.data_type().primitive_width()? as f64)
            }
            _ => None,
        }
    };
    let columns = join.filter.iter().flat_map(Expr::column_refs);
    columns.filter_map(|column| of(column, LEFT).or(of(column, RIGHT))).fold(0.0, f64::max)
}

/// To find all pairs that match.
pub(super) fn work(join: &Join, sides: [&Estimate; 2], build: usize) -> f64 {
    let (dimension, rows) = (dimension(join, sides), sides[build].rows);
    let for_each_probe = match kernel(join) {
        // A row is tested against a box for every 128 rows, and then against a few tiles of each block.
        Some(PairWork::Theta(operations)) if rows >= 48.0 => {
            operations as f64 * OPERATION * (rows / 64.0 + 512.0 * (rows / 65536.0).ceil())
        }
        Some(PairWork::Threshold) => rows * (dimension + 20.0) * TERM + dimension * cost::VALUE,
        Some(PairWork::Nearest { count, .. }) => {
            rows * (dimension + 20.0) * TERM + rows.min(count as f64) * (dimension + 200.0) * 3.0 * cost::VALUE
        }
        _ => rows * cost::PAIR * ((operations(join) / 3.0).max(1.0) + 2.0 * dimension),
    };
    sides[1 - build].rows * for_each_probe
}

fn operations(join: &Join) -> f64 {
    let mut count = 0.0;
    if let Some(filter) = &join.filter {
        _ = filter.apply(|expr| {
            count += f64::from(matches!(expr, Expr::BinaryExpr(_) | Expr::ScalarFunction(_)));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    count
}

/// To make a side ready. Kernels keep their own form of its rows beside them.
pub(super) fn table(join: &Join, side: &Estimate) -> Cost {
    let table = cost::hash_table(side);
    let own = Cost { work: side.bytes() * cost::READ_BYTE, memory: table.memory, ..Cost::default() };
    if kernel(join).is_some() { cost::sum([table, own]) } else { table }
}

/// The share of all pairs that pass a join's filter.
pub(super) fn selectivity(join: &Join, sides: [&Estimate; 2]) -> f64 {
    let reads_one_side = |expr: &Expr| {
        [&join.left, &join.right].iter().any(|side| expr.column_refs().iter().all(|c| side.schema().has_column(c)))
    };
    let share = match (kernel(join), &join.filter) {
        (_, None) => return 1.0,
        (None, _) => SELECTIVITY,
        (_, Some(Expr::BinaryExpr(BinaryExpr { left, right, .. })))
            if reads_one_side(left) && reads_one_side(right) =>
        {
            SELECTIVITY
        }
        (Some(PairWork::Nearest { count, of_left }), _) => {
            return (count as f64 / sides[usize::from(of_left)].rows).min(1.0);
        }
        _ => NEIGHBOURS / sides[LEFT].rows.min(sides[RIGHT].rows),
    };
    share.min(SELECTIVITY)
}

/// Names the kernel that does most of a stage's `work`, if one does. Joins are built on their left.
pub(super) fn add_needs(needs: &mut Needs, plan: &LogicalPlan, work: f64) {
    _ = plan.apply(|node| {
        if let LogicalPlan::Join(join) = node
            && let Some(kernel) = kernel(join)
            && self::work(join, [&Estimate::of(&join.left), &Estimate::of(&join.right)], LEFT) > work / 2.0
        {
            let (name, rate) = match kernel {
                PairWork::Theta(_) => ("theta join", THETA_GPU_RATE),
                PairWork::Threshold | PairWork::Nearest { .. } => ("similarity join", SIMILARITY_GPU_RATE),
            };
            (needs.speciality, needs.gpu_rate) = (Some(name.to_owned()), rate);
        }
        Ok(TreeNodeRecursion::Continue)
    });
}
