//! Loading and starting NVIDIA's library, `libnvidia-ml.so.1`, and saying why that failed.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::locations;
use crate::sample::Text;
use crate::source::Check;
use crate::source::files::read_text;
use crate::source::worker::{Answer, Worker};

const CHECK_NAME: &str = "nvml";
const NO_DRIVER: &str = "NVIDIA's driver is not loaded";
/// What the user goes without if NVML does not work.
const CONSEQUENCE: &str = "NVIDIA's GPUs and their processes are missing";

/// Without persistence mode, the driver starts each GPU in turn, which takes seconds for each.
const SLOWEST_START: Duration = Duration::from_secs(60);

const PCI_VENDOR_ID_NVIDIA: &str = "0x10de";
const PCI_BASE_CLASS_DISPLAY: &str = "0x03";

/// An open NVML.
#[derive(Clone)]
pub struct Library {
    /// Dropping the last strong reference shuts NVML down, which can hang like any other call. This
    /// reference is weak, so that the shutdown never runs on the thread that takes the samples.
    pub nvml: Weak<Nvml>,
    pub gpu_count: u32,
    pub driver_version: Option<Text>,
    pub cuda_version: Option<Text>,
}

/// A handle on the thread that opens NVML. The thread keeps NVML open until the handle is dropped.
pub struct LibraryThread {
    worker: Worker<Result<Library, Check>>,
    /// `None` until the thread has answered.
    result: Option<Result<Library, Check>>,
}

impl LibraryThread {
    /// `has_nvidia_gpu` says whether sysfs shows a GPU with NVIDIA's driver. Without one, a missing
    /// library or driver is no failure.
    pub fn spawn(sysfs: &Path, has_nvidia_gpu: bool) -> Self {
        let sysfs = sysfs.to_owned();
        let mut worker = Worker::spawn("otop-nvml", move |port| {
            let opened = open(&sysfs, has_nvidia_gpu);
            port.serve(|| match &opened {
                Ok(nvml) => Ok(Library::describe(nvml)),
                Err(check) => Err(check.clone()),
            });
        });
        worker.ask();
        Self { worker, result: None }
    }

    /// Waits for as long as a driver that works may take to start.
    pub fn await_start(&mut self) {
        if let Answer::Fresh(result) = self.worker.answer_within(SLOWEST_START) {
            self.result = Some(result);
        }
    }

    /// Returns the open library, after a limited wait if the thread has not answered yet. The error
    /// says why NVML failed to open, or that it is still not answering.
    pub fn library(&mut self) -> Result<Library, Check> {
        if let Answer::Fresh(result) = self.worker.answer() {
            self.result = Some(result);
        }
        match &self.result {
            Some(result) => result.clone(),
            None => {
                let detail = format!("NVML is not answering, so {CONSEQUENCE}: see dmesg");
                Err(Check::failed(CHECK_NAME, detail))
            }
        }
    }

    /// Whether opening NVML has failed. This is false while the thread has not answered, because
    /// NVML may still open.
    pub fn has_failed(&self) -> bool {
        matches!(self.result, Some(Err(_)))
    }
}

impl Library {
    fn describe(nvml: &Arc<Nvml>) -> Self {
        Self {
            nvml: Arc::downgrade(nvml),
            gpu_count: nvml.device_count().unwrap_or(0),
            driver_version: nvml.sys_driver_version().ok().map(Text::from),
            cuda_version: nvml.sys_cuda_driver_version().ok().map(cuda_version_name),
        }
    }

    pub fn check(&self) -> Check {
        let version = self.driver_version.as_deref().unwrap_or("of an unknown version");
        Check::working(CHECK_NAME, format!("driver {version}, GPUs: {}", self.gpu_count))
    }
}

fn open(sysfs: &Path, has_nvidia_gpu: bool) -> Result<Arc<Nvml>, Check> {
    if would_load_driver(sysfs) {
        return Err(Check::off(CHECK_NAME, NO_DRIVER));
    }
    match load_and_start() {
        Ok(nvml) => Ok(Arc::new(nvml)),
        Err(NvmlError::LibloadingError(_)) if !has_nvidia_gpu => {
            Err(Check::off(CHECK_NAME, "NVIDIA's library is not installed"))
        }
        Err(NvmlError::DriverNotLoaded) if !has_nvidia_gpu => {
            Err(Check::off(CHECK_NAME, NO_DRIVER))
        }
        Err(error) => {
            let detail = format!("{}; until then {CONSEQUENCE}", cause_and_fix(&error));
            Err(Check::failed(CHECK_NAME, detail))
        }
    }
}

/// Tries the copy that the dynamic linker finds, and then those that it does not know of.
fn load_and_start() -> Result<Nvml, NvmlError> {
    let mut result = Nvml::init();
    for file in locations::trusted_copies() {
        if matches!(result, Err(NvmlError::LibloadingError(_))) {
            result = Nvml::builder().lib_path(file.as_os_str()).init();
        }
    }
    result
}

fn cause_and_fix(error: &NvmlError) -> String {
    match error {
        NvmlError::LibloadingError(_) => String::from(
            "libnvidia-ml.so.1 is not found: install the driver's utilities, or give the container \
             its GPUs",
        ),
        NvmlError::LibRmVersionMismatch => String::from(
            "NVML and the loaded NVIDIA driver differ in version: reboot to finish the upgrade",
        ),
        NvmlError::NoPermission | NvmlError::OperatingSystem => String::from(
            "NVML may not open /dev/nvidia*: check their mode and the cgroup's device rules",
        ),
        _ => format!("NVML does not start ({error}): see what nvidia-smi says"),
    }
}

/// Whether the machine has one of NVIDIA's GPUs, but the driver is not loaded. If root starts NVML
/// on such a machine, NVML loads the driver. otop only watches, and must not cause that.
fn would_load_driver(sysfs: &Path) -> bool {
    let is_loaded = sysfs.join("module/nvidia").exists() || Path::new("/dev/nvidiactl").exists();
    if is_loaded {
        return false;
    }
    let Ok(devices) = sysfs.join("bus/pci/devices").read_dir() else { return false };
    devices.flatten().any(|device| is_nvidia_gpu(&device.path()))
}

fn is_nvidia_gpu(pci_device: &Path) -> bool {
    let starts_with = |file: &str, prefix: &str| {
        read_text(&pci_device.join(file)).is_ok_and(|text| text.starts_with(prefix))
    };
    starts_with("vendor", PCI_VENDOR_ID_NVIDIA) && starts_with("class", PCI_BASE_CLASS_DISPLAY)
}

/// NVML gives CUDA 12.4 as 12040.
fn cuda_version_name(version: i32) -> Text {
    let major = version / 1000;
    let minor = version % 1000 / 10;
    format!("{major}.{minor}").into()
}
