//! The process model, through the library: what runs, when, under which limits, and what it leaves.

mod bulk_inserts;
mod chains;
mod components;
mod endpoints;
mod endurance;
mod examples;
mod geocoding;
mod grants;
mod launches;
mod misbehaving;
mod order;
mod pruning;
mod quotas;
mod random_chains;
mod recursion;
mod repair;
mod rig;
mod secrets;
mod settings_errors;
mod shared_commits;
mod staleness;
mod switches;
mod transactions;
mod writes;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tripline::{Event, JobFilter, JobState};
use tripline_test_support::endpoint::{Endpoint, Reply};

use self::rig::{
    Probe, Rig, api, assert_says, coded, example, in_state, numbered, paths, settings,
};
use crate::harness::{Database, Project, eventually, jobs, records};
