//! Runs the examples of docs/api.md, and finds what the page says that they print.

use std::fs;

use gleaner_bench::lab::output;

use super::{LOOPBACK, address, beside};
use crate::daemon::Pool;

#[test]
fn the_examples_give_what_the_page_says() {
    let (plain, private) = (Pool::start(&LOOPBACK), Pool::start(&["--http", "0.0.0.0:0", "--flight", "0.0.0.0:0"]));
    let page = include_str!("../../docs/api.md")
        .replace("http://localhost:7421", &address(&plain, "HTTP"))
        .replace("grpc://localhost:7422", &address(&plain, "Flight SQL"))
        .replace("https://head:7421", &address(&private, "HTTP"))
        .replace("grpc+tls://head:7421", &address(&private, "Flight SQL"));
    let (near, far) = page.split_once("## From other machines").unwrap();
    for (pool, text) in [(&plain, near), (&private, far)] {
        fs::write(pool.folder.path().join("data/birds.csv"), "species,grams\ntern,110\ntern,130\nauk,700\n").unwrap();
        let blocks: Vec<_> = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect();
        let all = |kind| blocks.iter().filter(move |block| block.0 == kind).map(|block| block.1);
        // The pools have been started.
        let commands: String = all("sh").filter(|block| !block.starts_with("gleaner coordinator")).collect();
        let script = format!("{commands}\npython3 - <<'END'\n{}END", all("python").collect::<String>());
        let printed = output(beside(pool, "sh").args(["-ec", &script])).unwrap();
        assert!(all("text").count() >= 2);
        all("text").for_each(|shown| assert!(printed.contains(shown), "no\n{shown}in\n{printed}"));
    }
}
