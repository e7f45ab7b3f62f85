//! Reads a table's columns from the database's catalog.

use super::Session;
use super::sql::{Dialect, quote};
use crate::Result;
use crate::record::{Field, Kind};

/// The most significant digits that survive SQLite's floats.
pub(super) const SQLITE_DIGITS: u32 = 15;

pub(super) struct Column {
    /// For a type that Tripline does not know, the kind is text.
    pub(super) field: Field,
    pub(super) is_known: bool,
    pub(super) is_primary: bool,
    /// The table that its foreign key refers to.
    pub(super) parent: Option<String>,
}

/// Each gives: name, type, type with its length or scale, not null, has a default, generated,
/// part of the primary key, unique by itself, the table that it refers to.
const SQLITE_COLUMNS: &str = "
    SELECT c.name, c.type, c.type, c.\"notnull\", c.dflt_value IS NOT NULL, c.hidden > 1, c.pk > 0,
        EXISTS (SELECT 1 FROM pragma_index_list(t.name) i WHERE i.\"unique\" AND NOT i.partial
            AND (SELECT group_concat(coalesce(name, '')) FROM pragma_index_info(i.name)) = c.name),
        (SELECT f.\"table\" FROM pragma_foreign_key_list(t.name) f WHERE f.\"from\" = c.name COLLATE NOCASE)
    FROM (SELECT ? AS name) t, pragma_table_xinfo(t.name) c WHERE c.hidden <> 1 ORDER BY c.cid";
const POSTGRES_COLUMNS: &str = "
    SELECT a.attname::text, format_type(base.oid, -1),
        CASE WHEN base.typtype = 'e' THEN 'text' ELSE format_type(base.oid, greatest(a.atttypmod, t.typtypmod)) END,
        a.attnotnull, a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL, a.attgenerated <> '' OR a.attidentity = 'a',
        EXISTS (SELECT 1 FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisprimary AND a.attnum = ANY (i.indkey)),
        EXISTS (SELECT 1 FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisunique AND i.indnkeyatts = 1
            AND i.indkey[0] = a.attnum AND i.indpred IS NULL),
        (SELECT r.relname::text FROM pg_constraint k JOIN pg_class r ON r.oid = k.confrelid
            WHERE k.conrelid = a.attrelid AND k.conkey = ARRAY[a.attnum] ORDER BY k.oid LIMIT 1)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        JOIN pg_type base ON base.oid = CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.oid END
    WHERE a.attrelid = to_regclass(?) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

impl Session<'_> {
    /// Empty if there is no such table.
    pub(super) async fn columns(&self, table: &str) -> Result<Vec<Column>> {
        let dialect = self.dialect();
        let rows = self
            .fetch(sql!(
                self,
                dialect.pick(SQLITE_COLUMNS, POSTGRES_COLUMNS),
                dialect.pick(table.to_owned(), quote(table))
            ))
            .await?;
        let column = |mut row: super::row::Row| {
            let (name, column_type, declared) = (row.name(), row.text(), row.text().to_lowercase());
            let (type_name, sizes) = declared.split_once('(').unwrap_or((&declared, ""));
            let sizes: Vec<u32> =
                sizes.split([',', ')']).filter_map(|size| size.trim().parse().ok()).collect();
            let kind = kind_of(type_name.trim()).filter(|_| !declared.ends_with(']'));
            let mut field = Field {
                column_type,
                required: row.flag(),
                database_default: row.flag(),
                generated: row.flag(),
                ..Field::new(&name, kind.unwrap_or(Kind::Text))
            };
            let is_primary = row.flag();
            field.unique = row.flag();
            match (kind, dialect) {
                (Some(Kind::Decimal), _) => {
                    (field.scale, field.max_digits) = (
                        sizes.get(1).copied().filter(|scale| *scale <= 28),
                        dialect.pick(Some(SQLITE_DIGITS), None),
                    )
                }
                (Some(Kind::Text), Dialect::Postgres) => field.max_length = sizes.first().copied(),
                // Drivers store a UUID key in SQLite as 16 bytes.
                (Some(Kind::Bytes), Dialect::Sqlite) if is_primary => field.kind = Kind::Uuid,
                (Some(Kind::Integer), Dialect::Sqlite) if is_primary => {
                    field.database_default |= declared == "integer"
                }
                _ => {}
            }
            Column { field, is_known: kind.is_some(), is_primary, parent: row.maybe_text() }
        };
        Ok(rows.into_iter().map(column).collect())
    }

    pub(super) async fn table_names(&self) -> Result<Vec<String>> {
        let query = self.dialect().pick(
            "SELECT name FROM sqlite_schema WHERE type = 'table'",
            "SELECT tablename::text FROM pg_tables WHERE schemaname = ANY (current_schemas(false))",
        );
        let names = self.fetch(sql!(self, query)).await?.into_iter().map(|mut row| row.text());
        Ok(names
            .filter(|name| {
                !["tripline_", "river_", "sqlite_"].iter().any(|prefix| name.starts_with(prefix))
            })
            .collect())
    }

    /// Whether the app has put a trigger on a table, or a unique index besides its primary key.
    pub(super) async fn has_foreign_rule(&self, table: &str) -> Result<bool> {
        let dialect = self.dialect();
        let query = dialect.pick(
            "SELECT name FROM pragma_index_list(?) WHERE \"unique\" AND origin <> 'pk'
            UNION ALL SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE",
            "SELECT c.relname::text FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
            WHERE i.indrelid = to_regclass(?) AND i.indisunique AND NOT i.indisprimary
            UNION ALL SELECT tgname::text FROM pg_trigger WHERE tgrelid = to_regclass(?) AND NOT tgisinternal",
        );
        let table = dialect.pick(table.to_owned(), quote(table));
        let rules = self.fetch(sql!(self, query, table, table)).await?;
        let is_own = |name: &str| {
            name.starts_with("tripline_unique_") || name.starts_with("tripline_capture_")
        };
        Ok(rules.into_iter().any(|mut row| !is_own(&row.name())))
    }

    /// The indexes that Tripline made for a table's fields.
    pub(super) async fn own_indexes(&self, table: &str) -> Result<Vec<String>> {
        let query = self.dialect().pick(
            "SELECT name FROM pragma_index_list(?)",
            "SELECT indexname::text FROM pg_indexes WHERE schemaname = ANY (current_schemas(false)) AND tablename = ?",
        );
        let names =
            self.fetch(sql!(self, query, table)).await?.into_iter().map(|mut row| row.text());
        Ok(names
            .filter(|name| {
                name.starts_with("tripline_index_") || name.starts_with("tripline_unique_")
            })
            .collect())
    }
}

