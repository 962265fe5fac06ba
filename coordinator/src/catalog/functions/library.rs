//! The functions and types at one moment, and a session that knows them.

use std::{collections::BTreeMap, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::{
    common::plan_err,
    error::{DataFusionError, Result},
    execution::{FunctionRegistry, SessionState, SessionStateBuilder},
    logical_expr::{AggregateUDFImpl, ScalarUDFImpl},
};
use gleaner_functions::{Definition, Function, Language};
use gleaner_operators::function::Shipped;
use gleaner_protocol::transport::Fingerprint;
use serde::{Deserialize, Serialize};

use super::{body::SqlBody, inline::Inliner, types::Types};

/// Stored as JSON in the catalog, whose version covers this layout.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Declared {
    pub(super) is_aggregate: bool,
    /// These three are as they were written, for `SHOW FUNCTIONS`.
    pub(super) arguments: String,
    pub(super) returns: String,
    pub(super) options: String,
    pub(super) body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Sql(SqlBody),
    Shipped(Box<Definition>),
}

impl Declared {
    pub(super) fn language(&self) -> &'static str {
        match &self.body {
            Body::Sql(_) => "sql",
            Body::Shipped(definition) if definition.language == Language::Wasm => "wasm",
            Body::Shipped(_) => "python",
        }
    }
}

pub(super) struct Library {
    pub(super) functions: BTreeMap<String, Declared>,
    pub(super) types: Types,
    pub(super) shipped: Vec<Arc<Function>>,
    /// For each function, why it cannot be called, if it cannot.
    pub(super) faults: BTreeMap<String, Option<DataFusionError>>,
    session: SessionState,
}

impl Library {
    pub(super) fn new(base: &SessionState, functions: BTreeMap<String, Declared>, types: Types) -> Self {
        let session =
            SessionStateBuilder::new_from_existing(base.clone()).with_type_planner(Arc::new(types.clone())).build();
        let mut library = Self { functions, types, shipped: Vec::new(), faults: BTreeMap::new(), session };
        for name in library.functions.keys().cloned().collect::<Vec<_>>() {
            library.add(&name, &mut Vec::new());
        }
        library
    }

    /// A session for one statement.
    pub(super) fn session(&self) -> SessionState {
        let mut session = self.session.clone();
        if self.shipped.len() < self.functions.len() {
            let inliner = Arc::new(Inliner::default());
            // A session takes any planner and any rewrite.
            _ = (session.register_expr_planner(inliner.clone()), session.register_function_rewrite(inliner));
        }
        session
    }

    pub(super) fn listing(&self) -> Result<RecordBatch> {
        let column = |cell: fn(&String, &Declared) -> String| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(self.functions.iter().map(|(name, function)| cell(name, function))))
        };
        let version = |_: &String, function: &Declared| {
            Fingerprint::of(&serde_json::to_vec(&function.body).unwrap_or_default()).short()
        };
        Ok(RecordBatch::try_from_iter([
            ("name", column(|name, _| name.clone())),
            ("kind", column(|_, function| if function.is_aggregate { "aggregate" } else { "scalar" }.into())),
            ("language", column(|_, function| function.language().into())),
            ("arguments", column(|_, function| function.arguments.clone())),
            ("returns", column(|_, function| function.returns.clone())),
            ("options", column(|_, function| function.options.clone())),
            ("version", column(version)),
        ])?)
    }

    /// Adds a function after those that it calls. `callers` are waiting for it.
    fn add(&mut self, name: &str, callers: &mut Vec<String>) {
        if let Some(function) = self.functions.get(name).filter(|_| !self.faults.contains_key(name)).cloned() {
            callers.push(name.to_owned());
            let fault = self.plan(name, function, callers).err();
            callers.pop();
            self.faults.insert(name.to_owned(), fault);
        }
    }

    fn plan(&mut self, name: &str, function: Declared, callers: &mut Vec<String>) -> Result<()> {
        match function.body {
            Body::Shipped(definition) => {
                let shipped = Function::new(*definition);
                self.shipped.push(shipped.clone());
                self.register(Shipped::new(shipped), function.is_aggregate)
            }
            Body::Sql(body) => {
                let (expr, called) = body.parse()?;
                for callee in &called {
                    if !callers.contains(callee) {
                        self.add(callee, callers);
                    }
                    match self.faults.get(callee) {
                        _ if callers.contains(callee) => return plan_err!("{callee} would be defined through itself"),
                        Some(Some(fault)) => return plan_err!("{}", gleaner_operators::classify(fault)),
                        _ => {}
                    }
                }
                self.register(body.plan(name, function.is_aggregate, expr, &self.session)?, function.is_aggregate)
            }
        }
    }

    fn register(&mut self, function: impl ScalarUDFImpl + AggregateUDFImpl, is_aggregate: bool) -> Result<()> {
        match is_aggregate {
            true => self.session.register_udaf(Arc::new(function.into())).map(drop),
            false => self.session.register_udf(Arc::new(function.into())).map(drop),
        }
    }
}
