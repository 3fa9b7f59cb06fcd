//! `otop serve`, read by hand, by promtool and by a real Prometheus.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::tree::{CARD, Tree};

/// It has every kind of character that a label's value must escape.
const ODD_NAME: &str = "=a\"b\\\nc\x1b";
const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");

/// A child process that speaks HTTP. It is killed when this is dropped.
struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn otop(tree: &Tree, arguments: &str) -> Self {
        let mut command = tree.command(&format!("serve --listen 127.0.0.1:0 {arguments}"));
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut first_line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut first_line).unwrap();
        let (_, url) = first_line.split_once("http://").unwrap();
        let (address, _) = url.split_once('/').unwrap();
        Self { process, address: address.to_owned() }
    }

    /// Starts a Prometheus that scrapes `target` four times a second.
    fn prometheus(program: PathBuf, tree: &Tree, target: &Self) -> Self {
        let job = json!({
            "job_name": "otop",
            "scrape_interval": "250ms",
            "static_configs": [{"targets": [target.address]}],
        });
        // JSON is also YAML.
        tree.write("prometheus.yml", json!({"scrape_configs": [job]}).to_string());
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let process = Command::new(program)
            .current_dir(tree.path(""))
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address", &address])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { process, address }
    }

    fn get(&self, path: &str) -> Option<String> {
        self.get_with_headers(path, "")
    }

    /// Returns the body of the reply. Each header must end with its line break.
    fn get_with_headers(&self, path: &str, headers: &str) -> Option<String> {
        let mut stream = TcpStream::connect(&self.address).ok()?;
        write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n").ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok()?;
        let (_, body) = reply.split_once("\r\n\r\n")?;
        Some(body.to_owned())
    }

    /// Returns the first page of metrics that has the text. It waits for at least a minute.
    fn wait_for(&self, text: &str) -> String {
        for _ in 0..1_200 {
            match self.get("/metrics") {
                Some(page) if page.contains(text) => return page,
                _ => sleep(Duration::from_millis(50)),
            }
        }
        panic!("{text} never showed: {:?}", self.get("/metrics"));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}

/// The folder that has `prometheus` and `promtool`.
fn prometheus_tools() -> Option<PathBuf> {
    let folder = std::env::var_os("OTOP_PROMETHEUS").map(PathBuf::from);
    if folder.is_none() {
        let _ = writeln!(io::stderr(), "SKIPPED a Prometheus check: `cargo xtask test` sets it up");
    }
    folder
}

fn set_engine_time(tree: &Tree, pid: u32, name: &str, busy_ns: u128) {
    tree.client(pid, name, &format!("drm-engine-gfx:\t{busy_ns} ns\n"));
}

#[test]
fn counters_outlive_their_process_and_series_are_capped() {
    let tree = Tree::desktop();
    set_engine_time(&tree, 42, ODD_NAME, 0);
    let otop = Server::otop(&tree, "--by pid --max-series 3");
    otop.wait_for("otop_device_power_watts{device=\"0000:03:00.0\"} 182\n");

    set_engine_time(&tree, 42, ODD_NAME, 5_000_000);
    let series = format!(
        r#"otop_engine_seconds_total{{device="{CARD}",engine="gfx",source="fdinfo",name="=a\"b\\\nc\\u{{1b}}",pid="42"}} 0.005"#
    );
    otop.wait_for(&series);

    fs::remove_dir_all(tree.path("proc/42")).unwrap();
    set_engine_time(&tree, 43, "player", 7_000_000);
    let page = otop.wait_for(r#"source="fdinfo",name="[other]",pid="[other]"} 0.007"#);
    assert!(page.contains(&series), "{page}");
    assert!(page.ends_with("# EOF\n"), "{page}");
    assert!(!page.contains("temperature"), "an unknown figure has a series: {page}");
}

#[test]
fn a_counter_is_declared_in_the_dialect_that_the_client_accepts() {
    let tree = Tree::desktop();
    let otop = Server::otop(&tree, "");
    let older = otop.get("/metrics").unwrap();
    assert!(older.contains("# TYPE otop_lost_events_total counter\notop_lost_events_total 0\n"));
    let accept = "Accept: application/openmetrics-text\r\n";
    let open_metrics = otop.get_with_headers("/metrics", accept).unwrap();
    assert!(open_metrics.contains("# TYPE otop_lost_events counter\notop_lost_events_total 0\n"));
}

#[test]
fn silent_clients_lock_nobody_out() {
    let tree = Tree::desktop();
    let otop = Server::otop(&tree, "");
    let silent: Vec<_> = (0..600).map(|_| TcpStream::connect(&otop.address).unwrap()).collect();
    assert!(otop.get("/metrics").unwrap().contains("otop_build_info"));
    assert_eq!(otop.get("/other").unwrap(), "see /metrics\n");
    drop(silent);
}

#[test]
fn an_address_in_use_is_an_error_that_names_the_option() {
    let tree = Tree::desktop();
    let first = Server::otop(&tree, "");
    let second = tree.command(&format!("serve --listen {}", first.address)).output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("--listen"));
}

