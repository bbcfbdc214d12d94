// A thin layer over gRPC: promises for the plain calls, and busd's own errors.
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const proto = fileURLToPath(new URL("../../api/busd.proto", import.meta.url));
// Sequence numbers need all 64 bits, which a Number lacks.
const schema = protoLoader.loadSync(proto, { longs: String, enums: String, defaults: true });
const { Admin, Messaging } = grpc.loadPackageDefinition(schema).busd.v1;

// Streams carry messages already encoded.
export const { serialize: encodeMessage, deserialize: decodeMessage } = schema["busd.v1.Message"];

// The parts of gRPC's standard google.rpc.Status that lead to its details.
const { Status } = protoLoader.fromJSON({
  nested: {
    Status: { fields: { details: { id: 3, rule: "repeated", type: "Any" } } },
    Any: { fields: { typeUrl: { id: 1, type: "string" }, value: { id: 2, type: "bytes" } } },
  },
});

// explain gives a failed call busd's code, retryable and outcomeUnknown.
function explain(failure) {
  const [status] = failure.metadata.get("grpc-status-details-bin");
  const detail = status && Status.deserialize(status).details?.find((any) => any.typeUrl.endsWith("/busd.v1.Error"));
  const fields = detail
    ? schema["busd.v1.Error"].deserialize(detail.value)
    : // The failure is the transport's, so the call may have taken effect.
      { code: "transport", retryable: failure.code === grpc.status.UNAVAILABLE, outcomeUnknown: true };
  return Object.assign(new Error(failure.details, { cause: failure }), fields);
}

// connect returns the calls of both services, under their names in the .proto.
export function connect(address) {
  // gRPC's default limit, 4 MiB, is less than a response can be.
  const options = { "grpc.max_receive_message_length": 104 << 20, "grpc.enable_http_proxy": 0 };
  const clients = [Admin, Messaging].map((Service) => new Service(address, grpc.credentials.createInsecure(), options));
  const busd = { close: () => clients.forEach((client) => client.close()) };
  for (const client of clients) {
    for (const [name, method] of Object.entries(client.constructor.service)) {
      busd[name] = method.requestStream
        ? () => client[name]()
        : (request) =>
            new Promise((resolve, reject) =>
              client[name](request, (failure, response) => (failure ? reject(explain(failure)) : resolve(response))),
            );
    }
  }
  return busd;
}
