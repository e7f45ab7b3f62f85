//! Records to typed columns, and changed cells back. Nothing from a guest is trusted.

use std::io::Write;
use std::ops::Range;

use super::wit::{self, Cells, Packed};
use crate::record::{Field, Kind, Record, Schema, Value, is_storable};
use crate::text::clip;
use crate::{Failure, FailureKind, RecordError};

/// The key and the fields at `positions` of some records.
pub(crate) fn encode_table<'a>(
    schema: &Schema,
    positions: &[usize],
    records: impl ExactSizeIterator<Item = &'a Record> + Clone,
) -> Result<wit::Table, Failure> {
    let column = |position| encode_column(schema, position, records.clone());
    Ok(wit::Table {
        keys: column(schema.key)?,
        columns: positions.iter().map(|position| column(*position)).collect::<Result<_, _>>()?,
    })
}

pub(crate) fn encode_column<'a>(
    schema: &Schema,
    position: usize,
    records: impl ExactSizeIterator<Item = &'a Record>,
) -> Result<wit::Column, Failure> {
    let field = &schema.fields[position];
    let (count, mut nulls) = (records.len(), Vec::new());
    let values = records.zip(0..).map(|(record, row)| {
        let value = record.cell(position);
        if value.is_null() {
            nulls.push(row);
        }
        (record, value)
    });
    let cells = match field.kind {
        Kind::Boolean | Kind::Integer => {
            let mut cells = vec![0; count];
            for (cell, (record, value)) in cells.iter_mut().zip(values) {
                match value {
                    Value::Integer(integer) => *cell = *integer,
                    Value::Boolean(boolean) => *cell = (*boolean).into(),
                    Value::Null => {}
                    _ => return Err(mismatch(field, record, value)),
                }
            }
            Cells::Integers(cells)
        }
        Kind::Float => {
            let mut cells = vec![0.0; count];
            for (cell, (record, value)) in cells.iter_mut().zip(values) {
                match value {
                    Value::Float(float) => *cell = *float,
                    Value::Null => {}
                    _ => return Err(mismatch(field, record, value)),
                }
            }
            Cells::Floats(cells)
        }
        _ => {
            let (mut bytes, mut ends) = (Vec::with_capacity(count * 24), vec![0; count]);
            for (end, (record, value)) in ends.iter_mut().zip(values) {
                match value {
                    Value::Text(text) => bytes.extend_from_slice(text.as_bytes()),
                    Value::Json(json) => bytes.extend_from_slice(json.as_bytes()),
                    Value::Bytes(raw) if field.kind == Kind::Bytes => bytes.extend_from_slice(raw),
                    Value::Decimal(decimal) => _ = write!(bytes, "{decimal}"),
                    Value::Null => {}
                    _ => return Err(mismatch(field, record, value)),
                }
                *end = bytes.len().try_into().map_err(|_| {
                    Failure::new(FailureKind::Quota, "the records do not fit in a handler's memory")
                })?;
            }
            Cells::Packed(Packed { bytes, ends })
        }
    };
    Ok(wit::Column { field: field.name.to_string(), kind: field.kind.into(), nulls, cells })
}

/// SQLite lets other programs store anything in any column.
#[cold]
fn mismatch(field: &Field, record: &Record, value: &Value) -> Failure {
    let (value, key, kind) = (value.to_string(), record.key(), field.kind);
    RecordError::in_field(
        &field.name,
        format!("record {key} holds {:?}, which is no {kind}", clip(&value, 60)),
    )
    .into()
}

/// The changed cells of a call of `rows` records, as the field's values. Any that does not fit is
/// left as it came, and passed to `unfit` by its index.
pub(crate) fn decode_change(
    change: &wit::Change,
    field: &Field,
    rows: usize,
    mut unfit: impl FnMut(usize, RecordError),
) -> Result<Vec<Value>, Failure> {
    let malformed = |problem: &str| {
        Failure::malformed(format!("the handler's changes to `{}` {problem}", field.name))
    };
    let ascends_below = |list: &[u32], bound: usize| {
        list.is_sorted_by(|a, b| a < b) && list.last().is_none_or(|last| (*last as usize) < bound)
    };
    if !ascends_below(&change.rows, rows) || !ascends_below(&change.nulls, change.rows.len()) {
        return Err(malformed("name rows that are out of range or out of order"));
    }
    let count = match &change.cells {
        Cells::Integers(cells) => cells.len(),
        Cells::Floats(cells) => cells.len(),
        Cells::Packed(packed) => packed.ends.len(),
    };
    if count != change.rows.len() {
        return Err(malformed(&format!("have {count} cells for {} rows", change.rows.len())));
    }
    let misfit = || malformed("have ends that do not fit their bytes");
    let mut all_fit = field.kind == Kind::Integer && matches!(change.cells, Cells::Integers(_));
    let mut values: Vec<_> = match &change.cells {
        Cells::Integers(cells) => cells.iter().copied().map(Value::Integer).collect(),
        Cells::Floats(cells) => cells.iter().copied().map(Value::Float).collect(),
        Cells::Packed(Packed { bytes, ends }) if field.kind == Kind::Bytes => {
            if !ends.is_sorted() || ends.last().is_some_and(|end| *end as usize > bytes.len()) {
                return Err(misfit());
            }
            ranges(ends).map(|range| Value::Bytes(bytes[range].into())).collect()
        }
        // Checking the whole column first leaves a loop that cannot fail, which is far faster.
        Cells::Packed(Packed { bytes, ends }) => {
            let text = str::from_utf8(bytes).map_err(|_| malformed("are not UTF-8"))?;
            if !ends.is_sorted() || !ends.iter().all(|end| text.is_char_boundary(*end as usize)) {
                return Err(misfit());
            }
            all_fit = field.kind == Kind::Text && is_storable(text);
            ranges(ends).map(|range| Value::Text(text[range].into())).collect()
        }
    };
    change.nulls.iter().for_each(|null| values[*null as usize] = Value::Null);
    if !all_fit {
        for (index, value) in values.iter_mut().enumerate() {
            field.fit(value).unwrap_or_else(|error| unfit(index, *error));
        }
    }
    Ok(values)
}

fn ranges(ends: &[u32]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    ends.iter().map(move |end| std::mem::replace(&mut start, *end as usize)..*end as usize)
}

/// Converts between two enums whose variants have the same names.
macro_rules! same_variants {
    ($from:ty => $to:ty: $($variant:ident)+) => {
        impl From<$from> for $to {
            fn from(from: $from) -> Self {
                match from {
                    $(<$from>::$variant => Self::$variant,)+
                }
            }
        }
    };
}

same_variants!(Kind => wit::Kind: Boolean Integer Float Decimal Text Date Timestamp Uuid Json Bytes);
same_variants!(wit::Comparison => crate::Comparison: OneOf NoneOf Less AtMost Greater AtLeast Contains StartsWith);
same_variants!(wit::Shape => crate::Shape: PerRecord Bulk Batch);
same_variants!(crate::Event => wit::Event: BeforeInsert BeforeUpdate BeforeDelete AfterInsert AfterUpdate
    AfterDelete AfterUndelete BatchStart BatchExecute BatchFinish Action);

impl wit::Value {
    /// The value, or else the index of the insert whose key it stands for.
    pub(crate) fn literal(self) -> Result<Value, usize> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Boolean(boolean) => boolean.into(),
            Self::Integer(integer) => integer.into(),
            Self::Float(float) => float.into(),
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes.into(),
            Self::Inserted(index) => return Err(index as usize),
        })
    }
}
