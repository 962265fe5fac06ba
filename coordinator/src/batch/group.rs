//! Templates that run together, with their queries numbered one after another.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, BooleanArray, new_null_array},
    compute::concat,
};
use datafusion::{error::Result, execution::SessionState};
use gleaner_operators::shared::QuerySet;

use super::{
    parameters::Parameters,
    step::Step,
    template::{Instance, Template},
};

pub(super) struct Group {
    pub(super) templates: Vec<Template>,
    /// The scans and joins that several templates have in common.
    pub(super) common: Option<Step>,
    /// With a common step, the templates as they were without it.
    pub(super) apart: Vec<Template>,
}

/// Names the parameter that says whether a query is of the group's template of this number.
pub(super) fn selector(template: usize) -> String {
    format!("$template {template}")
}

impl Group {
    pub(super) fn of(template: Template) -> Self {
        Self { templates: vec![template], common: None, apart: Vec::new() }
    }

    /// One for each query.
    pub(super) fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.templates.iter().flat_map(|template| &template.instances)
    }

    pub(super) fn everyone(&self) -> QuerySet {
        let queries = self.instances().count();
        QuerySet::empty(queries).of(0..queries)
    }

    /// Each template with the numbers of its queries.
    pub(super) fn ranges(&self) -> impl Iterator<Item = (&Template, Range<usize>)> {
        self.templates.iter().scan(0, |next, template| {
            let start = std::mem::replace(next, *next + template.instances.len());
            Some((template, start..*next))
        })
    }

    /// A parameter is NULL for the queries of other templates.
    pub(super) fn parameters<'a>(&self, members: QuerySet, session: &'a SessionState) -> Result<Parameters<'a>> {
        let (queries, mut values) = (self.instances().count(), HashMap::new());
        for (number, (template, range)) in self.ranges().enumerate() {
            let selected: ArrayRef = Arc::new(BooleanArray::from(vec![true; range.len()]));
            for (name, own) in template.parameters.iter().chain([(&selector(number), &selected)]) {
                let [before, after] =
                    [range.start, queries - range.end].map(|rows| new_null_array(own.data_type(), rows));
                values.insert(name.clone(), concat(&[&before, own, &after])?);
            }
        }
        Ok(Parameters { session, queries, members, values })
    }
}
