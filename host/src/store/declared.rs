//! Checks an object's `fields` against the table that is there already.

use super::Session;
use super::catalog::{Column, SQLITE_DIGITS};
use super::sql::quote;
use crate::Result;
use crate::plan::Document;
use crate::record::{Field, Schema};
use crate::text::printable;

impl Session<'_> {
    pub(super) async fn match_declared(
        &self,
        mut schema: Schema,
        document: &Document,
    ) -> Result<Schema> {
        let (dialect, mut columns) = (self.dialect(), self.columns(&schema.table).await?);
        let table_exists = !columns.is_empty();
        let (object, table) = (&schema.object, &schema.table);
        schema.constrained = table_exists && self.has_foreign_rule(table).await?;
        for (position, field) in schema.fields.iter_mut().enumerate() {
            let refuse = |key, message| {
                let path = ["object", object, "fields", &field.name, key];
                Err(document.source.error(&path, message).into())
            };
            let same_name = |column: &Column| {
                dialect.pick(
                    column.field.name.eq_ignore_ascii_case(&field.name),
                    column.field.name == field.name,
                )
            };
            let column = columns.iter().position(same_name).map(|index| columns.remove(index));
            let is_key = position == schema.key;
            if is_key && table_exists && !column.as_ref().is_some_and(|column| column.is_primary) {
                return refuse(
                    "type",
                    format!(
                        "the table `{table}` exists, and its primary key is not `{}`; set `key`, or drop `fields`",
                        field.name
                    ),
                );
            }
            field.max_digits = dialect.pick(Some(SQLITE_DIGITS), None);
            let Some(column) = column else {
                field.column_type = dialect.column_type(field.kind).to_owned();
                continue;
            };
            if let Some((key, message)) = mismatch(table, field, &column, document) {
                return refuse(key, message);
            }
            if field.unique
                && !(is_key || column.field.unique)
                && let Some(value) = self.duplicate(table, &field.name).await?
            {
                let value = printable(&value, 100);
                return refuse(
                    "unique",
                    format!(
                        "several records in `{table}` have the value {value}; make them differ before you set `unique`"
                    ),
                );
            }
            schema.constrained |=
                column.parent.is_some() || (column.field.required && !field.required);
            field.column_type = column.field.column_type;
        }
        schema.opaque = columns.into_iter().map(|column| column.field).collect();
        Ok(schema)
    }

    /// A value that is in a column more than once, as an SQL literal.
    async fn duplicate(&self, table: &str, column: &str) -> Result<Option<String>> {
        let (table, column, mut sql) = (quote(table), quote(column), self.sql());
        let literal = self.dialect().pick("quote", "quote_literal");
        sql.push(format!(
            "SELECT {literal}({column}) FROM {table} WHERE {column} IS NOT NULL
            GROUP BY {column} HAVING count(*) > 1 LIMIT 1"
        ));
        Ok(self.fetch_one(sql).await?.map(|mut row| row.text()))
    }
}

/// The key of a field's settings that its column cannot honour, and why.
fn mismatch(
    table: &str,
    field: &Field,
    column: &Column,
    document: &Document,
) -> Option<(&'static str, String)> {
    let Field { name, column_type, kind, database_default, .. } = &column.field;
    if !column.is_known || *kind != field.kind {
        return Some((
            "type",
            format!(
                "the column `{name}` of `{table}` is of type {column_type}, which does not hold `{}`; Tripline never retypes a column",
                field.kind
            ),
        ));
    }
    if field.database_default && !database_default {
        return Some((
            "type",
            format!(
                "the database does not assign the key `{name}` of `{table}`; drop `fields`, and give each record its key"
            ),
        ));
    }
    let target = field.references.as_ref()?;
    let wanted = match document.settings.objects.get(target) {
        Some(object) => object.table.clone().unwrap_or_else(|| target.to_string()),
        None => format!("tripline_{target}"),
    };
    let is_enforced =
        column.parent.as_ref().is_some_and(|parent| parent.eq_ignore_ascii_case(&wanted));
    (!is_enforced).then(|| ("references", format!(
        "the column `{name}` of `{table}` exists with no foreign key to `{wanted}`, and Tripline never alters a column; add the foreign key in SQL, or declare a new field"
    )))
}
