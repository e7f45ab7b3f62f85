//! What is timed.

use serde_json::{Value, json};
use tripline::Operation::{self, Delete, Insert, Undelete, Update, Upsert};

use self::Step::{Write, *};
use crate::writes::{AFTER_INSERT, BEFORE_INSERT};

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// Counts the time that the interface takes to open.
    Start,
    Write(Operation),
    InsertPartly,
    /// Another program's insert.
    InsertElsewhere,
    /// Runs the before-processes, and stores nothing.
    Run,
    Query,
    StartBatch,
    StartFlow,
    /// Waits until no job is left.
    Work,
    Poll,
    Trace,
    /// Gets the status, and the latest 100 jobs.
    Inspect,
    Reload,
}

pub struct Feature {
    pub name: &'static str,
    /// The smaller of its two sizes.
    pub size: usize,
    pub steps: &'static [Step],
    /// What follows the fields of `item`, for a size.
    pub settings: fn(usize) -> String,
    /// Alters the input record at an index.
    pub record: fn(usize, &mut Value),
    /// Whether it takes too long for more than one round.
    pub is_long: bool,
}

const fn feature(name: &'static str, size: usize, steps: &'static [Step]) -> Feature {
    let settings = |_| BEFORE_INSERT.to_owned();
    Feature { name, size, steps, settings, record: |_, _| {}, is_long: false }
}

pub const FEATURES: [Feature; 20] = [
    Feature { settings: processes, ..feature("Start, by processes", 50, &[Start]) },
    Feature { settings: processes, ..feature("Reload, by processes", 50, &[Reload]) },
    feature("Insert", 10_000, &[Write(Insert)]),
    Feature {
        settings: |_| extra_fields().map(text_field).collect::<String>() + BEFORE_INSERT,
        record: |_, record| extra_fields().for_each(|name| record[name] = json!("some text")),
        ..feature("Insert, 200 fields", 400, &[Write(Insert)])
    },
    Feature {
        record: |_, record| record["code"] = json!("Ab".repeat(50_000)),
        ..feature("Insert, 100 kB texts", 30, &[Write(Insert)])
    },
    Feature {
        settings: |_| processes(50),
        ..feature("Insert, 50 processes", 1_000, &[Write(Insert)])
    },
    Feature {
        settings: |_| format!("email = {{ type = \"text\", required = true }}\n{BEFORE_INSERT}"),
        record: |index, record| {
            record["email"] = json!((index % 10 > 0).then_some("a@example.com"))
        },
        ..feature("Insert, partial, a tenth rejected", 5_000, &[InsertPartly])
    },
    Feature {
        settings: |_| NESTED.to_owned(),
        ..feature("Insert, each with a nested write", 4_000, &[Write(Insert)])
    },
    Feature { settings: on_update, record: patch, ..feature("Update", 4_000, &[Write(Update)]) },
    Feature { settings: on_update, record: patch, ..feature("Upsert", 4_000, &[Write(Upsert)]) },
    Feature {
        record: |index, record| *record = json!({ "id": index + 1 }),
        ..feature("Delete and undelete", 2_000, &[Write(Delete), Write(Undelete)])
    },
    feature("Run, storing nothing", 10_000, &[Run]),
    feature("Query", 10_000, &[Query]),
    Feature { settings: on_update, ..feature("Trace, by entries", 50, &[Trace]) },
    Feature {
        settings: |_| AFTER_INSERT.to_owned(),
        ..feature("Status and jobs, by finished jobs", 100_000, &[Inspect])
    },
    Feature {
        settings: |_| format!("{AFTER_INSERT}[object.item]\ncapture = true"),
        ..feature("Capture", 1_000, &[InsertElsewhere, Work])
    },
    Feature {
        settings: |_| rule("batch", "rule", ""),
        ..feature("Batch", 4_000, &[StartBatch, Work])
    },
    Feature {
        settings: |_| rule("action", "rule", ""),
        ..feature("Flow of 3 actions", 400, &[StartFlow, Work])
    },
    feature("First poll", 1_000, &[Start, Poll]),
    Feature {
        settings: |_| AFTER_INSERT.to_owned(),
        is_long: true,
        ..feature("Backlog, queued and worked", 100_000, &[Write(Insert), Work])
    },
];

const NESTED: &str = r#"
[object.audit.fields]
item = { type = "integer" }

[process.audit]
component = PROBE
object = "item"
events = ["after_insert"]
writes = ["audit"]
config.script = [{ do = "insert", object = "audit", fields = { item = "${key}" } }]
"#;

fn rule(section: &str, name: impl std::fmt::Display, more: &str) -> String {
    format!("[{section}.{name}]\ncomponent = RULE\nobject = \"item\"\n{more}\n")
}

fn processes(count: usize) -> String {
    (0..count).map(|number| rule("process", number, "events = [\"before_insert\"]")).collect()
}

fn on_update(_: usize) -> String {
    rule("process", "rule", "events = [\"before_update\"]")
}

fn patch(index: usize, record: &mut Value) {
    *record = json!({ "id": index + 1, "city": "Auckland" });
}

fn extra_fields() -> impl Iterator<Item = String> {
    (0..195).map(|number| format!("f{number}"))
}

fn text_field(name: String) -> String {
    name + " = { type = \"text\" }\n"
}
