//! The stand-in, scripted from real `nvidia-smi` output: otop must say the same.

use roxmltree::{Document, Node};
use serde_json::{Value, json};

use super::*;
use crate::samples::sample;
use crate::tree::assert_has;

/// The script's file, nvidia-smi's figure, and otop's field; and how many of
/// the script's and of otop's units make one of nvidia-smi's.
const FIGURES: &[(&str, &str, &str, f64, f64)] = &[
    ("power", "power_draw|average_power_draw", "power_watts", 1e3, 1.0),
    ("power_limit", "enforced_power_limit|current_power_limit", "power_limit_watts", 1e3, 1.0),
    ("temperature0", "gpu_temp", "temperature_celsius", 1.0, 1.0),
    ("memory_temperature", "memory_temp", "temperatures_celsius/mem", 1.0, 1.0),
    ("fan0", "fan_speed", "fan_percent", 1.0, 1.0),
    ("clock0", "clocks/graphics_clock", "core_clock_mhz", 1.0, 1.0),
    ("clock2", "clocks/mem_clock", "memory_clock_mhz", 1.0, 1.0),
    ("max_clock0", "max_clocks/graphics_clock", "core_clock_max_mhz", 1.0, 1.0),
    ("max_clock2", "max_clocks/mem_clock", "memory_clock_max_mhz", 1.0, 1.0),
    ("link_gen", "current_link_gen", "pcie_generation", 1.0, 1.0),
    ("link_width", "current_link_width", "pcie_width", 1.0, 1.0),
    ("max_link_gen", "max_link_gen", "pcie_max_generation", 1.0, 1.0),
    ("max_link_width", "max_link_width", "pcie_max_width", 1.0, 1.0),
    ("throughput0", "tx_util", "pcie_tx_bytes_per_second", 1.0, 1024.0),
    ("throughput1", "rx_util", "pcie_rx_bytes_per_second", 1.0, 1024.0),
    ("encoder", "encoder_util", "encoder_percent", 1.0, 1.0),
    ("decoder", "decoder_util", "decoder_percent", 1.0, 1.0),
];

pub fn find<'a>(node: Node<'a, 'a>, path: &str) -> Option<Node<'a, 'a>> {
    path.split('/').try_fold(node, |node, names| {
        node.descendants().find(|found| names.split('|').any(|name| found.has_tag_name(name)))
    })
}

pub fn text<'a>(node: Node<'a, 'a>, path: &str) -> &'a str {
    find(node, path).and_then(|found| found.text()).unwrap_or_default()
}

/// `None` for N/A.
pub fn number(node: Node, path: &str) -> Option<f64> {
    text(node, path).split([' ', 'x']).next()?.parse().ok()
}

fn bytes(node: Node, path: &str) -> Option<u64> {
    number(node, path).map(|mib| mib as u64 * MIB)
}

pub fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.descendants().filter(move |found| found.has_tag_name(name))
}

/// Returns the total and used bytes.
fn script_memory(tree: &Tree, folder: &str, node: Node) -> Value {
    let usage = node.children().find(|child| child.has_tag_name("fb_memory_usage")).unwrap();
    let [total, reserved, used] =
        ["total", "reserved", "used"].map(|part| bytes(usage, part).unwrap_or(0));
    script(tree, &format!("{folder}/memory={total} {reserved} {used}"));
    json!({"memory_total_bytes": total, "memory_used_bytes": used})
}

pub fn script_gpu(tree: &Tree, index: usize, gpu: Node) {
    let set = |file: &str, answer: &str| tree.write(&format!("nvml/{index}/{file}"), answer);
    for (file, path) in [("name", "product_name"), ("uuid", "uuid"), ("bus_id", "pci_bus_id")] {
        set(file, text(gpu, path));
    }
    set("pstate", &text(gpu, "performance_state")[1..]);
    for (file, path, _, scale, _) in FIGURES {
        number(gpu, path).inspect(|value| set(file, &(value * scale).round().to_string()));
    }
    if let Some((load, memory)) = number(gpu, "gpu_util").zip(number(gpu, "memory_util")) {
        set("utilization", &format!("{load} {memory}"));
    }
    if text(gpu, "current_mig") == "Enabled" {
        script(tree, &format!("{index}/mig_mode=1 1; {index}/mig_slots=7"));
    }
    for (file, letter) in [("compute", 'C'), ("graphics", 'G')] {
        let listed =
            children(gpu, "process_info").filter(|process| text(*process, "type").contains(letter));
        let line = |process| {
            format!(
                "{} {} {WHOLE}\n",
                text(process, "pid"),
                bytes(process, "used_memory").unwrap_or(u64::MAX)
            )
        };
        set(file, &listed.map(line).collect::<String>());
    }
    for (slot, instance) in children(gpu, "mig_device").enumerate() {
        set(&format!("mig{slot}/gpu_instance"), text(instance, "gpu_instance_id"));
    }
}

