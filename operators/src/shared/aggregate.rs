//! The aggregate function of a shared plan. For each group it gives a list of cells: a set of queries
//! that have the same rows in the group, and the results of ordinary aggregates over those rows.

use std::{fmt, sync::Arc};

use arrow::{
    array::ArrayRef,
    datatypes::{DataType, Field, FieldRef, Fields, Schema},
};
use datafusion::{
    common::{ScalarValue, internal_datafusion_err},
    error::Result,
    functions_aggregate::all_default_aggregate_functions,
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
    physical_expr::{aggregate::AggregateExprBuilder, expressions::Column},
};
use parking_lot::Mutex;
use rkyv::{Archive, Deserialize, Serialize};

use super::{
    NAME, QuerySet,
    cells::{Cells, Inner},
    sets::{set_type, with_width},
};

/// The function's arguments are the row's set, its presence if there is one, and those of each part.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct ByCell {
    pub parts: Vec<Part>,
    /// The queries that have the first group whatever the rows. With no `GROUP BY`, that is all.
    pub always: QuerySet,
    /// A second set names queries that have the row's group, though the row adds nothing to it.
    pub has_presence: bool,
}

/// One of DataFusion's aggregates.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub arguments: u32,
    pub is_distinct: bool,
    /// One more argument says which rows count.
    pub is_filtered: bool,
}

impl ByCell {
    /// The fields of a cell are named by their positions, and the set is the first.
    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        AggregateUDF::from(CellFunction::new(self)).call(arguments)
    }

    fn inner(&self, kinds: &[DataType]) -> Result<Vec<Inner>> {
        let fields = kinds.iter().enumerate().map(|(index, kind)| Field::new(index.to_string(), kind.clone(), true));
        let (schema, known) = (Arc::new(Schema::new(fields.collect::<Fields>())), all_default_aggregate_functions());
        let mut next = 1 + usize::from(self.has_presence);
        let inner = self.parts.iter().map(|part| {
            let arguments = next..next + part.arguments as usize;
            next = arguments.end + usize::from(part.is_filtered);
            let function = known.iter().find(|function| function.name() == part.name);
            let function = function.ok_or_else(|| internal_datafusion_err!("there is no {}", part.name))?;
            let columns = arguments.clone().map(|index| Arc::new(Column::new(&index.to_string(), index)) as _);
            let builder = AggregateExprBuilder::new(function.clone(), columns.collect()).schema(schema.clone());
            let expr = Arc::new(builder.alias(&part.name).with_distinct(part.is_distinct).build()?);
            let (states, kinds) = (expr.state_fields()?, kinds[arguments.clone()].to_vec());
            Ok(Inner { expr, filter: part.is_filtered.then_some(arguments.end), arguments, kinds, states })
        });
        inner.collect()
    }

    fn list_of(&self, values: impl Iterator<Item = FieldRef>) -> DataType {
        let kinds = [set_type(self.always.words())].into_iter().chain(values.map(|field| field.data_type().clone()));
        DataType::new_list(DataType::Struct(cell_fields(kinds)), true)
    }
}

pub(super) fn cell_fields(kinds: impl Iterator<Item = DataType>) -> Fields {
    kinds.enumerate().map(|(index, kind)| Field::new(index.to_string(), kind, true)).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CellFunction {
    pub(super) spec: ByCell,
    signature: Signature,
}

impl CellFunction {
    pub(super) fn new(spec: ByCell) -> Self {
        Self { spec, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

fn kinds(fields: &[FieldRef]) -> Vec<DataType> {
    fields.iter().map(|field| field.data_type().clone()).collect()
}

impl AggregateUDFImpl for CellFunction {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.spec.list_of(self.spec.inner(given)?.iter().map(|inner| inner.expr.field())))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let states = self.spec.inner(&kinds(call.input_fields))?.into_iter().flat_map(|inner| inner.states);
        Ok(vec![Field::new(format!("{}[cells]", call.name), self.spec.list_of(states), true).into()])
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let (inner, ByCell { always, has_presence, .. }) = (self.spec.inner(&kinds(call.expr_fields))?, &self.spec);
        with_width!(always.words(), W => Ok(Box::new(Cells::<W>::new(inner, always.fixed(), *has_presence)?)))
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut group = OneGroup(Mutex::new(self.create_groups_accumulator(call)?));
        group.0.get_mut().update_batch(&[], &[], None, 1)?;
        Ok(Box::new(group))
    }
}

/// The lock is never taken by two: it is there because an accumulator must be `Sync`.
struct OneGroup(Mutex<Box<dyn GroupsAccumulator>>);

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.get_mut().update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.get_mut().merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.get_mut().evaluate(EmitTo::All)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.get_mut().state(EmitTo::All)?.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn size(&self) -> usize {
        self.0.lock().size()
    }
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAME)
    }
}
