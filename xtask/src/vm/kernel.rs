//! One of the test kernels, with the test driver built for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::host::{as_root, target_folder};

pub const SERIES: [&str; 3] = ["6.1", "6.12", "newest"];

pub const STAND_INS: [&str; 3] = ["testgpu_mark", "testgpu_fire", "nvidia"];

/// The modules that the test driver calls into.
const DRIVER_NEEDS: [&str; 3] = ["gpu-sched", "drm_kms_helper", "drm_shmem_helper"];

#[derive(Clone)]
pub struct Kernel {
    pub series: String,
    pub release: String,
    pub image: PathBuf,
    /// Where the driver was built, and the guest's files are put together.
    pub work: PathBuf,
    modules: PathBuf,
}

impl Kernel {
    pub fn new(sh: &Shell, tree: &Path, series: &str) -> Result<Self> {
        let folder = tree.join("kernels").join(series);
        let release = sh.read_file(folder.join("release"))?.trim().to_owned();
        let work = target_folder(sh).join("vm").join(&release);
        let driver = sh.create_dir(work.join("driver"))?;
        cmd!(sh, "cp -r --preserve=timestamps tests/driver/. {driver}").quiet().run()?;
        let build = as_root(sh, sh.current_dir().join("tests/vm/build-driver.sh"));
        build.arg(tree).arg(series).arg(driver).quiet().run()?;
        let modules = folder.join("lib/modules").join(&release);
        Ok(Self { series: series.into(), release, image: folder.join("vmlinuz"), work, modules })
    }

    /// The files of some modules and of all that they need, each with the files
    /// that it needs. A module that this kernel lacks is left out.
    pub fn modules(&self, sh: &Shell, wanted: &[&str]) -> Result<BTreeMap<PathBuf, Vec<PathBuf>>> {
        let list = sh.read_file(self.modules.join("modules.dep"))?;
        let mut all: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for (file, needs) in list.lines().filter_map(|line| line.split_once(':')) {
            let needs = needs.split_whitespace().map(|need| self.modules.join(need));
            all.insert(self.modules.join(file), needs.collect());
        }
        let mut driver_needs = Vec::new();
        for (file, needs) in &all {
            if DRIVER_NEEDS.contains(&module_name(file)) {
                driver_needs.push(file.clone());
                driver_needs.extend(needs.iter().cloned());
            }
        }
        // modprobe loads them from the last to the first, so those that need least come last.
        driver_needs.sort_by_key(|file| (Reverse(all.get(file).map_or(0, Vec::len)), file.clone()));
        driver_needs.dedup();
        all.insert(self.work.join("driver/testgpu.ko"), driver_needs);
        all.extend(STAND_INS.map(|name| (self.work.join(format!("driver/{name}.ko")), Vec::new())));

        let chosen = all.iter().filter(|(file, _)| wanted.contains(&module_name(file)));
        let files: Vec<PathBuf> =
            chosen.flat_map(|(file, needs)| needs.iter().chain([file])).cloned().collect();
        all.retain(|file, _| files.contains(file));
        Ok(all)
    }
}

pub fn module_name(file: &Path) -> &str {
    file.file_prefix().and_then(|name| name.to_str()).unwrap_or_default()
}
