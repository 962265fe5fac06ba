//! Runs the examples of docs/functions.md.

use std::fs;

use super::data;
use crate::fixtures::local;

#[test]
fn the_examples_give_what_the_page_says() {
    let blocks = include_str!("../../docs/functions.md").split("```").skip(1).step_by(2);
    let blocks: Vec<_> = blocks.filter_map(|block| block.split_once('\n')).collect();
    let all = |kind| blocks.iter().filter(move |block| block.0 == kind).map(|block| block.1);
    let folder = data();
    fs::write(folder.path().join("script"), all("sql").collect::<String>()).unwrap();
    let ran = local(folder.path()).args(["--format", "csv", "--file", "script"]).output().unwrap();
    let (printed, said) = (String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
    assert!(ran.status.success() && all("csv").count() >= 5, "{said}");
    assert!(said.starts_with("warning: function crop failed on 1 row") && said.lines().count() == 1, "{said}");
    let mut rest = &*printed;
    for expected in all("csv") {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("no\n{expected}in\n{rest}")).1;
    }
}
