//! The imports between the library's folders run one way, as ARCHITECTURE.md draws them.

use std::path::{Path, PathBuf};

/// A folder may import only from the rows above its own.
const LAYERS: &[&[&str]] = &[
    &["sample"],
    &["drivers"],
    &["source", "import", "record", "model"],
    &["text"],
    &["playback", "export", "metrics"],
    &["tui"],
    &["cli"],
];

/// These work out what a job means only through `model::timeline`.
const READERS_OF_JOBS: &[&str] = &["model/why", "playback", "export", "metrics", "tui"];

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each line of product code in a folder, with its file. Tests and comments are left out.
fn code_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut lines = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().unwrap() == "tests" {
            continue;
        }
        if path.is_dir() {
            lines.extend(code_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for line in product.lines().filter(|line| !line.trim_start().starts_with("//")) {
                lines.push((path.clone(), line.to_owned()));
            }
        }
    }
    lines
}

#[test]
fn no_folder_imports_from_its_own_layer_or_a_later_one() {
    for (layer, folders) in LAYERS.iter().enumerate() {
        for folder in *folders {
            let code = code_in(&source_folder().join(folder));
            assert!(!code.is_empty(), "{folder} has no code");
            for forbidden in LAYERS[layer..].concat().iter().filter(|other| *other != folder) {
                let import = format!("crate::{forbidden}");
                for (file, line) in &code {
                    // An import of several folders at once would hide their names from this check.
                    let is_grouped = line.contains("crate::{") && *folder != "cli";
                    assert!(!line.contains(&import) && !is_grouped, "{}: {line}", file.display());
                }
            }
        }
    }
}

#[test]
fn only_the_model_of_jobs_reads_raw_jobs() {
    for folder in READERS_OF_JOBS {
        for (file, line) in code_in(&source_folder().join(folder)) {
            for raw in [
                "timeline.rings[",
                "timeline.owners",
                "timeline.jobs[",
                "timeline.jobs.",
                "Driver::named",
            ] {
                assert!(!line.contains(raw), "{}: {line}", file.display());
            }
        }
    }
}
