//! Values, schemas and records, and their conversion to and from an app's serde types.

mod convert;
mod deserialize;
mod evaluate;
mod query;
mod schema;
mod serialize;
mod value;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

pub(crate) use self::convert::is_storable;
pub use self::query::{Comparison, Condition, Ordering, Query};
pub(crate) use self::schema::Autonumber;
pub use self::schema::{Field, Schema};
pub use self::value::{Kind, Value};
use crate::RecordError;
use crate::text::Name;

/// One record of an object.
///
/// A field is either set, possibly to [`Value::Null`], or absent. An absent field means unchanged
/// in an update and the default in an insert. Make one with [`Schema::record`].
#[derive(Clone)]
pub struct Record {
    schema: Arc<Schema>,
    cells: Box<[Option<Value>]>,
}

impl Record {
    /// The object's schema.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// The primary key; null before an insert.
    pub fn key(&self) -> &Value {
        self.cell(self.schema.key)
    }

    /// A field's value, or `None` if it is absent or unknown.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.cells[self.schema.position(field)?].as_ref()
    }

    /// Sets a field, converting the value to the field's kind. Text converts to every kind: it
    /// holds a number's digits, a JSON document's source, or bytes in Base64.
    ///
    /// # Errors
    ///
    /// If there is no such field, or the value does not fit it.
    pub fn set(&mut self, field: &str, value: impl Into<Value>) -> Result<(), RecordError> {
        let position = self.schema.require(field)?;
        self.cells[position] = Some(self.schema.fields[position].convert(value.into())?);
        Ok(())
    }

    /// The fields that are set, in the schema's order.
    pub fn iter(&self) -> impl Iterator<Item = (&Field, &Value)> {
        self.present().map(|(position, value)| (&self.schema.fields[position], value))
    }

    /// Reads the record as one of the app's own types.
    ///
    /// # Errors
    ///
    /// If the type needs a field that is absent or of another kind.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, RecordError> {
        deserialize::from_record(self)
    }

    /// The value at a position, with absent read as null.
    #[inline]
    pub(crate) fn cell(&self, position: usize) -> &Value {
        self.cells[position].as_ref().unwrap_or(&Value::Null)
    }

    #[inline]
    pub(crate) fn has(&self, position: usize) -> bool {
        self.cells[position].is_some()
    }

    /// Stores a value that already fits its field, and returns the one that was there.
    #[inline]
    pub(crate) fn put(&mut self, position: usize, value: Value) -> Option<Value> {
        self.cells[position].replace(value)
    }

    /// Like [`Record::put`], but in place, which is far faster in a loop. It leaves null for an
    /// absent field, and returns whether the field was set.
    #[inline]
    pub(crate) fn swap(&mut self, position: usize, value: &mut Value) -> bool {
        let was_set = self.has(position);
        std::mem::swap(self.cells[position].get_or_insert_default(), value);
        was_set
    }

    /// Undoes a [`Record::put`].
    pub(crate) fn restore(&mut self, position: usize, cell: Option<Value>) {
        self.cells[position] = cell;
    }

    pub(crate) fn present(&self) -> impl Iterator<Item = (usize, &Value)> {
        self.cells
            .iter()
            .enumerate()
            .filter_map(|(position, cell)| Some((position, cell.as_ref()?)))
    }

    /// Takes from `other` every field that is absent here.
    pub(crate) fn fill_from(&mut self, other: &Record) {
        for (cell, theirs) in self.cells.iter_mut().zip(&other.cells) {
            if cell.is_none() {
                cell.clone_from(theirs);
            }
        }
    }

    /// Makes every absent field null.
    pub(crate) fn complete(&mut self) {
        self.cells.iter_mut().for_each(|cell| _ = cell.get_or_insert_default());
    }

    /// A record with the same key and no other field.
    pub(crate) fn only_key(&self) -> Record {
        let mut record = self.schema.blank();
        record.put(self.schema.key, self.key().clone());
        record
    }

    pub(crate) fn key_text(&self) -> Name {
        self.key().to_name()
    }

    /// The same values under `schema`, which a reload may have replaced since this was made.
    pub(crate) fn under(self, schema: &Arc<Schema>) -> Result<Record, RecordError> {
        if Arc::ptr_eq(&self.schema, schema) { Ok(self) } else { schema.record(&self) }
    }
}

impl Schema {
    /// A record with every field absent.
    pub fn blank(self: &Arc<Self>) -> Record {
        Record { schema: self.clone(), cells: self.fields.iter().map(|_| None).collect() }
    }

    /// Makes a record from a struct or map. A `None` is null; leave a field out to keep it absent.
    ///
    /// # Errors
    ///
    /// If a field is unknown, or its value does not fit.
    pub fn record(self: &Arc<Self>, fields: &impl Serialize) -> Result<Record, RecordError> {
        serialize::to_record(self, fields)
    }

    /// Makes a record from the text of a JSON object, keeping every digit of its numbers.
    ///
    /// # Errors
    ///
    /// If the text is not a JSON object, a field is unknown or repeated, or its value does not fit.
    pub fn record_from_json(self: &Arc<Self>, json: &str) -> Result<Record, RecordError> {
        let deserialize::Members(fields) =
            serde_json::from_str(json).map_err(|error| RecordError::new(error.to_string()))?;
        let mut record = self.blank();
        for (name, json) in fields {
            let position = self.require(&name)?;
            if record.put(position, self.fields[position].convert_json(json)?).is_some() {
                return Err(RecordError::in_field(&name, "the object has this key twice"));
            }
        }
        Ok(record)
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.present().count()))?;
        for (field, value) in self.iter() {
            map.serialize_entry(field.name(), value)?;
        }
        map.end()
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.schema.object == other.schema.object && self.cells == other.cells
    }
}

impl std::fmt::Debug for Record {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_map()
            .entries(self.iter().map(|(field, value)| (field.name(), value)))
            .finish()
    }
}
