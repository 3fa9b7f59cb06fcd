//! `otop serve`: an HTTP server with metrics for Prometheus.
//!
//! A thread renders the page after each sample. A scrape only copies the latest page, so
//! no client can make otop touch the hardware.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::cli::args::SharedArgs;
use crate::cli::messages::NotePrinter;
use crate::cli::say;
use crate::metrics::{Dialect, Label, Metrics, Page};
use crate::source::{self, EVENT_BUFFER_BYTES};

/// One more client pushes out the oldest, so idle clients cannot lock a scraper out.
const MOST_CLIENTS: usize = 256;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REQUEST_BYTES: usize = 16 << 10;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Args {
    /// The address and port to listen on; use 0.0.0.0:9489 to let other machines connect
    #[arg(
        long,
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9489",
        value_parser = parse_address
    )]
    listen: SocketAddr,
    /// Group processes into workloads by these labels
    #[arg(
        long,
        value_name = "LABEL",
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        default_value = "container,unit,user"
    )]
    by: Vec<Label>,
    /// Keep at most this many series for workloads, and add up the rest under the name [other]
    #[arg(long, value_name = "N", default_value_t = 5_000)]
    max_series: usize,
    /// Do not trace single jobs; this costs less, and leaves out stalls, timeouts, wait histograms and frames
    #[arg(long)]
    no_stalls: bool,
}

/// The page in each dialect.
#[derive(Clone)]
struct RenderedPage {
    prometheus: Bytes,
    open_metrics: Bytes,
}

/// It holds `None` until the first sample has been read.
type LatestPage = watch::Receiver<Option<RenderedPage>>;

type Reply = Response<Full<Bytes>>;

/// The tasks that serve clients, the oldest first.
#[derive(Default)]
struct ClientTasks {
    tasks: VecDeque<JoinHandle<()>>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    // A port alone, as in `9489` or `:9489`, does not open the server to the network.
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
        return Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    }
    if let Ok(mut addresses) = text.to_socket_addrs()
        && let Some(address) = addresses.next()
    {
        return Ok(address);
    }
    Err("expected an address and a port, such as 127.0.0.1:9489")
}

pub async fn run(shared: &SharedArgs, args: &Args) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| {
        format!("cannot listen on {} (--listen takes another address)", args.listen)
    })?;
    say(&format!("serving http://{}/metrics", listener.local_addr()?));

    let mut latest_page = start_sampling(shared, args);
    let mut clients = ClientTasks::default();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            changed = latest_page.changed() => {
                changed.ok().context("sampling stopped")?;
                continue;
            }
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
        };
        clients.forget_finished();
        match accepted {
            Ok((stream, _)) => clients.add(tokio::spawn(serve_client(stream, latest_page.clone()))),
            // The likely cause is that no descriptors are left, so one is freed.
            Err(_) => {
                clients.drop_oldest();
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
        // The clients' tasks run on this thread, and a flood of connections must not starve them.
        tokio::task::yield_now().await;
    }
}

impl ClientTasks {
    fn add(&mut self, task: JoinHandle<()>) {
        if self.tasks.len() >= MOST_CLIENTS {
            self.drop_oldest();
        }
        self.tasks.push_back(task);
    }

    fn forget_finished(&mut self) {
        self.tasks.retain(|task| !task.is_finished());
    }

    fn drop_oldest(&mut self) {
        if let Some(task) = self.tasks.pop_front() {
            task.abort();
        }
    }
}

fn start_sampling(shared: &SharedArgs, args: &Args) -> LatestPage {
    let mut options = shared.options();
    options.event_buffer_bytes = if args.no_stalls { None } else { Some(EVENT_BUFFER_BYTES) };
    options.footprint = true;
    let mut samples = source::watch(options, shared.interval());
    let mut metrics = Metrics::new(shared.filter(), args.by.clone(), args.max_series);
    let (sender, latest_page) = watch::channel(None);
    thread::spawn(move || {
        let mut notes = NotePrinter::default();
        while let Some(sample) = samples.blocking_recv() {
            notes.say_new(&sample.notes);
            let page = metrics.update(sample);
            sender.send_replace(Some(RenderedPage::new(&page)));
        }
    });
    latest_page
}

impl RenderedPage {
    fn new(page: &Page) -> Self {
        Self {
            prometheus: page.text(Dialect::Prometheus).into(),
            open_metrics: page.text(Dialect::OpenMetrics).into(),
        }
    }

    fn in_dialect(self, dialect: Dialect) -> Bytes {
        match dialect {
            Dialect::Prometheus => self.prometheus,
            Dialect::OpenMetrics => self.open_metrics,
        }
    }
}

/// Answers one request, and closes the connection.
async fn serve_client(stream: TcpStream, latest_page: LatestPage) {
    let service = service_fn(|request| answer(request, latest_page.clone()));
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(LARGEST_REQUEST_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    // A client that fails or is too slow harms only itself, so that is not reported.
    let _ = tokio::time::timeout(CLIENT_TIMEOUT, connection).await;
}

async fn answer(request: Request<Incoming>, latest_page: LatestPage) -> Result<Reply, Infallible> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(text_reply(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"));
    }
    Ok(match request.uri().path() {
        "/metrics" => metrics_reply(wanted_dialect(&request), latest_page).await,
        "/" => text_reply(StatusCode::OK, "otop: see /metrics\n"),
        _ => text_reply(StatusCode::NOT_FOUND, "see /metrics\n"),
    })
}

fn wanted_dialect(request: &Request<Incoming>) -> Dialect {
    if let Some(header) = request.headers().get(ACCEPT)
        && let Ok(types) = header.to_str()
        && types.contains("application/openmetrics-text")
    {
        Dialect::OpenMetrics
    } else {
        Dialect::Prometheus
    }
}

/// A scrape that comes before the first sample waits for it.
async fn metrics_reply(dialect: Dialect, mut latest_page: LatestPage) -> Reply {
    let page = match latest_page.wait_for(Option::is_some).await {
        Ok(page) => page.clone(),
        Err(_) => None,
    };
    match page {
        Some(page) => reply(StatusCode::OK, dialect.content_type(), page.in_dialect(dialect)),
        None => text_reply(StatusCode::SERVICE_UNAVAILABLE, "sampling has stopped\n"),
    }
}

fn text_reply(status: StatusCode, text: &'static str) -> Reply {
    reply(status, "text/plain; charset=utf-8", Bytes::from(text))
}

fn reply(status: StatusCode, content_type: &'static str, body: Bytes) -> Reply {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
