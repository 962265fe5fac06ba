//! SQL functions, whose calls are replaced by their bodies before the query is planned.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        Column, DFSchema, not_impl_err, plan_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    config::ConfigOptions,
    error::Result,
    logical_expr::{
        Accumulator, AggregateUDFImpl, ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, cast,
        expr_rewriter::FunctionRewrite,
        function::AccumulatorArgs,
        planner::{ExprPlanner, PlannerResult, RawAggregateExpr},
    },
};
use gleaner_functions::{Type, held};
use gleaner_operators::function::check_arguments;

/// Of all the bodies put into one statement. A parameter that is used twice doubles its argument.
const MOST_NODES: usize = 50_000;
const MOST_DEPTH: usize = 1000;
/// The `FILTER` of an aggregate's call is one more argument, under a name that no parameter has.
const FILTER: &str = "";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Inline {
    name: String,
    /// The columns that stand for the arguments in the body.
    parameters: Vec<String>,
    arguments: Vec<Type>,
    returns: DataType,
    body: Expr,
    signature: Signature,
}

impl Inline {
    pub(super) fn new(name: &str, parameters: &[(String, Type)], returns: DataType, body: Expr) -> Self {
        let signature =
            Signature::user_defined(if body.is_volatile() { Volatility::Volatile } else { Volatility::Immutable });
        let (parameters, arguments) = parameters.iter().cloned().unzip();
        Self { name: name.to_owned(), parameters, arguments, returns, body, signature }
    }

    fn position(&self, node: &Expr) -> Option<usize> {
        let Expr::Column(column) = node else { return None };
        self.parameters.iter().map(String::as_str).chain([FILTER]).position(|name| name == column.name)
    }
}

/// Inlines the calls of one statement.
#[derive(Debug, Default)]
pub(super) struct Inliner {
    nodes: AtomicUsize,
}

impl Inliner {
    fn expand(&self, function: &Inline, body: Expr, arguments: &[Expr]) -> Result<Expr> {
        let (name, mut uses) = (&function.name, vec![0; arguments.len()]);
        let sizes = arguments.iter().map(measure).collect::<Result<Vec<_>>>()?;
        let expanded = body.transform_up(|node| {
            let position = function.position(&node);
            let added = position.map_or(1, |position| sizes[position].0);
            if self.nodes.fetch_add(added, Relaxed) > MOST_NODES {
                return plan_err!("with {name} inlined, the statement has more than {MOST_NODES} operators");
            }
            let Some(position) = position else { return Ok(Transformed::no(node)) };
            uses[position] += 1;
            if uses[position] > 1 && arguments[position].is_volatile() {
                return plan_err!("{name} would compute its volatile argument twice; compute that in a subquery");
            }
            Ok(Transformed::yes(arguments[position].clone()))
        })?;
        if measure(&expanded.data)?.1 > MOST_DEPTH {
            return plan_err!("with {name} inlined, an expression nests more than {MOST_DEPTH} operators");
        }
        Ok(expanded.data)
    }
}

/// An expression's nodes and its depth.
fn measure(expr: &Expr) -> Result<(usize, usize)> {
    let (mut nodes, mut depth) = (0, 0);
    expr.apply_children(|child| {
        let size = measure(child)?;
        (nodes, depth) = (nodes + size.0, depth.max(size.1));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok((nodes + 1, depth + 1))
}

impl FunctionRewrite for Inliner {
    fn name(&self) -> &str {
        "inline_functions"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let Expr::ScalarFunction(call) = &expr else { return Ok(Transformed::no(expr)) };
        let Some(function) = call.func.inner().downcast_ref::<Inline>() else { return Ok(Transformed::no(expr)) };
        let given = call.args.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
        check_arguments(&function.name, &function.arguments, &given)?;
        let arguments = call.args.iter().zip(given).zip(&function.arguments).map(|((argument, given), wanted)| {
            if given == held(&wanted.0) { argument.clone() } else { cast(argument.clone(), held(&wanted.0)) }
        });
        self.expand(function, function.body.clone(), &arguments.collect::<Vec<_>>()).map(Transformed::yes)
    }
}

/// An aggregate must be inlined while the statement is parsed, where its parts are gathered.
impl ExprPlanner for Inliner {
    fn plan_aggregate(&self, call: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        let Some(function) = call.func.inner().downcast_ref::<Inline>() else {
            return Ok(PlannerResult::Original(call));
        };
        let name = &function.name;
        if call.distinct || !call.order_by.is_empty() {
            return not_impl_err!("DISTINCT or ORDER BY within {name}; use a subquery");
        }
        if call.args.len() != function.arguments.len() {
            return plan_err!("function {name} takes {} arguments, not {}", function.arguments.len(), call.args.len());
        }
        // Types are not known yet, so each argument goes through a function that will check and cast it.
        let checked = call.args.iter().zip(&function.arguments).map(|(argument, kind)| {
            let itself = Expr::Column(Column::new_unqualified("$1"));
            ScalarUDF::from(Inline::new(name, &[("$1".into(), kind.clone())], held(&kind.0), itself))
                .call(vec![argument.clone()])
        });
        let body = match &call.filter {
            Some(_) => function.body.clone().transform_up(add_filter)?.data,
            None => function.body.clone(),
        };
        let arguments: Vec<_> = checked.chain(call.filter.as_deref().cloned()).collect();
        let expanded = self.expand(function, body, &arguments)?;
        let shown: Vec<_> = call.args.iter().map(|argument| argument.schema_name().to_string()).collect();
        let filter = call.filter.as_ref().map(|filter| format!(" FILTER (WHERE {})", filter.schema_name()));
        Ok(PlannerResult::Planned(expanded.alias(format!("{name}({}){}", shown.join(","), filter.unwrap_or_default()))))
    }
}

fn add_filter(node: Expr) -> Result<Transformed<Expr>> {
    let Expr::AggregateFunction(mut call) = node else { return Ok(Transformed::no(node)) };
    let filter = Expr::Column(Column::new_unqualified(FILTER));
    call.params.filter = Some(Box::new(call.params.filter.into_iter().fold(filter, |filter, own| filter.and(*own))));
    Ok(Transformed::yes(Expr::AggregateFunction(call)))
}

impl ScalarUDFImpl for Inline {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        check_arguments(&self.name, &self.arguments, given).map(|()| self.returns.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        not_impl_err!("calling {} here", self.name)
    }
}

impl AggregateUDFImpl for Inline {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    /// Only a call with `OVER` gets this far.
    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        not_impl_err!("{} with OVER, since it is written in SQL", self.name)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("calling {} here", self.name)
    }
}
