//! Choosing the instruction at a function's start that is cheapest to probe.
//!
//! A probe replaces one instruction. On x86-64 the kernel emulates a few kinds, such as a push and a
//! conditional jump. It must run any other kind in a single step, which takes a second, slower trap.

/// How many of a function's bytes [`cheapest_offset`] wants to see.
pub const LENGTH: usize = 16;

/// Marks a target of indirect calls, and does nothing else.
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// `cmpl $constant, offset(%rip)`, with which NVIDIA's functions check that the driver has not been
/// shut down. Four bytes of offset and four of constant follow.
const COMPARE_WITH_GLOBAL: [u8; 2] = [0x81, 0x3d];
const COMPARE_LENGTH: usize = 10;

/// How far into an x86-64 function to put its probe, given its first bytes.
///
/// The probe moves only past instructions that cannot branch, and change nothing but the flags. So
/// every call reaches it, with the arguments and the stack as they were at the start.
pub fn cheapest_offset(code: &[u8]) -> usize {
    let mut offset = 0;
    if code.starts_with(&ENDBR64) {
        offset += ENDBR64.len();
    }
    if code[offset..].starts_with(&COMPARE_WITH_GLOBAL) {
        offset += COMPARE_LENGTH;
    }
    if code.get(offset..).is_some_and(is_emulated) { offset } else { 0 }
}

fn is_emulated(instruction: &[u8]) -> bool {
    let is_push = matches!(instruction, [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..]);
    let is_conditional_jump = matches!(instruction, [0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..]);
    is_push || is_conditional_jump
}

#[cfg(test)]
mod tests {
    use super::cheapest_offset;

    const CMPL: &[u8] = &[0x81, 0x3d, 0x3e, 0x4b, 0x3b, 0x05, 0x00, 0xba, 0x1c, 0x32];
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const JE: &[u8] = &[0x74, 0x44];
    const PUSH_R13: &[u8] = &[0x41, 0x55];
    const SUB_FROM_RSP: &[u8] = &[0x48, 0x83, 0xec, 0x28];
    const MOV_TO_ESI: &[u8] = &[0x89, 0xd6];

    #[test]
    fn the_probe_moves_past_what_changes_only_the_flags() {
        assert_eq!(cheapest_offset(&[CMPL, JE, PUSH_R13].concat()), 10);
        assert_eq!(cheapest_offset(&[ENDBR64, PUSH_R13].concat()), 4);
        assert_eq!(cheapest_offset(&[ENDBR64, CMPL, JE].concat()), 14);
    }

    #[test]
    fn the_probe_stays_where_moving_is_unsafe_or_gains_nothing() {
        assert_eq!(cheapest_offset(&[PUSH_R13, PUSH_R13].concat()), 0);
        assert_eq!(cheapest_offset(&[ENDBR64, SUB_FROM_RSP, PUSH_R13].concat()), 0);
        assert_eq!(cheapest_offset(&[CMPL, MOV_TO_ESI, JE].concat()), 0);
        for length in 0..=CMPL.len() {
            assert_eq!(cheapest_offset(&CMPL[..length]), 0);
        }
    }
}
