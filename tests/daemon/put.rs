//! A client's file, copied into the workspace.

use std::{fs, os::unix::fs::symlink};

use gleaner_bench::lab::wait_for;
use gleaner_protocol::transport::{MOST_PART_BYTES, Request};

use super::Pool;
use crate::fixtures::assert_refused;

#[test]
fn a_file_becomes_a_table_and_replaces_nothing_unasked() {
    let pool = Pool::start(&[]);
    pool.login("ada", "client");
    let path = pool.folder.path().join("sites.csv");
    let file = path.to_str().unwrap();
    fs::write(file, "site\nnorth\n").unwrap();
    pool.run("ada", &["put", file]);
    fs::write(file, "site\nsouth\n").unwrap();
    assert_refused(&mut pool.at("ada", &["put", file]), "add --overwrite");
    assert_eq!(pool.query("SELECT * FROM sites").unwrap().csv, "site\nnorth\n");
    pool.run("ada", &["put", file, "--overwrite"]);
    assert_eq!(pool.query("SELECT * FROM sites").unwrap().csv, "site\nsouth\n");
    assert_refused(&mut pool.at("ada", &["put", file, "--as", "numbers.csv"]), "numbers");
    assert_refused(&mut pool.at("ada", &["put", "absent.csv"]), "cannot read absent.csv");

    // Larger than a stream's window, so the second is refused while it is still being sent.
    for size in [0, 6 * MOST_PART_BYTES + 1] {
        let (mut content, name) = (vec![0; size], format!("models/{size}.bin"));
        fastrand::Rng::with_seed(1).fill(&mut content);
        fs::write(file, &content).unwrap();
        pool.run("ada", &["put", file, "--as", &name]);
        assert!(fs::read(pool.home("head").join("workspace").join(&name)).unwrap() == content);
        assert_refused(&mut pool.at("ada", &["put", file, "--as", &name]), "add --overwrite");
    }
}

#[test]
fn a_name_cannot_leave_the_workspace() {
    let pool = Pool::start(&[]);
    let (outside, file) = (pool.folder.path().join("outside"), pool.folder.path().join("data/numbers.csv"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("theirs.csv"), "theirs").unwrap();
    symlink(&outside, pool.home("head").join("workspace/door")).unwrap();
    let absolute = outside.join("x.csv").display().to_string();
    for name in [
        "../x.csv",
        "a/../../x.csv",
        "door/x.csv",
        "door/theirs.csv",
        ".tables/x.csv",
        "",
        &absolute,
        &format!("file://{absolute}"),
    ] {
        assert_refused(
            &mut pool.at("head", &["put", file.to_str().unwrap(), "--overwrite", "--as", name]),
            "workspace",
        );
    }
    assert_eq!(
        (outside.read_dir().unwrap().count(), fs::read(outside.join("theirs.csv")).unwrap()),
        (1, b"theirs".into())
    );
    assert!(!pool.home("head").join("x.csv").exists());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_file_that_is_broken_off_never_appears() {
    let pool = Pool::start(&[]);
    pool.login("ada", "client");
    let link = pool.link("ada").await;
    let (mut sender, mut receiver) =
        link.request(&Request::Put { name: "half.csv".into(), overwrite: false }).await.unwrap();
    // More than the stream's window has been sent only once the coordinator is writing.
    for _ in 0..6 {
        sender.send_bytes("1\n".repeat(MOST_PART_BYTES / 2).into()).await.unwrap();
    }
    let workspace = pool.home("head").join("workspace");
    assert!(!workspace.join("half.csv").exists());
    drop(sender);
    assert!(receiver.reply().await.err().unwrap().to_string().contains("ended early"));
    let files = || workspace.read_dir().unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file()).count();
    wait_for("nothing to be left", || Ok((files() == 0).then_some(()))).unwrap();
}
