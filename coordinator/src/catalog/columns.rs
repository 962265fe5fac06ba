//! The columns that hold all of a table's files, and how each file holds them.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    compute::can_cast_types,
    datatypes::{DataType, Field, Fields, Schema},
};
use datafusion::{common::plan_err, error::Result};
use gleaner_formats::{Format, Matching, Union, widen};
use gleaner_operators::{external, scan::Form, survey::Surveyed};

/// Files that are written alike share a form.
#[derive(Debug, Default)]
pub(super) struct Forms {
    pub(super) distinct: Vec<Form>,
    /// For each file, a position among those.
    pub(super) of_file: Vec<u32>,
}

impl Forms {
    pub(super) fn new(each: impl Iterator<Item = Result<Form>>) -> Result<Self> {
        let (mut known, mut forms) = (HashMap::new(), Self::default());
        for form in each {
            let (form, next) = (form?, known.len() as u32);
            let last = forms.of_file.last().copied().filter(|&last| forms.distinct[last as usize] == form);
            forms.of_file.push(last.unwrap_or_else(|| {
                *known.entry(form).or_insert_with_key(|form| {
                    forms.distinct.push(form.clone());
                    next
                })
            }));
        }
        Ok(forms)
    }

    pub(super) fn of(&self, file: usize) -> &Form {
        &self.distinct[self.of_file[file] as usize]
    }
}

/// Declared columns are found in CSV files by position, and in any other by name.
pub(super) fn of_outlines(files: &[Arc<Surveyed>], declared: Option<Fields>) -> Result<(Fields, Forms)> {
    let outlines = || files.iter().filter_map(|file| Some((&file.version.path, file.outline()?)));
    let positional = declared.as_ref().filter(|_| outlines().any(|(_, outline)| outline.layout.format == Format::Csv));
    let mut union = Union::new(if positional.is_some() { Matching::ByPosition } else { Matching::ByName });
    for (path, outline) in outlines() {
        let held = outline.columns.len();
        if let Some(wanted) = positional.map(|fields| fields.len()).filter(|&wanted| held != wanted && held > 0) {
            return plan_err!("{path} has {held} columns, but the table declares {wanted}");
        }
        union.add(outline);
    }
    let schema = declared.map_or_else(|| union.schema(), Schema::new);
    let form = |file: &Arc<Surveyed>| match file.outline() {
        Some(outline) => union.reading(&file.version.path, outline, &schema).map(Form::Records).map_err(external),
        None => Ok(Form::Plain),
    };
    Ok((schema.fields().clone(), Forms::new(files.iter().map(form))?))
}

/// A column that a file lacks is NULL there.
pub(super) fn of_footers(files: &[Arc<Surveyed>], declared: Option<Fields>) -> Result<(Fields, Forms)> {
    let is_alike = |a: &Arc<Surveyed>, b: &Arc<Surveyed>| held(a) == held(b);
    let fields = match declared {
        Some(declared) => declared,
        None => merge(files.chunk_by(is_alike).map(|run| &*run[0]))?,
    };
    let names = Names::of(&fields);
    let run = |run: &[Arc<Surveyed>]| {
        let (mut own, held) = (vec![None; fields.len()], held(&run[0]).cloned().unwrap_or_default());
        for (field, column) in held.iter().zip(names.find(&held)) {
            column.map(|column| own[column].get_or_insert_with(|| field.name().clone()));
        }
        std::iter::repeat_n(Form::Names(own), run.len()).map(Ok)
    };
    let forms = Forms::new(files.chunk_by(is_alike).flat_map(run))?;
    Ok((fields, forms))
}

fn held(file: &Surveyed) -> Option<&Fields> {
    Some(file.groups()?.schema().fields())
}

#[derive(Default)]
struct Names {
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl Names {
    fn of(fields: &Fields) -> Self {
        let mut names = Self::default();
        fields.iter().for_each(|field| _ = names.add(field.name()));
        names
    }

    fn add(&mut self, name: &str) -> usize {
        let next = self.exact.len();
        self.folded.entry(name.to_ascii_lowercase()).or_insert(next);
        *self.exact.entry(name.to_owned()).or_insert(next)
    }

    /// A name that no column has exactly matches one that differs in case, unless the file has two such.
    fn find(&self, held: &Fields) -> Vec<Option<usize>> {
        let alike = |name: &String| {
            let column = self.folded.get(&name.to_ascii_lowercase())?;
            (held.iter().filter(|field| field.name().eq_ignore_ascii_case(name)).count() == 1).then_some(column)
        };
        held.iter().map(|field| self.exact.get(field.name()).or_else(|| alike(field.name())).copied()).collect()
    }
}

fn merge<'a>(files: impl Iterator<Item = &'a Surveyed>) -> Result<Fields> {
    let (mut names, mut fields, mut count) = (Names::default(), Vec::<(Field, usize)>::new(), 0);
    for file in files {
        count += 1;
        let held = held(file).cloned().unwrap_or_default();
        for (found, column) in held.iter().zip(names.find(&held)) {
            let column = column.unwrap_or_else(|| names.add(found.name()));
            if column == fields.len() {
                fields.push((Field::new(found.name(), found.data_type().clone(), false), 0));
            }
            let (field, seen_in) = &mut fields[column];
            let (so_far, new) = (field.data_type(), found.data_type());
            let is_flat = |kind: &DataType| !kind.is_nested() && can_cast_types(kind, &DataType::Utf8View);
            let Some(kind) = widen(so_far, new).or((is_flat(so_far) && is_flat(new)).then_some(DataType::Utf8View))
            else {
                return plan_err!(
                    "column {} is {new} in {} but {so_far} in earlier files",
                    found.name(),
                    file.version.path
                );
            };
            *field = Field::new(field.name(), kind, field.is_nullable() || found.is_nullable());
            *seen_in += 1;
        }
    }
    let finish = |(field, seen_in): (Field, usize)| if seen_in < count { field.with_nullable(true) } else { field };
    Ok(fields.into_iter().map(finish).collect())
}
