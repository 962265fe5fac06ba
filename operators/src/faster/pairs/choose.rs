//! Picks the kernel for a join's filter.

use arrow::datatypes::{DataType, Schema};
use datafusion::{
    logical_expr::Operator,
    physical_expr::{
        ScalarFunctionExpr, conjunction_opt,
        expressions::{BinaryExpr, CastExpr},
        split_conjunction,
    },
    physical_expr_common::physical_expr::is_volatile,
};
use gleaner_kernels::{Kernel, Metric, Side, Theta, Wanted};

use super::{
    Expr,
    nearest::Marker,
    translate::{Sides, Translator, number, only_side},
};

pub(super) struct Choice {
    pub(super) method: Method,
    /// What the kernel reads of each side.
    pub(super) inputs: [Vec<Expr>; 2],
    /// What a candidate must pass.
    pub(super) test: Option<Expr>,
}

pub(super) enum Method {
    Theta(Theta),
    /// The best pairs are those of each row of `owner`.
    Similar {
        metric: Metric,
        low: bool,
        wanted: Wanted,
        owner: Side,
    },
}

/// A join's kernel, as far as plans depend on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PairWork {
    /// With about so many operations for a pair.
    Theta(usize),
    Threshold,
    /// It is fast only if the side whose rows have nearest ones is streamed.
    Nearest {
        count: usize,
        of_left: bool,
    },
}

/// For a filter over the columns of both sides, of which the left has the first `left_columns`.
pub fn pair_work(filter: &Expr, schema: &Schema, left_columns: usize) -> Option<PairWork> {
    let side = |column| if column < left_columns { Side::Build } else { Side::Probe };
    Some(match Choice::of(filter, schema, &side)?.method {
        Method::Theta(theta) => PairWork::Theta(theta.weight()),
        Method::Similar { wanted: Wanted::Threshold(_), .. } => PairWork::Threshold,
        Method::Similar { wanted: Wanted::Best { count, .. }, owner, .. } => {
            PairWork::Nearest { count, of_left: owner == Side::Build }
        }
    })
}

impl Choice {
    pub(super) fn of(filter: &Expr, schema: &Schema, sides: Sides) -> Option<Self> {
        let (markers, tests): (Vec<_>, Vec<_>) =
            split_conjunction(filter).into_iter().partition(|expr| Marker::of(expr).is_some());
        if tests.iter().any(|test| is_volatile(test)) {
            return None;
        }
        let test = conjunction_opt(tests.iter().copied().cloned());
        let similar = |Measure { metric, flipped, vectors }, low: bool, wanted, owner| {
            let method = Method::Similar { metric, low: low != flipped, wanted, owner };
            Some(Self { method, inputs: vectors.map(|vector| vec![vector]), test: test.clone() })
        };
        // A threshold comes first: few pairs might pass it, and the nearest are known only from those that do.
        let by_threshold = tests.iter().find_map(|test| {
            let comparison = test.downcast_ref::<BinaryExpr>()?;
            let low = match comparison.op() {
                Operator::Lt | Operator::LtEq => true,
                Operator::Gt | Operator::GtEq => false,
                _ => return None,
            };
            let (value, limit, low) = match number(comparison.right()) {
                Some(limit) => (comparison.left(), limit, low),
                None => (comparison.right(), number(comparison.left())?, !low),
            };
            let measure = Measure::of(value, schema, sides).filter(|_| limit.is_finite())?;
            let limit = if measure.flipped { 1.0 - limit } else { limit };
            similar(measure, low, Wanted::Threshold(limit), Side::Probe)
        });
        let by_rank = || {
            let Marker { wanted, low, value, owner } = Marker::of(markers.first()?)?;
            similar(Measure::of(value, schema, sides)?, low, wanted, only_side(owner, sides)?)
        };
        by_threshold.or_else(by_rank).or_else(|| {
            let (condition, inputs) = Translator::new(schema, Some(sides)).translate(test.as_ref()?)?;
            let theta = Theta::new(condition, inputs.each_ref().map(Vec::len))?;
            Some(Self { method: Method::Theta(theta), inputs, test: test.clone() })
        })
    }
}

/// A function of one vector from each side.
struct Measure {
    metric: Metric,
    /// It is `1 - cosine_distance(..)`.
    flipped: bool,
    vectors: [Expr; 2],
}

impl Measure {
    fn of(expr: &Expr, schema: &Schema, sides: Sides) -> Option<Self> {
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            let inner = Self::of(binary.right(), schema, sides)?;
            let is_cosine = inner.metric == Metric::CosineDistance && !inner.flipped;
            let is_flip = *binary.op() == Operator::Minus && number(binary.left()) == Some(1.0);
            return (is_cosine && is_flip).then_some(Self { flipped: true, ..inner });
        }
        let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
        let metric = match call.name() {
            "cosine_distance" => Metric::CosineDistance,
            "inner_product" => Metric::InnerProduct,
            "array_distance" => Metric::Distance,
            _ => return None,
        };
        let vector = |side| {
            let vector = call.args().iter().find(|arg| only_side(arg, sides) == Some(side))?;
            is_vector(vector, schema).then(|| beneath_widening(vector, schema).clone())
        };
        Some(Self { metric, flipped: false, vectors: [vector(Side::Build)?, vector(Side::Probe)?] })
    }
}

fn element(expr: &Expr, schema: &Schema) -> Option<DataType> {
    match expr.data_type(schema).ok()? {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type().clone())
        }
        _ => None,
    }
}

fn is_vector(expr: &Expr, schema: &Schema) -> bool {
    matches!(element(expr, schema), Some(DataType::Float32 | DataType::Float64))
}

/// The functions take lists of doubles, so DataFusion puts a cast around any other vector.
pub(super) fn beneath_widening<'a>(expr: &'a Expr, schema: &Schema) -> &'a Expr {
    let widens = |cast: &&CastExpr| {
        let is_fixed = matches!(cast.cast_type(), DataType::FixedSizeList(..));
        !is_fixed && element(expr, schema) == Some(DataType::Float64) && is_vector(cast.expr(), schema)
    };
    expr.downcast_ref::<CastExpr>().filter(widens).map_or(expr, CastExpr::expr)
}
