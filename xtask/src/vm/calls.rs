//! The files that the scenarios in `scenarios/calls.rs` need in the guest.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::image::Image;
use crate::setup;

/// The real libraries are large, so a guest gets only those of its own scenarios.
const PACKAGES: [(&str, &[&str]); 2] = [
    ("every_call_counts_once", &["cuda-550", "cuda-595", "hip-5"]),
    ("other_versions_of_cuda", &["cuda-535", "cuda-575"]),
];

pub fn add_to(sh: &Shell, image: &Image, scenarios: &[String]) -> Result<()> {
    let bin = image.folder("bin")?;
    let cc = |source: &str| cmd!(sh, "cc -O1 -Wall -Werror tests/cuda/{source}").quiet();
    let stand_in = image.folder("vendor")?.join("libcuda.so.1");
    cc("hang.c").arg(stand_in).arg("-o").arg(bin.join("cuda-hang")).run()?;

    let mut packages: Vec<&str> = Vec::new();
    for (scenario, needed) in PACKAGES {
        if scenarios.iter().any(|name| name == scenario) {
            packages.extend(needed);
        }
    }
    if packages.is_empty() {
        return Ok(());
    }
    let vendor = setup::vendors_code(sh)?;
    cc("every-cuda.c")
        .args(["-Wno-deprecated-declarations", "-isystem"])
        .arg(vendor.join("cupti-13/include"))
        .arg("-o")
        .arg(bin.join("every-cuda"))
        .run()?;
    for version in [5, 6] {
        let program = bin.join(format!("every-hip-{version}"));
        cc("every-hip.c").arg(format!("-DVERSION={version}")).arg("-o").arg(program).run()?;
    }

    for package in packages {
        let folder = image.folder(&format!("real/{package}"))?;
        let mut name = "libcuda.so.1";
        if package == "hip-5" {
            name = "libamdhip64.so.5";
            for needed in ["libhsa-runtime64.so.1", "libnuma.so.1"] {
                cc("no-rocm.c")
                    .args(["-shared", "-fPIC", "-Wl,--version-script=tests/cuda/no-rocm.map", "-o"])
                    .arg(folder.join(needed))
                    .run()?;
            }
        }
        let library = vendor.join(package).join(name);
        image.add_libraries_of(&library)?;
        sh.copy_file(library, folder.join(name))?;
    }
    Ok(())
}
