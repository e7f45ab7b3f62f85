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
    pub(crate) old: Vec<Value>,
    /// Tells an old null from a field that was absent.
    was_set: Vec<bool>,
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
        self.0.iter().flat_map(|Column { field, rows, old, new, .. }| {
            rows.iter().zip(old).zip(new).map(|((&row, old), new)| Change {
                row,
                field: *field,
                old,
                new,
            })
        })
    }

    /// Makes and notes the changes of the rows that `stand`, unless a record has the value already.
    /// Without `history` it notes only what [`Changes::undo`] needs.
    pub(super) fn make(
        &mut self,
        Proposal { field, mut rows, mut values }: Proposal,
        items: &mut [Item],
        stand: impl Fn(usize) -> bool,
        history: bool,
    ) {
        let is_due = |(row, value): (&usize, &Value)| {
            // Only history could tell these from equal ones. A null would replace an absent field.
            let is_harmless = !history && matches!(value, Value::Integer(_) | Value::Text(_));
            stand(*row) && (is_harmless || items[*row].record.cell(field) != value)
        };
        if !rows.iter().zip(&values).all(is_due) {
            (rows, values) =
                rows.into_iter().zip(values).filter(|(row, value)| is_due((row, value))).unzip();
        }
        let mut new = if history { values.clone() } else { Vec::new() };
        let swap = |(row, value): (&usize, &mut Value)| items[*row].record.swap(field, value);
        let mut was_set = rows.iter().zip(&mut values).map(swap).collect();
        match self.0.iter_mut().find(|column| column.field == field) {
            _ if rows.is_empty() => {}
            Some(column) => {
                column.rows.append(&mut rows);
                column.old.append(&mut values);
                column.was_set.append(&mut was_set);
                column.new.append(&mut new);
            }
            None => self.0.push(Column { field, rows, old: values, was_set, new }),
        }
    }

    /// Undoes and forgets the changes of one row.
    pub(crate) fn undo_row(&mut self, row: usize, items: &mut [Item]) {
        self.0.retain_mut(|column| {
            while let Some(index) = column.rows.iter().rposition(|changed| *changed == row) {
                column.undo(index, items);
                column.new.remove(index);
            }
            !column.rows.is_empty()
        });
    }

    pub(super) fn undo(self, items: &mut [Item]) {
        for mut column in self.0 {
            (0..column.rows.len()).rev().for_each(|index| column.undo(index, items));
        }
    }
}

impl Column {
    fn undo(&mut self, index: usize, items: &mut [Item]) {
        let old = self.was_set.remove(index).then_some(self.old.remove(index));
        items[self.rows.remove(index)].record.restore(self.field, old);
    }
}
