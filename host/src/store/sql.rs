//! Builds a statement and its bound values for either dialect.

use jiff::Timestamp;
use sqlx::Arguments as _;

use crate::record::{Field, Kind, Value};
use crate::text::Name;

/// The most values in one SQLite statement.
pub(super) const MOST_VALUES: usize = 32_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

pub(super) enum Arguments {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteArguments),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgArguments),
}

/// A statement. Text comes only from this module, quoted names and the operator's own `where`.
pub(super) struct Sql {
    pub(super) text: String,
    pub(super) arguments: Arguments,
    pub(super) dialect: Dialect,
}

impl Dialect {
    pub(super) fn pick<T>(self, sqlite: T, postgres: T) -> T {
        if self == Self::Sqlite { sqlite } else { postgres }
    }

    /// An expression that reads a field's column in a form that the driver can decode.
    pub(super) fn read(self, field: &Field) -> String {
        let cast = match field.kind {
            Kind::Boolean | Kind::Bytes => "",
            Kind::Integer => "::int8",
            Kind::Float if field.column_type == "real" => "::text",
            Kind::Float => "::float8",
            _ => "::text",
        };
        format!("{}{}", quote(&field.name), self.pick("", cast))
    }

    /// Turns a bound value into one of a field's column.
    pub(super) fn typed(self, value: &str, field: &Field) -> String {
        match self {
            Self::Sqlite
                if field.kind == Kind::Uuid && field.column_type.eq_ignore_ascii_case("blob") =>
            {
                format!("unhex({value}, '-')")
            }
            Self::Postgres if is_sent_as_text(field.kind) => {
                format!("{value}::{}", field.column_type)
            }
            _ => value.to_owned(),
        }
    }
}

fn is_sent_as_text(kind: Kind) -> bool {
    !matches!(kind, Kind::Boolean | Kind::Integer | Kind::Float | Kind::Bytes)
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Text as an SQL literal, for statements that take no bound values.
pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Sql {
    pub(super) fn push(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.text.push_str(text.as_ref());
        self
    }

    /// Appends text in which each `?` binds the next of `values`.
    pub(super) fn add(&mut self, text: impl AsRef<str>, values: &[&dyn Bind]) -> &mut Self {
        let mut pieces = text.as_ref().split('?');
        self.push(pieces.next().unwrap_or_default());
        debug_assert_eq!(pieces.clone().count(), values.len(), "{}", text.as_ref());
        for (value, piece) in values.iter().zip(pieces) {
            value.bind(self);
            self.push(piece);
        }
        self
    }

    pub(super) fn with(mut self, text: impl AsRef<str>, values: &[&dyn Bind]) -> Self {
        self.add(text, values);
        self
    }

    /// Appends a lock on the selected rows. A SQLite writer holds the whole database already.
    pub(super) fn locking(mut self, clause: &str) -> Self {
        let clause = self.dialect.pick("", clause);
        self.push(" ").push(clause);
        self
    }

    fn placeholder(&self) -> Name {
        let count = super::each_driver!(&self.arguments, Arguments(arguments) => arguments.len());
        if self.dialect == Dialect::Sqlite {
            "?".into()
        } else {
            compact_str::format_compact!("${count}")
        }
    }

    /// Binds a value, and returns its placeholder.
    pub(super) fn value(&mut self, kind: Kind, value: &Value) -> Name {
        // Encoding fails only past 2 GB, and the database then refuses the missing value.
        let _ = match &mut self.arguments {
            #[cfg(feature = "sqlite")]
            Arguments::Sqlite(arguments) => match value {
                Value::Null => arguments.add(None::<i64>),
                Value::Boolean(boolean) => arguments.add(*boolean),
                Value::Integer(integer) => arguments.add(*integer),
                Value::Float(float) => arguments.add(*float),
                Value::Decimal(_) => arguments.add(value.to_name().parse::<f64>().ok()),
                // For a `&str` the driver would allocate twice.
                Value::Text(text) => arguments.add(std::sync::Arc::<str>::from(text.as_str())),
                Value::Json(json) => arguments.add(std::sync::Arc::<str>::from(&**json)),
                Value::Bytes(bytes) => arguments.add(&**bytes),
            },
            #[cfg(feature = "postgres")]
            Arguments::Postgres(arguments) => match kind {
                Kind::Boolean => arguments.add(postgres::boolean(value)),
                Kind::Integer => arguments.add(value.as_i64()),
                Kind::Float => arguments.add(postgres::float(value)),
                Kind::Bytes => arguments.add(postgres::bytes(value)),
                _ => arguments.add(postgres::text(value)),
            },
        };
        let _ = kind;
        self.placeholder()
    }

    /// On PostgreSQL, binds values as one array and returns its placeholder.
    fn array<'v>(&mut self, kind: Kind, values: impl Iterator<Item = &'v Value>) -> Option<Name> {
        match &mut self.arguments {
            #[cfg(feature = "sqlite")]
            Arguments::Sqlite(_) => {
                let _ = (kind, values);
                None
            }
            #[cfg(feature = "postgres")]
            Arguments::Postgres(arguments) => {
                let _ = match kind {
                    Kind::Boolean => {
                        arguments.add(values.map(postgres::boolean).collect::<Vec<_>>())
                    }
                    Kind::Integer => arguments.add(values.map(Value::as_i64).collect::<Vec<_>>()),
                    Kind::Float => arguments.add(values.map(postgres::float).collect::<Vec<_>>()),
                    Kind::Bytes => arguments.add(values.map(postgres::bytes).collect::<Vec<_>>()),
                    _ => {
                        let texts: Vec<_> = values.map(postgres::text).collect();
                        arguments.add(texts.iter().map(Option::as_deref).collect::<Vec<_>>())
                    }
                };
                Some(self.placeholder())
            }
        }
    }

    /// Appends a value of a field's column.
    pub(super) fn field_value(&mut self, field: &Field, value: &Value) -> &mut Self {
        let placeholder = self.value(field.kind, value);
        self.push(self.dialect.typed(&placeholder, field))
    }

    /// Appends a test that a field's column holds one of `values`.
    pub(super) fn one_of<'v>(
        &mut self,
        field: &Field,
        values: impl Iterator<Item = &'v Value> + Clone,
    ) -> &mut Self {
        self.push(quote(&field.name));
        if let Some(array) = self.array(field.kind, values.clone()) {
            let suffix = if is_sent_as_text(field.kind) { "[]" } else { "" };
            return self.push(format!(" = ANY({}{suffix})", self.dialect.typed(&array, field)));
        }
        let count = values.map(|value| self.value(field.kind, value)).count();
        let placeholders = vec![self.dialect.typed("?", field); count];
        self.push(format!(" IN ({})", placeholders.join(",")))
    }

    /// Appends a table `given`, with a column `column1`, `column2`, ... for each of `kinds`.
    pub(super) fn rows<'v>(
        &mut self,
        kinds: &[Kind],
        rows: usize,
        cell: impl Fn(usize, usize) -> &'v Value,
    ) -> &mut Self {
        let arrays = kinds
            .iter()
            .enumerate()
            .map(|(column, kind)| self.array(*kind, (0..rows).map(|row| cell(row, column))));
        if let Some(arrays) = arrays.collect::<Option<Vec<_>>>() {
            // In a `FROM`, the server would first copy each array into a table.
            let column = |(array, number)| format!("unnest({array}) AS column{number}");
            let columns: Vec<_> = arrays.iter().zip(1_usize..).map(column).collect();
            return self.push("(SELECT ").push(columns.join(", ")).push(") AS given");
        }
        super::each_driver!(&mut self.arguments, Arguments(arguments) => arguments.reserve(rows * kinds.len(), 0));
        for row in 0..rows {
            kinds
                .iter()
                .enumerate()
                .for_each(|(column, kind)| _ = self.value(*kind, cell(row, column)));
        }
        let row = format!(",({})", vec!["?"; kinds.len()].join(","));
        self.push("(VALUES ").push(&row.repeat(rows)[1..]).push(") AS given")
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use std::borrow::Cow;

    use crate::record::Value;

    pub(super) fn boolean(value: &Value) -> Option<bool> {
        (!value.is_null()).then_some(*value == Value::Boolean(true))
    }

    pub(super) fn float(value: &Value) -> Option<f64> {
        if let Value::Float(float) = value { Some(*float) } else { None }
    }

    pub(super) fn bytes(value: &Value) -> Option<&[u8]> {
        if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
    }

    pub(super) fn text(value: &Value) -> Option<Cow<'_, str>> {
        (!value.is_null())
            .then(|| value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed))
    }
}

