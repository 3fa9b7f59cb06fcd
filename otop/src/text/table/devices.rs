//! The devices in `otop list`. Each has a row, with its figures on the lines below.

use std::io::{self, Write};

use super::columns::{Columns, figure};
use crate::model::Device;
use crate::model::trouble::Trouble;
use crate::text::grid::Heading;
use crate::text::paint::{ALERT, FAINT, LOAD, Look, PLAIN, Painted, STRONG, WARNING};
use crate::text::{self, UNKNOWN, figures, printable};

/// Where the width is not limited, a line has this many figures.
const FIGURES_PER_LINE: usize = 5;
const INDENT: &str = "     ";
/// The least important comes first.
const COLUMNS_THAT_GIVE_WAY: [&str; 2] = ["DRIVER", "ID"];
/// A name may take one part in this many of the width.
const NAME_SHARE: usize = 3;

pub fn write(out: &mut impl Write, devices: &[&Device], look: Look) -> io::Result<()> {
    let mut lines = columns(devices, look).lines(look).into_iter();
    if let Some(titles) = lines.next() {
        writeln!(out, "{titles}")?;
    }
    for (line, device) in lines.zip(devices) {
        writeln!(out, "{line}")?;
        if look.width.is_some() {
            write_figures(out, &[figures::main(device), figures::others(device)].concat(), look)?;
        } else {
            write_figures(out, &figures::main(device), look)?;
            write_figures(out, &figures::others(device), look)?;
        }
        for instance in &device.sensors.instances {
            write_figures(out, &figures::instance(instance), look)?;
        }
    }
    Ok(())
}

fn columns(devices: &[&Device], look: Look) -> Columns {
    let width = look.width.unwrap_or(usize::MAX);
    let mut columns = Columns::default();
    let mut add = |heading, cell: &dyn Fn(&Device) -> Painted| {
        columns.add(heading, devices.iter().map(|device| cell(device)));
    };
    add(Heading::right("GPU"), &|device| Painted::new(STRONG, device.index.to_string()));
    add(Heading::left("ID"), &|device| Painted::new(PLAIN, printable(&device.id)));
    add(Heading::left("DRIVER"), &|device| figure(text::name(device.driver.as_deref()), PLAIN));
    add(Heading::left("NAME"), &|device| {
        figure(text::name(device.name.as_deref()), STRONG).cut(width / NAME_SHARE, look)
    });
    add(Heading::right("BUSY%"), &|device| {
        figure(text::sourced(device.busy_percent, device.source, text::percent), LOAD.bold())
    });
    add(Heading::left("ENGINES"), &engines);
    columns.give_way(&COLUMNS_THAT_GIVE_WAY, width);
    columns
}

/// Gives the load of each engine, or the reason why there is none.
fn engines(device: &Device) -> Painted {
    if let Some(state) = figures::state(device) {
        return Painted::new(if device.is_resting() { FAINT } else { ALERT }, state);
    }
    if device.troubles().contains(&Trouble::NeedsReset) {
        return Painted::new(ALERT, "needs a reset");
    }
    if device.engines.is_empty() {
        return Painted::new(FAINT, UNKNOWN);
    }
    let loads = device.engines.iter().map(|(name, engine)| {
        let mut cell = Painted::new(FAINT, format!("{} ", printable(name)));
        cell.append(figure(
            text::sourced(engine.load.busy_percent, engine.load.source, text::percent),
            PLAIN,
        ));
        cell
    });
    Painted::join(loads, ", ")
}

fn write_figures(out: &mut impl Write, all: &[(&str, String)], look: Look) -> io::Result<()> {
    let mut lines: Vec<Vec<Painted>> = Vec::new();
    for (label, value) in all {
        let next = painted_figure(label, value);
        let has_room = |line: &[Painted]| match look.width {
            Some(width) => indented(&[line, std::slice::from_ref(&next)].concat()).width() <= width,
            None => line.len() < FIGURES_PER_LINE,
        };
        match lines.last_mut() {
            Some(line) if has_room(line) => line.push(next),
            _ => lines.push(vec![next]),
        }
    }
    for line in lines {
        writeln!(out, "{}", indented(&line).render(look))?;
    }
    Ok(())
}

fn painted_figure(label: &str, value: &str) -> Painted {
    match label {
        figures::THROTTLED => Painted::new(WARNING, format!("{label} {value}")),
        figures::UNCORRECTED_ERRORS => Painted::new(ALERT, format!("{label} {value}")),
        _ => Painted::new(FAINT, format!("{label} ")).and(PLAIN, value),
    }
}

fn indented(figures: &[Painted]) -> Painted {
    let mut line = Painted::new(PLAIN, INDENT);
    line.append(Painted::join(figures.to_vec(), ", "));
    line
}
