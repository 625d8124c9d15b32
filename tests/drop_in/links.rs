//! `rdmaperf links DIR` makes perftest's names, and overwrites nothing unasked.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use crate::support::end::End;
use crate::support::{BANDWIDTH_TOOLS, LATENCY_TOOLS};

fn links(folder: &Path) -> End {
    End::rdmaperf("links").arg(folder)
}

#[track_caller]
fn assert_names_work(folder: &Path) {
    for tool in BANDWIDTH_TOOLS.iter().chain(&LATENCY_TOOLS) {
        let run = End::program("").arg(folder.join(format!("ib_{tool}"))).arg("--dry_run").run().succeeded();
        assert_eq!(run.header("test"), *tool);
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), 8);
}

#[test]
fn it_makes_the_eight_names_and_may_be_repeated() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("new folder/bin");
    for _ in 0..2 {
        links(&folder).run().succeeded();
        assert_names_work(&folder);
    }
}

#[test]
fn what_exists_stays_unless_forced() {
    let (folder, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (folder, target) = (folder.path(), elsewhere.path().join("program"));
    fs::write(folder.join("ib_send_bw"), "kept").unwrap();
    fs::write(&target, "kept").unwrap();
    symlink(&target, folder.join("ib_read_bw")).unwrap();
    symlink("nowhere", folder.join("ib_read_lat")).unwrap();

    links(folder).run().failed(1, &["ib_send_bw", "ib_read_bw", "ib_read_lat", "--force"]);
    assert_eq!(fs::read_to_string(folder.join("ib_send_bw")).unwrap(), "kept");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 3);

    links(folder).arg("--force").run().succeeded();
    assert_names_work(folder);
    assert_eq!(fs::read_to_string(target).unwrap(), "kept");
}
