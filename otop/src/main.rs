//! The `otop` command. Its code is in the library's `cli` folder, so that the
//! commands can use parts of the library that are not public.

fn main() {
    otop::cli::main();
}
