//! Lists and describes the tables that the user may read.

use tokio_postgres::{Client, Row, types::Type};

use crate::{
    ColumnInfo, TableInfo,
    error::Result,
    kind::Kind,
    table::{Dialect, Form, named},
};

const RELATIONS: &str = "
    SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind IN ('r', 'p', 'm')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'm', 'v', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY 4 DESC, 2, 3";

/// A domain is followed down to its base type, and an array gives the type of its elements.
const COLUMNS: &str = "
    WITH RECURSIVE a AS (
        SELECT attnum, attname, attcollation, atttypid AS base, atttypmod AS modifier, attndims::int AS dimensions
        FROM pg_attribute
        WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')
        UNION ALL
        SELECT attnum, attname, attcollation, typbasetype, typtypmod, typndims
        FROM a JOIN pg_type t ON t.oid = base AND typtype = 'd')
    SELECT attname AS name, coalesce(e.oid, base) AS type, modifier,
        CASE WHEN e.oid IS NULL THEN 0 ELSE greatest(dimensions, 1) END AS dimensions,
        coalesce(collisdeterministic, true) AS deterministic, getdatabaseencoding() = 'UTF8' AS utf8,
        (SELECT n_distinct FROM pg_stats s WHERE (schemaname, tablename, s.attname) = ($2, $3, a.attname)
            ORDER BY inherited DESC LIMIT 1) AS n_distinct
    FROM a JOIN pg_type t ON t.oid = base AND t.typtype <> 'd'
        LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
        LEFT JOIN pg_collation c ON c.oid = attcollation
    ORDER BY attnum";

const SAMPLE_ROWS: usize = 100;

struct Relation {
    oid: u32,
    path: [String; 2],
    /// In the search path.
    visible: bool,
    /// Not a view or a foreign table, whose first rows may be costly.
    stored: bool,
}

impl Relation {
    fn name(&self) -> String {
        if self.visible { self.path[1].clone() } else { self.path.join(".") }
    }
}

async fn relations(client: &Client) -> Result<Vec<Relation>> {
    let relation = |row: &Row| {
        let path = [row.try_get(1)?, row.try_get(2)?];
        Ok(Relation { oid: row.try_get(0)?, path, visible: row.try_get(3)?, stored: row.try_get(4)? })
    };
    client.query_typed(RELATIONS, &[]).await?.iter().map(relation).collect()
}

pub(crate) async fn table_names(client: &Client) -> Result<Vec<String>> {
    Ok(relations(client).await?.iter().map(Relation::name).collect())
}

pub(crate) async fn describe(client: &Client, name: &str) -> Result<Option<TableInfo>> {
    let relations = relations(client).await?;
    let found = named(&relations, name, Relation::name).or_else(|| named(&relations, name, |it| it.path.join(".")));
    let Some(relation) = found else { return Ok(None) };
    let (name, path) = (relation.name(), relation.path.clone());
    let mut table = TableInfo { name, columns: Vec::new(), rows: 0.0, dialect: Dialect::Postgres, path };

    // The planner has an estimate even for a view, or for a table that was never analysed.
    let plan = client.query_typed(&format!("EXPLAIN SELECT FROM {}", table.relation()), &[]).await?;
    let estimate = |row: &Row| row.try_get::<_, &str>(0).ok()?.rsplit_once(" rows=")?.1.split(' ').next()?.parse().ok();
    table.rows = plan.first().and_then(estimate).unwrap_or_default();

    let [schema, name] = &relation.path;
    let rows =
        client.query_typed(COLUMNS, &[(&relation.oid, Type::OID), (schema, Type::NAME), (name, Type::NAME)]).await?;
    table.columns = rows.iter().map(|row| column(row, table.rows)).collect::<Result<_>>()?;
    if relation.stored {
        measure_widths(client, &mut table).await?;
    }
    Ok(Some(table))
}

