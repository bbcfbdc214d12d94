// Ends the process if anything dials other than the broker under test, as an SDK's defaults would.
import net from "node:net";

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const address = typeof first === "object" ? `${first.host}:${first.port}` : `${second}:${first}`;
  if (address !== process.env.BUSD_ADDRESS) {
    console.error(`refusing to dial ${address}`);
    process.exit(3);
  }
  return connect.apply(this, args);
};
