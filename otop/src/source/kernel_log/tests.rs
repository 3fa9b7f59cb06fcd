use super::wordings::fits;
use super::wordings::table::{OF_DRIVERS, OF_DRM};
use super::*;

const EXAMPLES: &str = include_str!("../../../../tests/fixtures/kernel-log.txt");

struct Example {
    gpu: DeviceReading,
    /// The name of the topic, or `-` for a line that must be ignored.
    topic: &'static str,
    text: &'static str,
}

fn gpu(driver: &str, id: &str) -> DeviceReading {
    DeviceReading { id: id.into(), driver: Some(driver.into()), ..DeviceReading::default() }
}

fn examples() -> Vec<Example> {
    let mut examples = Vec::new();
    let mut current = DeviceReading::default();
    for row in EXAMPLES.lines().filter(|row| !row.is_empty() && !row.starts_with('#')) {
        let (word, rest) = row.split_once(' ').unwrap();
        if word == "gpu" {
            let (driver, id) = rest.split_once(' ').unwrap();
            current = gpu(driver, id);
        } else {
            examples.push(Example { gpu: current.clone(), topic: word, text: rest.trim_start() });
        }
    }
    examples
}

fn record(text: &str) -> String {
    format!("3,9,7,-;{text}\n")
}

fn event(text: &str, gpus: &[DeviceReading]) -> Option<Event> {
    event_of(&record(text), gpus, &(0..=u64::MAX))
}

/// The topic and the device of a line.
fn found(text: &str, gpus: &[DeviceReading]) -> String {
    match event(text, gpus) {
        Some(Event { device, kind: EventKind::Log { topic, .. } }) => format!("{topic:?} {device}"),
        _ => "-".into(),
    }
}

#[test]
fn each_example_gets_its_topic_and_its_gpu() {
    for Example { gpu: own, topic, text } in examples() {
        let expected = if topic == "-" { "-".into() } else { format!("{topic} {}", own.id) };
        let bystander = gpu("vmwgfx", "0000:00:0f.0");
        assert_eq!(found(text, &[bystander, own]), expected, "{text}");
    }
}

#[test]
fn each_pattern_has_an_example() {
    let examples = examples();
    let has_example = |drivers: &[&str], &(topic, pattern): &wordings::Pattern| {
        examples.iter().any(|example| {
            let driver = example.gpu.driver.as_deref().unwrap();
            (drivers.is_empty() || drivers.contains(&driver))
                && example.topic == format!("{topic:?}")
                && fits(pattern, Line::parse(&record(example.text)).unwrap().message)
        })
    };
    for pattern in OF_DRM {
        assert!(has_example(&[], pattern), "{pattern:?}");
    }
    for wordings in OF_DRIVERS {
        for pattern in wordings.with_sender.iter().chain(wordings.anywhere) {
            assert!(has_example(wordings.drivers, pattern), "{pattern:?}");
        }
    }
}

#[test]
fn a_function_of_a_card_is_told_from_the_others() {
    let gpus = ["0000:00:02.0", "0000:00:02.1", "0000:00:02.2"].map(|id| gpu("i915", id));
    for (text, expected) in [
        ("i915 0000:00:02.2: [drm] GPU HANG: ecode 12:4:00000000", "Timeout 0000:00:02.2"),
        ("Fence expiration time out i915-0000:00:02.1:demo[7]:2!", "Timeout 0000:00:02.1"),
        // This function is not among the known GPUs, and none of them takes its blame.
        ("i915 0000:00:02.5: [drm] GPU HANG: ecode 12:4:00000000", "Timeout 0000:00:02.5"),
    ] {
        assert_eq!(found(text, &gpus), expected);
        assert_eq!(found(text, &gpus[..1]), expected);
    }
}

