//! What an object's records look like.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, Record, Value};
use crate::RecordError;
use crate::text::{Name, suggest};

/// The fields of an object.
#[derive(Debug, PartialEq)]
pub struct Schema {
    pub(crate) object: Name,
    pub(crate) table: String,
    pub(crate) fields: Vec<Field>,
    /// The position of the primary key.
    pub(crate) key: usize,
    /// Whether Tripline made the table, and so knows its defaults and assigns its keys.
    pub(crate) managed: bool,
    /// Whether database triggers record other programs' writes.
    pub(crate) captured: bool,
    /// Whether the table has constraints or triggers that `fields` may not show.
    pub(crate) constrained: bool,
    /// The table's other columns, which only the recycle bin touches.
    pub(crate) opaque: Vec<Field>,
    positions: HashMap<Name, usize>,
    /// The fields that have a default, and those that have a rule, so that a wide record costs no
    /// more to check.
    defaulted: Vec<usize>,
    ruled: Vec<usize>,
}

impl Schema {
    pub(crate) fn new(
        object: &str,
        table: &str,
        fields: Vec<Field>,
        key: usize,
        managed: bool,
    ) -> Self {
        let positions = fields.iter().map(|field| field.name.clone()).zip(0..).collect();
        let has_rule =
            |field: &Field| field.required || field.max_length.is_some() || field.is_assigned();
        let all = 0..fields.len();
        let defaulted =
            all.clone().filter(|position| fields[*position].default.is_some()).collect();
        let ruled =
            all.filter(|position| *position == key || has_rule(&fields[*position])).collect();
        let (object, table) = (object.into(), table.to_owned());
        Self {
            object,
            table,
            fields,
            key,
            managed,
            captured: false,
            constrained: false,
            opaque: Vec::new(),
            positions,
            defaulted,
            ruled,
        }
    }

    /// The object's name.
    pub fn object(&self) -> &str {
        &self.object
    }

    /// The fields in order, the key among them.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The primary key.
    pub fn key(&self) -> &Field {
        &self.fields[self.key]
    }

    /// The field of this name.
    ///
    /// # Errors
    ///
    /// If there is none; the message suggests the nearest.
    pub fn field(&self, name: &str) -> Result<&Field, RecordError> {
        Ok(&self.fields[self.require(name)?])
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub(crate) fn require(&self, name: &str) -> Result<usize, RecordError> {
        self.position(name).ok_or_else(|| {
            let suggestion = suggest(name, self.fields.iter().map(Field::name));
            let name = crate::text::printable(name, 100);
            RecordError::in_field(&name, format!("`{}` has no such field{suggestion}", self.object))
        })
    }

    /// A caller's key as a value of the key's kind.
    pub(crate) fn parse_key(&self, key: Value) -> crate::Result<Value> {
        self.key().convert(key).map_err(|error| {
            crate::Error::Invalid(format!("this is no key of `{}`: {}", self.object, error.message))
        })
    }

    /// Gives the absent fields of a new record their defaults.
    #[inline]
    pub(crate) fn apply_defaults(&self, record: &mut Record) {
        for &position in &self.defaulted {
            if !record.has(position) {
                record.cells[position].clone_from(&self.fields[position].default);
            }
        }
    }

    /// Checks what can be checked only once the before-processes have had their say.
    #[inline(always)]
    pub(crate) fn validate(
        &self,
        record: &Record,
        old: Option<&Record>,
    ) -> Result<(), RecordError> {
        for &position in &self.ruled {
            let (cell, field, is_key) =
                (&record.cells[position], &self.fields[position], position == self.key);
            let problem = match (cell, old) {
                (None, Some(_)) => continue,
                (Some(value), Some(old)) if value == old.cell(position) => continue,
                (Some(_), Some(_)) if is_key || field.is_assigned() => "cannot be changed",
                (None | Some(Value::Null), _) if field.is_assigned() => continue,
                (Some(_), None) if field.generated => "is computed by the database",
                (None | Some(Value::Null), None) if is_key && field.database_default => continue,
                (None, _) if field.database_default => continue,
                (None | Some(Value::Null), _) if field.required => "a value is required",
                (Some(Value::Text(text)), _) => {
                    field.check_length(text)?;
                    continue;
                }
                _ => continue,
            };
            return Err(RecordError::in_field(&field.name, problem));
        }
        Ok(())
    }

    /// Whether the database may refuse what the schema's own checks let through.
    pub(crate) fn has_constraints(&self) -> bool {
        self.binds_records_together()
            || self.fields.iter().any(|field| field.indexed || field.kind == Kind::Json)
    }

    /// Whether the database may accept or refuse a record because of another, beside its key.
    pub(crate) fn binds_records_together(&self) -> bool {
        !self.managed
            || self.constrained
            || !self.opaque.is_empty()
            || self.fields.iter().any(|field| field.unique || field.references.is_some())
    }
}

/// One field of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub(crate) name: Name,
    pub(crate) kind: Kind,
    pub(crate) required: bool,
    pub(crate) max_length: Option<u32>,
    pub(crate) scale: Option<u32>,
    /// The most significant digits that the database keeps exactly.
    pub(crate) max_digits: Option<u32>,
    pub(crate) default: Option<Value>,
    pub(crate) autonumber: Option<Autonumber>,
    pub(crate) unique: bool,
    pub(crate) indexed: bool,
    pub(crate) references: Option<Name>,
    /// Whether the database fills it when an insert leaves it out.
    pub(crate) database_default: bool,
    pub(crate) generated: bool,
    /// The column's type as the database spells it.
    pub(crate) column_type: String,
}

impl Field {
    pub(crate) fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            required: false,
            max_length: None,
            scale: None,
            max_digits: None,
            default: None,
            autonumber: None,
            unique: false,
            indexed: false,
            references: None,
            database_default: false,
            generated: false,
            column_type: String::new(),
        }
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field's type.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether it may not be null.
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// Whether Tripline or the database works its value out, so that no update may change it.
    pub fn is_assigned(&self) -> bool {
        self.generated || self.autonumber.is_some()
    }

    pub(crate) fn check_length(&self, text: &str) -> Result<(), RecordError> {
        match self.max_length.map(|most| most as usize) {
            Some(most) if text.len() > most && text.chars().count() > most => {
                let message =
                    format!("expected at most {most} characters, got {}", text.chars().count());
                Err(RecordError::in_field(&self.name, message))
            }
            _ => Ok(()),
        }
    }
}

/// A format such as `arpt-{0000000}`, whose zeros stand for the record's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Autonumber {
    prefix: String,
    digits: usize,
    suffix: String,
}

impl Autonumber {
    pub(crate) fn render(&self, number: i64) -> Value {
        let Self { prefix, digits, suffix } = self;
        Value::Text(compact_str::format_compact!("{prefix}{number:0digits$}{suffix}"))
    }
}

impl TryFrom<String> for Autonumber {
    type Error = String;

    fn try_from(format: String) -> Result<Self, String> {
        let parts =
            format.split_once('{').and_then(|(prefix, rest)| Some((prefix, rest.split_once('}')?)));
        match parts {
            Some((prefix, (zeros, suffix)))
                if (1..=30).contains(&zeros.len())
                    && zeros.bytes().all(|byte| byte == b'0')
                    && !suffix.contains('{') =>
            {
                Ok(Self { prefix: prefix.into(), digits: zeros.len(), suffix: suffix.into() })
            }
            _ => Err(format!(
                "expected one run of zeros in braces, as in \"arpt-{{0000000}}\", got {format:?}"
            )),
        }
    }
}
