//! The layers of `docs/architecture.md` hold in the source.

use std::fs;
use std::path::{Path, PathBuf};

const DEVICE_FREE: [&str; 3] = ["analysis", "report", "control"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.exists() => vec![path.to_owned()],
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_import_runs_upward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let is_module = |word: &&str| sources(&root.join("src").join(word))[0].exists();
    let diagram = page.split("```").nth(1).unwrap().trim();
    // The words that describe a line start in column 33.
    let layers: Vec<Vec<_>> =
        diagram.lines().map(|line| line.get(..33).unwrap_or(line).split_whitespace().collect()).collect();
    assert!(layers.len() > 5 && layers.iter().flatten().all(is_module), "{layers:?}");
    for (depth, layer) in layers.iter().enumerate() {
        for module in layer {
            let device = ["verbs"].iter().filter(|_| DEVICE_FREE.contains(module));
            let forbidden: Vec<_> = layers[..depth].iter().flatten().chain(device).collect();
            for file in sources(&root.join("src").join(module)) {
                let text = fs::read_to_string(&file).unwrap();
                let import = forbidden.iter().find(|other| text.contains(&format!("crate::{other}")));
                assert_eq!(import, None, "{}", file.display());
            }
        }
    }
}
