// Runs Perfetto's trace processor from the folder in the first argument, with its requests from
// stdin and its replies on stdout. The bundle expects a browser's worker, so this poses as one.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));

class XMLHttpRequest {
  open(_method, name) {
    this.response = read(name);
  }
  send() {}
}

const self = { location: { href: "http://localhost/" } };
const browser = { console, performance, crypto: require("node:crypto").webcrypto, TextDecoder };
const worker = { self, WorkerGlobalScope: class {}, XMLHttpRequest, Uint8Array };
vm.runInNewContext(read("engine_bundle.js").toString(), { ...browser, ...worker, setTimeout });

const port = { postMessage: (reply) => process.stdout.write(reply) };
self.onmessage({ data: port });
setImmediate(() => port.onmessage({ data: fs.readFileSync(0) }));