fn check_gpu(snapshot: &Value, gpu: Node) {
    let id = text(gpu, "pci_bus_id")[4..].to_lowercase();
    let device =
        snapshot["devices"].as_array().unwrap().iter().find(|device| device["id"] == id).unwrap();
    let identity = json!({"name": text(gpu, "product_name"), "uuid": text(gpu, "uuid"), "driver": "nvidia",
        "performance_state": text(gpu, "performance_state"), "busy_percent": number(gpu, "gpu_util"),
        "memory_busy_percent": number(gpu, "memory_util")});
    assert_has(device, identity);
    let is_virtual = text(gpu, "product_name").starts_with("GRID");
    for (file, path, field, _, scale) in FIGURES {
        let is_blank = |value| is_virtual && value == 0.0 && !file.ends_with("coder");
        let expected =
            number(gpu, path).filter(|&value| !is_blank(value)).map(|value| value * scale);
        assert_eq!(
            device.pointer(&format!("/{field}")).and_then(Value::as_f64),
            expected,
            "{field} of {device}"
        );
    }

    let rows: Vec<_> = snapshot["processes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["device"] == id)
        .collect();
    assert_eq!(rows.len(), children(gpu, "process_info").count());
    for process in children(gpu, "process_info") {
        let row = rows.iter().find(|row| row["pid"].as_f64() == number(process, "pid")).unwrap();
        let kinds = [("C", "compute"), ("G", "graphics"), ("C+G", "both")];
        let kind = kinds.iter().find(|(letters, _)| *letters == text(process, "type")).unwrap().1;
        assert_has(row, json!({"kind": kind, "memory_bytes": bytes(process, "used_memory")}));
    }
}

#[test]
fn every_xml_capture_reads_as_nvidia_smi_read_it() {
    let Some(folder) = sample("nvidia") else { return };
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "xml")).collect();
    assert!(files.len() >= 8);
    for path in files {
        let xml = std::fs::read_to_string(path).unwrap();
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = Document::parse_with_options(&xml, options).unwrap();
        let (root, mut tree) = (document.root(), machine());
        let (driver, cuda) = (text(root, "driver_version"), text(root, "cuda_version"));
        if driver < "510" {
            tree.nvml = Some(OLD.clone());
        }
        let (major, minor) = cuda.split_once('.').unwrap();
        let gpus: Vec<_> = children(root, "gpu").collect();
        script(&tree, &format!("driver={driver}; cuda={major}0{minor}0; count={}", gpus.len()));

        let mut memory = Vec::new();
        for (index, &gpu) in gpus.iter().enumerate() {
            script_gpu(&tree, index, gpu);
            memory
                .push((format!("/devices/{index}"), script_memory(&tree, &index.to_string(), gpu)));
            for (slot, instance) in children(gpu, "mig_device").enumerate() {
                let mut expected = script_memory(&tree, &format!("{index}/mig{slot}"), instance);
                expected["gpu_instance"] =
                    text(instance, "gpu_instance_id").parse::<u32>().unwrap().into();
                memory.push((format!("/devices/{index}/instances/{slot}"), expected));
            }
        }
        let snapshot = tree.json("");
        assert_has(
            &snapshot["devices"][0],
            json!({"driver_version": driver, "cuda_version": cuda}),
        );
        for &gpu in &gpus {
            check_gpu(&snapshot, gpu);
        }
        for (place, expected) in memory {
            assert_has(snapshot.pointer(&place).unwrap(), expected);
        }
    }
}

/// The lines of one command's output under load, as words.
fn section(file: &str, title: &str) -> Option<Vec<Vec<String>>> {
    let text = std::fs::read_to_string(sample(file)?).unwrap();
    let lines =
        text.lines().skip_while(|line| !line.starts_with(&format!("# load :: {title}"))).skip(3);
    let lines =
        lines.take_while(|line| !line.starts_with("####")).filter(|line| !line.starts_with('#'));
    Some(lines.map(|line| line.split_whitespace().map(String::from).collect()).collect())
}

#[test]
fn processes_under_mig_have_memory_and_no_load() {
    let Some(table) = section("nvidia/h200-mig-590.txt", "nvidia-smi") else { return };
    // | GPU GI CI PID C name 123MiB |
    let rows: Vec<_> =
        table.iter().filter(|words| words.get(5).is_some_and(|kind| kind == "C")).collect();
    let bytes = |words: &[String]| words[7].trim_end_matches("MiB").parse::<u64>().unwrap() * MIB;
    let list: String =
        rows.iter().map(|words| format!("{} {} {}\n", words[4], bytes(words), words[2])).collect();
    let tree = machine();
    script(&tree, &format!("0/mig_mode=1 1; 0/compute={list}"));
    let snapshot = tree.json("");
    assert_eq!((rows.len(), &snapshot["devices"][0]["busy_percent"]), (3, &Value::Null));
    for words in rows {
        let row = &tree.json(&format!("--pid {}", words[4]))["processes"][0];
        let instance: u32 = words[2].parse().unwrap();
        assert_has(
            row,
            json!({"memory_bytes": bytes(words), "gpu_instance": instance, "busy_percent": null}),
        );
    }
}

#[test]
fn two_encoders_on_a_desktop_read_as_in_pmon() {
    let Some(pmon) = section("nvidia/rtx-4080-super-595.txt", "pmon") else { return };
    // GPU PID type SM memory encoder decoder; the last line of each process counts.
    let rows: std::collections::BTreeMap<_, _> =
        pmon.iter().filter(|words| words.len() > 6).map(|words| (&words[1], words)).collect();
    let load = |word: &String| word.parse().unwrap_or(0.0);
    let list: String = rows.keys().map(|pid| format!("{pid} 1 {WHOLE}\n")).collect();
    let active = rows.values().filter(|words| words[3] != "-");
    let samples: String =
        active.map(|w| format!("{} 1 {} {} {}\n", w[1], w[3], load(&w[5]), load(&w[6]))).collect();
    let tree = machine();
    script(
        &tree,
        &format!(
            "0/mig_mode=0 0; 0/utilization=6 2; 0/encoder=70; 0/compute={list}; 0/samples={samples}"
        ),
    );
    assert_eq!(tree.json("")["devices"][0]["busy_percent"], 70.0);
    assert!(rows.values().any(|words| load(&words[5]) > 50.0));
    for (pid, words) in rows {
        let engines = &tree.json(&format!("--pid {pid}"))["processes"][0]["engines"];
        assert_eq!(
            [&engines["sm"]["busy_percent"], &engines["enc"]["busy_percent"]],
            [load(&words[3]), load(&words[5])]
        );
    }
}
