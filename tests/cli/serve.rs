//! `otop serve`, and a real Prometheus.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::tree::{CARD, Tree};

const ODD_NAME: &str = "=a\"b\\\nc\x1b";
const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");

struct Server(Child, String);

impl Server {
    fn otop(tree: &Tree, arguments: &str) -> Self {
        let mut otop = tree
            .command(&format!("serve --listen 127.0.0.1:0 {arguments}"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(otop.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self(otop, said.split('/').nth(2).unwrap().to_owned())
    }

    fn get(&self, path: &str) -> Option<String> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.1).ok()?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut reply).ok()?;
        Some(reply.split_once("\r\n\r\n")?.1.to_owned())
    }

    fn until(&self, path: &str, holds: impl Fn(&str) -> bool) -> String {
        for _ in 0..1_200 {
            match self.get(path).filter(|page| holds(page)) {
                Some(page) => return page,
                None => std::thread::sleep(Duration::from_millis(50)),
            }
        }
        panic!("it never showed: {:?}", self.get(path));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn prometheus_tools() -> Option<PathBuf> {
    let folder = std::env::var_os("OTOP_PROMETHEUS").map(PathBuf::from);
    if folder.is_none() {
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED a Prometheus check: `cargo xtask test` sets it up"
        );
    }
    folder
}

fn work(tree: &Tree, pid: u32, name: &str, busy_ns: u128) {
    tree.client(pid, name, &format!("drm-engine-gfx:\t{busy_ns} ns\n"));
}

#[test]
fn counters_outlive_their_process_and_series_are_capped() {
    let tree = Tree::desktop();
    work(&tree, 42, ODD_NAME, 0);
    let otop = Server::otop(&tree, "--by pid --max-series 3");
    otop.until("/metrics", |page| {
        page.contains("otop_device_power_watts{device=\"0000:03:00.0\"} 182\n")
    });
    work(&tree, 42, ODD_NAME, 5_000_000);
    let series = format!(
        r#"otop_engine_seconds_total{{device="{CARD}",engine="gfx",source="fdinfo",name="=a\"b\\\nc\\u{{1b}}",pid="42"}} 0.005"#
    );
    otop.until("/metrics", |page| page.contains(&series));
    std::fs::remove_dir_all(tree.path("proc/42")).unwrap();
    work(&tree, 43, "player", 7_000_000);
    let page = otop.until("/metrics", |page| {
        page.contains(r#"source="fdinfo",name="[other]",pid="[other]"} 0.007"#)
    });
    assert!(page.contains(&series) && page.ends_with("# EOF\n"), "{page}");
    assert!(!page.contains("temperature"), "unknown has a sample: {page}");
}

#[test]
fn silent_clients_lock_nobody_out() {
    let tree = Tree::desktop();
    let otop = Server::otop(&tree, "");
    let silent: Vec<_> = (0..600).map(|_| TcpStream::connect(&otop.1).unwrap()).collect();
    assert!(otop.get("/metrics").unwrap().contains("otop_build_info"));
    assert_eq!(otop.get("/other").unwrap(), "see /metrics\n");
    drop(silent);
    let taken = tree.command(&format!("serve --listen {}", otop.1)).output().unwrap();
    assert!(
        taken.status.code() == Some(1)
            && String::from_utf8_lossy(&taken.stderr).contains("--listen")
    );
}

#[test]
fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let Some(tools) = prometheus_tools() else { return };
    let tree = Tree::desktop();
    work(&tree, 42, ODD_NAME, 0);
    let otop = Server::otop(&tree, "--by name");
    tree.write(
        "page",
        otop.until("/metrics", |page| page.contains("otop_device_engine_seconds_total")),
    );

    let dashboard: Value = serde_json::from_slice(
        &std::fs::read(Path::new(PACKAGING).join("grafana-dashboard.json")).unwrap(),
    )
    .unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |target: &Value| serde_json::json!({"record": "a:b", "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")});
    tree.write("queries", serde_json::json!({"groups": [{"name": "panels", "rules": Vec::from_iter(targets.map(rule))}]}).to_string());

    let (queries, alerts) = (tree.path("queries"), format!("{PACKAGING}/alerts.yml"));
    for arguments in [
        &["check", "metrics"][..],
        &["check", "rules", &alerts],
        &["check", "rules", "--lint=none", queries.to_str().unwrap()],
    ] {
        let page = std::fs::File::open(tree.path("page")).unwrap();
        let output =
            Command::new(tools.join("promtool")).args(arguments).stdin(page).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn prometheus_finds_the_rate_of_a_process_at_30_percent() {
    let Some(tools) = prometheus_tools() else { return };
    let tree = Tree::desktop();
    work(&tree, 42, ODD_NAME, 0);
    let otop = Server::otop(&tree, "--by name");
    let job = format!(
        "scrape_configs: [{{job_name: otop, scrape_interval: 250ms, static_configs: [{{targets: ['{}']}}]}}]",
        otop.1
    );
    tree.write("prometheus.yml", job);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = Command::new(tools.join("prometheus"));
    command.current_dir(tree.path("")).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        &address,
    ]);
    let prometheus = Server(command.stderr(Stdio::null()).spawn().unwrap(), address);

    let started = Instant::now();
    let result = |query: &str| {
        let reply: Value =
            serde_json::from_str(&prometheus.get(&format!("/api/v1/query?query={query}"))?).ok()?;
        let first = &reply["data"]["result"][0];
        Some((first["metric"]["name"].clone(), first["value"][1].as_str()?.parse::<f64>().ok()?))
    };
    // A busy machine delays a scrape now and then, so it may take a few windows.
    loop {
        work(&tree, 42, ODD_NAME, started.elapsed().as_nanos() * 3 / 10);
        let found = result("rate(otop_engine_seconds_total[5s])");
        if let Some((name, _)) = found.as_ref().filter(|(_, rate)| (rate - 0.3).abs() < 0.003) {
            break assert_eq!(name, "=a\"b\\\nc\\u{1b}");
        }
        assert!(started.elapsed() < Duration::from_secs(120), "{found:?}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
