//! Where this machine passes a function's arguments. Registers are named by their positions in the
//! kernel's `pt_regs`.

use otop_common::signature::{Place, Registers, WORD_BYTES};

struct Convention {
    /// The registers of the first arguments. The others are on the stack.
    arguments: &'static [u8],
    /// How many words the call itself puts on the stack, below the arguments.
    words_below_arguments: u8,
    registers: Registers,
}

const X86_64_STACK_POINTER: u8 = 19;
const X86_64: Convention = Convention {
    // rdi, rsi, rdx, rcx, r8 and r9.
    arguments: &[14, 13, 12, 11, 9, 8],
    words_below_arguments: 1,
    registers: Registers {
        instruction_pointer: Place::register(16),
        stack_pointer: Place::register(X86_64_STACK_POINTER),
        return_address: Place::memory(X86_64_STACK_POINTER, 0),
        result: Place::register(10).narrow(),
    },
};

const ARM64: Convention = Convention {
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    words_below_arguments: 0,
    registers: Registers {
        instruction_pointer: Place::register(32),
        stack_pointer: Place::register(31),
        return_address: Place::register(30),
        result: Place::register(0).narrow(),
    },
};

const IS_ARM64: bool = cfg!(target_arch = "aarch64");
const OWN: Convention = if IS_ARM64 { ARM64 } else { X86_64 };

pub const REGISTERS: Registers = OWN.registers;

/// An argument of a function that takes only integers and pointers. The first is number 0.
pub const fn argument(number: usize) -> Place {
    if number < OWN.arguments.len() {
        return Place::register(OWN.arguments[number]);
    }
    on_stack((number - OWN.arguments.len()) as u8 * WORD_BYTES)
}

/// What lies `offset` bytes past the address in one of the first arguments.
pub const fn behind(argument: usize, offset: u8) -> Place {
    Place::memory(OWN.arguments[argument], offset)
}

/// A field of a function's last argument, which is a large struct that is passed by value. x86-64
/// puts such a struct on the stack, and arm64 passes its address.
pub const fn in_struct(argument: usize, offset: u8) -> Place {
    if IS_ARM64 { behind(argument, offset) } else { on_stack(offset) }
}

const fn on_stack(offset: u8) -> Place {
    let stack_pointer = OWN.registers.stack_pointer.register;
    Place::memory(stack_pointer, OWN.words_below_arguments * WORD_BYTES + offset)
}
