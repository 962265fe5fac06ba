//! The types that tables have, and the one that holds the values of two others.

use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION,
    DataType::{self, *},
    Field, FieldRef, Fields, TimeUnit,
};

/// An object with more keys is a dictionary rather than a record, and stays text.
pub(crate) const MOST_FIELDS: usize = 500;
/// Every decimal of so many digits has a double of its own.
pub(crate) const DOUBLE_DIGITS: u8 = 15;

/// `None` if only text could.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => widen(values, other)?,
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), other)
        | (other, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
            if other.is_string() || matches!(other, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) =>
        {
            BinaryView
        }
        _ if a.is_string() && b.is_string() => Utf8View,
        _ if a.is_numeric() && b.is_numeric() => numbers(a, b)?,
        (Date32 | Date64, Date32 | Date64) => Date32,
        (Date32 | Date64, time @ Timestamp(_, None)) | (time @ Timestamp(_, None), Date32 | Date64) => time.clone(),
        (Timestamp(a, here), Timestamp(b, there)) => match (here, there) {
            _ if here == there => Timestamp(*a.max(b), here.clone()),
            (Some(_), Some(_)) => Timestamp(*a.max(b), Some("UTC".into())),
            // A time with no zone is no instant.
            _ => return None,
        },
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => Time64(TimeUnit::Nanosecond),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Struct(a), Struct(b)) => Struct(by_name(a, b)?),
        (Map(a, _), Map(b, _)) => {
            let ((a_keys, a_values), (b_keys, b_values)) = (entry(a)?, entry(b)?);
            map(or_text(a_keys, b_keys), or_text(a_values, b_values))
        }
        _ => DataType::new_list(or_text(item(a)?, item(b)?), true),
    })
}

fn or_text(a: &DataType, b: &DataType) -> DataType {
    widen(a, b).unwrap_or(Utf8)
}

fn numbers(a: &DataType, b: &DataType) -> Option<DataType> {
    if a.is_floating() || b.is_floating() {
        let fits =
            |kind: &DataType| !kind.is_decimal() || digits(kind).is_some_and(|(w, f)| w + f <= DOUBLE_DIGITS.into());
        return (fits(a) && fits(b)).then_some(Float64);
    }
    let ((a_whole, a_fraction), (b_whole, b_fraction)) = (digits(a)?, digits(b)?);
    let (whole, fraction) = (a_whole.max(b_whole), a_fraction.max(b_fraction));
    if a.is_integer() && b.is_integer() {
        if a.is_signed_integer() == b.is_signed_integer() {
            return Some(if a_whole > b_whole { a } else { b }.clone());
        } else if ![a, b].contains(&&UInt64) {
            return Some(Int64);
        }
    }
    // Writers declare 38 digits for want of a better number, and a value that needs them fails its cast.
    let is_narrow = ![a, b].iter().any(|kind| matches!(kind, Decimal256(..)));
    is_narrow.then(|| Decimal128((whole + fraction).min(DECIMAL128_MAX_PRECISION.into()) as u8, fraction as i8))
}

/// Before the point and after it.
fn digits(kind: &DataType) -> Option<(i16, i16)> {
    Some(match *kind {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(all, scale) | Decimal64(all, scale) | Decimal128(all, scale) | Decimal256(all, scale) => {
            (i16::from(all) - i16::from(scale), scale.into())
        }
        _ => return None,
    })
}

fn by_name(a: &Fields, b: &Fields) -> Option<Fields> {
    let shared = a.iter().map(|field| match b.find(field.name()) {
        Some((_, other)) => Arc::new(Field::new(field.name(), or_text(field.data_type(), other.data_type()), true)),
        None => field.clone(),
    });
    let all = shared.chain(b.iter().filter(|field| a.find(field.name()).is_none()).cloned());
    let fields: Fields = all.map(|field| field.as_ref().clone().with_nullable(true)).collect();
    (fields.len() <= MOST_FIELDS).then_some(fields)
}

pub(crate) fn item(list: &DataType) -> Option<&DataType> {
    match list {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

fn entry(entries: &FieldRef) -> Option<(&DataType, &DataType)> {
    let Struct(fields) = entries.data_type() else { return None };
    Some((fields.first()?.data_type(), fields.get(1)?.data_type()))
}

fn map(keys: DataType, values: DataType) -> DataType {
    let entry = Struct(vec![Field::new("key", keys, false), Field::new("value", values, true)].into());
    Map(Arc::new(Field::new("entries", entry, false)), false)
}

/// The type of a table's column whose values are stored as `kind`. What has no type of its own is text.
pub(crate) fn settled(kind: &DataType) -> DataType {
    match nested(kind) {
        Utf8 => Utf8View,
        Binary => BinaryView,
        other => other,
    }
}

fn nested(kind: &DataType) -> DataType {
    match kind {
        Null | LargeUtf8 | Utf8View | Union(..) => Utf8,
        LargeBinary | BinaryView => Binary,
        Float16 => Float32,
        Date64 => Date32,
        &Decimal32(all, scale) | &Decimal64(all, scale) => Decimal128(all, scale),
        Dictionary(_, values) => nested(values),
        RunEndEncoded(_, values) => nested(values.data_type()),
        Struct(fields) if fields.is_empty() => Utf8,
        Struct(fields) => Struct(fields.iter().map(|it| Field::new(it.name(), nested(it.data_type()), true)).collect()),
        Map(entries, _) if let Some((keys, values)) = entry(entries) => map(nested(keys), nested(values)),
        FixedSizeList(item, length) if item.data_type().is_numeric() => {
            DataType::new_fixed_size_list(nested(item.data_type()), *length, true)
        }
        _ if let Some(item) = item(kind) => DataType::new_list(nested(item), true),
        other => other.clone(),
    }
}

/// Serialises types. Arrow's own names for nested ones do not parse if a field's name is odd.
pub(crate) mod as_text {
    use arrow::{
        datatypes::{DataType, Field},
        error::ArrowError,
    };
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    #[derive(Serialize, Deserialize)]
    enum Written {
        Named(String),
        List(Box<Written>),
        Map(Box<[Written; 2]>),
        Struct(Vec<(String, Written)>),
    }

    fn write(kind: &DataType) -> Written {
        match kind {
            DataType::List(item) => Written::List(Box::new(write(item.data_type()))),
            DataType::Map(entries, _) if let Some((keys, values)) = super::entry(entries) => {
                Written::Map(Box::new([keys, values].map(write)))
            }
            DataType::Struct(fields) => {
                Written::Struct(fields.iter().map(|field| (field.name().clone(), write(field.data_type()))).collect())
            }
            other => Written::Named(other.to_string()),
        }
    }

    fn read(written: &Written) -> Result<DataType, ArrowError> {
        Ok(match written {
            Written::Named(name) => name.parse()?,
            Written::List(item) => DataType::new_list(read(item)?, true),
            Written::Map(entry) => super::map(read(&entry[0])?, read(&entry[1])?),
            Written::Struct(fields) => {
                let field = |(name, kind): &(String, Written)| Ok(Field::new(name, read(kind)?, true));
                DataType::Struct(fields.iter().map(field).collect::<Result<_, ArrowError>>()?)
            }
        })
    }

    pub(crate) fn serialize<S: Serializer>(types: &[DataType], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(types.iter().map(write))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<DataType>, D::Error> {
        Vec::<Written>::deserialize(deserializer)?.iter().map(|it| read(it).map_err(D::Error::custom)).collect()
    }
}
