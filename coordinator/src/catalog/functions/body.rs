//! Plans the body of a SQL function.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use arrow::{
    compute::can_cast_types,
    datatypes::{Field, Schema},
};
use datafusion::{
    common::{
        DFSchema, plan_err,
        tree_node::{TreeNode, TreeNodeRecursion},
    },
    error::Result,
    execution::{FunctionRegistry, SessionState},
    logical_expr::{Expr, ExprSchemable, cast, expr_rewriter::FunctionRewrite},
    sql::{
        planner::IdentNormalizer,
        sqlparser::{
            ast::{self, ExprWithAlias, Ident, Value, visit_expressions_mut},
            dialect::GenericDialect,
            keywords::Keyword,
            parser::Parser,
            tokenizer::Token,
        },
    },
};
use gleaner_functions::{Type, held};
use serde::{Deserialize, Serialize};

use super::inline::{Inline, Inliner};

/// Planning time grows with the square of a chain such as `a + b + c`.
const MOST_NODES: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SqlBody {
    /// One that was given no name is called `$1`, `$2` and so on.
    pub(super) parameters: Vec<(String, Type)>,
    pub(super) returns: Type,
    pub(super) text: String,
}

impl SqlBody {
    /// The expression, and the names of the functions that it calls.
    pub(super) fn parse(&self) -> Result<(ast::Expr, BTreeSet<String>)> {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(&self.text)?;
        _ = parser.parse_keyword(Keyword::SELECT);
        let (mut expr, mut called, mut nodes) = (parser.parse_expr()?, BTreeSet::new(), 0);
        _ = parser.consume_token(&Token::SemiColon);
        parser.expect_token(&Token::EOF)?;
        let visited = visit_expressions_mut(&mut expr, |node| {
            nodes += 1;
            match node {
                _ if nodes > MOST_NODES => {
                    return ControlFlow::Break(plan_err!("the body has more than {MOST_NODES} operators"));
                }
                ast::Expr::Value(value) if let Value::Placeholder(text) = &value.value => {
                    let position =
                        text.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                    match position.and_then(|position| self.parameters.get(position)) {
                        Some((name, _)) => *node = ast::Expr::Identifier(Ident::with_quote('"', name)),
                        None => return ControlFlow::Break(plan_err!("there is no parameter {text}")),
                    }
                }
                ast::Expr::Function(call) => {
                    let names = call.name.0.iter().filter_map(|part| part.as_ident().cloned());
                    called.extend(names.map(|name| IdentNormalizer::default().normalize(name)));
                }
                ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
                    return ControlFlow::Break(plan_err!(
                        "the body of a SQL function is an expression with no subquery"
                    ));
                }
                _ => {}
            }
            ControlFlow::Continue(())
        });
        visited.break_value().unwrap_or(Ok((expr, called)))
    }

    /// The session must have the functions that the body calls. Those in SQL are inlined now.
    pub(super) fn plan(
        &self,
        name: &str,
        is_aggregate: bool,
        expr: ast::Expr,
        session: &SessionState,
    ) -> Result<Inline> {
        let fields = self.parameters.iter().map(|(name, kind)| Field::new(name, held(&kind.0), true));
        let schema = DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?;
        schema.check_names()?;
        let (inliner, mut session) = (Arc::new(Inliner::default()), session.clone());
        session.register_expr_planner(inliner.clone())?;
        let body = session.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema)?;
        let body = body.transform_up(|node| inliner.rewrite(node, &schema, session.config_options()))?.data;
        let mut has_aggregate = false;
        body.apply(|node| match node {
            Expr::WindowFunction(_) | Expr::Unnest(_) => {
                plan_err!("the body of a SQL function cannot have OVER or UNNEST")
            }
            Expr::Column(column) if is_aggregate => plan_err!("{column} is used outside an aggregate"),
            Expr::AggregateFunction(_) => {
                has_aggregate = true;
                Ok(TreeNodeRecursion::Jump)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        if has_aggregate != is_aggregate {
            return plan_err!("an AGGREGATE FUNCTION, and no other, has an aggregate in its body");
        }
        let (given, returns) = (body.get_type(&schema)?, held(&self.returns.0));
        if !can_cast_types(&given, &returns) {
            return plan_err!("the body gives {given}, which cannot be cast to {}", self.returns.0);
        }
        let body = if given == returns { body } else { cast(body, returns.clone()) };
        Ok(Inline::new(name, &self.parameters, returns, body))
    }
}
