//! Opens the pools.

use std::sync::Arc;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::pool::PoolOptions;

use super::sql::Dialect;
use super::{Pools, Store, Transaction};
use crate::settings::Source;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) enum Pool {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
}

pub(super) enum Connection {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::pool::PoolConnection<sqlx::Sqlite>),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::pool::PoolConnection<sqlx::Postgres>),
}

/// How to reach a database.
#[derive(Clone)]
pub(crate) enum Address {
    #[cfg(feature = "sqlite")]
    Sqlite(Box<sqlx::sqlite::SqliteConnectOptions>),
    #[cfg(feature = "postgres")]
    Postgres(Box<sqlx::postgres::PgConnectOptions>),
}

impl Pool {
    pub(super) fn dialect(&self) -> Dialect {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        each_driver!(self, Pool(pool) => pool.num_idle() == 0 && pool.size() >= pool.options().get_max_connections())
    }

    pub(super) async fn acquire(&self) -> Result<Connection, sqlx::Error> {
        Ok(match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(pool) => Connection::Postgres(pool.acquire().await?),
        })
    }

    /// Unlike sqlx's own, these leave no open transaction behind if they are dropped midway.
    pub(super) async fn begin(&self) -> Result<Transaction<'static>, sqlx::Error> {
        Ok(match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(pool) => {
                Transaction::Sqlite(riverqueue::database::begin_sqlite_write(pool).await?)
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(pool) => {
                Transaction::Postgres(riverqueue::database::begin_postgres(pool).await?)
            }
        })
    }
}

impl Address {
    /// The error does not quote the URL, which may hold a password.
    pub(crate) fn parse(url: &str, source: &Source) -> Result<Self, String> {
        let invalid = |error: sqlx::Error| format!("the database's URL is not valid: {error}");
        match url.split_once(':').map(|(scheme, _)| scheme) {
            #[cfg(feature = "sqlite")]
            Some("sqlite") => {
                let options: sqlx::sqlite::SqliteConnectOptions = url.parse().map_err(invalid)?;
                let path = if is_in_memory(&options) {
                    options.get_filename().to_owned()
                } else {
                    source.resolve(options.get_filename())
                };
                Ok(Self::Sqlite(Box::new(options.filename(path))))
            }
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => {
                Ok(Self::Postgres(Box::new(url.parse().map_err(invalid)?)))
            }
            #[allow(unreachable_patterns, reason = "a build may have both drivers")]
            Some("sqlite" | "postgres" | "postgresql") => {
                Err("this build of Tripline lacks the feature for that kind of database".to_owned())
            }
            _ => {
                let _ = source;
                Err("expected a database URL that begins with `sqlite://` or `postgres://`"
                    .to_owned())
            }
        }
    }

    /// Whether connecting would create it.
    pub(crate) fn is_missing_file(&self) -> bool {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(options) => !is_in_memory(options) && !options.get_filename().exists(),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => false,
        }
    }

    pub(crate) fn label(&self) -> String {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(options) => options.get_filename().display().to_string(),
            #[cfg(feature = "postgres")]
            Self::Postgres(options) => {
                let (user, name) = (
                    options.get_username(),
                    options.get_database().unwrap_or(options.get_username()),
                );
                format!("postgres://{user}@{}:{}/{name}", options.get_host(), options.get_port())
            }
        }
    }
}

#[cfg(feature = "sqlite")]
fn is_in_memory(options: &sqlx::sqlite::SqliteConnectOptions) -> bool {
    options.get_filename().to_string_lossy().starts_with("file:sqlx-in-memory")
}

