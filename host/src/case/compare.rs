//! Holds each record's ending, changes and data, and the step's totals, against a case.

use std::collections::BTreeMap;

use super::format::{Case, Expect, RecordExpect};
use super::values::{self, Json, line, spell, spell_json};
use super::{CaseReport, Difference};
use crate::quota::Unit;
use crate::settings::{SettingsError, Source};
use crate::trigger::{Ending, Step};
use crate::{Effect, FailureKind, Value};

/// How a record ends, in a case's words.
struct Verdict<'a> {
    key: &'static str,
    message: &'a str,
    field: Option<&'a str>,
}

impl<'a> Verdict<'a> {
    const SUCCEEDED: Self = Self::new("succeeded", "");

    const fn new(key: &'static str, message: &'a str) -> Self {
        Self { key, message, field: None }
    }

    /// `None` if the case states more than one.
    fn expected(own: &'a RecordExpect, all: &'a Expect) -> Option<Self> {
        let stated =
            |(key, message): (_, &'a Option<String>)| Some(Self::new(key, message.as_ref()?));
        let RecordExpect { rejected, failed, retry, passed, skipped, .. } = own;
        let endings = [
            ("rejected", rejected),
            ("failed", failed),
            ("retry", retry),
            ("passed", passed),
            ("skipped", skipped),
        ];
        let mut endings = endings
            .into_iter()
            .filter_map(stated)
            .chain(own.deferred.then_some(Self::new("deferred", "")));
        let shared =
            || [("failed", &all.failed), ("retry", &all.retry)].into_iter().find_map(stated);
        let verdict = endings.next().or_else(shared).unwrap_or(Self::SUCCEEDED);
        endings.next().is_none().then_some(Self { field: own.field.as_deref(), ..verdict })
    }

    fn actual(ending: Option<&'a Ending>) -> Self {
        match ending {
            Some(Ending::Succeeded) => Self::SUCCEEDED,
            Some(Ending::Passed(reason)) => Self::new("passed", reason),
            Some(Ending::Skipped(reason)) => Self::new("skipped", reason),
            Some(Ending::Failed(failure)) => {
                let key = match failure.kind {
                    FailureKind::Rejected => "rejected",
                    _ if failure.retryable => "retry",
                    _ => "failed",
                };
                Self { key, message: &failure.message, field: failure.field.as_deref() }
            }
            _ => Self::new("deferred", ""),
        }
    }

    fn allows(&self, actual: &Self) -> bool {
        self.key == actual.key
            && actual.message.contains(self.message)
            && (self.field.is_none() || self.field == actual.field)
    }

    fn show(&self) -> String {
        let ending = if self.message.is_empty() {
            self.key.to_owned()
        } else {
            line(self.key, self.message)
        };
        self.field
            .iter()
            .fold(ending, |ending, field| format!("{ending}, {}", line("field", *field)))
    }
}

pub(super) fn records(
    case: &Case,
    source: &Source,
    step: &Step,
) -> Result<Vec<Difference>, SettingsError> {
    let (schema, nothing) = (&step.process.schema, RecordExpect::default());
    let mut changes = vec![BTreeMap::new(); step.endings.len()];
    step.changes.iter().for_each(|change| _ = changes[change.row].insert(change.field, change.new));
    let mut differences = Vec::new();
    for (row, (ending, changes)) in step.endings.iter().zip(changes).enumerate() {
        let (place, expect) = match case.records.get(row) {
            Some(record) => (format!("record {}", row + 1), &record.expect),
            None => (step.event.to_string(), &nothing),
        };
        let mut differ = |expected, actual| {
            differences.push(Difference { place: place.clone(), expected, actual })
        };
        let index = row.to_string();
        let expected = Verdict::expected(expect, &case.expect).ok_or_else(|| {
            source.error(&["record", &index, "expect"], "a record ends in only one way")
        })?;
        let actual = Verdict::actual(ending.as_ref());
        if !expected.allows(&actual) {
            differ(Some(expected.show()), Some(actual.show()));
        }
        let expected = values::record(
            schema,
            &expect.changes,
            source,
            &["record", &index, "expect", "changes"],
        )?;
        for (position, field) in schema.fields.iter().enumerate() {
            let (expected, actual) = (expected.get(field.name()), changes.get(&position).copied());
            let show = |value: &Value| line(&format!("changes.{}", field.name), spell(value));
            if expected != actual {
                differ(expected.map(show), actual.map(show));
            }
        }
        let data = step.data.get(&row).and_then(|data| serde_json::from_str(data).ok());
        differences.extend(json(&place, "data", &expect.data, data.as_ref()));
    }
    Ok(differences)
}

/// A batch's state, the log and the quotas, as far as the case states them.
pub(super) fn totals(expect: &Expect, step: &Step, report: &CaseReport) -> Vec<Difference> {
    let states = step.standing_effects().filter_map(|(_, _, effect)| match effect {
        Effect::State(state) => Some(state),
        _ => None,
    });
    let mut differences = Vec::from_iter(json("batch", "state", &expect.state, states.last()));
    for part in &expect.log {
        if !report.log.iter().any(|line| line.message.contains(part)) {
            differences.push(Difference {
                place: "log".to_owned(),
                expected: Some(part.clone()),
                actual: None,
            });
        }
    }
    for (&quota, &amount) in &expect.quotas.0 {
        let used =
            report.usage.iter().find(|usage| usage.quota == quota).map_or(0, |usage| usage.used);
        let show = |amount| Some(format!("{quota} = {}", quota.unit().show(amount)));
        // Times and sizes vary with the machine and the compiler, so theirs is an upper bound.
        if used > amount || (used < amount && quota.unit() == Unit::Count) {
            differences.push(Difference {
                place: "quotas".to_owned(),
                expected: show(amount),
                actual: show(used),
            });
        }
    }
    differences
}

fn json(
    place: &str,
    key: &str,
    expected: &Option<Json>,
    actual: Option<&serde_json::Value>,
) -> Option<Difference> {
    let Json(expected) = expected.as_ref().filter(|expected| Some(&expected.0) != actual)?;
    let show = |json| line(key, spell_json(json));
    Some(Difference {
        place: place.to_owned(),
        expected: Some(show(expected)),
        actual: actual.map(show),
    })
}
