//! `otop gpus --query` on the stand-in, scripted from real output of `nvidia-smi`. It must print
//! what that printed.

use std::collections::BTreeMap;

use roxmltree::{Document, Node, ParsingOptions};

use super::captures::{children, find, number, script_gpu, text};
use super::{MIB, OLD, WHOLE, machine, script};
use crate::samples::sample;
use crate::tree::Tree;

const TEXT_CAPTURES: [&str; 2] = ["nvidia/h200-mig-590.txt", "nvidia/rtx-4080-super-595.txt"];

/// A file of the stand-in's script, and the fields whose numbers are in it.
#[rustfmt::skip]
const NUMBERS: &[(&str, &[&str])] = &[
    ("pci_ids", &["pci.device_id", "pci.sub_device_id"]),
    ("link_gen", &["pcie.link.gen.current"]), ("max_link_gen", &["pcie.link.gen.max"]),
    ("link_width", &["pcie.link.width.current"]), ("max_link_width", &["pcie.link.width.max"]),
    ("display", &["display_active"]), ("persistence", &["persistence_mode"]),
    ("compute_mode", &["compute_mode"]), ("field230", &["gpu_recovery_action"]),
    ("fan0", &["fan.speed"]), ("pstate", &["pstate"]), ("reasons", &["clocks_event_reasons.active"]),
    ("utilization", &["utilization.gpu", "utilization.memory"]),
    ("encoder", &["utilization.encoder"]), ("decoder", &["utilization.decoder"]),
    ("ecc_mode", &["ecc.mode.current", "ecc.mode.pending"]),
    ("mig_mode", &["mig.mode.current", "mig.mode.pending"]),
    ("ecc", &["ecc.errors.corrected.volatile.total", "ecc.errors.uncorrected.volatile.total"]),
    ("ecc_aggregate", &["ecc.errors.corrected.aggregate.total", "ecc.errors.uncorrected.aggregate.total"]),
    ("temperature0", &["temperature.gpu"]), ("memory_temperature", &["temperature.memory"]),
    ("power", &["power.draw"]), ("field185", &["power.draw.average"]), ("field186", &["power.draw.instant"]),
    ("set_power_limit", &["power.limit"]), ("power_limit", &["enforced.power.limit"]),
    ("default_power_limit", &["power.default_limit"]),
    ("power_limits", &["power.min_limit", "power.max_limit"]),
    ("clock0", &["clocks.current.graphics"]), ("clock1", &["clocks.current.sm"]),
    ("clock2", &["clocks.current.memory"]), ("clock3", &["clocks.current.video"]),
    ("max_clock0", &["clocks.max.graphics"]), ("max_clock1", &["clocks.max.sm"]),
    ("max_clock2", &["clocks.max.memory"]),
];

/// One command in a capture, and what it printed.
struct Answer {
    fields: String,
    header: String,
    rows: Vec<String>,
}

impl Answer {
    fn under(capture: &str, title: &str) -> Self {
        let mut lines = capture.lines().skip_while(|line| !line.starts_with(title)).skip(1);
        let command = lines.next().unwrap();
        let fields = command.split(['=', ' ']).find(|word| word.contains(',')).unwrap().into();
        let header = lines.nth(1).unwrap().into();
        let rows = lines.take_while(|line| !line.is_empty()).map(String::from).collect();
        Self { fields, header, rows }
    }

    fn cells<'a>(&'a self, row: &'a str) -> BTreeMap<&'a str, &'a str> {
        self.fields.split(',').zip(row.split(", ")).collect()
    }
}

/// The number that NVML gave for a value. `None` for N/A.
fn raw(value: &str) -> Option<u64> {
    if let Some(digits) = value.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    if let Some(watts) = value.strip_suffix(" W") {
        return Some((watts.parse::<f64>().ok()? * 1e3).round() as u64);
    }
    match value {
        "Enabled" => Some(1),
        "Disabled" | "Default" | "None" => Some(0),
        _ => value.trim_start_matches('P').split(' ').next()?.parse().ok(),
    }
}