impl Store {
    pub(crate) async fn connect(address: &Address, connections: u32) -> Result<Self> {
        let (label, instance) = (
            address.label(),
            format!("{}-{:08x}", std::process::id(), uuid::Uuid::new_v4().as_fields().0),
        );
        let pools = match address {
            #[cfg(feature = "sqlite")]
            Address::Sqlite(options) => sqlite_pools(options, connections).await,
            #[cfg(feature = "postgres")]
            Address::Postgres(options) => postgres_pools(options, connections, &instance).await,
        };
        let [writer, reader, pulse, appender] = pools.map_err(|source| Error::Database {
            context: format!("cannot open the database {label}"),
            source: source.into(),
        })?;
        Ok(Self(Arc::new(Pools { writer, reader, pulse, appender, label: label.into(), instance })))
    }
}

#[cfg(feature = "sqlite")]
async fn sqlite_pools(
    options: &sqlx::sqlite::SqliteConnectOptions,
    connections: u32,
) -> Result<[Pool; 4], sqlx::Error> {
    use sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
    /// How long a writer waits for another process, and for the other writers of this one.
    const LOCK_WAIT: Duration = Duration::from_secs(60);
    const QUEUE_WAIT: Duration = Duration::from_hours(1);

    let options = options
        .clone()
        .create_if_missing(true)
        .foreign_keys(true)
        .busy_timeout(LOCK_WAIT)
        .disable_statement_logging();
    let options = options.synchronous(SqliteSynchronous::Full).row_buffer_size(1024);
    let pool = |size| {
        PoolOptions::new()
            .max_connections(size)
            .test_before_acquire(false)
            .acquire_timeout(QUEUE_WAIT)
            .acquire_slow_threshold(LOCK_WAIT)
    };
    let for_writing = options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .pragma("cache_size", "-16000")
        .pragma("journal_size_limit", "67108864");
    let writer = pool(1).idle_timeout(None).max_lifetime(None);
    // Turning to WAL does not wait for a lock, so two first starts can collide.
    let mut attempts = 0;
    let writer = loop {
        match writer.clone().connect_with(for_writing.clone()).await {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some("5") && attempts < 100 =>
            {
                attempts += 1
            }
            connected => break connected?,
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    let reader = if is_in_memory(&options) {
        writer.clone()
    } else {
        pool(connections).connect_lazy_with(options)
    };
    Ok([writer.clone(), reader, writer.clone(), writer].map(Pool::Sqlite))
}

#[cfg(feature = "postgres")]
async fn postgres_pools(
    options: &sqlx::postgres::PgConnectOptions,
    connections: u32,
    instance: &str,
) -> Result<[Pool; 4], sqlx::Error> {
    use sqlx::{Connection, Executor};
    const CONNECT_WAIT: Duration = Duration::from_secs(10);
    /// Too short for the server to have restarted, so such a connection needs no test.
    const TRUSTED_IDLE: Duration = Duration::from_millis(20);

    let options = options
        .clone()
        .application_name(&format!("tripline {instance}"))
        .disable_statement_logging();
    // A pool would keep trying, and then report only that it timed out.
    let first = tokio::time::timeout(CONNECT_WAIT, options.connect()).await;
    first.map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))??.close().await?;
    let pool = |size, plans: &'static str| {
        let pool =
            PoolOptions::<sqlx::Postgres>::new().max_connections(size).test_before_acquire(false);
        let pool = pool.before_acquire(|connection, usage| {
            Box::pin(
                async move { Ok(usage.idle_for < TRUSTED_IDLE || connection.ping().await.is_ok()) },
            )
        });
        let pool = pool.after_connect(move |connection, _| {
            let settings = format!(
                "SET plan_cache_mode = {plans}; SET jit = off; SET client_min_messages = warning"
            );
            Box::pin(async { connection.execute(sqlx::AssertSqlSafe(settings)).await.map(drop) })
        });
        pool.connect_lazy_with(options.clone())
    };
    // A plan that was cached while a queue table was empty would scan it once it is full.
    let (fresh, cached, appenders) = ("force_custom_plan", "force_generic_plan", connections / 5);
    let shared = pool(connections - appenders, fresh);
    let appender = if appenders > 0 { pool(appenders, cached) } else { shared.clone() };
    Ok([shared.clone(), shared, pool(1, fresh), appender].map(Pool::Postgres))
}
