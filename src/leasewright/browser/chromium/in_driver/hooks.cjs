// Reaches into Playwright's server, and says so clearly if a release lacks what is needed.
const path = require("node:path");

const { server } = require(path.join(path.dirname(process.argv[1]), "lib", "coreBundle.js"));

function need(object, ...names) {
  if (!names.every((name) => object?.[name]))
    throw new Error(
      "Playwright has changed, and Leasewright cannot extend its driver. " +
        "Upgrade Leasewright, or install the release of Playwright in its constraints.txt.",
    );
}

// Calls `after` with what the method gave.
function follow(object, method, after) {
  need(object, method);
  const original = object[method];
  object[method] = async function (...args) {
    const result = await original.apply(this, args);
    after.call(this, result, ...args);
    return result;
  };
}

// Has the driver itself answer `Leasewright.NAME` in each session with a browser.
function addCommand(name, answer) {
  commands.set(`Leasewright.${name}`, answer);
}

const commands = new Map();
follow(server.BrowserContext.prototype, "initialize", function () {
  if (!this.isPersistentContext()) return;
  follow(this._browser, "newBrowserCDPSession", (session) => {
    need(session, "_send");
    const { _send } = session;
    session._send = async (method, params) =>
      commands.has(method)
        ? commands.get(method)(this, params)
        : _send.call(session, method, params);
  });
});

module.exports = { addCommand, follow, need, server };