/// nvidia-smi's rounded parts do not add up to its total. The driver's bytes did, so this spreads
/// the difference over the parts. Only the right way of rounding then gives all of them back.
fn script_memory(tree: &Tree, gpu: usize, [total, reserved, used, free]: [u64; 4]) {
    let excess = ((reserved + used + free) as i64 - total as i64) * MIB as i64 / 3;
    let bytes = |mib: u64| (mib * MIB).saturating_add_signed(-excess);
    script(tree, &format!("{gpu}/memory={} {} {}", total * MIB, bytes(reserved), bytes(used)));
}

fn machine_of(gpu: &BTreeMap<&str, &str>) -> Tree {
    let tree = machine();
    tree.write("nvml/driver", gpu["driver_version"]);
    tree.write("nvml/0/capability", gpu["compute_cap"].replace('.', " "));
    let texts = [
        ("name", "name"),
        ("uuid", "uuid"),
        ("serial", "serial"),
        ("bus_id", "pci.bus_id"),
        ("vbios", "vbios_version"),
    ];
    for (file, field) in texts.into_iter().filter(|(_, field)| gpu[field] != "[N/A]") {
        tree.write(&format!("nvml/0/{file}"), gpu[field]);
    }
    for (file, fields) in NUMBERS {
        let numbers: Option<Vec<String>> =
            fields.iter().map(|field| Some(raw(gpu[field])?.to_string())).collect();
        if let Some(numbers) = numbers {
            tree.write(&format!("nvml/0/{file}"), numbers.join(" "));
        }
    }
    let parts = ["memory.total", "memory.reserved", "memory.used", "memory.free"];
    script_memory(&tree, 0, parts.map(|part| raw(gpu[part]).unwrap()));
    tree
}

/// Each capture's answers about its GPU and its processes, when idle and under load.
fn text_captures() -> Vec<(Answer, Answer)> {
    let mut answers = Vec::new();
    for file in TEXT_CAPTURES.into_iter().filter_map(sample) {
        let capture = std::fs::read_to_string(file).unwrap();
        for state in ["idle", "load"] {
            let gpus = Answer::under(&capture, &format!("# {state} :: query-gpu"));
            answers
                .push((gpus, Answer::under(&capture, &format!("# {state} :: query-compute-apps"))));
        }
    }
    answers
}

#[test]
fn the_exporters_whole_query_gets_nvidia_smis_headers_and_values() {
    for (theirs, _) in text_captures() {
        let values = theirs.cells(&theirs.rows[0]);
        let tree = machine_of(&values);
        let (printed, said) = tree.run(&format!("gpus --query-gpu={} --format=csv", theirs.fields));
        let (header, row) = printed.trim_end().split_once('\n').unwrap();
        let unread: Vec<&str> =
            said.trim_end().split_once("[N/A]: ").unwrap().1.split(", ").collect();

        let mut compared = 0;
        for (field, value) in theirs.cells(row) {
            if unread.contains(&field) {
                assert_eq!(value, "[N/A]");
                continue;
            }
            // nvidia-smi's header has `driver_version` for its other name too.
            if field != "kmd_version" {
                assert_eq!(theirs.cells(header)[field], theirs.cells(&theirs.header)[field]);
            }
            if field == "timestamp" {
                let shape = |time: &str| time.replace(|c: char| c.is_ascii_digit(), "0");
                assert_eq!(shape(value), shape(values[field]));
            } else {
                assert_eq!(value, values[field], "{field}");
            }
            compared += 1;
        }
        assert!(compared >= 73, "only {compared} fields are read");
    }
}

