//! Experiments with mcnoc: what a run would do, sweeps over settings and seeds, comparisons and reports.
//!
//! Each function returns its text, and prints nothing. Plans and sweeps start the `mcnoc` binary that they are given.
//!
//! ```no_run
//! use mcnoc_experiments::{SweepOptions, sweep};
//! use mcnoc_runner::RunArgs;
//!
//! let run = RunArgs { profile: "demo".into(), ..RunArgs::default() };
//! let outcome = sweep(&SweepOptions::new("table6", run, "target/release/mcnoc".into()))?;
//! println!("{}", outcome.tables.unwrap_or_default());
//! # Ok::<(), anyhow::Error>(())
//! ```

mod compare;
mod figures;
mod page;
mod plan;
mod programs;
mod report;
mod sweep;

pub use compare::{ChangedCaption, RunComparison, compare};
pub use plan::{plan, probe_sources, scale};
pub use programs::stage_command;
pub use report::{summary, write_manual_report, write_report};
pub use sweep::{
    SHIPPED_SWEEPS, Scheduler, SweepOptions, SweepOutcome, describe_paper, describe_sweep, paper, run_sweep_job, sweep,
    write_sweep_results,
};
