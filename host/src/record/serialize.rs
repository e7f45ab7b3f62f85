//! From an app's serde type to a record, with no JSON in between.

use std::sync::Arc;

use serde::ser::{self, Impossible, Serialize};

use super::{Kind, Record, Schema, Value};
use crate::RecordError;

type Result<T> = std::result::Result<T, RecordError>;

pub(super) fn to_record(schema: &Arc<Schema>, fields: &impl Serialize) -> Result<Record> {
    let mut filler = Filler { record: schema.blank(), position: 0 };
    fields.serialize(&mut filler)?;
    Ok(filler.record)
}

impl ser::Error for RecordError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }
}

/// Implements the `Serializer` methods for shapes that are not accepted.
macro_rules! refuse {
    ($message:literal: $($method:ident($($argument:ty),*) -> $ok:ty;)+) => {
        $(fn $method(self, $(_: $argument),*) -> Result<$ok> {
            Err(RecordError::new($message))
        })+

        fn serialize_newtype_variant<T: Serialize + ?Sized>(
            self, _: Label, _: u32, _: Label, _: &T,
        ) -> Result<Self::Ok> {
            Err(RecordError::new($message))
        }

        fn serialize_some<T: Serialize + ?Sized>(self, inner: &T) -> Result<Self::Ok> {
            inner.serialize(self)
        }

        fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Label, inner: &T) -> Result<Self::Ok> {
            inner.serialize(self)
        }

        type Error = RecordError;
        type SerializeTuple = Impossible<Self::Ok, RecordError>;
        type SerializeTupleStruct = Self::SerializeTuple;
        type SerializeTupleVariant = Self::SerializeTuple;
        type SerializeStructVariant = Self::SerializeTuple;
        refuse!(@tuples $message: serialize_tuple(usize) serialize_tuple_struct(Label, usize)
            serialize_tuple_variant(Label, u32, Label, usize)
            serialize_struct_variant(Label, u32, Label, usize));
    };
    (@tuples $message:literal: $($method:ident($($argument:ty),*))+) => {
        $(fn $method(self, $(_: $argument),*) -> Result<Self::SerializeTuple> {
            Err(RecordError::new($message))
        })+
    };
}

type Label = &'static str;

struct Filler {
    record: Record,
    /// The field that was last named. Structs mostly follow the schema's order.
    position: usize,
}

impl Filler {
    fn select(&mut self, name: &str) -> Result<()> {
        let schema = &self.record.schema;
        self.position = match schema.fields.get(self.position + 1) {
            Some(next) if next.name == name => self.position + 1,
            _ => schema.require(name)?,
        };
        Ok(())
    }

    fn fill<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let field = &self.record.schema.fields[self.position];
        let at_field = |message: String| RecordError::in_field(&field.name, message);
        let value = if field.kind == Kind::Json {
            let json = serde_json::value::to_raw_value(value)
                .map_err(|error| at_field(error.to_string()))?;
            field.convert_json(&json)?
        } else {
            field.convert(value.serialize(Scalar).map_err(|error| at_field(error.message))?)?
        };
        self.record.put(self.position, value);
        Ok(())
    }
}

impl ser::Serializer for &mut Filler {
    type Ok = ();
    type SerializeSeq = Impossible<(), RecordError>;
    type SerializeMap = Self;
    type SerializeStruct = Self;

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        Ok(self)
    }

    fn serialize_struct(self, _: Label, _: usize) -> Result<Self> {
        Ok(self)
    }

    refuse! {
        "expected a record as a struct or a map":
        serialize_bool(bool) -> (); serialize_char(char) -> (); serialize_str(&str) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> ();
        serialize_i64(i64) -> (); serialize_u8(u8) -> (); serialize_u16(u16) -> ();
        serialize_u32(u32) -> (); serialize_u64(u64) -> (); serialize_f32(f32) -> ();
        serialize_f64(f64) -> (); serialize_bytes(&[u8]) -> (); serialize_none() -> ();
        serialize_unit() -> (); serialize_unit_struct(Label) -> ();
        serialize_unit_variant(Label, u32, Label) -> ();
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
    }
}

impl ser::SerializeStruct for &mut Filler {
    type Ok = ();
    type Error = RecordError;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Label, value: &T) -> Result<()> {
        self.select(name)?;
        self.fill(value)
    }

    fn end(self) -> Result<()> {
        Ok(())
    }
}

impl ser::SerializeMap for &mut Filler {
    type Ok = ();
    type Error = RecordError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, name: &T) -> Result<()> {
        self.select(&name.serialize(Scalar)?.to_name())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.fill(value)
    }

    fn end(self) -> Result<()> {
        Ok(())
    }
}

/// Serializes one field's value.
struct Scalar;

macro_rules! accept {
    ($($method:ident($($argument:tt: $source:ty),*) => $value:expr;)+) => {
        $(fn $method(self, $($argument: $source),*) -> Result<Value> {
            Ok($value.into())
        })+
    };
}

impl ser::Serializer for Scalar {
    type Ok = Value;
    type SerializeSeq = Bytes;
    type SerializeMap = Impossible<Value, RecordError>;
    type SerializeStruct = Self::SerializeMap;

    accept! {
        serialize_bool(boolean: bool) => boolean;
        serialize_i8(integer: i8) => i64::from(integer);
        serialize_i16(integer: i16) => i64::from(integer);
        serialize_i32(integer: i32) => integer;
        serialize_i64(integer: i64) => integer;
        serialize_u8(integer: u8) => i64::from(integer);
        serialize_u16(integer: u16) => i64::from(integer);
        serialize_u32(integer: u32) => integer;
        serialize_u64(integer: u64) => i64::try_from(integer).map_or(Value::Decimal(integer.into()), Value::Integer);
        // Through its digits, so that 0.1 does not become 0.10000000149.
        serialize_f32(float: f32) => float.to_string();
        serialize_f64(float: f64) => float;
        serialize_char(character: char) => character.to_string();
        serialize_str(text: &str) => text;
        serialize_bytes(bytes: &[u8]) => bytes.to_vec();
        serialize_none() => Value::Null;
        serialize_unit() => Value::Null;
        serialize_unit_struct(_: Label) => Value::Null;
        serialize_unit_variant(_: Label, _: u32, variant: Label) => variant;
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Bytes> {
        Ok(Bytes(Vec::new()))
    }

    refuse! {
        "only a field of type json can hold nested data":
        serialize_map(Option<usize>) -> Self::SerializeMap;
        serialize_struct(Label, usize) -> Self::SerializeMap;
    }
}

/// Serde presents a `Vec<u8>` as a sequence of integers.
struct Bytes(Vec<u8>);

impl ser::SerializeSeq for Bytes {
    type Ok = Value;
    type Error = RecordError;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Result<()> {
        let byte = element.serialize(Scalar)?.as_i64().and_then(|integer| integer.try_into().ok());
        self.0.push(
            byte.ok_or_else(|| RecordError::new("only a field of type json can hold a list"))?,
        );
        Ok(())
    }

    fn end(self) -> Result<Value> {
        Ok(self.0.into())
    }
}
