//! Named types. A name stands for its type as that was when the name was used.

use std::{collections::BTreeMap, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::{
    common::{DFSchema, plan_err},
    error::Result,
    execution::SessionState,
    logical_expr::{ExprSchemable, planner::TypePlanner},
    sql::{
        planner::IdentNormalizer,
        sqlparser::{
            ast::{self, CastKind, ExprWithAlias, Value},
            dialect::GenericDialect,
            parser::Parser,
        },
    },
};
use gleaner_functions::Type;

/// Of a type in full. Each name in a type can double it.
const MOST_TYPE_CHARACTERS: usize = 16_000;
/// A plan's encoding takes several levels for each of a type's, and has few.
const MOST_TYPE_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Types(pub(super) BTreeMap<String, Type>);

impl TypePlanner for Types {
    fn plan_type_field(&self, kind: &ast::DataType) -> Result<Option<FieldRef>> {
        let ast::DataType::Custom(name, modifiers) = kind else { return Ok(None) };
        let found = match (&name.0[..], &modifiers[..]) {
            ([name], []) => {
                name.as_ident().and_then(|name| self.0.get(&IdentNormalizer::default().normalize(name.clone())))
            }
            _ => None,
        };
        match found {
            Some(found) => Ok(Some(Arc::new(Field::new("", found.0.clone(), true)))),
            None => plan_err!("there is no type {kind}"),
        }
    }
}

pub(super) fn is_built_in(name: &str) -> bool {
    let parsed = Parser::new(&GenericDialect).try_with_sql(name).and_then(|mut parser| parser.parse_data_type());
    parsed.is_ok_and(|kind| !matches!(kind, ast::DataType::Custom(..)))
}

pub(super) fn resolve(kind: &ast::DataType, session: &SessionState) -> Result<Type> {
    let (null, schema) = (Box::new(ast::Expr::value(Value::Null)), DFSchema::empty());
    let expr = ast::Expr::Cast { kind: CastKind::Cast, expr: null, data_type: kind.clone(), format: None };
    let resolved = session.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema)?;
    let resolved = resolved.get_type(&schema)?;
    check(&resolved, MOST_TYPE_DEPTH)?;
    let text = resolved.to_string();
    if text.len() > MOST_TYPE_CHARACTERS {
        return plan_err!("a type may have {MOST_TYPE_CHARACTERS} characters when written in full");
    }
    // What is used is what will be read back from the catalog.
    Ok(Type(text.parse()?))
}

fn check(kind: &DataType, depth: usize) -> Result<()> {
    match kind {
        _ if depth == 0 => plan_err!("a type may nest {MOST_TYPE_DEPTH} deep"),
        DataType::List(item) | DataType::FixedSizeList(item, _) | DataType::Map(item, _) => {
            check(item.data_type(), depth - 1)
        }
        DataType::Struct(fields) if fields.is_empty() => plan_err!("a struct needs a field"),
        DataType::Struct(fields) => fields.iter().enumerate().try_for_each(|(position, field)| {
            let is_plain = field.name().chars().all(|next| next.is_alphanumeric() || "_- ".contains(next));
            if !is_plain || fields[..position].iter().any(|earlier| earlier.name() == field.name()) {
                return plan_err!("the field name {} is used twice, or has punctuation", field.name());
            }
            check(field.data_type(), depth - 1)
        }),
        _ => Ok(()),
    }
}
