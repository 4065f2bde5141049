//! Planning, in which stages are only asked whether they have work to do.

/// While this variable is set, a stage that has work to do fails with `Error::WouldRun` instead.
pub const PLAN_VARIABLE: &str = "MCNOC_PLAN";

/// Whether [`PLAN_VARIABLE`] is set, so that nothing may be downloaded or built.
pub fn is_planning() -> bool {
    std::env::var_os(PLAN_VARIABLE).is_some()
}