fn kind_of(type_name: &str) -> Option<Kind> {
    Some(match type_name.trim_end_matches(" unsigned") {
        "boolean" | "bool" => Kind::Boolean,
        "integer" | "int" | "bigint" | "smallint" | "tinyint" | "mediumint" | "int2" | "int4"
        | "int8" | "unsigned big int" => Kind::Integer,
        "real" | "float" | "double" | "double precision" => Kind::Float,
        "numeric" | "decimal" => Kind::Decimal,
        "text" | "citext" | "clob" | "char" | "nchar" | "bpchar" | "character" | "varchar"
        | "nvarchar" | "character varying" => Kind::Text,
        "date" => Kind::Date,
        "datetime"
        | "timestamp"
        | "timestamptz"
        | "timestamp with time zone"
        | "timestamp without time zone" => Kind::Timestamp,
        "uuid" => Kind::Uuid,
        "json" | "jsonb" | "json_text" => Kind::Json,
        "blob" | "bytea" => Kind::Bytes,
        _ => return None,
    })
}

impl Dialect {
    /// The type of a column that Tripline creates.
    pub(super) fn column_type(self, kind: Kind) -> &'static str {
        match kind {
            Kind::Boolean => "boolean",
            Kind::Integer => self.pick("integer", "bigint"),
            Kind::Float => self.pick("real", "double precision"),
            Kind::Decimal => "numeric",
            Kind::Text => "text",
            Kind::Date => "date",
            Kind::Timestamp => self.pick("timestamp", "timestamptz"),
            Kind::Uuid => "uuid",
            // Without "text" in the name, SQLite would turn the document `1.10` into a number.
            Kind::Json => self.pick("json_text", "jsonb"),
            Kind::Bytes => self.pick("blob", "bytea"),
        }
    }
}
