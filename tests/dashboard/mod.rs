//! The dashboard in headless Chromium. These tests need `chromium`, and `python3` with playwright.

use std::{fs, os::unix::fs::PermissionsExt};

use gleaner_bench::lab::output;

use crate::{
    api::{address, beside},
    daemon::Pool,
};

const SCRIPTS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dashboard:", env!("CARGO_MANIFEST_DIR"), "/tests/api");

/// Calls a function of a script here, on a pool that has no agent yet.
#[track_caller]
fn check(script: &str, function: &str) {
    let pool = Pool::start(&["--http", "0"]);
    // Python workers may have another account, and leave marks here.
    fs::set_permissions(pool.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let mut python = beside(&pool, "python3");
    python.args(["-B", "-c", &format!("import {script}; {script}.{function}()")]);
    output(python.env("PYTHONPATH", SCRIPTS).env("HTTP", address(&pool, "HTTP")))
        .unwrap_or_else(|said| panic!("{said}"));
    assert!(!pool.log("head").contains("gleaner1."), "a token is in the log");
}

macro_rules! tests {
    ($script:ident: $($function:ident,)*) => {
        $(
            #[test]
            fn $function() {
                check(stringify!($script), stringify!($function));
            }
        )*
    };
}

tests!(in_browser:
    only_a_good_token_signs_in,
    a_killed_agents_work_is_seen_to_move,
    hostile_text_stays_text,
    a_client_sees_and_cancels_only_its_own_queries,
    the_box_shows_exact_cells_a_cap_and_errors,
    the_join_line_adds_a_machine,
);

tests!(reports:
    an_old_query_is_listed_while_it_runs,
    old_reports_give_way_to_new,
    a_failed_sample_gives_back_its_budget,
);
