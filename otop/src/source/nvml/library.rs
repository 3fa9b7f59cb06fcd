//! Loading and starting `libnvidia-ml.so.1`.

use std::path::Path;
use std::sync::{Arc, Weak};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use crate::sample::Text;
use crate::source::Check;
use crate::source::files::read_text;
use crate::source::worker::{Answer, Worker};

const NAME: &str = "nvml";
const LOST: &str = "NVIDIA's GPUs and their processes are missing";

#[derive(Clone)]
pub struct Library {
    /// Weak, so that the shutdown, which can hang too, never falls to a tick.
    pub nvml: Weak<Nvml>,
    pub count: u32,
    pub driver_version: Option<Text>,
    pub cuda_version: Option<Text>,
}

/// Keeps NVML open for as long as it lives.
pub struct Opening {
    worker: Worker<Result<Library, Check>>,
    result: Option<Result<Library, Check>>,
}

impl Opening {
    /// `expected`: sysfs shows a GPU with NVIDIA's driver.
    pub fn start(sysfs: &Path, expected: bool) -> Self {
        let sysfs = sysfs.to_owned();
        let mut worker = Worker::spawn("otop-nvml", move |port| {
            let opened = open(&sysfs, expected);
            port.serve(|| opened.as_ref().map(describe).map_err(Check::clone));
        });
        worker.ask();
        Self { worker, result: None }
    }

    pub fn library(&mut self) -> Result<Library, Check> {
        if let Answer::Fresh(result) = self.worker.answer() {
            self.result = Some(result);
        }
        let starting =
            || Err(Check::failed(NAME, format!("NVML is not answering, so {LOST}: see dmesg")));
        self.result.clone().unwrap_or_else(starting)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, Some(Err(_)))
    }
}

impl Library {
    pub fn check(&self) -> Check {
        let version = self.driver_version.as_deref().unwrap_or("of an unknown version");
        Check::working(NAME, format!("driver {version}, GPUs: {}", self.count))
    }
}

fn open(sysfs: &Path, expected: bool) -> Result<Arc<Nvml>, Check> {
    if would_load_driver(sysfs) {
        return Err(Check::off(NAME, "NVIDIA's driver is not loaded"));
    }
    let fix = match Nvml::init() {
        Ok(nvml) => return Ok(Arc::new(nvml)),
        Err(NvmlError::LibloadingError(_)) if !expected => {
            return Err(Check::off(NAME, "NVIDIA's library is not installed"));
        }
        Err(NvmlError::DriverNotLoaded) if !expected => {
            return Err(Check::off(NAME, "NVIDIA's driver is not loaded"));
        }
        Err(NvmlError::LibloadingError(_)) => {
            "libnvidia-ml.so.1 is not found: install the driver's utilities, or give the container its GPUs".into()
        }
        Err(NvmlError::LibRmVersionMismatch) => {
            "NVML and the loaded NVIDIA driver differ in version: reboot to finish the upgrade".into()
        }
        Err(NvmlError::NoPermission | NvmlError::OperatingSystem) => {
            "NVML may not open /dev/nvidia*: check their mode and the cgroup's device rules".into()
        }
        Err(error) => format!("NVML does not start ({error}): see what nvidia-smi says"),
    };
    Err(Check::failed(NAME, format!("{fix}; until then {LOST}")))
}

/// Started by root, NVML loads the driver, and otop changes nothing.
fn would_load_driver(sysfs: &Path) -> bool {
    let starts = |path: std::path::PathBuf, start| {
        read_text(&path).is_ok_and(|text| text.starts_with(start))
    };
    let is_gpu = |device: &Path| {
        starts(device.join("vendor"), "0x10de") && starts(device.join("class"), "0x03")
    };
    let mut devices = sysfs.join("bus/pci/devices").read_dir().into_iter().flatten().flatten();
    !sysfs.join("module/nvidia").exists()
        && !Path::new("/dev/nvidiactl").exists()
        && devices.any(|device| is_gpu(&device.path()))
}

fn describe(nvml: &Arc<Nvml>) -> Library {
    let cuda = |version: i32| format!("{}.{}", version / 1000, version % 1000 / 10).into();
    Library {
        nvml: Arc::downgrade(nvml),
        count: nvml.device_count().unwrap_or(0),
        driver_version: nvml.sys_driver_version().ok().map(Text::from),
        cuda_version: nvml.sys_cuda_driver_version().ok().map(cuda),
    }
}
