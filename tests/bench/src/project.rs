//! A throwaway project on either database, and the program run in it.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, ensure};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{PgPool, SqlitePool};
use tempfile::TempDir;
use tripline::Tripline;
use tripline_test_support::{places, postgres};

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

pub const DATABASES: [Database; 2] = [Database::Sqlite, Database::Postgres];

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Sqlite { "SQLite" } else { "PostgreSQL" })
    }
}

/// The peers' connections, which sync their commits as Tripline's do.
#[derive(Clone)]
pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

macro_rules! on_pool {
    ($value:expr, |$pool:ident| $body:expr) => {
        match $value {
            $crate::project::Pool::Sqlite($pool) => $body,
            $crate::project::Pool::Postgres($pool) => $body,
        }
    };
}
pub(crate) use on_pool;

impl Pool {
    /// SQLite's writers do best queueing for one connection.
    pub async fn connect(url: &str) -> Result<Self> {
        if !url.starts_with("sqlite") {
            return Ok(Self::Postgres(PgPool::connect(url).await?));
        }
        let options: SqliteConnectOptions = url.parse()?;
        let options = options
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("cache_size", "-16000");
        let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
        Ok(Self::Sqlite(pool.connect_with(options.row_buffer_size(1024)).await?))
    }

    /// Does at once what PostgreSQL would do a while after its tables were filled.
    pub async fn analyze(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(_) => self.execute("VACUUM ANALYZE").await,
        }
    }

    pub async fn execute(&self, statement: &str) -> Result<()> {
        let statement = sqlx::raw_sql(sqlx::AssertSqlSafe(statement));
        on_pool!(self, |pool| statement.execute(pool).await?.rows_affected());
        Ok(())
    }

    pub async fn integer(&self, query: &str) -> Result<i64> {
        Ok(on_pool!(self, |pool| sqlx::query_scalar(sqlx::AssertSqlSafe(query))
            .fetch_one(pool)
            .await?))
    }
}

/// The start of a statement that has a table `numbers`, with `n` from 1 to `count`.
pub fn numbers(count: usize) -> String {
    format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    )
}

/// A file under the folder that Cargo builds into.
pub fn built(path: &str) -> PathBuf {
    let program = std::env::current_exe().expect("the benchmark's own path");
    program.ancestors().nth(2).expect("the target folder").join(path)
}

pub fn rule_component() -> PathBuf {
    built("wasm32-wasip2/plugin/bench_handlers.wasm")
}

pub struct Project {
    pub folder: TempDir,
    pub url: String,
}

impl Project {
    /// In `settings`, `RULE` and `PROBE` stand for those components' paths.
    pub fn new(database: Database, settings: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let url = match database {
            Database::Sqlite => format!("sqlite://{}", folder.path().join("bench.db").display()),
            Database::Postgres => postgres::fresh_database(),
        };
        let probe = built("wasm32-wasip2/plugin/probe.wasm");
        let settings = settings
            .replace("RULE", &format!("{:?}", rule_component()))
            .replace("PROBE", &format!("{probe:?}"));
        std::fs::write(
            folder.path().join("tripline.toml"),
            format!("database = {url:?}\n{settings}"),
        )?;
        Ok(Self { folder, url })
    }

    pub async fn open(&self) -> Result<Tripline> {
        Ok(Tripline::from_file(self.folder.path().join("tripline.toml"))
            .variable("KEY", places::KEY)
            .open()
            .await?)
    }

    /// Creates the tables as Tripline does, and connects to them plainly.
    pub async fn pool(&self) -> Result<Pool> {
        self.open().await?.close().await?;
        Pool::connect(&self.url).await
    }

    pub fn spawn(&self, arguments: &[&str]) -> Result<Running> {
        self.spawn_program(&built("release/tripline"), arguments)
    }

    pub fn spawn_program(&self, program: &Path, arguments: &[&str]) -> Result<Running> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env("KEY", places::KEY)
            .env("TRIPLINE_TOKEN", places::KEY)
            .stdout(File::create(self.folder.path().join("stdout"))?)
            .stderr(File::create(self.folder.path().join("stderr"))?);
        Ok(Running(command.spawn()?))
    }

    /// What the latest program has written to `stdout` or `stderr`.
    pub fn output(&self, stream: &str) -> Result<String> {
        Ok(std::fs::read_to_string(self.folder.path().join(stream))?)
    }

    /// Runs the program to its end, and returns its peak memory in MB.
    pub async fn run(&self, arguments: &[&str]) -> Result<f64> {
        self.run_to(arguments, 0).await
    }

    /// Like [`Project::run`], for any exit code.
    pub async fn run_to(&self, arguments: &[&str], code: i32) -> Result<f64> {
        let (mut running, mut peak) = (self.spawn(arguments)?, 0.0);
        loop {
            peak = running.peak().unwrap_or(peak);
            if let Some(status) = running.0.try_wait()? {
                ensure!(status.code() == Some(code), "{status}: {}", self.output("stderr")?);
                return Ok(peak);
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// A program, which is killed when this is dropped.
pub struct Running(Child);

impl Running {
    /// Its peak memory in MB, while it runs.
    pub fn peak(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(kibibytes.trim().strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0 / 1e6)
    }

    /// The processor time of its living threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let statistics =
                std::fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            nanoseconds +=
                statistics.split(' ').next().and_then(|time| time.parse().ok()).unwrap_or(0);
        }
        Ok(Duration::from_nanos(nanoseconds))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