#[test]
fn a_line_without_a_device_is_not_guessed_among_several_gpus() {
    let text = "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=5";
    let gpus =
        [gpu("i915", "0000:00:02.0"), gpu("amdgpu", "0000:03:00.0"), gpu("amdgpu", "0000:04:00.0")];
    assert_eq!(found(text, &gpus), "Timeout unknown");
    assert_eq!(found(text, &gpus[..2]), "Timeout 0000:03:00.0");
    assert_eq!(found(text, &gpus[..1]), "Timeout unknown");

    assert_eq!(found("[drm] GPU HANG: ecode 9:1:0x00000000", &gpus), "Timeout 0000:00:02.0");
    assert_eq!(found("[drm] GPU HANG: ecode 9:1:0x00000000", &gpus[1..]), "-");

    let with_property = "amdgpu: GPU reset begin!\n SUBSYSTEM=pci\n DEVICE=+pci:0000:04:00.0";
    assert_eq!(found(with_property, &gpus), "Reset 0000:04:00.0");
}

#[test]
fn a_late_flip_is_the_display_controllers_and_not_the_gpus() {
    let pi = [gpu("v3d", "1002000000.v3d")];
    let text = "vc4-drm axi:gpu: [drm] *ERROR* [CRTC:92:crtc-2] flip_done timed out";
    assert_eq!(found(text, &pi), "Timeout axi:gpu");
    let text = "rockchip-drm display-subsystem: [drm] *ERROR* flip_done timed out";
    assert_eq!(found(text, &[gpu("panthor", "fb000000.gpu")]), "Timeout display-subsystem");
    let text = "msm_dpu ae01000.mdp: [drm] *ERROR* flip_done timed out";
    assert_eq!(found(text, &[gpu("adreno", "3d00000.gpu")]), "Timeout ae01000.mdp");
}

#[test]
fn nvidias_ways_to_write_an_address_all_find_the_gpu() {
    let gpus = ["0000:01:00.0", "0001:3b:00.4", "0001:3b:00.0"].map(|id| gpu("nvidia", id));
    for text in [
        "NVRM: Xid (PCI:0001:3b:00): 79, GPU has fallen off the bus.",
        "NVRM: Xid (PCI:0001:3b:00 GPU-I:05 GPU-CI:01): 79, pid=7, name=0000:01:00.0, gone",
        "NVRM: Xid (0001:3b:00): 79, gone",
    ] {
        let xid = xid(&event(text, &gpus).unwrap()).unwrap();
        assert_eq!(xid, Event { device: "0001:3b:00.0".into(), kind: EventKind::xid(Some(79)) });
    }
    let text = "[drm] [nvidia-drm] [GPU ID 0x00013b00] Flip event timeout on head 1";
    assert_eq!(found(text, &gpus), "Timeout 0001:3b:00.0");
    let text = "NVRM: The NVIDIA GPU 0000:02:00.0\\x0aNVRM: has fallen off the bus";
    assert_eq!(found(text, &gpus), "Wedged 0000:02:00.0");
}

#[test]
fn a_driver_under_another_name_is_understood_on_a_known_gpu() {
    let text = "testgpu 0000:00:03.0: ring gfx timeout, signaled seq=0, emitted seq=1";
    assert_eq!(found(text, &[gpu("testgpu", "0000:00:03.0")]), "Timeout 0000:00:03.0");
    assert_eq!(found(text, &[]), "-");
}

#[test]
fn only_the_kernels_own_records_count() {
    let gpus = [gpu("amdgpu", "0000:03:00.0")];
    let with_header = |header: &str| {
        let record = format!("{header};amdgpu 0000:03:00.0: GPU reset begin!\n");
        event_of(&record, &gpus, &(1_000..=9_000))?.monotonic_ns()
    };
    assert_eq!(with_header("6,9,7,-"), Some(7_000));
    assert_eq!(with_header("6,9,70,-,caller=T1"), Some(9_000));
    for header in ["8,9,7,-", "11,9,7,-", "30,9,7,-", "x,9,7,-", ""] {
        assert_eq!(with_header(header), None, "{header}");
    }
}

#[test]
fn a_flood_of_faults_does_not_push_out_a_reset() {
    let gpus = [gpu("amdgpu", "0000:03:00.0")];
    let reset = event("amdgpu 0000:03:00.0: GPU reset begin!", &gpus).unwrap();
    let fault = event("amdgpu 0000:03:00.0: GPU fault detected: 146", &gpus).unwrap();
    let mut events = vec![reset.clone()];
    events.resize(1_000, fault);
    let kept = drop_excess(events);
    assert_eq!(kept.len(), MOST_LINES_A_TICK);
    assert_eq!(kept[0], reset);
}
