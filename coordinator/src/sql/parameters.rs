//! The values of a statement's `?` or `$1`, which are never part of its text.
//!
//! Each is planned as a variable, `@1`, and then replaced by its value. DataFusion's own placeholders
//! are planned with no type, so what is worked out from them may not fit the value that comes.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, Schema},
};
use datafusion::{
    common::{
        ScalarValue, not_impl_err, plan_datafusion_err, plan_err,
        tree_node::{Transformed, TreeNode},
    },
    error::{DataFusionError, Result},
    execution::SessionState,
    logical_expr::{DdlStatement, Expr, LogicalPlan, lit},
    sql::{
        parser::{DFParserBuilder, ParserInput, Statement},
        sqlparser::{
            dialect::GenericDialect,
            parser::ParserError,
            tokenizer::{Token, Tokenizer},
        },
    },
    variable::{VarProvider, VarType},
};
use gleaner_shared_fs::spool;
use serde::{Deserialize, Serialize, Serializer, ser::Error};

use super::{admit, fold, plan};
use crate::batch::replace_expressions;

const MOST_PARAMETERS: usize = 65_535;

/// In order. They are stored as a piece of one row.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<u8>")]
pub struct Parameters(Arc<[ScalarValue]>);

impl Parameters {
    pub fn of_row(batch: &RecordBatch, row: usize) -> Result<Self> {
        batch.columns().iter().map(|column| ScalarValue::try_from_array(column, row)).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn plan(&self, session: &SessionState, sql: &str) -> Result<LogicalPlan> {
        if self.is_empty() {
            return plan(session, super::parse(session, sql)?).await;
        }
        let (statement, count) = parse(session, sql, |number| Token::make_word(&format!("@{number}"), None))?;
        if count != self.0.len() {
            return plan_err!("the statement has {count} parameter(s), but {} came with it", self.0.len());
        }
        let mut session = session.clone();
        session.execution_props_mut().add_var_provider(VarType::UserDefined, Arc::new(self.clone()));
        match plan(&session, statement).await? {
            LogicalPlan::Ddl(DdlStatement::CreateView(_)) => plan_err!("a view cannot have parameters"),
            plan => replace_expressions(plan, |expr| {
                expr.transform_up(|expr| match expr {
                    Expr::ScalarVariable(_, names) => Ok(Transformed::yes(lit(self.get_value(names)?))),
                    other => Ok(Transformed::no(other)),
                })
            }),
        }
    }

    fn named(&self, names: &[String]) -> Option<&ScalarValue> {
        let [name] = names else { return None };
        self.0.get(name.strip_prefix('@')?.parse::<usize>().ok()?.checked_sub(1)?)
    }

    fn to_piece(&self) -> Result<Vec<u8>> {
        let columns = self.0.iter().map(|value| Ok(("", value.to_array()?))).collect::<Result<Vec<_>>>()?;
        Ok(spool::encode(&RecordBatch::try_from_iter(columns)?)?.into())
    }
}

impl VarProvider for Parameters {
    fn get_value(&self, names: Vec<String>) -> Result<ScalarValue> {
        self.named(&names).cloned().ok_or_else(|| plan_datafusion_err!("there is no parameter {}", names.join(".")))
    }

    fn get_type(&self, names: &[String]) -> Option<DataType> {
        self.named(names).map(ScalarValue::data_type)
    }
}

impl Serialize for Parameters {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.to_piece().map_err(S::Error::custom)?.serialize(to)
    }
}

impl TryFrom<Vec<u8>> for Parameters {
    type Error = DataFusionError;

    fn try_from(piece: Vec<u8>) -> Result<Self> {
        Self::of_row(&spool::decode(piece.into())?, 0)
    }
}

/// The plan before there are values, and the types that it suggests for them, or else `Null`. There is
/// no plan if the fault may be only that they have no types yet.
pub async fn plan_unbound(session: &SessionState, sql: &str) -> Result<(Option<LogicalPlan>, Schema)> {
    let (statement, count) = parse(session, sql, |number| Token::Placeholder(format!("${number}")))?;
    let plan = match plan(session, statement).await {
        Err(_) if count > 0 => None,
        plan => Some(plan?),
    };
    let mut known = plan.as_ref().and_then(|plan| plan.get_parameter_types().ok()).unwrap_or_default();
    let field = |name: String| Field::new(&name, known.remove(&name).flatten().unwrap_or(DataType::Null), true);
    Ok((plan, Schema::new((1..=count).map(|number| format!("${number}")).map(field).collect::<Vec<_>>())))
}

fn parse(session: &SessionState, sql: &str, stand_in: impl Fn(usize) -> Token) -> Result<(Statement, usize)> {
    let mut tokens = Tokenizer::new(&GenericDialect, &fold(sql)).tokenize_with_location().map_err(ParserError::from)?;
    let (mut marks, mut highest) = (0, 0);
    for token in &mut tokens {
        let Token::Placeholder(written) = &token.token else { continue };
        let number = match written[1..].parse() {
            Ok(number @ 1..=MOST_PARAMETERS) if marks == 0 => number,
            _ if written == "?" && marks == highest && marks < MOST_PARAMETERS => {
                marks += 1;
                marks
            }
            _ => {
                return plan_err!(
                    "cannot bind {written}: write each parameter as ?, or each as $1 to ${MOST_PARAMETERS}"
                );
            }
        };
        (token.token, highest) = (stand_in(number), highest.max(number));
    }
    let depth = session.config_options().sql_parser.recursion_limit.get();
    let mut statements =
        DFParserBuilder::new(ParserInput::Tokens(tokens)).with_recursion_limit(depth).build()?.parse_statements()?;
    match statements.pop_front() {
        Some(statement) if statements.is_empty() => Ok((admit(statement)?, highest)),
        Some(_) => not_impl_err!("more than one statement at a time"),
        None => plan_err!("there is no statement"),
    }
}
