//! The usual insert: one statement, in which the database assigns the keys.

use super::Session;
use super::history::{BUCKET_BITS, Unkeyed};
use super::sql::{Dialect, MOST_VALUES, Sql, quote};
use crate::Result;
use crate::record::{Field, Kind, Schema};
use crate::trigger::Item;

pub(crate) struct Append<'a> {
    schema: &'a Schema,
    /// The fields that any record holds.
    positions: Vec<usize>,
}

impl<'a> Append<'a> {
    /// Returns `None` if the records need more than that.
    pub(crate) fn of(schema: &'a Schema, items: &[Item]) -> Option<Self> {
        let is_given = |position: &usize| items.iter().any(|item| item.record.has(*position));
        let positions: Vec<_> = (0..schema.fields.len()).filter(is_given).collect();
        let needs_keys_first = positions.contains(&schema.key)
            || !schema.key().database_default
            || schema.fields.iter().any(Field::is_assigned);
        // The rest is room for history.
        let fits = !positions.is_empty() && (positions.len() + 4) * items.len() < MOST_VALUES;
        let suits = fits && !needs_keys_first && !schema.binds_records_together();
        (suits && !schema.captured).then_some(Self { schema, positions })
    }

    /// Appends statements that store the records and `history`, and select the keys.
    fn write(&self, sql: &mut Sql, items: &[Item], history: &Unkeyed) {
        let Self { schema, positions } = self;
        let (dialect, table, key) = (sql.dialect, quote(&schema.table), quote(&schema.key().name));
        let fields: Vec<_> = positions.iter().map(|position| &schema.fields[*position]).collect();
        sql.push(dialect.pick("", "WITH added AS ("));
        sql.insert_into(&table, &fields, "", items.len(), |row, column| {
            items[row].record.cell(positions[column])
        });
        let returned =
            format!(" RETURNING {key}), keys AS (SELECT array_agg({key}) keys FROM added)");
        sql.push(dialect.pick("; SELECT last_insert_rowid()", &returned));
        if let rows @ [_, ..] = &history.0[..] {
            let key = match dialect {
                // A subquery is evaluated once, before the history has keys of its own.
                Dialect::Sqlite => {
                    format!("(SELECT last_insert_rowid()) - {} + column1", items.len())
                }
                Dialect::Postgres => "(SELECT keys FROM keys)[column1]".to_owned(),
            };
            sql.push(dialect.pick("; ", ", noted AS ("))
                .push("INSERT INTO tripline_history (object, bucket, at, entry) SELECT ")
                .add("?, ", &[&schema.object])
                .push(format!(r#"key >> {BUCKET_BITS}, at, '{{"keys":[' || key || '],' || rest "#))
                .push(format!("FROM (SELECT {key} AS key, column2 AS at, column3 AS rest FROM "))
                .rows(&[Kind::Integer, Kind::Integer, Kind::Text], rows.len(), |row, column| {
                    &rows[row][column]
                })
                .push(dialect.pick(") AS keyed", ") AS keyed)"));
        }
        if dialect == Dialect::Postgres {
            // If a new trigger drops a row, dividing by zero keeps the others from being committed.
            let all_stored = "1 / (coalesce(cardinality(keys), 0) = ?)::int = 1";
            sql.push(" SELECT to_json(keys)::text FROM keys WHERE ")
                .add(all_stored, &[&items.len()]);
        }
    }
}

impl Session<'_> {
    pub(super) async fn append(&self, append: Append<'_>, items: &mut [Item]) -> Result<()> {
        let mut sql = self.sql();
        append.write(&mut sql, items, &Unkeyed::default());
        self.take_keys(sql, items).await
    }

    /// Stores and commits records with their history in one exchange with the database. It is for
    /// a session of [`Store::appender`](super::Store::appender), and must not be dropped midway.
    pub(crate) async fn append_and_commit(
        &self,
        append: Append<'_>,
        items: &mut [Item],
        history: &Unkeyed,
    ) -> Result<()> {
        let (dialect, mut sql) = (self.dialect(), self.sql());
        sql.push(dialect.pick("BEGIN IMMEDIATE; ", ""));
        append.write(&mut sql, items, history);
        sql.push(dialect.pick("; COMMIT", ""));
        let outcome = self.take_keys(sql, items).await;
        if outcome.is_err() && dialect == Dialect::Sqlite {
            // This fails if the transaction has ended by itself.
            _ = self.run("ROLLBACK").await;
        }
        outcome
    }

    async fn take_keys(&self, sql: Sql, items: &mut [Item]) -> Result<()> {
        let mut row =
            self.fetch_one(sql).await?.ok_or_else(|| self.failed(sqlx::Error::RowNotFound))?;
        let keys: Vec<i64> = match self.dialect() {
            // One writer at a time makes them consecutive.
            Dialect::Sqlite => {
                let last = row.integer();
                (last + 1 - items.len() as i64..=last).collect()
            }
            Dialect::Postgres => row.json()?,
        };
        for (Item { record, .. }, key) in items.iter_mut().zip(keys) {
            record.put(record.schema().key, key.into());
            record.complete();
        }
        Ok(())
    }
}
