//! The value of one field.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::{CompactString, ToCompactString};
use rust_decimal::Decimal;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::text::{Name, named_enum};

named_enum! {
    /// The declared type of a field.
    #[non_exhaustive]
    pub enum Kind as "type" {
        /// True or false.
        Boolean = "boolean",
        /// A signed 64-bit integer.
        Integer = "integer",
        /// A finite 64-bit float.
        Float = "float",
        /// An exact decimal of up to 28 digits.
        Decimal = "decimal",
        /// Unicode text.
        Text = "text",
        /// A calendar date, such as `2027-01-02`.
        Date = "date",
        /// An instant with microsecond precision, such as `2027-01-02T09:30:00.000000Z`.
        Timestamp = "timestamp",
        /// A UUID.
        Uuid = "uuid",
        /// A JSON document.
        Json = "json",
        /// Raw bytes.
        Bytes = "bytes",
    }
}

/// The value of one field.
///
/// In JSON a decimal is a string, so that no reader rounds it, and bytes are Base64.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Boolean(bool),
    /// An integer.
    Integer(i64),
    /// A finite float.
    Float(f64),
    /// An exact decimal.
    Decimal(Decimal),
    /// Text, or a date, timestamp or UUID in its one canonical spelling.
    Text(CompactString),
    /// The source of a JSON document.
    Json(Box<str>),
    /// Raw bytes.
    Bytes(Box<[u8]>),
}

impl Value {
    /// Whether this is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The text, if this is [`Value::Text`].
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The integer, if this is [`Value::Integer`].
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(*integer),
            _ => None,
        }
    }

    pub(crate) fn to_name(&self) -> Name {
        match self {
            Self::Integer(integer) => integer.to_compact_string(),
            Self::Text(text) => text.clone(),
            other => other.to_compact_string(),
        }
    }

    /// The bytes that the value takes, as limits count them.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Json(json) => json.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => size_of::<i64>(),
        }
    }
}

impl PartialEq for Value {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Decimal(a), Self::Decimal(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Json(a), Self::Json(b)) => a == b || same_document(a, b),
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            _ => false,
        }
    }
}

/// PostgreSQL respells documents, so spacing and key order are no difference. The parser rounds
/// long numbers, so the digits are compared as well.
fn same_document(a: &str, b: &str) -> bool {
    let parse = |json| serde_json::from_str::<serde_json::Value>(json).ok();
    let digits = |json: &str| {
        let mut counts = [0_usize; 9];
        json.bytes().filter(|byte| matches!(byte, b'1'..=b'9')).for_each(|digit| {
            counts[usize::from(digit - b'1')] += 1;
        });
        counts
    };
    digits(a) == digits(b) && parse(a).is_some_and(|a| Some(a) == parse(b))
}

/// The text that [`Record::set`](crate::Record::set) reads back as the same value. Null is empty.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Boolean(boolean) => boolean.fmt(formatter),
            Self::Integer(integer) => integer.fmt(formatter),
            Self::Float(float) => float.fmt(formatter),
            Self::Decimal(decimal) => decimal.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
            Self::Json(json) => json.fmt(formatter),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).fmt(formatter),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Boolean(boolean) => serializer.serialize_bool(*boolean),
            Self::Integer(integer) => serializer.serialize_i64(*integer),
            Self::Float(float) => serializer.serialize_f64(*float),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Decimal(_) | Self::Bytes(_) => serializer.collect_str(self),
            Self::Json(json) => serde_json::from_str::<&RawValue>(json)
                .map_err(serde::ser::Error::custom)?
                .serialize(serializer),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),+) => {
        $(impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        })+
    };
}

value_from!(
    bool => Boolean, i32 => Integer, u32 => Integer, i64 => Integer, f64 => Float,
    Decimal => Decimal, &str => Text, String => Text, CompactString => Text, Vec<u8> => Bytes
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Null, Into::into)
    }
}