#[test]
fn the_processes_that_compute_are_listed_as_nvidia_smi_listed_them() {
    for (gpus, theirs) in text_captures() {
        let tree = machine_of(&gpus.cells(&gpus.rows[0]));
        let mut list = String::new();
        for row in &theirs.rows {
            let app = theirs.cells(row);
            list +=
                &format!("{} {} {WHOLE}\n", app["pid"], raw(app["used_gpu_memory"]).unwrap() * MIB);
            tree.write(
                &format!("proc/{}/cmdline", app["pid"]),
                format!("{}\0-v\0", app["process_name"]),
            );
        }
        script(&tree, &format!("0/compute={list}; 0/graphics=900 {MIB} {WHOLE}"));

        let printed =
            tree.run(&format!("gpus --query-compute-apps={} --format=csv", theirs.fields)).0;
        assert_eq!(printed.lines().next().unwrap(), theirs.header);
        let without_time = |row: &str| row.split_once(", ").unwrap().1.to_owned();
        let mut expected: Vec<String> = theirs.rows.iter().map(|row| without_time(row)).collect();
        expected.sort();
        assert_eq!(printed.lines().skip(1).map(without_time).collect::<Vec<_>>(), expected);
    }
}

/// A field, and the place of the same value in `nvidia-smi -q -x`.
const IN_XML: &[(&str, &str)] = &[
    ("name", "product_name"),
    ("uuid", "uuid"),
    ("pci.bus_id", "pci_bus_id"),
    ("pstate", "performance_state"),
    ("fan.speed", "fan_speed"),
    ("utilization.gpu", "gpu_util"),
    ("utilization.memory", "memory_util"),
    ("power.draw", "power_draw|average_power_draw"),
    ("enforced.power.limit", "enforced_power_limit|current_power_limit"),
    ("clocks.gr", "clocks/graphics_clock"),
    ("clocks.mem", "clocks/mem_clock"),
    ("temperature.gpu", "gpu_temp"),
];

fn check_xml_row(row: &str, gpu: Node) {
    let mut cells = row.split(", ");
    for ((field, path), cell) in IN_XML.iter().zip(&mut cells) {
        let theirs = text(gpu, path).trim_end_matches(" C");
        // A virtual GPU gives 0 for the sensors that it lacks, which otop calls unknown.
        let is_blank =
            text(gpu, "product_name").starts_with("GRID") && ["0", "0 MHz"].contains(&theirs);
        let is_unknown = is_blank || ["N/A", ""].contains(&theirs);
        assert_eq!(cell, if is_unknown { "[N/A]" } else { theirs }, "{field} in {row}");
    }
    let expected = ["total", "reserved", "used", "free"]
        .map(|part| find(memory_of(gpu), part).and_then(|node| node.text()).unwrap_or("[N/A]"));
    assert_eq!(cells.collect::<Vec<_>>(), expected);
}

fn memory_of<'a>(gpu: Node<'a, 'a>) -> Node<'a, 'a> {
    gpu.children().find(|child| child.has_tag_name("fb_memory_usage")).unwrap()
}

#[test]
fn every_xml_capture_gives_its_values_through_a_query() {
    let Some(folder) = sample("nvidia") else { return };
    let mut checked = 0;
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|ending| ending != "xml") {
            continue;
        }
        let xml = std::fs::read_to_string(path).unwrap();
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(&xml, options).unwrap();
        let driver = text(document.root(), "driver_version");
        let gpus: Vec<Node> = children(document.root(), "gpu").collect();
        let mut tree = machine();
        if driver < "510" {
            tree.nvml = Some(OLD.clone());
        }
        script(&tree, &format!("driver={driver}; count={}", gpus.len()));
        for (index, &gpu) in gpus.iter().enumerate() {
            script_gpu(&tree, index, gpu);
            let mib = |part| number(memory_of(gpu), part).unwrap_or(0.0) as u64;
            script_memory(&tree, index, ["total", "reserved", "used", "free"].map(mib));
        }

        let fields: Vec<&str> = IN_XML.iter().map(|(field, _)| *field).collect();
        let query = fields.join(",") + ",memory.total,memory.reserved,memory.used,memory.free";
        let printed = tree.run(&format!("gpus --query {query} --format csv,noheader")).0;
        for (row, &gpu) in printed.lines().zip(&gpus) {
            check_xml_row(row, gpu);
            checked += 1;
        }
    }
    assert_eq!(checked, 9);
}
