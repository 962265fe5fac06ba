//! A shipped function of a group of rows.

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray},
    compute::filter,
    datatypes::{DataType, Field, FieldRef},
};
use datafusion::{
    common::{ScalarValue, not_impl_err},
    error::Result,
    logical_expr::{
        Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
        function::{AccumulatorArgs, StateFieldsArgs},
        utils::format_state_name,
    },
};
use gleaner_functions::{Caller, Function, Groups};
use gleaner_protocol::Failure;

use super::{Shipped, attempt::with_caller};
use crate::external;

impl AggregateUDFImpl for Shipped {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.result(given)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format_state_name(call.name, "state"), Groups::state_type(&self.function), true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(self.states(&call)?))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.states(&call)?))
    }
}

impl Shipped {
    fn states(&self, call: &AccumulatorArgs) -> Result<States> {
        if call.is_distinct || !call.order_bys.is_empty() {
            return not_impl_err!("DISTINCT or ORDER BY within {}; use a subquery", self.function.name);
        }
        Ok(States::new(&self.function))
    }
}

struct States {
    function: Arc<Function>,
    groups: Groups,
    count: usize,
}

impl States {
    fn new(function: &Arc<Function>) -> Self {
        Self { function: function.clone(), groups: Groups::new(function.clone()), count: 0 }
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut Groups, &Caller) -> Result<T, Failure>) -> Result<T> {
        with_caller(&self.function, |caller| work(&mut self.groups, caller))
    }

    fn emit(
        &mut self,
        to: EmitTo,
        take: fn(&mut Groups, &Caller, usize) -> Result<ArrayRef, Failure>,
    ) -> Result<ArrayRef> {
        let count = if let EmitTo::First(count) = to { count } else { self.count };
        let emitted = self.with(|groups, caller| take(groups, caller, count))?;
        self.count -= count;
        self.groups.forget(count).map(|()| emitted).map_err(external)
    }
}

impl GroupsAccumulator for States {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        of: &[usize],
        kept: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.count = count;
        let Some(kept) = kept else { return self.with(|groups, caller| groups.add_rows(caller, values, of)) };
        let values = values.iter().map(|array| filter(array, kept)).collect::<Result<Vec<_>, _>>()?;
        let of: Vec<_> = of.iter().zip(kept).filter(|(_, kept)| *kept == Some(true)).map(|(&group, _)| group).collect();
        self.with(|groups, caller| groups.add_rows(caller, &values, &of))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], of: &[usize], count: usize) -> Result<()> {
        self.count = count;
        self.with(|groups, caller| groups.add_states(caller, &states[0], of))
    }

    fn state(&mut self, to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.emit(to, Groups::states)?])
    }

    fn evaluate(&mut self, to: EmitTo) -> Result<ArrayRef> {
        self.emit(to, Groups::results)
    }

    fn convert_to_state(&self, values: &[ArrayRef], kept: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut alone, rows) = (Self::new(&self.function), values[0].len());
        GroupsAccumulator::update_batch(&mut alone, values, &(0..rows).collect::<Vec<_>>(), kept, rows)?;
        GroupsAccumulator::state(&mut alone, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.groups.bytes()
    }
}

/// One group. A window asks for its result again and again, so nothing is forgotten.
impl Accumulator for States {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.with(|groups, caller| groups.states(caller, 1))?, 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.with(|groups, caller| groups.results(caller, 1))?, 0)
    }

    fn size(&self) -> usize {
        self.groups.bytes()
    }
}

impl fmt::Debug for States {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "States of {}", self.function.name)
    }
}
