//! `--visible`: reading the variables that hide GPUs from CUDA's and ROCm's programs.

use std::env;

use crate::model::Visible;

/// Returns `None` if none of the variables is set, which leaves every device visible.
pub fn in_environment() -> Option<Visible> {
    let value = |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    let visible = Visible {
        cuda: value("CUDA_VISIBLE_DEVICES"),
        hip: value("HIP_VISIBLE_DEVICES"),
        rocr: value("ROCR_VISIBLE_DEVICES"),
    };
    let is_any_set = visible.cuda.is_some() || visible.hip.is_some() || visible.rocr.is_some();
    is_any_set.then_some(visible)
}
