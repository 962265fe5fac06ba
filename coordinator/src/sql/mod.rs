//! From text to a logical plan. Every statement comes this way.

mod fold;
mod from_alone;
mod parameters;
mod respell;
mod scope;
mod screen;
mod tables;

use datafusion::{
    error::{DataFusionError, Result},
    execution::SessionState,
    logical_expr::LogicalPlan,
    sql::{
        parser::{CopyToSource, CopyToStatement, Statement},
        sqlparser::ast::{VisitMut, VisitorMut},
    },
};

pub(crate) use self::fold::fold;
pub use self::parameters::{Parameters, plan_unbound};
use self::{
    from_alone::FromAlone,
    respell::respell,
    screen::{Screen, screen_plan},
    tables::Tables,
};
use crate::catalog::name_reads;

pub fn parse(session: &SessionState, sql: &str) -> Result<Statement> {
    admit(session.sql_to_statement(&fold(sql), &session.config_options().sql_parser.dialect)?)
}

fn admit(mut statement: Statement) -> Result<Statement> {
    walk(&mut statement, &mut Screen::default())?;
    walk(&mut statement, &mut FromAlone)?;
    Ok(statement)
}

pub async fn plan(session: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    name_reads(&mut statement)?;
    let tables = Tables::open(session, &statement).await?;
    respell(&mut statement, &tables)?;
    let planned = tables.session()?.statement_to_plan(statement).await;
    let plan = planned.map_err(|error| tables.explain(error))?;
    screen_plan(&plan)?;
    Ok(plan)
}

/// The parser's own walk does not go into the statements that DataFusion adds to it.
pub(crate) fn walk(statement: &mut Statement, visitor: &mut impl VisitorMut<Break = DataFusionError>) -> Result<()> {
    let walked = match statement {
        Statement::Statement(statement) => statement.visit(visitor),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => query.visit(visitor),
        Statement::Explain(explain) => return walk(&mut explain.statement, visitor),
        _ => return Ok(()),
    };
    walked.break_value().map_or(Ok(()), Err)
}
