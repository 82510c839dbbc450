// Reaches into Playwright's server. A part that a release lacks must never stop the driver, so
// nothing is changed until the worker asks, and the worker is told whether it was.
const path = require("node:path");

function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

const bundle = () => require(path.join(path.dirname(process.argv[1]), "lib", "coreBundle.js"));
const server = attempt(bundle)?.server;

function need(object, ...names) {
  const missing = names.filter((name) => !object?.[name]);
  if (missing.length) throw new Error(`Playwright has no ${missing.join(", ")}.`);
}

// Calls `after` with what the method gave, if there is such a method. The caller gets no error of it.
function follow(object, method, after) {
  const original = object?.[method];
  if (typeof original !== "function") return;
  object[method] = async function (...args) {
    const result = await original.apply(this, args);
    try {
      await after.call(this, result, ...args);
    } catch {}
    return result;
  };
}

// Has the driver itself answer `Leasewright.NAME` in each session with a browser.
function addCommand(name, answer) {
  commands.set(`Leasewright.${name}`, answer);
}

const commands = new Map();
follow(server?.BrowserContext?.prototype, "initialize", function () {
  if (!this.isPersistentContext()) return;
  follow(this._browser, "newBrowserCDPSession", (session) => {
    need(session, "_send");
    const { _send } = session;
    session._send = async (method, params, ...rest) =>
      commands.has(method)
        ? commands.get(method)(this, params)
        : _send.call(session, method, params, ...rest);
  });
});

module.exports = { addCommand, follow, need, server };
