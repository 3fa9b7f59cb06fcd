//! Revisions of `gpu_metrics`, built after the structs and enums of the kernel's
//! `kgd_pp_interface.h`.

use serde_json::json;

use super::*;
use crate::samples::sample;
use crate::tree::assert_has;

// Members of `amdgpu_metrics_attr_type` and `amdgpu_metrics_attr_unit`.
const U16: u64 = 2;
const S16: u64 = 3;
const U32: u64 = 4;
const U64: u64 = 6;
const NONE: u64 = 0;
const MHZ: u64 = 1;
const CELSIUS: u64 = 2;
const WATTS: u64 = 3;
const PERCENT: u64 = 10;

/// An attribute, described as `AMDGPU_METRICS_ENC_ATTR` does it.
fn attribute(unit: u64, value_type: u64, id: u64, values: &[i64]) -> Vec<u8> {
    let description = unit << 24 | value_type << 20 | id << 10 | values.len() as u64;
    let mut bytes = description.to_le_bytes().to_vec();
    for value in values {
        bytes.extend(&value.to_le_bytes()[..1 << (value_type / 2)]);
    }
    bytes
}

fn table_1_9(attributes: &[Vec<u8>]) -> Vec<u8> {
    let body = attributes.concat();
    let size = (8 + body.len() as u16).to_le_bytes();
    [&size[..], &[1, 9], &(attributes.len() as i32).to_le_bytes(), &body].concat()
}

fn set_table(tree: &Tree, table: &[u8]) {
    tree.write(&format!("{DEVICE}/gpu_metrics"), table);
}

fn with_table(table: &[u8]) -> Tree {
    let tree = card("amdgpu", "");
    set_table(&tree, table);
    tree
}

#[test]
fn revision_1_9_is_read_by_its_own_description() {
    let table = table_1_9(&[
        attribute(CELSIUS, U16, 0, &[71]),
        attribute(CELSIUS, U16, 1, &[-1]),
        // An attribute from the future, which has to be stepped over.
        attribute(NONE, U64, 900, &[1, 2, 3]),
        attribute(WATTS, U16, 3, &[642]),
        attribute(PERCENT, U16, 4, &[97]),
        attribute(PERCENT, U16, 5, &[41]),
        attribute(NONE, U64, 7, &[1000 << 16]),
        attribute(MHZ, U16, 33, &[2100, 2090, -1, -1]),
        attribute(MHZ, U16, 37, &[1300]),
        attribute(PERCENT, U16, 42, &[10, 30, -1, -1]),
    ]);
    let expected = json!({"temperatures_celsius": {"junction": 71.0}, "power_watts": 642.0,
        "busy_percent": 97.0, "memory_busy_percent": 41.0, "energy_joules": 1000.0,
        "core_clock_mhz": 2100, "memory_clock_mhz": 1300, "video_percent": 20.0,
        "throttle_reasons": null});
    assert_has(&device(&with_table(&table)), expected);
}

#[test]
fn an_attribute_that_otop_cannot_follow_gives_nothing() {
    let mut table = table_1_9(&[
        attribute(CELSIUS, S16, 0, &[-5]),
        attribute(77, U32, 3, &[642]),
        attribute(PERCENT, 15, 900, &[]),
        attribute(PERCENT, U16, 4, &[97]),
    ]);
    table[4..8].copy_from_slice(&i32::MAX.to_le_bytes());
    let expected = json!({"temperature_celsius": -5.0, "power_watts": null, "busy_percent": null});
    assert_has(&device(&with_table(&table)), expected);
}

#[test]
fn an_apus_shaders_draw_0_w_only_while_they_are_idle() {
    let mut table = fixed_table(3, 0);
    assert_has(
        &device(&with_table(&table)),
        json!({"power_watts": 0.0, "socket_power_watts": null}),
    );
    // This is `average_gfx_activity`.
    table[42] = 60;
    assert_has(&device(&with_table(&table)), json!({"power_watts": null}));
}

/// The reasons to throttle that otop gives for a card whose table goes from `before` to `after`.
fn reasons(before: &[u8], after: &[u8]) -> Value {
    let tree = with_table(before);
    let mut otop = Stepper::new(&tree);
    assert_eq!(otop.tick()["throttle_reasons"], Value::Null, "a total says nothing of now");
    set_table(&tree, after);
    otop.tick()["throttle_reasons"].take()
}

/// The same for a table in which the counter at `offset` rises by one.
fn reasons_if_raised(table: &[u8], offset: usize) -> Value {
    let mut raised = table.to_vec();
    raised[offset] += 1;
    reasons(table, &raised)
}

fn fixed_table(format: u8, content: u8) -> Vec<u8> {
    let mut table = vec![0; 264];
    table[..4].copy_from_slice(&[8, 1, format, content]);
    table
}

#[test]
fn an_apu_throttles_while_a_counter_of_revision_3_0_rises() {
    let table = fixed_table(3, 0);
    let offsets = [228, 232, 236, 240, 244, 248, 252];
    let expected =
        json!([["thermal"], ["power"], ["power"], ["power"], [], ["thermal"], ["thermal"]]);
    assert_eq!(json!(offsets.map(|offset| reasons_if_raised(&table, offset))), expected);
}

#[test]
fn a_real_table_that_throttled_in_the_past_does_not_throttle_now() {
    let Some(path) = sample("sysfs/gpu_metrics/v3_0_ai365.bin") else { return };
    let table = std::fs::read(path).unwrap();
    assert_eq!(reasons(&table, &table), json!([]));
    assert_eq!(reasons_if_raised(&table, 232), json!(["power"]));
}

#[test]
fn an_instinct_throttles_while_a_counter_rises() {
    for (content, ppt, hbm) in [(6, 40, 52), (7, 48, 60), (8, 48, 60)] {
        let table = fixed_table(1, content);
        assert_eq!(reasons_if_raised(&table, ppt), json!(["power"]));
        assert_eq!(reasons_if_raised(&table, hbm), json!(["thermal"]));
    }
    let table =
        |ppt, hbm| table_1_9(&[attribute(NONE, U32, 11, &[ppt]), attribute(NONE, U64, 14, &[hbm])]);
    assert_eq!(reasons(&table(5, 5), &table(9, 6)), json!(["power", "thermal"]));
    assert_eq!(reasons(&table(5, 5), &table(0, 0)), Value::Null, "the counters were reset");
}
