//! A definition, with the entry points that its code must have.

use std::{ops::Deref, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use gleaner_protocol::CodeHash;

use crate::{Definition, Type, held, types::passed};

/// An aggregate is three scalar functions, for each of which a row is a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Scalar,
    /// From a list of values for each argument to a state.
    State,
    /// From a list of states to one.
    Merge,
    Finish,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    definition: Definition,
    pub(crate) version: CodeHash,
    pub(crate) signatures: Vec<Signature>,
}

/// An entry point as the function's code sees it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    pub(crate) name: String,
    pub(crate) arguments: SchemaRef,
    pub(crate) result: DataType,
}

impl Entry {
    /// Its place among a function's signatures.
    pub(crate) fn index(self) -> usize {
        match self {
            Self::Scalar | Self::State => 0,
            Self::Merge => 1,
            Self::Finish => 2,
        }
    }
}

impl Function {
    pub fn new(definition: Definition) -> Arc<Self> {
        let signature = |suffix: &str, arguments: Vec<DataType>, result: &Type| {
            let fields = arguments.iter().enumerate().map(|(at, kind)| Field::new(at.to_string(), passed(kind), true));
            let arguments = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            Signature { name: format!("{}{suffix}", definition.name), arguments, result: passed(&result.0) }
        };
        let (arguments, list) = (definition.arguments.iter(), |kind: &Type| DataType::new_list(kind.0.clone(), true));
        let signatures = match &definition.state {
            None => vec![signature("", arguments.map(|kind| kind.0.clone()).collect(), &definition.returns)],
            Some(state) => vec![
                signature("_state", arguments.map(list).collect(), state),
                signature("_merge", vec![list(state)], state),
                signature("_finish", vec![state.0.clone()], &definition.returns),
            ],
        };
        Arc::new(Self { version: definition.version(), definition, signatures })
    }

    /// The type of what a call gives.
    pub fn result(&self, entry: Entry) -> DataType {
        held(&self.signatures[entry.index()].result)
    }
}

impl Deref for Function {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}
