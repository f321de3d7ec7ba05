// usage: node origin.mjs PORT IDENTITY LOG. See origins.py.
import fs from "node:fs";
import https from "node:https";

const [port, identity, log] = process.argv.slice(2);
const output = fs.openSync(log, "a");
const note = (entry) => fs.writeSync(output, JSON.stringify(entry) + "\n", null, "latin1");
const overrides = ["x-http-method-override", "x-http-method", "x-method-override"];

const pem = fs.readFileSync(identity);
const server = https.createServer({ cert: pem, key: pem, requireHostHeader: false }, (request, response) => {
  const base = "https://origin.test";
  const url = URL.canParse(request.url, base) ? new URL(request.url, base) : null;
  const queried = url?.searchParams.getAll("_method") ?? [];
  note({
    status: "200",
    host: request.headers.host ?? "",
    method: request.method,
    target: request.url,
    upgrade: request.headers.upgrade ?? "",
    overrides: [...overrides.map((name) => request.headers[name] ?? ""), ...queried.map(encodeURIComponent)],
    encoded: url ? [url.pathname] : [],
  });
  request.resume().on("end", () => response.end(request.url));
});
server.on("checkExpectation", (request, response) => server.emit("request", request, response));
server.on("clientError", (error, socket) => {
  if (!socket.writable) return; // each further piece of the request fails again
  if (error.code.startsWith("HPE_")) note({ status: "400", error: error.code });
  socket.end("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
});
server.listen(Number(port), "127.0.0.1");
