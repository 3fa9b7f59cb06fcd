//! `otop serve`: metrics for Prometheus. A scrape only copies the latest page.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use crate::metrics::{Dialect, Label, Metrics};
use crate::source::EVENT_BUFFER_BYTES;
use anyhow::{Context, Result, bail};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::cli::args::Shared;
use crate::cli::say;

/// One more pushes out the oldest, so idle clients cannot lock a scraper out.
const MOST_CLIENTS: usize = 256;
const LONGEST_VISIT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 16 << 10;
const DIALECTS: [Dialect; 2] = [Dialect::Prometheus, Dialect::OpenMetrics];

/// In the order of [`DIALECTS`], from the first sample on.
type Pages = watch::Receiver<Option<[Bytes; 2]>>;

#[derive(clap::Args)]
pub struct Args {
    /// The address and port; 0.0.0.0:9489 opens it to the network
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9489", value_parser = address)]
    listen: SocketAddr,
    /// The labels that tell workloads apart
    #[arg(
        long,
        value_name = "LABEL",
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        default_value = "container,unit,user"
    )]
    by: Vec<Label>,
    /// Further workloads are added up under the label value [other]
    #[arg(long, value_name = "N", default_value_t = 5_000)]
    max_series: usize,
    /// Leave out stalls, timeouts and wait histograms, which need an event for every job
    #[arg(long)]
    no_stalls: bool,
}

/// A port alone stays on loopback.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let by_port =
        text.trim().trim_start_matches(':').parse().ok().map(|port| ([127, 0, 0, 1], port).into());
    by_port
        .or_else(|| text.trim().to_socket_addrs().ok()?.next())
        .ok_or("expected an address and a port, such as 127.0.0.1:9489")
}

pub async fn run(shared: &Shared, args: &Args) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let listener = TcpListener::bind(args.listen).await;
    let listener = listener.with_context(|| {
        format!("cannot listen on {} (--listen takes another address)", args.listen)
    })?;
    say(&format!("serving http://{}/metrics", listener.local_addr()?));
    let mut pages = start_sampling(shared, args);
    let mut clients: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let client = tokio::select! {
            client = listener.accept() => client,
            changed = pages.changed() => if changed.is_ok() { continue } else { bail!("sampling stopped") },
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
        };
        clients.retain(|client| !client.is_finished());
        // An error mostly means that there are no descriptors left.
        if clients.len() >= MOST_CLIENTS || client.is_err() {
            clients.pop_front().inspect(JoinHandle::abort);
        }
        match client {
            Ok((stream, _)) => clients.push_back(tokio::spawn(visit(stream, pages.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        tokio::task::yield_now().await;
    }
}

fn start_sampling(shared: &Shared, args: &Args) -> Pages {
    let mut options = shared.options();
    (options.event_buffer_bytes, options.footprint) =
        ((!args.no_stalls).then_some(EVENT_BUFFER_BYTES), true);
    let mut samples = crate::source::watch(options, shared.interval());
    let (sender, pages) = watch::channel(None);
    let mut metrics = Metrics::new(shared.filter(), args.by.clone(), args.max_series);
    std::thread::spawn(move || {
        let mut said = Vec::new();
        while let Some(sample) = samples.blocking_recv() {
            sample.notes.iter().filter(|note| !said.contains(*note)).for_each(|note| say(note));
            said = sample.notes.clone();
            let page = metrics.update(sample);
            sender.send_replace(Some(DIALECTS.map(|dialect| page.text(dialect).into())));
        }
    });
    pages
}

async fn visit(stream: TcpStream, pages: Pages) {
    let service = hyper::service::service_fn(|request| answer(request, pages.clone()));
    let mut http = http1::Builder::new();
    let connection = http
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(LONGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    let _ = tokio::time::timeout(LONGEST_VISIT, connection).await;
}

async fn answer(
    request: Request<Incoming>,
    mut pages: Pages,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let plain =
        |status, text: &'static str| (status, "text/plain; charset=utf-8", Bytes::from(text));
    let (status, content_type, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => {
            let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok());
            let dialect = usize::from(
                accepted.is_some_and(|types| types.contains("application/openmetrics-text")),
            );
            match pages.wait_for(Option::is_some).await.ok().and_then(|pages| pages.clone()) {
                Some(pages) => {
                    (StatusCode::OK, DIALECTS[dialect].content_type(), pages[dialect].clone())
                }
                None => plain(StatusCode::SERVICE_UNAVAILABLE, "sampling has stopped\n"),
            }
        }
        (&Method::GET | &Method::HEAD, "/") => plain(StatusCode::OK, "otop: see /metrics\n"),
        (&Method::GET | &Method::HEAD, _) => plain(StatusCode::NOT_FOUND, "see /metrics\n"),
        _ => plain(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, hyper::header::HeaderValue::from_static(content_type));
    Ok(response)
}
