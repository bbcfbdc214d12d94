// A generic AMQP 1.0 client on rhea, with transactions, which rhea leaves to its user.
import assert from "node:assert/strict";
import { once } from "node:events";
import rhea from "rhea";

export const { types } = rhea;
export const described = (code, ...fields) => types.described(types.wrap_ulong(code), types.wrap_list(fields));
export const accepted = () => described(0x24);

// rhea would drop the descriptor of a body, so the section's own is written here.
function control(code, ...fields) {
  const writer = new types.Writer();
  writer.write(described(code, ...fields));
  return Buffer.concat([Buffer.from([0x00, 0x53, 0x77]), writer.toBuffer()]);
}

// rhea complains of the coordinator and of transactional states, which it passes on unread.
console.error = console.warn = () => {};

export class Peer {
  #answers = new Map();
  #requests = 0;

  // The connection closes when the test ends.
  constructor(t) {
    const [host, port] = process.env.BUSD_ADDRESS.split(":");
    this.connection = rhea.create_container().connect({ host, port: Number(port), username: "anonymous", reconnect: false });
    this.connection.on("settled", ({ delivery }) => this.#answers.get(delivery)?.(delivery.remote_state));
    t.after(() => this.connection.close());
  }

  // Gives the state with which the broker settles a delivery.
  answer(delivery) {
    return new Promise((resolve) => this.#answers.set(delivery, resolve));
  }

  async sender(address, adjust) {
    const link = this.connection.open_sender({ target: { address } });
    adjust?.(link.local.attach);
    await once(link, "sendable");
    return link;
  }

  receiver(source, options) {
    return this.connection.open_receiver({ source, credit_window: 0, autoaccept: false, autosettle: false, rcv_settle_mode: 1, ...options });
  }

  async receive(link) {
    link.add_credit(1);
    return (await once(link, "message"))[0];
  }

  send(link, message, transaction) {
    const delivery = Buffer.isBuffer(message) ? link.send(message, undefined, 0) : link.send(message);
    if (transaction) {
      // rhea gives a transfer no state, so it is added as the frame goes out.
      const { session } = link, output = session.output;
      session.output = (frame, payload) => {
        if (frame.delivery_id === delivery.id) frame.value[7] = described(0x34, types.wrap_binary(transaction));
        output.call(session, frame, payload);
      };
    }
    return this.answer(delivery);
  }

  settle(delivery, outcome, transaction) {
    delivery.update(false, transaction ? described(0x34, types.wrap_binary(transaction), outcome) : outcome);
    return this.answer(delivery);
  }

  async declare() {
    this.coordinator ??= await this.sender("", (attach) => (attach.target = described(0x30)));
    const state = await this.send(this.coordinator, control(0x31));
    assert.equal(state.descriptor.value, 0x33);
    return state.value[0].value;
  }

  // Gives the error, if there is one.
  async discharge(transaction, fail = false) {
    return (await this.send(this.coordinator, control(0x32, types.wrap_binary(transaction), fail))).error;
  }

  // Makes a management request.
  async call(entity, operation, body, transaction) {
    const node = `${entity}/$management`, replyTo = `reply-${++this.#requests}`;
    const reply = this.receive(this.receiver(node, { target: replyTo }));
    const request = { message_id: this.#requests, reply_to: replyTo, application_properties: { operation: `com.microsoft:${operation}` }, body };
    await this.send(await this.sender(node), request, transaction);
    const { message } = await reply;
    assert.equal(message.correlation_id, request.message_id);
    return { ...message.application_properties, ...message.body };
  }

  async peek(entity) {
    const { messages = [] } = await this.call(entity, "peek-message", { "from-sequence-number": 0, "message-count": 100 });
    return messages.map(({ message }) => rhea.message.decode(message).body);
  }
}
