// Preloaded into Node programs that listen on every interface and have no option for that. Passing a host to
// `listen` would make it bind later, and some of them read the port at once.
const { Server } = require("node:net");

const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (address, port, family, ...rest) {
  return address ? bind.call(this, address, port, family, ...rest) : bind.call(this, "127.0.0.1", port, 4, ...rest);
};
