//! The glance at made-up servers.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use unicode_width::UnicodeWidthStr;

use super::*;
use crate::model::Model;
use crate::sample::{
    ContextReading, DeviceReading, Identity, ProcessId, ProcessReading, Sample, Sensors, State,
    Throttle,
};

const GIB: f64 = (1 << 30) as f64;
const ALICE: u32 = 1000;

/// A user, a command, and its memory in GiB.
type Job = (&'static str, &'static str, f64);

/// The load and the jobs of each GPU. A larger server repeats them.
const WORK: [(f64, &[Job]); 8] = [
    (98.0, &[("alice", "/opt/conda/bin/python -u train.py --lr 3e-4", 71.2)]),
    (0.0, &[]),
    (0.0, &[("bob", "python -m ipykernel_launcher -f k.json", 62.0)]),
    (
        100.0,
        &[
            ("carol", "python3 sweep.py --seed 1", 39.0),
            ("carol", "python3 sweep.py --seed 2", 39.0),
        ],
    ),
    (
        41.0,
        &[("dave", "ollama serve", 18.5), ("erin", "python eval.py", 6.1), ("bob", "python", 0.5)],
    ),
    (87.0, &[("alice", "python finetune.py", 44.0)]),
    (0.0, &[]),
    (0.0, &[]),
];

fn server(gpus: u32) -> Sample {
    let time = Some(UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    let mut sample = Sample { time, ..Sample::default() };
    sample.coverage.all_processes = true;
    for (index, (load, jobs)) in (0..gpus).zip(WORK.into_iter().cycle()) {
        let mut device = h100(index, load, jobs.iter().map(|job| job.2).sum());
        match index {
            3 => device.sensors.throttle_reasons = Some(vec![Throttle::Power]),
            5 => {
                device.sensors.throttle_reasons = Some(vec![Throttle::Thermal]);
                device.sensors.temperature_celsius = Some(89.0);
            }
            6 => device.sensors.ecc_uncorrected_errors = Some(2),
            14 => {
                let DeviceReading { id, driver, nvml_index, .. } = device;
                device = DeviceReading {
                    id,
                    driver,
                    nvml_index,
                    state: State::Lost,
                    ..Default::default()
                };
            }
            _ => {}
        }
        for &job in jobs {
            add_job(&mut sample, &device, job);
        }
        sample.devices.push(device);
    }
    sample
}

fn h100(index: u32, load: f64, used_gib: f64) -> DeviceReading {
    DeviceReading {
        id: format!("0000:{:02x}:00.0", 0x10 + index).into(),
        driver: Some("nvidia".into()),
        name: Some("NVIDIA H100 80GB HBM3".into()),
        from_nvml: true,
        nvml_index: Some(index),
        load_percent: Some(load),
        sampled_percent: [("sm".into(), load)].into(),
        sensors: Sensors {
            driver_version: Some("595.71.05".into()),
            cuda_version: Some("13.2".into()),
            memory_used_bytes: Some((used_gib * GIB) as u64 + (4 << 20)),
            memory_total_bytes: Some(80 << 30),
            power_watts: Some(70.0 + 6.3 * load),
            power_limit_watts: Some(700.0),
            temperature_celsius: Some(31.0 + load / 2.5),
            ..Sensors::default()
        },
        ..DeviceReading::default()
    }
}

fn add_job(sample: &mut Sample, device: &DeviceReading, (user, command, gib): Job) {
    let id = ProcessId { pid: 100 + sample.processes.len() as u32, ..ProcessId::default() };
    sample.processes.push(ProcessReading {
        id,
        uid: Some(if user == "alice" { ALICE } else { ALICE + 1 }),
        user: Some(user.into()),
        identity: Arc::new(Identity { command: Some(command.into()), ..Identity::default() }),
        ..ProcessReading::default()
    });
    sample.contexts.push(ContextReading {
        process: id,
        device: device.id.clone(),
        memory_bytes: Some((gib * GIB) as u64),
        ..ContextReading::default()
    });
}

fn draw_filtered(sample: Sample, filter: &Filter, look: Look) -> String {
    let snapshot = Model::default().update(sample);
    let mut out = Vec::new();
    let glance = Glance {
        snapshot: &snapshot,
        filter,
        host: "node7",
        own_uid: ALICE,
        pickers: &BTreeMap::new(),
    };
    glance.write(&mut out, look).unwrap();
    String::from_utf8(out).unwrap()
}

fn draw(sample: Sample, width: usize) -> String {
    let look = Look { width: Some(width), has_unicode: true, has_colour: false };
    draw_filtered(sample, &Filter::default(), look)
}

fn at_three_widths(sample: &Sample) -> String {
    [60, 80, 160]
        .map(|width| format!("{width} columns:\n{}", draw(sample.clone(), width)))
        .join("\n")
}

#[test]
fn servers_of_every_size() {
    for gpus in [1, 2, 4, 8, 16] {
        insta::assert_snapshot!(format!("{gpus}_gpus"), at_three_widths(&server(gpus)));
    }
}

#[test]
fn gpus_of_different_kinds_have_their_names() {
    let mut sample = server(3);
    sample.devices[1].name = Some("NVIDIA GeForce RTX 4080 SUPER".into());
    sample.devices[1].sensors.memory_total_bytes = Some(16 << 30);
    sample.devices.push(DeviceReading {
        id: "0000:00:02.0".into(),
        driver: Some("i915".into()),
        state: State::Suspended,
        ..DeviceReading::default()
    });
    insta::assert_snapshot!("mixed", at_three_widths(&sample));
}

#[test]
fn colours() {
    let look = Look { width: Some(80), has_unicode: false, has_colour: true };
    let drawn = draw_filtered(server(8), &Filter::default(), look);
    insta::assert_snapshot!("colours", drawn.replace('\x1b', "^"));
}

#[test]
fn no_line_is_wider_than_the_terminal_whatever_the_names() {
    let mut sample = server(8);
    sample.processes[0].user = Some("学".repeat(50).into());
    sample.processes[1].user = Some("\x1b[2J\n".into());
    for width in 1..=170 {
        let drawn = draw(sample.clone(), width);
        assert_eq!(drawn.lines().count(), 10);
        assert!(drawn.lines().all(|line| line.width() <= width), "{drawn}");
        assert!(!drawn.contains('\x1b'));
    }
}

#[test]
fn a_gpu_is_not_free_because_its_users_are_filtered_out_or_hidden() {
    let only_alice = Filter { uids: vec![ALICE], ..Filter::default() };
    let drawn = draw_filtered(server(3), &only_alice, Look::default());
    assert!(drawn.lines().last().unwrap().ends_with("31 C"), "{drawn}");

    let mut in_container = server(3);
    in_container.contexts.clear();
    assert!(draw(in_container, 80).ends_with("31 C  (unseen) ~62.0G\n"));
}
