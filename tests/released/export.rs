//! What was released of `otop::export`.

use std::borrow::Cow;
use std::io;
use std::io::BufRead;
use std::time::Duration;

use otop::{export, model, sample};

fn has_these_items() {
    use otop::export::columns::COLUMNS as _;
    use otop::export::grid as _;
    use otop::export::text::UNKNOWN as _;
    use otop::export::text::marked as _;
    use otop::export::text::or_unknown as _;
    use otop::export::write_json as _;

    let _ = |value: export::Format| {
        matches!(value, export::Format::Table | export::Format::Json | export::Format::Csv)
    };
    implements!(export::Format: Copy + Debug + PartialEq);
    let _ = |value: export::JobWriter| {
        let (export::JobWriter::Json | export::JobWriter::Csv) = value;
    };
    let _: fn(&mut Vec<u8>) -> io::Result<()> = export::JobWriter::header;
    let _: fn(
        export::JobWriter,
        &mut Vec<u8>,
        &sample::Sample,
        &model::Filter,
        bool,
    ) -> io::Result<()> = export::JobWriter::write;
    implements!(export::JobWriter: Copy + PartialEq);
    let _: fn(&mut export::PerfettoWriter, &sample::Sample, bool) = export::PerfettoWriter::survey;
    let _: fn(
        &mut export::PerfettoWriter,
        &mut Vec<u8>,
        &sample::Sample,
        &model::Filter,
        bool,
    ) -> io::Result<()> = export::PerfettoWriter::write;
    let _: fn(&mut export::PerfettoWriter, u64) = export::PerfettoWriter::add_gap;
    implements!(export::PerfettoWriter: Default);
    let _: fn(Vec<u8>, export::Format) -> export::Writer<Vec<u8>> = export::Writer::<Vec<u8>>::new;
    let _: fn(&mut export::Writer<Vec<u8>>, &model::Snapshot) -> io::Result<()> =
        export::Writer::<Vec<u8>>::write;
    let _: fn(&sample::ApiUse) -> Vec<(&'static str, String)> = export::api::figures;
    let _: fn(&sample::ApiUse) -> String = export::api::line;
    let _: fn(&str, &model::Api, Option<u64>) -> Option<String> = export::api::sentence;
    let _: fn(model::Bound) -> &'static str = export::api::word;
    let _ = |value: export::columns::Column| {
        matches!(
            value,
            export::columns::Column::Pid
                | export::columns::Column::User
                | export::columns::Column::Gpu
                | export::columns::Column::Kind
                | export::columns::Column::Busy
                | export::columns::Column::Engine
                | export::columns::Column::Engines
                | export::columns::Column::Load(..)
                | export::columns::Column::Memory
                | export::columns::Column::Jobs
                | export::columns::Column::Wait
                | export::columns::Column::WaitP99
                | export::columns::Column::Latency
                | export::columns::Column::Launches
                | export::columns::Column::Copies
                | export::columns::Column::Blocked
                | export::columns::Column::Bound
                | export::columns::Column::Time
                | export::columns::Column::Power
                | export::columns::Column::Energy
                | export::columns::Column::Cpu
                | export::columns::Column::HostMemory
                | export::columns::Column::Workload
                | export::columns::Column::Name
        )
    };
    let _ = export::columns::Column::PLAIN;
    let _: fn(&export::columns::Column) -> &'static str = export::columns::Column::name;
    let _: fn(&export::columns::Column) -> String = export::columns::Column::title;
    let _: fn(&export::columns::Column) -> u16 = export::columns::Column::width;
    let _: fn(&export::columns::Column, &model::Snapshot) -> bool =
        export::columns::Column::has_content;
    let _: fn(&export::columns::Column) -> bool = export::columns::Column::is_text;
    let _: fn(&export::columns::Column) -> bool = export::columns::Column::starts_descending;
    let _: fn(&export::columns::Column, &model::Process, &model::Snapshot) -> String =
        export::columns::Column::cell;
    let _: fn(&export::columns::Column, &[model::Process], bool) -> Vec<usize> =
        export::columns::Column::order;
    implements!(export::columns::Column: Clone + Debug + PartialEq);
    let _: fn(&model::Process) -> Option<String> = export::columns::workload;
    let _: fn(&sample::Text) -> (bool, sample::Text) = export::figures::engine_rank;
    let _: fn(&sample::Event) -> String = export::figures::event;
    let _: fn(&sample::Instance) -> Vec<(&'static str, String)> = export::figures::instance;
    let _: fn(&model::Device) -> Vec<(&'static str, String)> = export::figures::main;
    let _: fn(&model::Device) -> Vec<(&'static str, String)> = export::figures::others;
    let _: fn(&model::Device) -> Option<&'static str> = export::figures::state;
    let _: fn(&sample::Throttle) -> &'static str = export::figures::throttle;
    let _ = |value: export::metrics::Dialect| {
        let (export::metrics::Dialect::OpenMetrics | export::metrics::Dialect::Prometheus) = value;
    };
    let _: fn(export::metrics::Dialect) -> &'static str = export::metrics::Dialect::content_type;
    implements!(export::metrics::Dialect: Copy + Debug + PartialEq);
    let _ = |value: export::metrics::Label| {
        matches!(
            value,
            export::metrics::Label::Container
                | export::metrics::Label::Pod
                | export::metrics::Label::Unit
                | export::metrics::Label::SlurmJob
                | export::metrics::Label::User
                | export::metrics::Label::Name
                | export::metrics::Label::Pid
        )
    };
    implements!(export::metrics::Label: Copy + Debug + Ord);
    let _: fn(model::Filter, Vec<export::metrics::Label>, usize) -> export::metrics::Metrics =
        export::metrics::Metrics::new;
    let _: fn(&mut export::metrics::Metrics, sample::Sample) -> export::metrics::Page =
        export::metrics::Metrics::update;
    let _: fn(&export::metrics::Page, export::metrics::Dialect) -> String =
        export::metrics::Page::text;
    implements!(export::metrics::Page: Default);
    let _: fn(&mut Vec<u8>, &model::stat::Report, export::Format) -> io::Result<()> =
        export::stat::write;
    let _: fn(u64) -> String = export::text::bytes;
    let _: fn(f64) -> String = export::text::celsius;
    let _: fn(u64) -> String = export::text::duration;
    let _: fn(char) -> bool = export::text::is_unprintable;
    let _: fn(f64) -> String = export::text::joules;
    let _: fn(&model::Process) -> String = export::text::label;
    let _: fn(Option<u64>, Option<u64>) -> String = export::text::memory;
    let _: fn(Option<&str>) -> String = export::text::name;
    let _: fn(&str) -> Result<Duration, String> = export::text::parse_duration;
    let _: fn(&str) -> Result<Duration, String> = export::text::parse_interval;
    let _: fn(f64) -> String = export::text::percent;
    let _: fn(&str) -> Cow<str> = export::text::printable;
    let _: fn(f64) -> String = export::text::rate;
    let _: fn(Option<f64>, Option<model::Source>, _) -> String = export::text::sourced;
    let _: fn(f64) -> String = export::text::watts;
    let _ = |before: &model::why::Findings, after: &model::why::Findings| -> io::Result<()> {
        export::why::Comparison::new(before, after).write(&mut Vec::new())
    };
    implements!(export::why::Comparison: Serialize);
    fields! { export::why::Section {
        title: &'static str, is_table: bool, lines: Vec<String>, ..
    } }
    implements!(export::why::Section: Clone + Debug);
    let _ = |value: export::why::Severity| {
        matches!(
            value,
            export::why::Severity::Fine
                | export::why::Severity::Notable
                | export::why::Severity::Serious
        )
    };
    implements!(export::why::Severity: Copy + Debug + PartialEq);
    fields! { export::why::Verdict {
        severity: export::why::Severity, sentences: Vec<String>, ..
    } }
    implements!(export::why::Verdict: Clone + Debug);
    let _: fn(&model::why::Findings) -> Vec<export::why::Section> = export::why::evidence;
    let _: fn(&model::why::Holder) -> String = export::why::holder;
    let _: fn(&model::why::Party) -> String = export::why::party;
    let _: fn(&model::why::SingleWait) -> Vec<String> = export::why::timeline;
    let _: fn(&model::why::Findings) -> export::why::Verdict = export::why::verdict;
    let _: fn(&mut Vec<u8>, &model::why::Findings) -> io::Result<()> = export::why::write_json;
    let _: fn(&mut Vec<u8>, &model::why::Findings) -> io::Result<()> = export::why::write_report;
}

#[test]
fn the_writers_take_a_plain_sample() {
    let recording = otop::record::Recording::from_bytes(otop::record::DEMO).unwrap();
    let block = recording.block(2).unwrap();
    let filter = model::Filter::default();
    let with_in_flight = true;
    assert!(!block.timeline.jobs.is_empty());

    let mut csv = Vec::new();
    export::JobWriter::Csv.write(&mut csv, &block, &filter, with_in_flight).unwrap();
    assert_eq!(csv.lines().count(), block.timeline.jobs.len());

    let mut trace = Vec::new();
    let mut perfetto = export::PerfettoWriter::default();
    perfetto.survey(&block, with_in_flight);
    perfetto.write(&mut trace, &block, &filter, with_in_flight).unwrap();
    let ring = &block.timeline.rings[0].name;
    assert!(String::from_utf8_lossy(&trace).contains(&**ring));
}

#[test]
fn the_generic_functions_take_what_they_took() {
    let unknown: Option<f64> = None;
    assert_eq!(export::text::or_unknown(unknown, export::text::watts), "-");
    assert_eq!(export::text::marked(Some(7), true, |number| number.to_string()), "~7");
    let rows = [vec!["1".to_owned()]].into_iter();
    assert_eq!(export::grid(&[("PID", false)], rows), ["PID", "  1"]);
    let mut json = Vec::new();
    export::write_json(&mut json, &[1, 2]).unwrap();
    assert_eq!(json, b"[1,2]\n");
}
