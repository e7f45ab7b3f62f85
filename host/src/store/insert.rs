//! Inserts records, and gives them their keys and autonumbers.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Session;
use super::append::Append;
use super::records::{Statement, group, returning};
use super::select::to_record;
use super::sql::{Dialect, MOST_VALUES, Sql, quote};
use crate::record::{Field, Record, Schema, Value};
use crate::trigger::{Item, rejected};
use crate::{Operation, RecordError, Result};

impl Session<'_> {
    pub(super) async fn insert_records(
        &self,
        schema: &Arc<Schema>,
        items: &mut [Item],
    ) -> Result<()> {
        if !schema.has_constraints()
            && let Some(append) = Append::of(schema, items)
        {
            return self.append(append, items).await;
        }
        let (dialect, table, mark) =
            (self.dialect(), quote(&schema.table), self.outbox_mark(schema).await?);
        let assigned_all = schema.managed && self.assign_keys(schema, items).await?;
        let is_given = |record: &Record, position: usize| {
            record.has(position)
                && !(record.cell(position).is_null()
                    && (position == schema.key || schema.fields[position].generated))
        };
        let groups = if schema.managed {
            let given = (0..schema.fields.len())
                .filter(|position| items.iter().any(|item| item.record.has(*position)));
            IndexMap::from([(given.collect(), (0..items.len()).collect())])
        } else {
            // A column that is left out takes the database's default, so such rows go separately.
            group(schema, items, |item, position| is_given(&item.record, position))
        };
        let may_refuse = !assigned_all || schema.has_constraints();
        for (positions, rows) in groups {
            let fields: Vec<_> =
                positions.iter().map(|position| &schema.fields[*position]).collect();
            let build = |sql: &mut Sql, rows: &[usize]| {
                if fields.is_empty() {
                    sql.push(format!("INSERT INTO {table} DEFAULT VALUES"));
                } else {
                    sql.insert_into(&table, &fields, "", rows.len(), |row, column| {
                        items[rows[row]].record.cell(positions[column])
                    });
                }
                sql.push(returning(dialect, schema));
            };
            let width = if fields.is_empty() { MOST_VALUES } else { fields.len() };
            let returned = self
                .write_rows(
                    Statement { operation: Operation::Insert, schema, width, build: &build },
                    &rows,
                    may_refuse,
                )
                .await?;
            if !schema.managed {
                // A trigger or conflict clause of the app's can drop a row without an error.
                if returned.len() != rows.len() {
                    return rejected(
                        rows.iter()
                            .map(|&index| RecordError {
                                index,
                                ..RecordError::new("the database ignored one of these records")
                            })
                            .collect(),
                    );
                }
                rows.iter().zip(returned).for_each(|(row, stored)| {
                    items[*row].record = to_record(schema, 0..schema.fields.len(), stored)
                });
            }
        }
        items.iter_mut().for_each(|item| item.record.complete());
        self.forget_own_writes(schema, mark, items).await
    }

    /// Gives new records their keys and autonumbers. Returns whether no record brought a key.
    async fn assign_keys(&self, schema: &Schema, items: &mut [Item]) -> Result<bool> {
        let (table, key) = (quote(&schema.table), schema.key());
        let highest_given = items.iter().filter_map(|item| item.record.key().as_i64()).max();
        let count = items.iter().filter(|item| item.record.key().is_null()).count();
        let keys: Vec<i64> = match self.dialect() {
            _ if !key.database_default => return Ok(false),
            Dialect::Sqlite => {
                let mut sql = sql!(
                    self,
                    "SELECT max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0), ",
                    schema.table
                );
                sql.push(format!("coalesce((SELECT max({}) FROM {table}), 0))", quote(&key.name)));
                let highest = self.fetch_integer(sql).await?.max(highest_given).unwrap_or(0);
                (1..=count as i64).map(|offset| highest.saturating_add(offset)).collect()
            }
            Dialect::Postgres => {
                let sequence = "WITH own AS MATERIALIZED (SELECT pg_get_serial_sequence(?, ?)::regclass AS name)";
                if let Some(highest) = highest_given {
                    let advance = "SELECT setval(name, ?) FROM own WHERE ? > coalesce(pg_sequence_last_value(name), 0)";
                    self.execute(sql!(
                        self,
                        format!("{sequence} {advance}"),
                        table,
                        key.name,
                        highest,
                        highest
                    ))
                    .await?;
                }
                let reserve =
                    "SELECT json_agg(nextval(name))::text FROM own, generate_series(1, ?)";
                let reserved = self
                    .fetch_one(sql!(self, format!("{sequence} {reserve}"), table, key.name, count))
                    .await?;
                reserved
                    .map(|mut row| row.json::<Option<_>>())
                    .transpose()?
                    .flatten()
                    .unwrap_or_default()
            }
        };
        let numbered: Vec<_> = schema
            .fields
            .iter()
            .enumerate()
            .filter_map(|(position, field)| Some((position, field.autonumber.as_ref()?)))
            .collect();
        let mut keys = keys.into_iter();
        for Item { record, .. } in items.iter_mut() {
            let number = record.key().as_i64().or_else(|| keys.next()).unwrap_or_default();
            record.put(schema.key, number.into());
            for (position, format) in &numbered {
                if record.cell(*position).is_null() {
                    record.put(*position, format.render(number));
                }
            }
        }
        Ok(highest_given.is_none())
    }
}

impl Sql {
    pub(super) fn insert_into<'v>(
        &mut self,
        table: &str,
        fields: &[&Field],
        clause: &str,
        rows: usize,
        cell: impl Fn(usize, usize) -> &'v Value,
    ) {
        let names: Vec<_> = fields.iter().map(|field| quote(&field.name)).collect();
        let values: Vec<_> = fields
            .iter()
            .zip(1..)
            .map(|(field, number)| self.dialect.typed(&format!("column{number}"), field))
            .collect();
        let kinds: Vec<_> = fields.iter().map(|field| field.kind).collect();
        self.push(format!(
            "INSERT INTO {table} ({}) {clause} SELECT {} FROM ",
            names.join(", "),
            values.join(", ")
        ))
        .rows(&kinds, rows, cell);
    }
}