/// What Tripline's own tables hold. They have only integer and text columns.
pub(super) trait Scalar {
    const KIND: Kind;

    fn to_value(&self) -> Value;
}

macro_rules! scalars {
    ($($kind:ident: $($type:ty),+ => |$it:ident| $value:expr;)+) => {
        $($(impl Scalar for $type {
            const KIND: Kind = Kind::$kind;

            fn to_value(&self) -> Value {
                let $it = self;
                $value.into()
            }
        })+)+
    };
}

scalars! {
    Integer: i64 => |integer| *integer;
    Integer: bool, u32 => |integer| i64::from(*integer);
    Integer: u64, usize => |integer| i64::try_from(*integer).unwrap_or(i64::MAX);
    Integer: Timestamp => |moment| moment.as_microsecond();
    Text: str, String, Name => |text| Name::new(text);
    Text: super::JobKind, super::JobState, super::BatchState, super::TaskState => |variant| variant.name();
}

impl<T: Scalar + ?Sized> Scalar for &T {
    const KIND: Kind = T::KIND;

    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl<T: Scalar> Scalar for Option<T> {
    const KIND: Kind = T::KIND;

    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

/// Something stored as JSON text.
pub(super) struct Json<T>(pub(super) T);

impl<T: serde::Serialize> Scalar for Json<T> {
    const KIND: Kind = Kind::Text;

    fn to_value(&self) -> Value {
        serde_json::to_string(&self.0).ok().into()
    }
}

/// What a `?` can stand for.
pub(super) trait Bind: Sync {
    fn bind(&self, sql: &mut Sql);
}

impl<T: Scalar + Sync> Bind for T {
    fn bind(&self, sql: &mut Sql) {
        let placeholder = sql.value(T::KIND, &self.to_value());
        sql.push(placeholder);
    }
}

/// A list, for a test that is written `column ?`.
pub(super) struct In<'a, T>(pub(super) &'a [T]);

impl<T: Scalar + Sync> Bind for In<'_, T> {
    fn bind(&self, sql: &mut Sql) {
        let values: Vec<_> = self.0.iter().map(T::to_value).collect();
        match sql.array(T::KIND, values.iter()) {
            Some(array) => sql.push(format!("= ANY({array})")),
            None => sql.add("IN (SELECT value FROM json_each(?))", &[&Json(values)]),
        };
    }
}

pub(super) fn cell<T: Scalar>(scalar: &T) -> (Kind, Value) {
    (T::KIND, scalar.to_value())
}