/// promtool checks queries only in a file of rules, so each query becomes a rule.
fn dashboard_queries_as_rules() -> Value {
    let dashboard = fs::read(format!("{PACKAGING}/grafana-dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let mut rules = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
            rules.push(json!({"record": "a:b", "expr": query}));
        }
    }
    json!({"groups": [{"name": "panels", "rules": rules}]})
}

#[test]
fn the_dashboard_asks_for_nvidias_processes_and_activity() {
    let tree = crate::nvidia::machine();
    tree.write("proc/7/comm", "train");
    crate::nvidia::script(&tree, "0/compute=7 100 4294967295; 0/samples=7 1 60 0 0");
    crate::nvidia::script(&tree, "0/utilization=60 0; 0/gpm=0 0 81 0 0 40; 0/reasons=4");
    let otop = Server::otop(&tree, "--by name");
    let queries = dashboard_queries_as_rules().to_string();
    for (metric, mark) in [
        ("otop_engine_seconds_total{", "name=\"train\""),
        ("otop_memory_bytes{", "name=\"train\""),
        ("otop_device_sm_active_ratio{", " 0.81"),
        ("otop_device_tensor_active_ratio{", " 0.4"),
        ("otop_device_throttled{", "reason=\"power\""),
    ] {
        let page = otop.wait_for(metric);
        assert!(page.lines().any(|line| line.starts_with(metric) && line.contains(mark)), "{page}");
        assert!(queries.contains(metric), "no panel has {metric}");
    }
}

#[test]
fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let Some(tools) = prometheus_tools() else { return };
    let tree = Tree::desktop();
    set_engine_time(&tree, 42, ODD_NAME, 0);
    let otop = Server::otop(&tree, "--by name");
    tree.write("page", otop.wait_for("otop_device_engine_seconds_total"));
    tree.write("queries", dashboard_queries_as_rules().to_string());

    let assert_accepted = |arguments: &[&str]| {
        let page = File::open(tree.path("page")).unwrap();
        let output =
            Command::new(tools.join("promtool")).args(arguments).stdin(page).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    assert_accepted(&["check", "metrics"]);
    assert_accepted(&["check", "rules", &format!("{PACKAGING}/alerts.yml")]);
    assert_accepted(&["check", "rules", "--lint=none", tree.path("queries").to_str().unwrap()]);
}

#[derive(Debug)]
struct EngineRate {
    process_name: Value,
    seconds_a_second: f64,
}

/// Returns `None` until Prometheus is up and has scraped twice.
fn query_engine_rate(prometheus: &Server) -> Option<EngineRate> {
    let reply = prometheus.get("/api/v1/query?query=rate(otop_engine_seconds_total[5s])")?;
    let reply: Value = serde_json::from_str(&reply).ok()?;
    let series = &reply["data"]["result"][0];
    Some(EngineRate {
        process_name: series["metric"]["name"].clone(),
        // A value is a pair of a time and a number in a string.
        seconds_a_second: series["value"][1].as_str()?.parse().ok()?,
    })
}

#[test]
fn prometheus_finds_the_rate_of_a_process_at_30_percent() {
    let Some(tools) = prometheus_tools() else { return };
    let tree = Tree::desktop();
    set_engine_time(&tree, 42, ODD_NAME, 0);
    let otop = Server::otop(&tree, "--by name");
    let prometheus = Server::prometheus(tools.join("prometheus"), &tree, &otop);

    // A busy machine delays a scrape now and then, so it may take a few windows.
    let started = Instant::now();
    loop {
        set_engine_time(&tree, 42, ODD_NAME, started.elapsed().as_nanos() * 3 / 10);
        let found = query_engine_rate(&prometheus);
        if let Some(rate) = &found
            && (rate.seconds_a_second - 0.3).abs() < 0.003
        {
            assert_eq!(rate.process_name, "=a\"b\\\nc\\u{1b}");
            return;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "{found:?}");
        sleep(Duration::from_millis(10));
    }
}
