//! Fits a value to a field. Every value that enters Tripline, from any side, passes through here.

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::{ToCompactString, format_compact};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use rust_decimal::prelude::ToPrimitive;
use rust_decimal::{Decimal, RoundingStrategy};
use serde_json::value::RawValue;

use super::{Field, Kind, Value};
use crate::RecordError;
use crate::text::clip;

/// The most bytes in one value.
const LARGEST_VALUE: usize = 16 << 20;

/// Floats up to this size hold every integer exactly.
const LARGEST_EXACT_FLOAT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

impl Field {
    /// Converts `value` to this field's kind.
    #[inline(always)]
    pub(crate) fn convert(&self, mut value: Value) -> Result<Value, RecordError> {
        self.fit(&mut value).map_err(|error| *error)?;
        Ok(value)
    }

    /// [`Field::convert`] in place and with a small result, for loops over many cells.
    #[inline(always)]
    pub(crate) fn fit(&self, value: &mut Value) -> Result<(), Box<RecordError>> {
        let fits = match (self.kind, &*value) {
            (_, Value::Null)
            | (Kind::Integer, Value::Integer(_))
            | (Kind::Boolean, Value::Boolean(_)) => true,
            (Kind::Float, Value::Float(float)) => float.is_finite(),
            (Kind::Text, Value::Text(text)) => is_storable(text),
            _ => false,
        };
        if !fits {
            *value = self.convert_slowly(value)?;
        }
        Ok(())
    }

    /// Converts what a database holds. Other programs may have stored something that does not
    /// fit, which stays as it is and is an error only for a process that needs it.
    #[cfg(feature = "store")]
    #[inline]
    pub(crate) fn convert_stored(&self, value: Value) -> Value {
        match (self.kind, &value) {
            (_, Value::Null)
            | (Kind::Integer, Value::Integer(_))
            | (Kind::Text, Value::Text(_)) => value,
            _ => self.cast(&value).unwrap_or(value),
        }
    }

    /// Converts a JSON value, keeping every digit of a number.
    pub(crate) fn convert_json(&self, json: &RawValue) -> Result<Value, RecordError> {
        let source = json.get();
        let value = match source.as_bytes().first() {
            Some(b'n') => Value::Null,
            _ if self.kind == Kind::Json => source.into(),
            Some(b't' | b'f') => Value::Boolean(source == "true"),
            Some(b'"') => Value::Text(
                serde_json::from_str(source)
                    .map_err(|error| RecordError::in_field(&self.name, error.to_string()))?,
            ),
            Some(b'{' | b'[') => Value::Json(source.into()),
            _ => source.into(),
        };
        self.convert(value)
    }

    #[inline(never)]
    fn convert_slowly(&self, value: &Value) -> Result<Value, RecordError> {
        let refuse = |message: String| Err(RecordError::in_field(&self.name, message));
        if value.size() > LARGEST_VALUE {
            return refuse(format!("expected at most {LARGEST_VALUE} bytes, got {}", value.size()));
        }
        match (self.cast(value), self.max_digits) {
            (Some(Value::Text(text)), _) if text.contains('\0') => {
                refuse("text cannot hold a NUL character".to_owned())
            }
            (Some(Value::Decimal(decimal)), Some(most)) if significant_digits(decimal) > most => {
                refuse(format!(
                    "{decimal} has more than {most} significant digits, which SQLite would round"
                ))
            }
            (Some(converted), _) => Ok(converted),
            (None, _) => refuse(format!(
                "expected {}, got {:?}",
                expectation(self.kind),
                clip(&value.to_string(), 60)
            )),
        }
    }

    fn cast(&self, value: &Value) -> Option<Value> {
        let text = value.as_str();
        Some(match (self.kind, value) {
            (Kind::Boolean, Value::Boolean(_)) | (Kind::Bytes, Value::Bytes(_)) => value.clone(),
            (Kind::Boolean, Value::Integer(flag @ (0 | 1))) => Value::Boolean(*flag == 1),
            (Kind::Boolean, _) => Value::Boolean(match text? {
                "true" | "1" => true,
                "false" | "0" => false,
                _ => return None,
            }),
            (Kind::Integer, Value::Float(float)) if float.abs() > LARGEST_EXACT_FLOAT => {
                return None;
            }
            (Kind::Integer, _) => Value::Integer(match text.and_then(|text| text.parse().ok()) {
                Some(integer) => integer,
                None => to_decimal(value).filter(Decimal::is_integer)?.to_i64()?,
            }),
            (Kind::Float, _) => Value::Float(to_float(value).filter(|float| float.is_finite())?),
            (Kind::Decimal, _) => Value::Decimal(self.rescale(to_decimal(value)?)?),
            (Kind::Text, Value::Json(_) | Value::Bytes(_)) => return None,
            (Kind::Text, _) => Value::Text(value.to_name()),
            (Kind::Date, _) => Value::Text(to_date(text?)?.to_compact_string()),
            (Kind::Timestamp, _) => Value::Text(format_compact!("{:.6}", to_timestamp(text?)?)),
            (Kind::Uuid, Value::Bytes(bytes)) => {
                uuid::Uuid::from_slice(bytes).ok()?.to_string().into()
            }
            (Kind::Uuid, _) => uuid::Uuid::try_parse(text?).ok()?.to_string().into(),
            (Kind::Json, Value::Bytes(_)) => return None,
            (Kind::Json, _) => {
                let source = value.to_string();
                // A full parse, since that is what bounds the nesting.
                serde_json::from_str::<serde_json::Value>(&source).ok()?;
                Value::Json(source.trim().into())
            }
            (Kind::Bytes, _) => BASE64_STANDARD.decode(text?).ok()?.into(),
        })
    }

