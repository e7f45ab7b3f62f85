//! The `tripline` program. It calls only the library's public API.
//!
//! Each command is a module with its `Args` and a `run`. Results go to standard output through
//! [`output`]; progress and logs go to standard error.

mod author;
mod batch;
mod caller;
mod check;
mod completions;
mod demo;
mod exit;
mod files;
mod flow;
mod follow;
mod global;
mod import;
mod init;
mod jobs;
mod listing;
mod logs;
mod memory;
mod output;
mod poll;
mod progress;
mod query;
mod reload;
mod repair;
mod serve;
mod signals;
mod status;
mod table;
mod terminal;
mod trace;
mod tree;
mod work;
mod write;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tripline::Operation;

use self::exit::Exit;
use self::global::Global;

/// Runs business rules as sandboxed WebAssembly components when database records change.
#[derive(Parser)]
#[command(name = "tripline", version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Geocode real airports from start to finish, leaving a project to edit
    Demo(demo::Args),
    /// Write a starter settings file
    Init,
    /// Validate the settings, and print each object's chain and each process's grants
    Check,
    /// Insert the records of a file
    Insert(write::Args),
    /// Change the fields that a file holds, in the records that its keys name
    Update(write::Args),
    /// Update the records of a file that exist, and insert the others
    Upsert(write::UpsertArgs),
    /// Move the records whose keys a file holds to the recycle bin
    Delete(write::Args),
    /// Bring the records whose keys a file holds back from the recycle bin
    Undelete(write::Args),
    /// Print records as a table, CSV or JSON
    Query(query::Args),
    /// Run jobs
    Work(work::Args),
    /// Mirror Salesforce records
    Poll(poll::Args),
    /// List jobs
    Jobs(jobs::Args),
    /// Queue failed and parked jobs again
    Retry(repair::RetryArgs),
    /// Cancel unfinished and failed jobs
    Cancel(repair::CancelArgs),
    /// Hold jobs back
    Pause(repair::PauseArgs),
    /// End a pause
    Resume(repair::PauseArgs),
    /// Show whether background work is getting done; exit 1 if not
    Status,
    /// Show all that ran, was skipped or is pending for a record
    Trace(trace::Args),
    /// Start, watch and repair batch jobs
    #[command(subcommand)]
    Batch(batch::Command),
    /// Start, watch and rerun flows
    #[command(subcommand)]
    Flow(flow::Command),
    /// Manage the capture of other programs' writes
    #[command(subcommand)]
    Capture(repair::Capture),
    /// Run jobs and polls, with the HTTP API and the dashboard
    Serve(serve::Args),
    /// Start a plugin: a handler, its settings and a test case
    New(author::new::Args),
    /// Compile a plugin to handler.wasm
    Build(author::build::Args),
    /// Run a plugin's test cases, or make one of a failed job
    Test(author::test::Args),
    /// Show a component's shape, fields, imports, contract version and hash
    Inspect(author::inspect::Args),
    /// Refresh a plugin's copy of the SDK
    Sdk(author::sdk::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Demo(args) => demo::run(global, args).await,
            Self::Init => init::run(global),
            Self::Check => check::run(global).await,
            Self::Insert(args) => write::run(global, Operation::Insert, args).await,
            Self::Update(args) => write::run(global, Operation::Update, args).await,
            Self::Upsert(args) => write::upsert(global, args).await,
            Self::Delete(args) => write::run(global, Operation::Delete, args).await,
            Self::Undelete(args) => write::run(global, Operation::Undelete, args).await,
            Self::Query(args) => query::run(global, args).await,
            Self::Work(args) => work::run(global, args).await,
            Self::Poll(args) => poll::run(global, args).await,
            Self::Jobs(args) => jobs::run(global, args).await,
            Self::Retry(args) => repair::retry(global, args).await,
            Self::Cancel(args) => repair::cancel(global, args).await,
            Self::Pause(args) => repair::pause(global, args).await,
            Self::Resume(args) => repair::resume(global, args).await,
            Self::Status => status::run(global).await,
            Self::Trace(args) => trace::run(global, args).await,
            Self::Batch(command) => batch::run(global, command).await,
            Self::Flow(command) => flow::run(global, command).await,
            Self::Capture(command) => repair::capture(global, command).await,
            Self::Serve(args) => serve::run(global, args).await,
            Self::New(args) => author::new::run(global, args),
            Self::Build(args) => author::build::run(global, args),
            Self::Test(args) => author::test::run(global, args).await,
            Self::Inspect(args) => author::inspect::run(global, args),
            Self::Sdk(args) => author::sdk::run(global, args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    // SAFETY: nothing has opened a database yet.
    unsafe { memory::untrack_sqlite() };
    let Cli { global, command } = Cli::parse();
    logs::install(global.log_format);
    command.run(&global).await.unwrap_or_else(|error| exit::report(&error, &global)).into()
}
