//! `read('x.csv', header => false)` and `rejects(...)`. DataFusion's table functions take no named
//! argument and cannot wait, so each call becomes a table's name, which the catalog takes apart.

use std::ops::ControlFlow;

use datafusion::{
    common::{plan_datafusion_err, plan_err},
    error::{DataFusionError, Result},
    sql::{
        parser::Statement,
        sqlparser::ast::{
            BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectNamePart, TableFactor, Value, VisitorMut,
        },
    },
};
use gleaner_operators::classify;
use gleaner_shared_fs::Format;
use percent_encoding::percent_decode_str;

#[derive(Default)]
pub(super) struct Call {
    /// It asks for the rows that were set aside.
    pub(super) rejects: bool,
    /// Paths, or the names of tables.
    pub(super) sources: Vec<String>,
    pub(super) options: Vec<(String, String)>,
}

pub fn name_reads(statement: &mut Statement) -> Result<()> {
    crate::sql::walk(statement, &mut Namer)
}

struct Namer;

impl VisitorMut for Namer {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let TableFactor::Table { name, args, .. } = table
            && let (Some(ObjectNamePart::Identifier(function)), Some(given)) = (name.0.last_mut(), &*args)
            && let Some(call) = Call::to(&function.value.to_lowercase())
        {
            match call.with(&given.args) {
                Ok(call) => (*function, *args) = (Ident::with_quote_and_span('"', function.span, call.name()), None),
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    }
}

/// A constant's text, or that of each in a list.
fn texts(expr: &Expr) -> Result<Vec<String>> {
    let refused = || plan_datafusion_err!("read and rejects take only constants, not {expr}");
    Ok(match expr {
        Expr::Array(list) => list.elem.iter().map(texts).collect::<Result<Vec<_>>>()?.concat(),
        Expr::Identifier(name) => vec![name.value.clone()],
        Expr::Value(value) if matches!(value.value, Value::Number(..) | Value::Boolean(_)) => vec![value.to_string()],
        Expr::Value(value) => vec![value.clone().into_string().ok_or_else(refused)?],
        _ => return Err(refused()),
    })
}

impl Call {
    fn to(function: &str) -> Option<Self> {
        let options = match function.strip_prefix("read_") {
            None if function == "read" => None,
            None if function == "rejects" => Some(("rejects", "true")),
            format => Some(("format", format.filter(|word| Format::named(word).is_some())?)),
        };
        let options = Vec::from_iter(options.map(|(key, value)| (key.to_owned(), value.to_owned())));
        Some(Self { rejects: function == "rejects", sources: Vec::new(), options })
    }

    fn with(mut self, arguments: &[FunctionArg]) -> Result<Self> {
        use FunctionArgExpr::Expr as Given;
        for argument in arguments {
            let (key, value) = match argument {
                FunctionArg::Named { name, arg: Given(value), .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg: Given(value), .. } => (name, value),
                FunctionArg::Unnamed(Given(Expr::BinaryOp { left, op: BinaryOperator::Eq, right }))
                    if let Expr::Identifier(name) = &**left =>
                {
                    (name, &**right)
                }
                FunctionArg::Unnamed(Given(sources)) => {
                    self.sources.extend(texts(sources)?);
                    continue;
                }
                _ => return plan_err!("{argument} is neither a path nor an option such as header => false"),
            };
            if !key.value.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') {
                return plan_err!("there is no option {key}");
            }
            self.options.push((key.value.to_lowercase(), texts(value)?.join(",")));
        }
        if self.sources.is_empty() { plan_err!("read and rejects need a path or a table's name") } else { Ok(self) }
    }

    /// It has no quote or backslash within a value, so a view's statement can be printed and parsed again.
    fn name(&self) -> String {
        let escape = |text: String, mark: char| text.replace(mark, &format!("%{:02X}", mark as u8));
        let quoted = |value: &String| format!("'{}'", "%'\"\\".chars().fold(value.clone(), escape));
        let options = self.options.iter().map(|(key, value)| format!("{key} => {}", quoted(value)));
        let arguments: Vec<_> = self.sources.iter().map(quoted).chain(options).collect();
        format!("{}({})", if self.rejects { "rejects" } else { "read" }, arguments.join(", "))
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let (function, arguments) = name.strip_suffix("')")?.split_once('(')?;
        let mut call = Self { rejects: Self::to(function)?.rejects, ..Self::default() };
        let mut parts = arguments.split('\'');
        while let (Some(before), Some(value)) = (parts.next(), parts.next()) {
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match before.trim_start_matches(", ").strip_suffix(" => ") {
                Some(key) => call.options.push((key.to_owned(), value)),
                None => call.sources.push(value),
            }
        }
        (!call.sources.is_empty()).then_some(call)
    }

    /// A name that is no call stands for a call with no options.
    pub(super) fn of(name: &str) -> Self {
        Self::named(name).unwrap_or_else(|| Self { sources: vec![name.to_owned()], ..Self::default() })
    }

    /// Shows where to put the option that a message names as `key => value`.
    pub(super) fn advise(&self, function: &str, error: DataFusionError) -> DataFusionError {
        let said = classify(&error).to_string();
        let Some((before, after)) = said.split_once(" => ").filter(|_| !said.contains("FROM read(")) else {
            return error;
        };
        let key = before.rsplit(|letter: char| !letter.is_ascii_alphabetic() && letter != '_').next().unwrap_or(before);
        let value = match after.strip_prefix('\'').and_then(|rest| rest.find('\'')) {
            Some(end) => &after[..end + 2],
            None => after.split(|letter: char| !letter.is_alphanumeric()).next().unwrap_or(after),
        };
        let quoted = |text: &String| format!("'{}'", text.replace('\'', "''"));
        let kept = self.options.iter().filter(|(given, _)| given != key);
        let kept =
            self.sources.iter().map(quoted).chain(kept.map(|(key, value)| format!("{key} => {}", quoted(value))));
        plan_datafusion_err!("{said}, as in FROM {function}({}, {key} => {value})", kept.collect::<Vec<_>>().join(", "))
    }
}
