//! The cells that a step has changed. They are kept by column, as handlers return them.

use super::Item;
use crate::record::Value;

/// A handler's values for one field, which fit it but are in no record yet.
pub(super) struct Proposal {
    pub(super) field: usize,
    pub(super) rows: Vec<usize>,
    pub(super) values: Vec<Value>,
}

/// One field's changes, in the order in which they were made.
pub(crate) struct Column {
    pub(crate) field: usize,
    pub(crate) rows: Vec<usize>,
    /// `None` where the field was absent.
    pub(crate) old: Vec<Option<Value>>,
    pub(crate) new: Vec<Value>,
}

#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) row: usize,
    pub(crate) field: usize,
    pub(crate) old: &'a Value,
    pub(crate) new: &'a Value,
}

/// It has a column only for a field that changed, and only one.
#[derive(Default)]
pub(crate) struct Changes(Vec<Column>);

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.0
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Change<'_>> {
        self.0.iter().flat_map(|Column { field, rows, old, new }| {
            rows.iter().zip(old).zip(new).map(|((&row, old), new)| Change {
                row,
                field: *field,
                old: old.as_ref().unwrap_or(&Value::Null),
                new,
            })
        })
    }

    /// Makes and notes the changes of the rows that `stand`, unless a record has the value already.
    pub(super) fn make(
        &mut self,
        Proposal { field, mut rows, mut values }: Proposal,
        items: &mut [Item],
        stand: impl Fn(usize) -> bool,
    ) {
        let mut old = Vec::with_capacity(rows.len());
        for index in 0..rows.len() {
            let (row, kept) = (rows[index], old.len());
            let record = &mut items[row].record;
            if stand(row) && *record.cell(field) != values[index] {
                old.push(record.put(field, values[index].clone()));
                if kept < index {
                    rows.swap(kept, index);
                    values.swap(kept, index);
                }
            }
        }
        rows.truncate(old.len());
        values.truncate(old.len());
        match self.0.iter_mut().find(|column| column.field == field) {
            _ if rows.is_empty() => {}
            Some(column) => {
                column.old.append(&mut old);
                column.rows.append(&mut rows);
                column.new.append(&mut values);
            }
            None => self.0.push(Column { field, rows, old, new: values }),
        }
    }

    /// Undoes and forgets the changes of one row.
    pub(crate) fn undo_row(&mut self, row: usize, items: &mut [Item]) {
        self.0.retain_mut(|Column { field, rows, old, new }| {
            while let Some(index) = rows.iter().rposition(|changed| *changed == row) {
                items[rows.remove(index)].record.restore(*field, old.remove(index));
                new.remove(index);
            }
            !rows.is_empty()
        });
    }

    pub(super) fn undo(self, items: &mut [Item]) {
        for Column { field, rows, old, .. } in self.0 {
            for (row, old) in rows.into_iter().zip(old).rev() {
                items[row].record.restore(field, old);
            }
        }
    }
}
