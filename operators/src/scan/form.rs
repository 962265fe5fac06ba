//! How one file holds a table's columns.

use std::sync::Arc;

use datafusion::error::Result;
use gleaner_formats::{Format, Layout, Options, Reading};
use serde::{Deserialize, Serialize};

use crate::external;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// There is nothing to say.
    Plain,
    /// Parquet's name for each column, or `None` for one that it lacks.
    Names(Vec<Option<String>>),
    Records(Reading),
    /// It is yet to be surveyed, and in one go.
    Unread(Format, Options),
    /// It is yet to be surveyed, a stretch at a time.
    Stretched(Layout),
}

impl Form {
    pub fn has(&self, column: usize) -> bool {
        match self {
            Self::Names(names) => names.get(column).is_some_and(Option::is_some),
            Self::Records(reading) => reading.position(column).is_some(),
            _ => false,
        }
    }

    /// What a scan of these of the table's columns, which have these `names`, needs to be told.
    pub fn encode<'a>(&self, columns: &[usize], names: impl Iterator<Item = &'a String>) -> Result<Arc<str>> {
        let projected = match self {
            Self::Names(own) => {
                let own: Vec<_> = columns.iter().map(|&column| own.get(column).cloned().flatten()).collect();
                let is_same = own.iter().zip(names).all(|(own, name)| own.as_ref().is_none_or(|own| own == name));
                if is_same { Self::Plain } else { Self::Names(own) }
            }
            Self::Records(reading) => Self::Records(reading.project(columns)),
            other => other.clone(),
        };
        Ok(if projected == Self::Plain {
            "".into()
        } else {
            serde_json::to_string(&projected).map_err(external)?.into()
        })
    }

    pub(super) fn decode(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(external)
    }
}

/// Decodes a form once for each run of files that share it.
#[derive(Default)]
pub(super) struct Forms(Option<(Arc<str>, Arc<Form>)>);

impl Forms {
    pub(super) fn decode(&mut self, json: &Arc<str>) -> Result<Arc<Form>> {
        match &self.0 {
            Some((last, form)) if last == json => Ok(form.clone()),
            _ => Ok(self.0.insert((json.clone(), Arc::new(Form::decode(json)?))).1.clone()),
        }
    }
}
