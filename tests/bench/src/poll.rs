//! A first sync from the Salesforce stand-in, run by the program.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tripline_test_support::salesforce::{CLIENT_ID, CLIENT_SECRET, CallKind, Salesforce};

use crate::Shrink;
use crate::measure::bound;
use crate::project::{Database, Project};

const PAGE: usize = 2_000;

/// An org of so many airports.
pub fn org(rows: usize) -> Salesforce {
    let org = Salesforce::with_airports();
    for number in 0..rows {
        org.insert("Airport__c", json!({ "Code__c": format!("A{number}"), "Full_Name__c": format!("Airport number {number}"), "Latitude__c": 1.5 }));
        if number % 100 == 0 {
            org.advance(Duration::from_secs(1));
        }
    }
    org.advance(Duration::from_hours(1));
    org
}

pub fn settings(org: &Salesforce) -> String {
    format!(
        "[salesforce]\nurl = {:?}\nclient_id = {CLIENT_ID:?}\nclient_secret = {CLIENT_SECRET:?}\n\
         [poll.airports]\nquery = \"select Code__c, Full_Name__c, Latitude__c from Airport__c\"\nobject = \"airport\"",
        org.url()
    )
}

pub async fn run(shrink: Shrink) -> Result<()> {
    let rows = shrink.of(500_000);
    let org = org(rows);
    let (project, started) = (Project::new(Database::Sqlite, &settings(&org))?, Instant::now());
    let peak = project.run(&["poll", "--once"]).await?;
    let (work, calls) =
        (format!("A first sync of {rows} rows, in {:.1?}", started.elapsed()), org.calls().len());
    ensure!(
        project.pool().await?.integer("SELECT count(*) FROM airport").await? == rows as i64,
        "rows are missing"
    );
    bound(&format!("{work}, peak memory"), peak, 150.0, " MB");
    bound(
        "The same, API calls beyond its pages",
        (calls as f64 / rows.div_ceil(PAGE) as f64 - 1.0) * 100.0,
        10.0,
        "%",
    );

    let queries = || {
        org.calls()
            .iter()
            .filter(|call| ![CallKind::Login, CallKind::Describe].contains(&call.kind))
            .count()
    };
    let before = queries();
    project.run(&["poll", "--once"]).await?;
    bound("A poll with no change, queries", (queries() - before) as f64, 2.0, "");
    Ok(())
}
