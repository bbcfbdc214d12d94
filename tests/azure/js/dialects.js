// What only the .NET, Java and Python SDKs send, as a generic client sends it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import rhea from "rhea";
import { accepted, described, Peer, types } from "./peer.js";

const keyed = (body, key = "k") => ({ body, message_annotations: { "x-opt-partition-key": key } });
const isTransactional = (state) => state.descriptor.value === 0x34 && state.value[1].descriptor.value === 0x24;

// Puts a message in a queue and locks it.
async function lockOne(peer, queue) {
  const sender = await peer.sender(queue);
  await peer.send(sender, keyed("old"));
  return { sender, ...(await peer.receive(peer.receiver(queue))) };
}

describe("dialects", { concurrency: true, timeout: 60_000 }, () => {
  test("a commit does all the work, and none shows before it", async (t) => {
    const peer = new Peer(t), { sender, delivery } = await lockOne(peer, "commit");
    const txn = await peer.declare();
    assert.ok(isTransactional(await peer.send(sender, keyed("new"), txn)));
    assert.ok(isTransactional(await peer.settle(delivery, accepted(), txn)));
    assert.deepEqual(await peer.peek("commit"), ["old"]);
    assert.equal(await peer.discharge(txn), undefined);
    assert.deepEqual(await peer.peek("commit"), ["new"]);
    assert.equal((await peer.discharge(txn)).condition, "amqp:transaction:unknown-id");
  });

  test("a rollback does none", async (t) => {
    const peer = new Peer(t), { sender, delivery } = await lockOne(peer, "rollback");
    const txn = await peer.declare();
    await peer.send(sender, keyed("new"), txn);
    await peer.settle(delivery, accepted(), txn);
    assert.equal(await peer.discharge(txn, true), undefined);
    assert.deepEqual(await peer.peek("rollback"), ["old"]);
  });

  test("one reaches other entities, and its discharge need not wait for its work", async (t) => {
    const peer = new Peer(t), { delivery } = await lockOne(peer, "in");
    const queue = await peer.sender("out"), topic = await peer.sender("t");
    const via = await peer.sender("in", (attach) => (attach.properties = { "com.microsoft:transfer-destination-address": "out" }));
    const txn = await peer.declare();
    await peer.settle(delivery, accepted(), txn);
    peer.send(topic, { body: "news" }, txn);
    peer.send(queue, keyed("first", "other"), txn);
    peer.send(via, keyed("second", "other"), txn);
    assert.equal(await peer.discharge(txn), undefined);
    assert.deepEqual(await peer.peek("in"), []);
    const out = peer.receiver("out");
    for (const body of ["first", "second"]) assert.equal((await peer.receive(out)).message.body, body);
    assert.equal((await peer.receive(peer.receiver("t/subscriptions/s"))).message.body, "news");
  });

  test("one that only sends commits in either order", async (t) => {
    const peer = new Peer(t), links = [await peer.sender("keyless"), await peer.sender("plain")];
    for (const order of [[0, 0, 1], [1, 0, 0]]) {
      const txn = await peer.declare();
      for (const i of order) await peer.send(links[i], { body: "a" }, txn);
      assert.equal(await peer.discharge(txn), undefined);
    }
    const keyless = peer.receiver("keyless");
    for (let i = 0; i < 4; i++) await peer.receive(keyless);
    assert.deepEqual(await peer.peek("plain"), ["a", "a"]);
  });

  test("work that is refused, or a lock that is lost, fails it all", async (t) => {
    const peer = new Peer(t), { sender, delivery, message } = await lockOne(peer, "spoiled");
    let txn = await peer.declare();
    await peer.send(sender, keyed("good"), txn);
    await peer.send(sender, keyed("bad", 7), txn);
    assert.match((await peer.discharge(txn)).description, /rolled back: x-opt-partition-key must be a string/);

    txn = await peer.declare();
    await peer.send(sender, keyed("good"), txn);
    await peer.settle(delivery, accepted(), txn);
    await peer.call("spoiled", "update-disposition", { "lock-tokens": tokens(delivery), "disposition-status": "abandoned" });
    assert.equal((await peer.discharge(txn)).condition, "amqp:transaction:rollback");
    assert.deepEqual(await peer.peek("spoiled"), [message.body]);
  });

  test("closing the coordinator rolls back", async (t) => {
    const peer = new Peer(t), txn = await peer.declare();
    await peer.send(await peer.sender("orphan"), keyed("new"), txn);
    peer.coordinator.close();
    await once(peer.coordinator, "sender_close");
    peer.coordinator = undefined;
    await peer.declare();
    assert.equal((await peer.discharge(txn)).condition, "amqp:transaction:unknown-id");
    assert.deepEqual(await peer.peek("orphan"), []);
  });

  test("management requests take part", async (t) => {
    const peer = new Peer(t), { delivery } = await lockOne(peer, "requests");
    const txn = await peer.declare(), later = keyed("later");
    later.message_annotations["x-opt-scheduled-enqueue-time"] = new Date(Date.now() + 3600e3);
    await peer.call("requests", "schedule-message", { messages: [{ message: rhea.message.encode(later) }] }, txn);
    await peer.call("requests", "update-disposition", { "lock-tokens": tokens(delivery), "disposition-status": "completed" }, txn);
    assert.deepEqual(await peer.peek("requests"), ["old"]);
    assert.equal(await peer.discharge(txn), undefined);
    assert.deepEqual(await peer.peek("requests"), ["later"]);
  });

  test("so does a session's state", async (t) => {
    const peer = new Peer(t), id = { "session-id": "ann" };
    await peer.send(await peer.sender("sessions"), { body: "old", group_id: "ann" });
    const { delivery } = await peer.receive(peer.receiver({ address: "sessions", filter: { "com.microsoft:session-filter": "ann" } }));
    const state = async () => (await peer.call("sessions", "get-session-state", id))["session-state"];
    const txn = await peer.declare();
    await peer.settle(delivery, accepted(), txn);
    await peer.call("sessions", "set-session-state", { ...id, "session-state": Buffer.from("done") }, txn);
    assert.equal(await state(), null);
    assert.equal(await peer.discharge(txn), undefined);
    assert.deepEqual([String(await state()), await peer.peek("sessions")], ["done", []]);
  });

  test("a link that receives and deletes loses nothing by closing", async (t) => {
    const peer = new Peer(t), sender = await peer.sender("closing");
    await Promise.all(Array.from({ length: 100 }, (_, body) => peer.send(sender, { body })));
    let received = 0;
    for (let turns = 1; turns <= 10; turns++) {
      const link = peer.receiver("closing", { snd_settle_mode: 1, rcv_settle_mode: 0 });
      link.on("message", () => received++);
      await once(link, "receiver_open");
      link.add_credit(10);
      for (let i = 0; i < turns * turns; i++) await new Promise(setImmediate);
      link.close();
      await once(link, "receiver_close");
    }
    assert.equal(received + (await peer.peek("closing")).length, 100);
  });

  test("batch delete takes the messages from before a time", async (t) => {
    const peer = new Peer(t), sender = await peer.sender("purge");
    for (const body of [1, 2, 3]) await peer.send(sender, { body });
    const purge = (count, time) => peer.call("purge", "batch-delete-messages", { "message-count": count, "enqueued-time-utc": new Date(time) });
    assert.equal((await purge(10, Date.now() - 3600e3)).statusCode, 204);
    assert.equal((await purge(2, Date.now() + 3600e3))["message-count"], 2);
    assert.equal((await peer.peek("purge")).length, 1);
  });

  test(".NET's addresses, types and bare rejection", async (t) => {
    const peer = new Peer(t);
    const typed = (name, value) => types.described(types.wrap_symbol(`com.microsoft:${name}`), value);
    const properties = { span: typed("timespan", types.wrap_long(15e6)), link: typed("uri", types.wrap_string("urn:x")) };
    await peer.send(await peer.sender("/dot%6Eet"), { body: "a", application_properties: properties });
    const { delivery, message } = await peer.receive(peer.receiver("amqps://localhost/dotnet"));
    const { span, link } = message.application_properties;
    assert.deepEqual([span.descriptor.value, span.value, link.descriptor.value, link.value], ["com.microsoft:timespan", 15e6, "com.microsoft:uri", "urn:x"]);
    assert.equal((await peer.settle(delivery, described(0x25))).error, null);
    assert.deepEqual(await peer.peek("dotnet/$deadletterqueue"), ["a"]);
  });
});

// A tag is a lock token as .NET lays out a GUID.
function tokens({ tag }) {
  return types.wrap_array([Buffer.from([3, 2, 1, 0, 5, 4, 7, 6].map((i) => tag[i]).concat([...tag.subarray(8)]))], 0x98);
}