fn column(row: &Row, rows: f64) -> Result<ColumnInfo> {
    let stored = Type::from_oid(row.try_get("type")?);
    let (modifier, deterministic): (i32, bool) = (row.try_get("modifier")?, row.try_get("deterministic")?);
    let native = stored.as_ref().and_then(|stored| native(stored, modifier)).filter(|_| deterministic);
    let form = if native.is_some() { Form::Typed } else { Form::Cast };
    let (kind, form) = match (row.try_get("dimensions")?, native.unwrap_or(Kind::Text)) {
        (0, kind) => (kind, form),
        (1, kind) => (Kind::List(Box::new(kind)), form),
        _ => (Kind::Text, Form::Cast),
    };
    let comparable = match kind {
        // Another encoding has another order of bytes, and lacks some characters.
        Kind::Text => row.try_get("utf8")?,
        // A numeric is compared with more digits than are read.
        Kind::Float64 => stored == Some(Type::FLOAT8),
        // PostgreSQL takes a month for 30 days, and a day for 24 hours.
        Kind::Interval | Kind::List(_) => false,
        _ => true,
    };
    // A negative count is a share of the rows, and zero is unknown.
    let distinct = row.try_get::<_, Option<f32>>("n_distinct")?.map(f64::from).filter(|count| *count != 0.0);
    let distinct = distinct.map(|count| if count < 0.0 { -count * rows } else { count });
    Ok(ColumnInfo { name: row.try_get("name")?, bytes: kind.bytes(None), distinct, kind, form, comparable })
}

/// The kind of a type that is read in its binary form.
fn native(stored: &Type, modifier: i32) -> Option<Kind> {
    Some(match *stored {
        Type::BOOL => Kind::Boolean,
        Type::INT2 => Kind::Int16,
        Type::INT4 => Kind::Int32,
        Type::INT8 => Kind::Int64,
        Type::FLOAT4 => Kind::Float32,
        Type::FLOAT8 => Kind::Float64,
        Type::NUMERIC if modifier < 0 => Kind::Float64,
        Type::NUMERIC => {
            // After a header of 4, the precision is the high half and the scale is 11 signed bits.
            let (precision, scale) = ((modifier - 4) >> 16, ((modifier - 4) << 21) >> 21);
            let (precision, scale) = if scale < 0 { (precision - scale, 0) } else { (precision.max(scale), scale) };
            (precision <= 38).then_some(Kind::Decimal { precision: precision as u8, scale: scale as i8 })?
        }
        Type::TEXT | Type::VARCHAR => Kind::Text,
        Type::BYTEA => Kind::Binary,
        Type::DATE => Kind::Date,
        Type::TIME => Kind::Time,
        Type::TIMESTAMP => Kind::Timestamp,
        Type::TIMESTAMPTZ => Kind::Instant,
        Type::INTERVAL => Kind::Interval,
        _ => return None,
    })
}

/// The server's statistics will not do: they give a large value the width of the pointer to it.
async fn measure_widths(client: &Client, table: &mut TableInfo) -> Result<()> {
    let measure = |column: &ColumnInfo| match column.kind {
        Kind::Text | Kind::Binary => format!("octet_length({})", table.value(column)),
        Kind::List(ref element) => format!("cardinality({}) * {:?}", table.value(column), element.bytes(None)),
        _ => "0".to_owned(),
    };
    let widths: Vec<_> =
        table.columns.iter().map(|column| format!("coalesce({}, 0)::float8", measure(column))).collect();
    let sql = format!("SELECT {} FROM {} LIMIT {SAMPLE_ROWS}", widths.join(", "), table.relation());
    let sample = client.query_typed(&sql, &[]).await?;
    for (index, column) in table.columns.iter_mut().enumerate() {
        let total = sample.iter().map(|row| Ok(row.try_get::<_, f64>(index)?)).sum::<Result<f64>>()?;
        column.bytes = column.kind.bytes((!sample.is_empty()).then(|| total / sample.len() as f64));
    }
    Ok(())
}
