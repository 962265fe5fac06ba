//! HTTP and Flight SQL, used from Python as a researcher would. Each test is a function of a script here.

mod manual;
mod serving;

use std::{path::Path, process::Command};

use gleaner_bench::lab::output;

use crate::{daemon::Pool, fixtures::BINARY};

const LOOPBACK: [&str; 4] = ["--http", "0", "--flight", "0"];

/// As the log gives it, but on loopback.
pub(crate) fn address(pool: &Pool, of: &str) -> String {
    let log = pool.log("head");
    let (_, rest) = log.split_once(&format!("serving {of} at ")).unwrap_or_else(|| panic!("no {of} in {log}"));
    rest.lines().next().unwrap().replace("0.0.0.0", "127.0.0.1")
}

/// With `gleaner` as the pool's admin, in the pool's folder.
pub(crate) fn beside(pool: &Pool, program: &str) -> Command {
    let mut command = Command::new(program);
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    command.envs(pool.command("head").get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("PATH", path).env("no_proxy", "*").current_dir(pool.folder.path());
    command
}

#[track_caller]
fn check(pool: &Pool, script: &str, function: &str) {
    let mut python = beside(pool, "python3");
    python.args(["-B", "-c", &format!("import {script}; {script}.{function}()")]);
    python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api"));
    python.env("HTTP", address(pool, "HTTP")).env("FLIGHT", address(pool, "Flight SQL"));
    output(python.env("COORDINATOR", pool.coordinator.pid().to_string())).unwrap_or_else(|said| panic!("{said}"));
    assert!(!pool.log("head").contains("gleaner1."), "a token is in the log");
}

/// After each name, how many agents it has.
macro_rules! tests {
    ($script:ident: $($function:ident $agents:literal,)*) => {
        mod $script {
            $(
                #[test]
                fn $function() {
                    let mut pool = crate::daemon::Pool::start(&super::LOOPBACK);
                    (0..$agents).for_each(|agent| pool.add_worker(&format!("a\"{agent}")));
                    pool.wait_for_agents($agents).unwrap();
                    super::check(&pool, stringify!($script), stringify!($function));
                }
            )*
        }
    };
}

tests!(over_http:
    every_format_has_the_same_rows 0,
    parameters_stay_values 0,
    parameters_reach_agents 1,
    bad_requests_are_told_why 0,
    only_a_good_token_is_let_in 0,
    a_client_has_only_its_own_queries 0,
    leaving_cancelling_and_revoking_stop_a_query 0,
    a_result_that_is_cut_short_says_so 1,
    the_description_fits_the_routes 1,
    metrics_count_every_way_in 1,
    a_client_runs_only_so_many_queries 0,
);

tests!(over_flight:
    rows_reach_pandas_and_polars 1,
    types_are_those_that_clients_take 0,
    parameters_are_bound_as_values 0,
    writes_take_effect_and_are_counted 0,
    the_catalog_is_described 0,
    only_a_good_token_is_let_in 0,
    cancelling_stops_a_query 0,
    a_large_result_waits_for_its_reader 1,
);