    fn rescale(&self, decimal: Decimal) -> Option<Decimal> {
        let Some(scale) = self.scale else { return Some(decimal) };
        let mut rounded =
            decimal.round_dp_with_strategy(scale, RoundingStrategy::MidpointAwayFromZero);
        rounded.rescale(scale);
        if rounded.is_zero() {
            rounded.set_sign_positive(true);
        }
        (rounded.scale() == scale).then_some(rounded)
    }
}

/// Whether a text field can hold this text, and so any part of it.
#[inline(always)]
pub(crate) fn is_storable(text: &str) -> bool {
    // With no early exit, the search for NUL is vectorised.
    text.len() <= LARGEST_VALUE && text.bytes().fold(true, |clean, byte| clean & (byte != 0))
}

fn expectation(kind: Kind) -> &'static str {
    match kind {
        Kind::Boolean => "true or false",
        Kind::Integer => "a 64-bit integer",
        Kind::Float => "a finite number",
        Kind::Decimal => "a decimal of at most 28 digits",
        Kind::Text => "text",
        Kind::Date => "a date such as 2027-01-02",
        Kind::Timestamp => "a timestamp such as 2027-01-02T09:30:00Z",
        Kind::Uuid => "a UUID",
        Kind::Json => "a JSON document nested less than 128 deep",
        Kind::Bytes => "bytes in Base64",
    }
}

fn to_float(value: &Value) -> Option<f64> {
    match value {
        Value::Float(float) => Some(*float),
        Value::Integer(_) | Value::Decimal(_) | Value::Text(_) => value.to_name().parse().ok(),
        _ => None,
    }
}

fn to_decimal(value: &Value) -> Option<Decimal> {
    match value {
        Value::Decimal(decimal) => Some(*decimal),
        Value::Integer(integer) => Some((*integer).into()),
        // The shortest digits that read back as this float are the ones that were meant.
        Value::Float(float) => float.to_compact_string().parse().ok(),
        Value::Text(text) if text.contains('_') => None,
        Value::Text(text) if text.contains(['e', 'E']) => Decimal::from_scientific(text).ok(),
        Value::Text(text) => Decimal::from_str_exact(text).ok(),
        _ => None,
    }
}

fn significant_digits(decimal: Decimal) -> u32 {
    decimal.normalize().mantissa().unsigned_abs().checked_ilog10().map_or(0, |log| log + 1)
}

/// A date with a time of day is refused rather than cut.
fn to_date(text: &str) -> Option<Date> {
    let moment: DateTime = text.parse().ok()?;
    (moment.time() == jiff::civil::Time::midnight() && moment.year() >= 1).then(|| moment.date())
}

/// A timestamp without an offset is in UTC, so it may not name a zone in brackets.
fn to_timestamp(text: &str) -> Option<jiff::Timestamp> {
    let civil = || text.parse().ok().filter(|_| !text.contains('['));
    let in_utc = || TimeZone::UTC.to_timestamp(civil()?).ok();
    text.parse()
        .ok()
        .or_else(in_utc)
        .filter(|instant| TimeZone::UTC.to_datetime(*instant).year() >= 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(kind: Kind, value: impl Into<Value>) -> Result<String, String> {
        let field = Field { scale: Some(6), max_digits: Some(15), ..Field::new("field", kind) };
        field.convert(value.into()).map(|value| value.to_string()).map_err(|error| error.message)
    }

    #[test]
    fn decimals_round_to_their_scale() {
        assert_eq!(convert(Kind::Decimal, -96.83646700000001).unwrap(), "-96.836467");
        assert_eq!(convert(Kind::Decimal, "0.1").unwrap(), "0.100000");
        assert_eq!(convert(Kind::Decimal, "-0.0000001").unwrap(), "0.000000");
        assert_eq!(convert(Kind::Decimal, 1e-7).unwrap(), "0.000000");
        assert!(
            convert(Kind::Decimal, "1234567890.123456").unwrap_err().contains("15 significant")
        );
    }

    #[test]
    fn nothing_is_cut_silently() {
        assert_eq!(convert(Kind::Integer, "9007199254740993").unwrap(), "9007199254740993");
        assert!(convert(Kind::Integer, "1.5").is_err());
        assert!(convert(Kind::Integer, 1e17).is_err());
        assert!(convert(Kind::Float, "NaN").is_err());
        assert!(convert(Kind::Date, "2027-01-02 09:30").is_err());
        assert!(convert(Kind::Timestamp, "2024-02-01 09:30[Europe/Paris]").is_err());
    }

    #[test]
    fn timestamps_have_one_spelling() {
        for spelling in
            ["2027-01-02 09:30:00", "2027-01-02T10:30+01", "2027-01-02T09:30:00.000+0000"]
        {
            assert_eq!(convert(Kind::Timestamp, spelling).unwrap(), "2027-01-02T09:30:00.000000Z");
        }
    }
}
