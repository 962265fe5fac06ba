//! The tests of a scan, and their running over one window.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions},
    buffer::BooleanBuffer,
    datatypes::{Field, FieldRef, Fields, Schema, SchemaRef},
};
use datafusion::{
    common::ScalarValue,
    error::Result,
    physical_expr::{
        PhysicalExpr, conjunction,
        utils::{collect_columns, reassign_expr_columns},
    },
};
use gleaner_protocol::{Encoding, FileSplits, KeyFilter, KeyRange, KeySet};

use super::{
    Form, Scan,
    column::{Column, Constant, Rows},
};
use crate::{as_integers, key_set};

#[derive(Clone)]
pub(super) struct Sieve {
    pub(super) columns: SchemaRef,
    pub(super) keys: Option<KeyRange>,
    output: SchemaRef,
    tests: Arc<[Test]>,

    pub(super) encoding: Encoding,
    constants: Vec<(usize, ScalarValue)>,
}

struct Test {
    columns: Vec<usize>,
    kind: Kind,
}

enum Kind {
    Range(KeyRange),
    Member(Arc<KeySet>),
    Predicate(Arc<dyn PhysicalExpr>, SchemaRef),
}

/// The columns of one split, and what the tests have learnt of their dictionaries.
pub(super) struct Split {
    columns: Vec<Box<dyn Column>>,
    verdicts: Vec<Verdicts>,
}

#[derive(Clone)]
enum Verdicts {
    Untried,
    /// Statistics show that every row passes.
    AllPass,
    ByCode(Vec<bool>),
    /// The test failed on some entry, which may belong only to rows that earlier tests remove.
    ByRow,
}

impl Sieve {
    pub(super) fn new(scan: &Scan, keys: Option<KeyRange>, filters: &[KeyFilter], output: SchemaRef) -> Result<Self> {
        let mut tests = Vec::new();
        tests.extend(keys.map(|range| Test { columns: vec![range.column as usize], kind: Kind::Range(range) }));
        for filter in filters {
            tests.push(Test { columns: vec![filter.column as usize], kind: Kind::Member(filter.keys.clone()) });
        }
        let columns_of = |predicate: &Arc<dyn PhysicalExpr>| {
            let mut columns: Vec<_> = collect_columns(predicate).iter().map(|column| column.index()).collect();
            columns.sort_unstable();
            columns
        };
        for alike in scan.predicates.chunk_by(|a, b| columns_of(a) == columns_of(b)) {
            let columns = columns_of(&alike[0]);
            let schema = Arc::new(scan.columns.project(&columns)?);
            let predicate = reassign_expr_columns(conjunction(alike.iter().cloned()), &schema)?;
            tests.push(Test { columns, kind: Kind::Predicate(predicate, schema) });
        }
        let (encoding, constants) = (scan.encoding, Vec::new());
        Ok(Self { columns: scan.columns.clone(), keys, output, tests: tests.into(), encoding, constants })
    }

    /// The same tests, with `columns` named as one file names them, and with what its folders give.
    pub(super) fn of_file(self: &Arc<Self>, file: &FileSplits) -> Result<Arc<Self>> {
        let is_renamed = self.encoding == Encoding::Parquet && !file.form.is_empty();
        if !is_renamed && file.constants.is_empty() {
            return Ok(self.clone());
        }
        let mut sieve = Self::clone(self);
        if is_renamed && let Form::Names(names) = Form::decode(&file.form)? {
            let rename = |(field, name): (&FieldRef, Option<String>)| {
                Field::clone(field).with_name(name.unwrap_or_else(|| field.name().clone()))
            };
            sieve.columns =
                Arc::new(Schema::new(self.columns.fields().iter().zip(names).map(rename).collect::<Fields>()));
        }
        for (column, text) in &file.constants {
            let value = ScalarValue::Utf8(text.clone()).cast_to(self.columns.field(*column as usize).data_type())?;
            sieve.constants.push((*column as usize, value));
        }
        Ok(Arc::new(sieve))
    }

