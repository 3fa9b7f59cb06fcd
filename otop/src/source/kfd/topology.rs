//! KFD's topology, which is its list of processors, and the GPU that each of them belongs to.
//!
//! A GPU is usually one processor. An MI300 can be split into as many as eight, which are called
//! partitions. The first has the GPU's own render node, and the others have spare nodes that sysfs
//! does not connect with any GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::sample::Text;
use crate::source::files::{field, numbered_entries, read_text, read_value};
use crate::source::sysfs::Sysfs;

/// KFD's own number for a processor.
pub type GpuId = u64;

/// The topology includes the CPUs. They all have this id.
const NOT_A_GPU: GpuId = 0;
/// The bits of a `location_id` that hold the PCI function. KFD puts a partition's number into the
/// same bits.
const FUNCTION_BITS: u32 = 0b111;

/// One GPU, or one partition of a GPU.
#[derive(Clone)]
pub struct Processor {
    pub gpu_id: GpuId,
    /// otop's id of the whole GPU.
    pub device: Text,
    /// What ROCm calls the GPU. `None` if the GPU has no serial number.
    pub uuid: Option<Text>,
    /// `None` if the GPU is not split.
    pub partition: Option<u32>,
    /// Such as `renderD129`.
    pub render_node: String,
    pub compute_units: Option<u32>,
    pub copy_engines: Option<u32>,
    /// The size of the memory that it can use. Several partitions may share that memory.
    pub memory_bytes: Option<u64>,
}

/// What sysfs says of the DRM devices, in a form that can go to another thread.
pub struct KnownDevices {
    /// The GPUs' ids by the names of their nodes.
    ids_by_node: BTreeMap<String, Text>,
    /// The nodes that lead to no GPU.
    spare_nodes: BTreeSet<String>,
}

impl KnownDevices {
    pub fn of(sysfs: &Sysfs) -> Self {
        Self { ids_by_node: sysfs.ids_by_node(), spare_nodes: sysfs.nodes_of_other_cards().clone() }
    }

    fn find(&self, address: Address) -> Option<&Text> {
        let address = address.to_text();
        self.ids_by_node.values().find(|&id| *id == address)
    }
}

/// A PCI address in KFD's form. From its high bits to its low bits, `location` has eight bits of
/// bus, five of slot and three of function.
#[derive(Clone, Copy, PartialEq)]
struct Address {
    domain: u32,
    location: u32,
}

impl Address {
    fn function(self) -> u32 {
        self.location & FUNCTION_BITS
    }

    fn with_function(self, function: u32) -> Self {
        Self { location: self.location & !FUNCTION_BITS | function, ..self }
    }

    /// Whether this can be the address of a partition of the GPU at `gpu`. A partition's number
    /// only adds bits to the function.
    fn can_be_part_of(self, gpu: Self) -> bool {
        self.with_function(self.function() & gpu.function()) == gpu
    }

    /// Formats the address as sysfs does.
    fn to_text(self) -> Text {
        let bus = (self.location >> 8) & 0xff;
        let slot = (self.location >> 3) & 0b1_1111;
        format!("{:04x}:{bus:02x}:{slot:02x}.{}", self.domain, self.function()).into()
    }
}

/// A processor that has its GPU's own node. The GPU's other partitions follow it in the topology.
struct FirstPartition {
    device: Text,
    address: Address,
    /// Its number in the topology.
    number: u32,
}

/// Lists the processors of all GPUs. In a container, KFD refuses to describe those of others.
pub fn read(root: &Path, known: &KnownDevices) -> Vec<Processor> {
    let topology = root.join("topology/nodes");
    let mut processors = Vec::new();
    let mut latest_first = None;
    for number in numbered_entries(&topology).unwrap_or_default() {
        let folder = topology.join(number.to_string());
        processors.extend(read_processor(&folder, number, known, &mut latest_first));
    }

    let later_partitions = processors.iter().filter(|processor| processor.partition.is_some());
    let split: BTreeSet<Text> = later_partitions.map(|later| later.device.clone()).collect();
    for processor in &mut processors {
        if split.contains(&processor.device) {
            processor.partition.get_or_insert(0);
        }
    }
    processors
}

/// A GPU's first processor gets no `partition` here, since it is not yet known whether more follow.
fn read_processor(
    folder: &Path,
    number: u32,
    known: &KnownDevices,
    latest_first: &mut Option<FirstPartition>,
) -> Option<Processor> {
    let gpu_id: GpuId = read_value(&folder.join("gpu_id"))?;
    if gpu_id == NOT_A_GPU {
        return None;
    }
    let properties = read_text(&folder.join("properties")).ok()?;
    let property = |key| field(&properties, key, ' ')?.parse::<u32>().ok();
    let render_node = format!("renderD{}", property("drm_render_minor")?);
    let domain = property("domain").unwrap_or(0);
    let address = property("location_id").map(|location| Address { domain, location });

    let mut partition = None;
    let device = if let Some(device) = owner_of_node(&render_node, address, known) {
        *latest_first =
            address.map(|address| FirstPartition { device: device.clone(), address, number });
        device
    } else if let Some(later) = later_partition(address?, number, known, latest_first.as_ref()) {
        partition = Some(later.partition);
        later.device
    } else {
        address?.to_text()
    };

    let simds = property("simd_count").zip(property("simd_per_cu"));
    let engines_for_peers = property("num_sdma_xgmi_engines").unwrap_or(0);
    Some(Processor {
        gpu_id,
        device,
        uuid: rocm_uuid(&properties),
        partition,
        render_node,
        compute_units: simds.and_then(|(count, per_unit)| count.checked_div(per_unit)),
        copy_engines: property("num_sdma_engines").and_then(|n| n.checked_add(engines_for_peers)),
        memory_bytes: read_memory_size(folder),
    })
}

/// The GPU that has a render node as its own. A copy of sysfs may lack the node, and the address
/// then decides.
fn owner_of_node(node: &str, address: Option<Address>, known: &KnownDevices) -> Option<Text> {
    if let Some(id) = known.ids_by_node.get(node) {
        return Some(id.clone());
    }
    if known.spare_nodes.contains(node) {
        return None;
    }
    known.find(address?).cloned()
}

struct LaterPartition {
    device: Text,
    partition: u32,
}

/// Finds the GPU of a processor that is not its GPU's first.
fn later_partition(
    address: Address,
    number: u32,
    known: &KnownDevices,
    latest_first: Option<&FirstPartition>,
) -> Option<LaterPartition> {
    if let Some(first) = latest_first
        && address.can_be_part_of(first.address)
    {
        // A virtual function's own number is mixed with the partition's, so only the order tells.
        let is_mixed = first.address.function() != 0;
        let partition = if is_mixed { number - first.number } else { address.function() };
        return Some(LaterPartition { device: first.device.clone(), partition });
    }
    // A container may have been given this partition without the first.
    let device = known.find(address.with_function(0))?.clone();
    Some(LaterPartition { device, partition: address.function() })
}

fn rocm_uuid(properties: &str) -> Option<Text> {
    let serial: u64 = field(properties, "unique_id", ' ')?.parse().ok()?;
    (serial != 0).then(|| format!("GPU-{serial:016x}").into())
}

fn read_memory_size(folder: &Path) -> Option<u64> {
    let bank = read_text(&folder.join("mem_banks/0/properties")).ok()?;
    field(&bank, "size_in_bytes", ' ')?.parse().ok()
}
