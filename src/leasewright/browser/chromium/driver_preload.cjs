// Runs in Playwright's driver, before the driver's own code.
require("./in_driver/binary_pipe.cjs");
require("./in_driver/features.cjs");
require("./in_driver/request_cookies.cjs");

// Node 26 drops a connection that has unread bytes when a request takes it. Behind a proxy, those
// can be the site's half of the TLS handshake, and a sound request fails with "socket hang up".
const { prototype } = require("node:http").ClientRequest;
const { onSocket } = prototype;

prototype.onSocket = function (socket, ...rest) {
  const handle = socket?.secureConnecting && socket._handle;
  if (handle) {
    handle.hasPendingRead = () => false;
    socket.once("secureConnect", () => delete handle.hasPendingRead);
  }
  return onSocket.call(this, socket, ...rest);
};
