// A client of the official TypeScript SDK, which takes its orders as lines of JSON.
// The first line describes the server. When the input ends, the client is closed as any would be.

const readline = require("node:readline");

const SDKS = {
  1: () => [
    require("@modelcontextprotocol/sdk/client/index.js"),
    require("@modelcontextprotocol/sdk/client/stdio.js"),
    {},
  ],
  2: () => [
    require("@modelcontextprotocol/client"),
    require("@modelcontextprotocol/client/stdio"),
    { versionNegotiation: { mode: { pin: "2026-07-28" } } },
  ],
};

const sdk = process.argv[2];
const [{ Client }, { StdioClientTransport }, options] = SDKS[sdk]();
const client = new Client({ name: "typescript", version: sdk }, options);

const ORDERS = {
  connect: (server) => client.connect(new StdioClientTransport(server)),
  listTools: () => client.listTools(),
  callTool: (call, limits) => client.callTool(call, ...(sdk === "1" ? [undefined] : []), limits),
  // It cancels the call at the first report of progress, and returns that report.
  cancelAtProgress: (call) =>
    new Promise((resolve, reject) => {
      const user = new AbortController();
      const onprogress = (report) => (resolve(report), user.abort());
      ORDERS.callTool(call, { onprogress, signal: user.signal }).then(reject, reject);
    }),
};

readline
  .createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const { id, order, values } = JSON.parse(line);
    const answer = await ORDERS[order](...values).then(
      (result) => ({ id, result }),
      (error) => ({ id, error: String(error) }),
    );
    console.log(JSON.stringify(answer));
  })
  .on("close", () => client.close().then(() => process.exit()));
