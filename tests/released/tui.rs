//! What was released of `otop::tui`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use otop::{export, model, sample, source, tui};

fn has_these_items() {
    use otop::tui::feed::Control as _;
    use otop::tui::feed::Owner as _;
    use otop::tui::feed::Playback as _;
    use otop::tui::feed::Update as _;
    use otop::tui::feed::follow as _;
    use otop::tui::feed::play as _;
    use otop::tui::run as _;

    fields! { tui::App {
        settings: tui::Settings, message: Option<String>, ..
    } }
    let _: fn(&tui::App, &_) -> Option<_> = tui::App::action;
    let _: fn(&tui::App) -> Vec<(&'static str, &'static str, _)> = tui::App::bar;
    let _: fn(&tui::App, &_) -> Vec<(String, _)> = tui::App::items;
    let _: fn(tui::Settings) -> tui::App = tui::App::new;
    let _: fn(&mut tui::App, tui::Update) = tui::App::update;
    let _: fn(&mut tui::App) -> Vec<tui::Control> = tui::App::take_controls;
    let _: fn(&mut tui::App, _) = tui::App::apply;
    implements!(tui::App: Default);
    let _ = |value: tui::Control| {
        matches!(
            value,
            tui::Control::Need(..)
                | tui::Control::SaveRecording
                | tui::Control::SaveSettings(..)
                | tui::Control::Signal(..)
                | tui::Control::TogglePause
                | tui::Control::StepForward
                | tui::Control::StepBack
                | tui::Control::Speed(..)
                | tui::Control::SeekTenths(..)
                | tui::Control::GoTo(..)
                | tui::Control::NextMark
        )
    };
    implements!(tui::Control: Clone + Debug + PartialEq);
    fields! { tui::Playback {
        title: String, position_ns: u64, length_ns: u64, speed: f64, paused: bool,
        message: Option<&'static str>,
    } }
    implements!(tui::Playback: Clone + Debug);
    fields! { tui::Settings {
        interval: Option<Duration>, sort: export::columns::Column, descending: bool,
        columns: Vec<export::columns::Column>, tree: bool, group: _, color: bool, ascii: bool,
        mouse: bool, readonly: bool, ..
    } }
    let _: fn(&str) -> Result<tui::Settings, String> = tui::Settings::parse;
    let _: fn(&tui::Settings, &str, &tui::Settings) -> Result<String, String> =
        tui::Settings::write_into;
    implements!(tui::Settings: Clone + Debug + PartialEq + Default);
    fields! { tui::Update {
        snapshots: Vec<model::Snapshot>, jumped: bool, playback: Option<tui::Playback>,
        findings: Option<Arc<model::why::Findings>>, pieces: Option<Vec<Arc<tui::feed::Piece>>>,
        message: Option<String>, ..
    } }
    implements!(tui::Update: Default);
    let _: fn(&mut _, &mut tui::App) = tui::draw;
    fields! { tui::feed::Needs {
        findings: bool, pieces: bool, tasks: source::Tasks, ..
    } }
    implements!(tui::feed::Needs: Copy + Debug + Default + PartialEq);
    fields! { tui::feed::Piece {
        block: Arc<sample::Sample>, tracks: Vec<_>,
    } }
    let _: fn(Arc<sample::Sample>, &model::Filter) -> tui::feed::Piece = tui::feed::Piece::new;
    let _: fn(&tui::feed::Piece) -> Range<u64> = tui::feed::Piece::span;
    let _: for<'a> fn(&'a tui::feed::Piece, &sample::Ring) -> Option<&'a _> =
        tui::feed::Piece::track;
    let _: for<'a> fn(&'a tui::feed::Piece, &_) -> &'a sample::Job = tui::feed::Piece::job;
}

async fn takes_these_arguments(reader: otop::record::Reader) {
    let interval = Duration::from_secs(1);
    let (_, controls) = std::sync::mpsc::channel();
    tui::feed::play(reader, interval, String::new(), model::Filter::default(), &controls, |_| true);

    let (_, controls) = tokio::sync::mpsc::unbounded_channel();
    let (sender, updates) = tokio::sync::mpsc::channel(1);
    let narrow: fn(_, &_) -> _ = |snapshot, _| snapshot;
    let filter = (model::Filter::default(), narrow);
    let owner: Option<otop::record::Owner> = None;
    let options = source::Options::default();
    let _: Option<()> = tui::feed::follow(options, interval, filter, owner, controls, sender).await;
    let _: std::io::Result<()> = tui::run(tui::App::default(), updates, |_| None).await;
}
