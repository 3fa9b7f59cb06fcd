//! Where each revision of `gpu_metrics` has the fields that otop reads.
//!
//! A revision is a pair of numbers, the format and the content. The kernel's `kgd_pp_interface.h`
//! has a struct for each revision, such as `gpu_metrics_v1_3`. The constants here are byte offsets
//! into those structs, and the fields have the kernel's names. In those names, `gfx` is the
//! graphics core, `umc` and `uclk` are the memory's controller and clock, and `mm` and `vcn` are
//! the video engines.
//!
//! A field of the table is 16 bits wide unless its comment says otherwise.

use crate::sample::Throttle;

pub enum TableLayout {
    Card(Card),
    Instinct(Instinct),
    /// The table describes its own fields. See `attributes`.
    Attributes,
    Apu(Apu),
    RecentApu(RecentApu),
}

impl TableLayout {
    /// Returns `None` for a revision that is not listed here. Any revision can move any field, so
    /// the layout cannot be guessed.
    pub fn of_revision(format: u8, content: u8) -> Option<Self> {
        let layout = match (format, content) {
            (1, 0) => Self::Card(V1_0),
            (1, 1 | 2) => Self::Card(V1_1),
            (1, 3) => Self::Card(V1_3),
            (1, 4) => Self::Instinct(V1_4),
            (1, 5) => Self::Instinct(V1_5),
            (1, 6) => Self::Instinct(V1_6),
            (1, 7 | 8) => Self::Instinct(V1_7),
            (1, 9) => Self::Attributes,
            (2, 0) => Self::Apu(V2_0),
            (2, 1) => Self::Apu(V2_1),
            (2, 2..=4) => Self::Apu(V2_2),
            (3, 0) => Self::RecentApu(V3_0),
            _ => return None,
        };
        Some(layout)
    }
}

/// A graphics card. Its figures are in whole degrees, percent, watts and MHz.
pub struct Card {
    pub temperature_edge: usize,
    pub temperature_hotspot: usize,
    pub temperature_mem: usize,
    pub average_gfx_activity: usize,
    pub average_umc_activity: usize,
    pub average_mm_activity: usize,
    pub average_socket_power: usize,
    pub average_gfxclk_frequency: usize,
    pub current_uclk: usize,
    /// This has 64 bits.
    pub indep_throttle_status: Option<usize>,
}

const V1_0: Card = Card {
    temperature_edge: 16,
    temperature_hotspot: 18,
    temperature_mem: 20,
    average_gfx_activity: 28,
    average_umc_activity: 30,
    average_mm_activity: 32,
    average_socket_power: 34,
    average_gfxclk_frequency: 40,
    current_uclk: 58,
    indep_throttle_status: None,
};

const V1_1: Card = Card {
    temperature_edge: 4,
    temperature_hotspot: 6,
    temperature_mem: 8,
    average_gfx_activity: 16,
    average_umc_activity: 18,
    average_mm_activity: 20,
    average_socket_power: 22,
    average_gfxclk_frequency: 40,
    current_uclk: 58,
    indep_throttle_status: None,
};

const V1_3: Card = Card { indep_throttle_status: Some(112), ..V1_1 };

/// A counter of 32 bits that rises while the firmware throttles for one reason.
pub struct Residency {
    pub offset: usize,
    pub reason: Throttle,
}

const fn residency(offset: usize, reason: Throttle) -> Residency {
    Residency { offset, reason }
}

/// An Instinct accelerator. Its figures are in whole degrees, percent and watts.
pub struct Instinct {
    pub temperature_hotspot: usize,
    pub temperature_mem: usize,
    pub curr_socket_power: usize,
    pub average_gfx_activity: usize,
    pub average_umc_activity: usize,
    /// This has 64 bits, and counts fractions of a joule.
    pub energy_accumulator: usize,
    pub residencies: &'static [Residency],
}

const V1_4: Instinct = Instinct {
    temperature_hotspot: 4,
    temperature_mem: 6,
    curr_socket_power: 10,
    average_gfx_activity: 12,
    average_umc_activity: 14,
    energy_accumulator: 24,
    residencies: &[],
};

const V1_5: Instinct = Instinct { energy_accumulator: 88, ..V1_4 };

const V1_6: Instinct = Instinct {
    energy_accumulator: 16,
    residencies: &[
        residency(36, Throttle::Thermal), // prochot
        residency(40, Throttle::Power),   // ppt
        residency(44, Throttle::Thermal), // socket_thm
        residency(48, Throttle::Thermal), // vr_thm
        residency(52, Throttle::Thermal), // hbm_thm
    ],
    ..V1_4
};

const V1_7: Instinct = Instinct {
    residencies: &[
        residency(44, Throttle::Thermal), // prochot
        residency(48, Throttle::Power),   // ppt
        residency(52, Throttle::Thermal), // socket_thm
        residency(56, Throttle::Thermal), // vr_thm
        residency(60, Throttle::Thermal), // hbm_thm
    ],
    ..V1_4
};

/// An APU. Its figures are in hundredths of a degree and of a percent, in milliwatts and in MHz.
pub struct Apu {
    pub temperature_gfx: usize,
    pub average_gfx_activity: usize,
    pub average_mm_activity: usize,
    pub average_socket_power: usize,
    pub average_gfx_power: usize,
    pub average_gfxclk_frequency: usize,
    pub average_uclk_frequency: usize,
    pub current_gfxclk: usize,
    pub current_uclk: usize,
    /// This has 64 bits.
    pub indep_throttle_status: Option<usize>,
}

const V2_0: Apu = Apu {
    temperature_gfx: 16,
    average_gfx_activity: 40,
    average_mm_activity: 42,
    average_socket_power: 44,
    average_gfx_power: 50,
    average_gfxclk_frequency: 68,
    average_uclk_frequency: 72,
    current_gfxclk: 80,
    current_uclk: 84,
    indep_throttle_status: None,
};

const V2_1: Apu = Apu {
    temperature_gfx: 4,
    average_gfx_activity: 28,
    average_mm_activity: 30,
    average_socket_power: 40,
    average_gfx_power: 46,
    average_gfxclk_frequency: 64,
    average_uclk_frequency: 68,
    current_gfxclk: 76,
    current_uclk: 80,
    indep_throttle_status: None,
};

const V2_2: Apu = Apu { indep_throttle_status: Some(120), ..V2_1 };

/// A recent APU. Its figures are in hundredths of a degree, whole percent, milliwatts and MHz.
pub struct RecentApu {
    pub temperature_gfx: usize,
    pub average_gfx_activity: usize,
    pub average_vcn_activity: usize,
    /// This has 32 bits.
    pub average_socket_power: usize,
    /// This has 32 bits.
    pub average_gfx_power: usize,
    pub average_gfxclk_frequency: usize,
    pub average_uclk_frequency: usize,
    pub residencies: &'static [Residency],
}

const V3_0: RecentApu = RecentApu {
    temperature_gfx: 4,
    average_gfx_activity: 42,
    average_vcn_activity: 44,
    average_socket_power: 112,
    average_gfx_power: 124,
    average_gfxclk_frequency: 174,
    average_uclk_frequency: 186,
    // `thm_core` at 244 is left out, because it slows the CPU's cores and not the GPU.
    residencies: &[
        residency(228, Throttle::Thermal), // prochot
        residency(232, Throttle::Power),   // spl
        residency(236, Throttle::Power),   // fppt
        residency(240, Throttle::Power),   // sppt
        residency(248, Throttle::Thermal), // thm_gfx
        residency(252, Throttle::Thermal), // thm_soc
    ],
};