    /// `within_keys` says that all of the split lies in the unit's key range.
    pub(super) fn split(&self, mut columns: Vec<Box<dyn Column>>, within_keys: bool) -> Split {
        for (column, value) in &self.constants {
            columns[*column] = Box::new(Constant(value.clone()));
        }
        let verdict = |test: &Test| match test.kind {
            Kind::Range(_) if within_keys => Verdicts::AllPass,
            _ if test.columns.len() == 1 => Verdicts::Untried,
            _ => Verdicts::ByRow,
        };
        Split { columns, verdicts: self.tests.iter().map(verdict).collect() }
    }

    /// The output for those of `rows` that pass every test.
    pub(super) fn sift(&self, split: &mut Split, mut rows: Rows) -> Result<RecordBatch> {
        for (test, verdicts) in self.tests.iter().zip(&mut split.verdicts) {
            if let Some(passed) = test.run(&mut split.columns, verdicts, &rows)? {
                match passed.count_set_bits() {
                    0 => return Ok(RecordBatch::new_empty(self.output.clone())),
                    count if count < rows.len() => rows.picked = Some(narrow(rows.picked.as_deref(), &passed, count)),
                    _ => {}
                }
            }
        }
        let columns = split.columns[..self.output.fields().len()].iter_mut().map(|column| column.values(&rows));
        batch(&self.output, columns.collect::<Result<_>>()?, rows.len())
    }
}

impl Test {
    /// `None` if every row passes.
    fn run(
        &self,
        columns: &mut [Box<dyn Column>],
        verdicts: &mut Verdicts,
        rows: &Rows,
    ) -> Result<Option<BooleanBuffer>> {
        if matches!(verdicts, Verdicts::AllPass) {
            return Ok(None);
        }
        if !matches!(verdicts, Verdicts::ByRow)
            && let Some(codes) = columns[self.columns[0]].codes(rows)?
        {
            if matches!(verdicts, Verdicts::Untried) {
                let dictionary = columns[self.columns[0]].dictionary()?;
                let passed = dictionary.and_then(|entries| self.evaluate(entries.len(), vec![entries]).ok());
                *verdicts = passed.map_or(Verdicts::ByRow, |passed| Verdicts::ByCode(passed.iter().collect()));
            }
            if let Verdicts::ByCode(passes) = verdicts {
                return Ok(Some(BooleanBuffer::collect_bool(codes.len(), |row| passes[codes[row] as usize])));
            }
        }
        let values = self.columns.iter().map(|&column| columns[column].values(rows));
        self.evaluate(rows.len(), values.collect::<Result<_>>()?).map(Some)
    }

    fn evaluate(&self, rows: usize, values: Vec<ArrayRef>) -> Result<BooleanBuffer> {
        match &self.kind {
            Kind::Range(range) => {
                let keys = as_integers(&values[0])?;
                let low = range.low.unwrap_or(i64::MIN);
                let holds = |key: i64| key >= low && range.high.is_none_or(|high| key < high);
                let inside = BooleanBuffer::collect_bool(rows, |row| holds(keys.value(row)));
                Ok(match (keys.nulls(), range.low) {
                    (None, _) => inside,
                    (Some(nulls), Some(_)) => &inside & nulls.inner(),
                    (Some(nulls), None) => &inside | &!nulls.inner(),
                })
            }
            Kind::Member(set) => Ok(key_set::test(set, &values[0])?),
            Kind::Predicate(predicate, schema) => {
                let passed = predicate.evaluate(&batch(schema, values, rows)?)?.into_array(rows)?;
                let Some(passed) = passed.as_boolean_opt() else { return Ok(BooleanBuffer::new_unset(rows)) };
                Ok(passed.nulls().map_or_else(|| passed.values().clone(), |nulls| passed.values() & nulls.inner()))
            }
        }
    }
}

fn narrow(picked: Option<&[u32]>, passed: &BooleanBuffer, count: usize) -> Vec<u32> {
    let mut rows = Vec::with_capacity(count);
    match picked {
        None => rows.extend(passed.set_indices_u32()),
        Some(picked) => rows.extend(passed.set_indices().map(|position| picked[position])),
    }
    rows
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
