//! `tripline query`: prints records.

use std::str::FromStr;

use anyhow::Result;
use serde::{Serialize, Serializer};
use tokio_util::task::AbortOnDropHandle;
use tripline::{Comparison, Field, Query, Record, Tripline, Value};

use crate::exit::Exit;
use crate::files::csv_cell;
use crate::global::Global;
use crate::listing::{Format, Listing, PAGE};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The object to read
    object: String,
    /// A condition such as code=ADS, 'latitude>60', 'code in A,B' or 'latitude is null'; may be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Filter>,
    /// The fields to print, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    fields: Vec<String>,
    /// The fields to sort by, with - before one to sort it downwards [default: the primary key]
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', allow_hyphen_values = true)]
    order: Vec<String>,
    /// The most records to print
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// How to print them [default: table]
    #[arg(long)]
    format: Option<Format>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Result<Exit> {
    let mut query = Query::new(args.object);
    for Filter { field, comparison, values } in args.conditions {
        query = query.filter(field, comparison, values);
    }
    for field in &args.order {
        query = query.order_by(field.strip_prefix('-').unwrap_or(field), field.starts_with('-'));
    }
    query.fields = Some(args.fields).filter(|fields| !fields.is_empty());
    query.limit = args.limit;
    let format = args.format.unwrap_or(if global.json { Format::Json } else { Format::Table });
    global.without_components(async |host| print(host, &query, format).await).await?;
    Ok(Exit::Success)
}

/// Reads in pages by key, unless the query has an order of its own.
pub(crate) async fn print(host: &Tripline, query: &Query, format: Format) -> Result<()> {
    let schema = host.schema(&query.object)?;
    let fields: Vec<_> = match &query.fields {
        Some(fields) => fields.iter().map(String::as_str).collect(),
        None => schema.fields().iter().map(Field::name).collect(),
    };
    let mut listing = Listing::new(format, &fields);
    let page_size = if query.order.is_empty() { PAGE.into() } else { u64::MAX };
    let mut left = query.limit.unwrap_or(u64::MAX);
    let read = |query: Query, left: u64| {
        let host = host.clone();
        let page = async move { host.query(&query.limit(left.min(page_size))).await };
        AbortOnDropHandle::new(tokio::spawn(page))
    };
    let mut reading = Some(read(query.clone(), left));
    while let Some(page) = reading {
        let records = page.await??;
        left -= records.len() as u64;
        // The next page is read while this one is printed.
        reading = records.last().filter(|_| records.len() as u64 == page_size).map(|last| {
            let after = [last.key().clone()];
            read(query.clone().filter(schema.key().name(), Comparison::Greater, after), left)
        });
        let rows: Vec<_> = records.iter().map(|record| Row { record, fields: &fields }).collect();
        let cells = |row: &Row| row.values().map(|value| cell(value, format)).collect();
        rows.chunks(PAGE as usize).try_for_each(|page| listing.page(page, cells))?;
    }
    listing.finish()
}

fn cell(value: &Value, format: Format) -> String {
    match (value, format) {
        (Value::Text(text), Format::Csv) => csv_cell(text),
        (Value::Json(_) | Value::Bytes(_), Format::Csv) => csv_cell(&value.to_string()),
        _ => value.to_string(),
    }
}

/// The chosen fields of a record, in the chosen order.
struct Row<'a> {
    record: &'a Record,
    fields: &'a [&'a str],
}

impl Row<'_> {
    fn values(&self) -> impl Iterator<Item = &Value> {
        self.fields.iter().map(|field| self.record.get(field).unwrap_or(&Value::Null))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().zip(self.values()))
    }
}

#[derive(Clone)]
struct Filter {
    field: String,
    comparison: Comparison,
    values: Vec<Value>,
}

const OPERATORS: [(&str, Comparison); 14] = [
    ("!=", Comparison::NoneOf),
    ("<>", Comparison::NoneOf),
    ("<=", Comparison::AtMost),
    (">=", Comparison::AtLeast),
    ("==", Comparison::OneOf),
    ("=", Comparison::OneOf),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
    (" is not null", Comparison::NoneOf),
    (" is null", Comparison::OneOf),
    (" not in ", Comparison::NoneOf),
    (" in ", Comparison::OneOf),
    (" contains ", Comparison::Contains),
    (" starts with ", Comparison::StartsWith),
];

impl FromStr for Filter {
    type Err = String;

    /// The first operator counts, so a value may hold any text.
    fn from_str(text: &str) -> Result<Self, String> {
        let lowered = text.to_ascii_lowercase();
        let found =
            OPERATORS.iter().filter_map(|operator| Some((lowered.find(operator.0)?, operator)));
        let Some((at, &(operator, comparison))) = found.min_by_key(|(at, _)| *at) else {
            let operators = OPERATORS.map(|(operator, _)| operator.trim()).join(", ");
            return Err(format!("expected a field and one of: {operators}"));
        };
        let operand = text[at + operator.len()..].trim();
        let values = match operator {
            " is null" | " is not null" if operand.is_empty() => vec![Value::Null],
            " is null" | " is not null" => return Err("give each condition its own --where".into()),
            " in " | " not in " => {
                let list = operand.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
                list.unwrap_or(operand).split(',').map(unquoted).collect()
            }
            _ => vec![unquoted(operand)],
        };
        Ok(Self { field: text[..at].trim().to_owned(), comparison, values })
    }
}

fn unquoted(text: &str) -> Value {
    let text = text.trim();
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or_else(|| inside('"')).unwrap_or(text).into()
}
