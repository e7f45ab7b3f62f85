//! A project that is ready for one feature at one size, and its input in each interface's form.

use anyhow::Result;
use serde_json::{Value, json};
use tripline::Operation;
use tripline_test_support::salesforce::Salesforce;

use super::features::{Feature, Step};
use crate::project::{Database, Pool, Project};
use crate::writes::{ITEM, insert_with_sql, items};
use crate::{http, poll};

pub const FILE: &str = "input.csv";

/// The server takes 10,000 records and 8 MiB in a request.
const REQUEST: (usize, usize) = (10_000, 7 << 20);

pub struct Fixture {
    pub feature: &'static Feature,
    pub size: usize,
    pub project: Project,
    pub pool: Pool,
    pub records: Vec<Value>,
    /// The records as JSON arrays that each fit in a request.
    pub pages: Vec<String>,
    database: Database,
    org: Option<Salesforce>,
}

impl Fixture {
    pub async fn new(database: Database, feature: &'static Feature, size: usize) -> Result<Self> {
        let org = feature.steps.contains(&Step::Poll).then(|| poll::org(size));
        let project = Project::new(database, &format!("{ITEM}{}", (feature.settings)(size)))?;
        let (pool, records, pages) = (project.pool().await?, Vec::new(), Vec::new());
        let mut fixture = Self { feature, size, project, pool, records, pages, database, org };
        fixture.fill().await?;
        if matches!(feature.steps[0], Step::Write(_) | Step::InsertPartly | Step::Run) {
            fixture.make_input()?;
        }
        Ok(fixture)
    }

    /// Stores what the first step expects to find.
    async fn fill(&self) -> Result<()> {
        match self.feature.steps[0] {
            Step::Write(Operation::Insert) => {}
            Step::Write(_) | Step::Query | Step::StartBatch | Step::StartFlow => {
                self.insert_with_sql().await?;
                self.pool.analyze().await?;
            }
            Step::Trace => {
                insert_with_sql(&self.pool, 1).await?;
                let host = self.project.open().await?;
                host.update("item", &vec![json!({ "id": 1 }); self.size]).await?;
                host.close().await?;
            }
            Step::Inspect => http::fill_history(&self.project, &self.pool, self.size).await?,
            _ => {}
        }
        Ok(())
    }

    fn make_input(&mut self) -> Result<()> {
        for (index, item) in items(self.size).into_iter().enumerate() {
            (self.feature.record)(index, self.records.push_mut(serde_json::to_value(item)?));
        }
        let page = REQUEST.0.min(REQUEST.1 / self.records[0].to_string().len());
        self.pages =
            self.records.chunks(page).map(serde_json::to_string).collect::<Result<_, _>>()?;

        let mut file = csv::Writer::from_path(self.project.folder.path().join(FILE))?;
        let text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        };
        file.write_record(self.records[0].as_object().into_iter().flat_map(|it| it.keys()))?;
        for record in self.records.iter().filter_map(Value::as_object) {
            file.write_record(record.values().map(text))?;
        }
        Ok(file.flush()?)
    }

    pub async fn insert_with_sql(&self) -> Result<usize> {
        insert_with_sql(&self.pool, self.size).await.map(|()| self.size)
    }

    /// Only a project that has not polled can make its first poll.
    pub async fn renew(&mut self) -> Result<()> {
        if let Some(org) = &self.org {
            self.project = Project::new(self.database, &format!("{ITEM}{}", poll::settings(org)))?;
            self.pool = self.project.pool().await?;
        }
        Ok(())
    }

    /// How many records a poll has stored.
    pub async fn mirrored(&self) -> Result<usize> {
        Ok(self.pool.integer("SELECT count(*) FROM airport").await? as usize)
    }

    /// Rises with each record, and with each call of the rule that was stored.
    pub async fn checksum(&self) -> Result<i64> {
        self.pool.integer("SELECT CAST(coalesce(sum(amount + 1), 0) AS BIGINT) FROM item").await
    }

    /// Keeps the server from vacuuming these tables during the next feature.
    pub async fn clear(self) -> Result<()> {
        if let Pool::Postgres(_) = self.pool {
            self.pool.execute("DROP SCHEMA public, tripline_river CASCADE").await?;
        }
        Ok(())
    }

    /// Saves the settings again, and waits until the program that runs here has reloaded them.
    pub async fn edit_settings(&self) -> Result<()> {
        let file = self.project.folder.path().join("tripline.toml");
        std::fs::write(&file, std::fs::read(&file)?)?;
        super::wait_until(async || Ok(self.project.output("stderr")?.contains("reloaded"))).await
    }
}
