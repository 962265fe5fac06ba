//! The scalar functions of a shared plan.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, BooleanArray, ListArray, RecordBatch, UInt32Array},
    buffer::{BooleanBuffer, OffsetBuffer},
    compute::take,
    datatypes::{DataType, Field},
};
use datafusion::{
    common::{ScalarValue, internal_err},
    error::Result,
    logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};
use gleaner_shared_fs::spool;
use rkyv::{Archive, Deserialize, Serialize};

use super::{
    NAME, Test,
    first::first,
    sets::{Bits, QuerySet, Set, set_type, to_column, with_width, words_of},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub enum Operation {
    /// The queries for which a row passes.
    Mark(Test),
    /// Whether there are any.
    Passes(Test),
    /// Given a set, a list of the numbers of those of these classes that it meets.
    Classes(Vec<QuerySet>),
    /// Given a set and sort keys, the set less some queries for which the row is not among the first.
    /// Each direction says whether it descends, and whether NULL comes first.
    First { rows: u64, directions: Vec<(bool, bool)> },
    /// Given a number, that value of a column, which is held as a piece.
    Pick(Vec<u8>),
}

impl Operation {
    /// Over sets as wide as `like`.
    pub fn call(self, like: &QuerySet, arguments: Vec<Expr>) -> Result<Expr> {
        Ok(ScalarUDF::from(SetFunction::new((like.words() as u32, self))?).call(arguments))
    }
}

/// The one of `values` that `number` says.
pub fn pick(values: ArrayRef, number: Expr) -> Result<Expr> {
    let piece = spool::encode(&RecordBatch::try_from_iter([("values", values)])?)?;
    Operation::Pick(piece.to_vec()).call(&QuerySet::empty(0), vec![number])
}

#[derive(Debug)]
pub(super) struct SetFunction {
    /// With the words of a set.
    pub(super) spec: (u32, Operation),
    picked: Option<ArrayRef>,
    signature: Signature,
}

impl SetFunction {
    pub(super) fn new(spec: (u32, Operation)) -> Result<Self> {
        let picked = match &spec.1 {
            Operation::Pick(piece) => Some(spool::decode_column(piece.clone().into(), 0)?),
            _ => None,
        };
        Ok(Self { spec, picked, signature: Signature::variadic_any(Volatility::Immutable) })
    }

    fn run<const W: usize>(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        match (&self.spec.1, &self.picked) {
            (Operation::Mark(test), _) => to_column(test.run::<W>(arguments, rows)?),
            (Operation::Passes(test), _) => {
                let sets = test.run::<W>(arguments, rows)?;
                Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| sets[row].any()), None)))
            }
            (Operation::Classes(classes), _) => classes_met::<W>(words_of(&arguments[0])?.as_chunks().0, classes),
            (Operation::First { rows, directions }, _) => {
                to_column(first::<W>(words_of(&arguments[0])?.as_chunks().0, &arguments[1..], directions, *rows)?)
            }
            (_, Some(values)) => Ok(take(values, &arguments[0], None)?),
            (Operation::Pick(_), None) => internal_err!("there are no values to pick from"),
        }
    }
}

fn classes_met<const W: usize>(sets: &[Set<W>], classes: &[QuerySet]) -> Result<ArrayRef> {
    let mut class_of = vec![0; 64 * W];
    (0..).zip(classes).for_each(|(number, class)| class.fixed::<W>().each(|query| class_of[query] = number));
    let classes: Vec<Set<W>> = classes.iter().map(QuerySet::fixed).collect();
    let all = classes.iter().fold(Set::NONE, |all, class| all.or(*class));
    let mut numbers: Vec<u32> = Vec::new();
    let lengths = sets.iter().map(|set| {
        let (before, mut left) = (numbers.len(), set.and(all));
        for word in 0..W {
            while left[word] != 0 {
                let number = class_of[64 * word + left[word].trailing_zeros() as usize];
                numbers.push(number);
                left = left.without(classes[number as usize]);
            }
        }
        numbers.len() - before
    });
    let (offsets, item) = (OffsetBuffer::from_lengths(lengths), Field::new_list_field(DataType::UInt32, true));
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(UInt32Array::from(numbers)), None)?))
}

impl ScalarUDFImpl for SetFunction {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match &self.spec.1 {
            Operation::Mark(_) | Operation::First { .. } => set_type(self.spec.0 as usize),
            Operation::Passes(_) => DataType::Boolean,
            Operation::Classes(_) => DataType::new_list(DataType::UInt32, true),
            Operation::Pick(_) => self.picked.as_ref().map_or(DataType::Null, |values| values.data_type().clone()),
        })
    }

    fn should_evaluate_const(&self, _: &[&ScalarValue]) -> bool {
        false
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.into_iter().map(|argument| argument.into_array(call.number_rows));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        with_width!(self.spec.0, W => self.run::<W>(&arguments, call.number_rows)).map(ColumnarValue::Array)
    }
}

impl PartialEq for SetFunction {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec
    }
}

impl Eq for SetFunction {}

impl Hash for SetFunction {
    /// The optimiser hashes a plan many times, and an index is large.
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(&self.spec.1).hash(state);
    }
}
