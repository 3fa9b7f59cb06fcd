//! `otop doctor`: what works on this machine.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::ValueEnum;
use otop::export::{text, write_json};
use otop::model::SCHEMA;
use otop::source::{Machine, Status};

use crate::args::Shared;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
}

pub fn run(shared: &Shared, args: &Args) -> Result<()> {
    let checks = Machine::open(&shared.options()).checks();
    if let Format::Json = args.format {
        return Ok(write_json(
            &mut stdout(),
            &serde_json::json!({ "schema": SCHEMA, "checks": checks }),
        )?);
    }
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    for check in &checks {
        let status = match check.status {
            Status::Working => "working",
            Status::Off => "off",
            Status::Failed => "FAILED",
        };
        writeln!(
            stdout(),
            "{:width$}  {status:7}  {}",
            check.name,
            text::printable(&check.detail)
        )?;
    }
    Ok(())
}
