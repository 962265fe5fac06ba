//! From text to a logical plan. Every statement comes this way.

mod fold;
mod parameters;
mod respell;
mod scope;
mod screen;
mod tables;

use datafusion::{error::Result, execution::SessionState, logical_expr::LogicalPlan, sql::parser::Statement};

pub(crate) use self::fold::fold;
pub use self::parameters::{Parameters, plan_unbound};
use self::{
    respell::respell,
    screen::{screen_plan, screen_statement},
    tables::Tables,
};

use crate::catalog::name_reads;

pub fn parse(session: &SessionState, sql: &str) -> Result<Statement> {
    let statement = session.sql_to_statement(&fold(sql), &session.config_options().sql_parser.dialect)?;
    screen_statement(&statement)?;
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
