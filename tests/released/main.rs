//! A program that uses everything that the library has released.
//!
//! Each module lists the released items of a part of the library, with their signatures, fields
//! and traits. Those lists are tested by compiling. A release adds to them, and nothing is
//! ever changed or taken out. The tests here run the items that are now only wrappers.

#![allow(dead_code, unused_imports, reason = "the lists only have to compile")]
#![allow(clippy::too_many_lines, clippy::type_complexity, reason = "they are lists of types")]

/// Checks a struct's fields and their types. Without a closing `..`, programs can build the
/// struct only by naming every field, so it must not gain any.
macro_rules! fields {
    ($type:ty { $($field:ident: $field_type:ty,)* .. }) => {
        $(let _ = |value: $type| -> $field_type { value.$field };)*
    };
    ($type:ty { $($field:ident: $field_type:ty,)* }) => {{
        type Struct<'a> = $type;
        let _ = |$($field: $field_type),*| Struct { $($field),* };
    }};
}

macro_rules! implements {
    ($type:ty: $($traits:tt)+) => {{
        use std::fmt::{Debug, Display};
        use std::hash::Hash;

        use serde::Serialize;

        fn check<T: $($traits)+>() {}
        check::<$type>();
    }};
}

mod export;
mod model;
mod record;
mod sample;
mod source;
mod tui;
