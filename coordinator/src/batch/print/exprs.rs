//! Prints expressions.

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        DFSchema, ScalarValue, not_impl_err,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{BinaryExpr, Expr, ExprSchemable, Like, Operator, cast, lit},
    sql::{
        sqlparser::ast,
        unparser::{
            Unparser,
            dialect::{CustomDialectBuilder, DateFieldExtractStyle, IntervalStyle},
        },
    },
};

use super::Writer;
use crate::batch::{
    lift::placeholder,
    parameters::{has_parameter, replace_constants, varies},
};

/// DataFusion prints a placeholder's name as it is.
pub(super) fn verbatim(sql: &str) -> Expr {
    placeholder(sql, DataType::Null)
}

pub(super) fn to_sql(expr: Expr) -> Result<String> {
    let dialect = CustomDialectBuilder::new()
        .with_identifier_quote_style('"')
        .with_date_field_extract_style(DateFieldExtractStyle::Extract)
        .with_interval_style(IntervalStyle::PostgresVerbose)
        .with_float64_ast_dtype(ast::DataType::DoublePrecision)
        .with_large_utf8_cast_dtype(ast::DataType::Varchar(None))
        .build();
    let exact = expr.transform_up(|expr| match expr {
        // Digits alone are a decimal in standard SQL.
        Expr::Literal(ScalarValue::Float64(Some(float)), _) => {
            Ok(Transformed::yes(cast(lit(format!("{float:?}")), DataType::Float64)))
        }
        // The library leaves a quote undoubled if a backslash or another quote comes before it.
        Expr::Literal(ref value, _) if let Some(Some(text)) = value.try_as_str() => {
            Ok(Transformed::yes(verbatim(&format!("'{}'", text.replace('\'', "''")))))
        }
        Expr::Like(like @ Like { escape_char: None, .. }) => {
            Ok(Transformed::yes(Expr::Like(Like { escape_char: Some('\\'), ..like })))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(Unparser::new(&dialect).expr_to_sql(&exact?.data)?.to_string())
}

/// Whether it needs the query's row of the table of constants, as `p`.
pub(super) fn needs_query(expr: &Expr) -> bool {
    let in_subquery = |expr: &Expr| Ok(matches!(expr, Expr::ScalarSubquery(scalar) if varies(&scalar.subquery)));
    has_parameter(expr) || expr.exists(in_subquery).unwrap_or(true)
}

impl Writer<'_> {
    /// `columns` says what to print for each of `schema`.
    pub(super) fn translate(&mut self, expr: &Expr, schema: &DFSchema, columns: &[String]) -> Result<Expr> {
        let bound = replace_constants(expr.clone().unalias_nested().data, |constant| {
            let values = self.parameters.evaluate(&constant)?;
            let known = self.constants.iter().position(|known| **known == *values).unwrap_or(self.constants.len());
            let kind = values.data_type().clone();
            self.constants.extend((known == self.constants.len()).then_some(values));
            Ok(placeholder(&format!("p.p{known}"), kind))
        })?;
        // Engines differ on whether dividing integers leaves a fraction, but not where it is exact.
        let whole = bound.transform_up(|expr| match &expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right })
                if let kind = expr.get_type(schema)?
                    && kind.is_integer() =>
            {
                let (left, right) = (*left.clone(), *right.clone());
                Ok(Transformed::yes(cast((left.clone() - left % right.clone()) / right, kind)))
            }
            _ => Ok(Transformed::no(expr)),
        });
        let named = whole?.data.transform_up(|expr| match &expr {
            Expr::Column(column) => Ok(Transformed::yes(verbatim(&columns[schema.index_of_column(column)?]))),
            Expr::ScalarSubquery(scalar) if scalar.outer_ref_columns.is_empty() => {
                let node = self.node(&scalar.subquery)?;
                let own = if node.by_query { " WHERE s.q = p.q" } else { "" };
                Ok(Transformed::yes(verbatim(&format!("(SELECT s.c0 FROM {} s{own})", node.name))))
            }
            Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::GroupingSet(_) => {
                not_impl_err!("no rule prints {expr}")
            }
            _ => Ok(Transformed::no(expr)),
        });
        Ok(named?.data)
    }

    pub(super) fn print<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        schema: &DFSchema,
        columns: &[String],
    ) -> Result<Vec<String>> {
        exprs.into_iter().map(|expr| to_sql(self.translate(expr, schema, columns)?)).collect()
    }
}
