//! The columns that a name could stand for, in whatever letter case.

use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::{
    common::{Diagnostic, Span, plan_datafusion_err},
    error::Result,
    sql::sqlparser::ast::Ident,
};

/// An entry of a FROM clause, with those of its columns that are known.
#[derive(Clone, Default)]
pub(super) struct Relation {
    pub(super) name: String,
    pub(super) fields: Fields,
}

/// As DataFusion reads it.
pub(super) fn normal(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub(super) fn is_alike(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// Spells `ident` as the field that it names: the one spelt the same, or else the only one alike.
pub(super) fn find<'a>(ident: &mut Ident, fields: impl Iterator<Item = &'a FieldRef>) -> Result<Option<FieldRef>> {
    let alike: Vec<_> = fields.filter(|field| is_alike(field.name(), &ident.value)).collect();
    let Some(&first) = alike.first() else { return Ok(None) };
    let exact = alike.iter().find(|field| *field.name() == ident.value);
    let found = match (exact, alike.iter().find(|field| field.name() != first.name())) {
        (Some(&exact), _) => exact,
        (None, None) => first,
        (None, Some(other)) => {
            let (first, other) = (first.name(), other.name());
            let error = plan_datafusion_err!("{ident} could be \"{first}\" or \"{other}\"; write it as one of them");
            return Err(error.with_diagnostic(Diagnostic::new_error("", Span::try_from_sqlparser_span(ident.span))));
        }
    };
    if normal(ident) != *found.name() {
        (ident.value, ident.quote_style) = (found.name().clone(), Some('"'));
    }
    Ok(Some(found.clone()))
}

pub(super) fn fields_of(relations: &[Relation]) -> impl Iterator<Item = &FieldRef> {
    relations.iter().flat_map(|relation| relation.fields.iter())
}

/// Respells a dotted name: any qualifiers, a column, then any fields within it. Gives the column,
/// unless the name goes on into it.
pub(super) fn find_path(path: &mut [Ident], scopes: &[Vec<Relation>]) -> Result<Option<FieldRef>> {
    for relations in scopes.iter().rev() {
        // A table's name may follow those of its catalog and schema.
        for at in (0..path.len().min(4)).rev() {
            let qualifier = at.checked_sub(1).map(|before| normal(&path[before]));
            let named = relations.iter().filter(|of| qualifier.as_ref().is_none_or(|name| of.name == *name));
            let Some(column) = find(&mut path[at], named.flat_map(|of| of.fields.iter()))? else { continue };
            let mut within = Some(column.clone());
            for ident in &mut path[at + 1..] {
                let Some(DataType::Struct(fields)) = within.as_ref().map(|field| field.data_type()) else { break };
                within = find(ident, fields.clone().iter())?;
            }
            return Ok((at + 1 == path.len()).then_some(column));
        }
    }
    Ok(None)
}
