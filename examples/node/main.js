// Usage: node main.js HOST:PORT
// Each example makes queues of its own, checks what busd promises, and deletes them.
import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { connect, decodeMessage, encodeMessage } from "./busd.js";

if (process.argv.length !== 3) {
  console.error("usage: node main.js HOST:PORT");
  process.exit(2);
}
const busd = connect(process.argv[2]);
const created = [];

async function createQueue(settings = {}) {
  const { name } = await busd.CreateEntity({ name: `example-${randomUUID()}`, settings });
  created.push(name);
  return name;
}

const message = (text, fields = {}) => ({ body: Buffer.from(text), ...fields });
const bodies = (deliveries) => deliveries.map((d) => String((d.message ?? decodeMessage(d.encodedMessage)).body));
const completions = (deliveries) => deliveries.map(({ lockToken }) => ({ lockToken, action: "ACTION_COMPLETE" }));

async function counts(name) {
  const { active, locked } = (await busd.GetEntity({ name })).counts;
  return { active: Number(active), locked: Number(locked) };
}

async function complete(entity, deliveries) {
  // A call with several settlements succeeds, and lists those that failed.
  const { failures } = await busd.Settle({ entity, settlements: completions(deliveries) });
  assert.deepEqual(failures, []);
}

async function streamingReceive() {
  const entity = await createQueue();
  await busd.Send({ entity, messages: ["a", "b", "c", "d", "e"].map((text) => message(text)) });

  const stream = busd.ReceiveStream();
  stream.write({ entity, messages: 2 });
  const seen = [];
  for await (const { deliveries } of stream) {
    assert.ok((await counts(entity)).locked <= 2, "busd pushes no more than the credit");
    seen.push(...bodies(deliveries));
    await complete(entity, deliveries);
    if (seen.length < 5) stream.write({ messages: deliveries.length });
    else stream.end();
  }
  assert.deepEqual(seen, ["a", "b", "c", "d", "e"]);
  assert.deepEqual(await counts(entity), { active: 0, locked: 0 });
}

async function renewal() {
  const entity = await createQueue({ lockDuration: { seconds: 30 } });
  await busd.Send({ entity, messages: [message("slow work")] });
  const { deliveries } = await busd.Receive({ entity });
  const [{ lockToken, lockedUntilUnixMicros }] = deliveries;

  // Real work renews on a timer, at about half of the response's lockDuration.
  await new Promise((resolve) => setTimeout(resolve, 50));
  const renewed = await busd.Renew({ entity, lockTokens: [lockToken] });
  assert.ok(BigInt(renewed.lockedUntilUnixMicros) > BigInt(lockedUntilUnixMicros));
  await complete(entity, deliveries);
}

async function errorDetails() {
  const entity = await createQueue({ sessions: true });
  await busd.AcceptSession({ entity, sessionId: "taken" });
  await assert.rejects(busd.AcceptSession({ entity, sessionId: "taken" }), {
    code: "session_locked",
    retryable: true,
    outcomeUnknown: false,
  });
  await assert.rejects(busd.Send({ entity: `${entity}-missing`, messages: [message("lost")] }), {
    code: "not_found",
    retryable: false,
    outcomeUnknown: false,
  });
}

// With duplicate detection, a send whose outcome is unknown is repeated under the same id.
async function retryById() {
  const entity = await createQueue({ dedupWindow: { seconds: 600 } });
  const request = { entity, messages: [message("pay once", { id: "payment-17" })] };
  const [first] = (await busd.Send(request)).results;
  const [again] = (await busd.Send(request)).results;
  assert.deepEqual([first.duplicate, again.duplicate, again.sequence], [false, true, first.sequence]);
  assert.deepEqual(await counts(entity), { active: 1, locked: 0 });
}

// On any queue, a frame that is resent on a stream of a higher epoch is stored once.
async function retryOnStream() {
  const entity = await createQueue();
  const messages = [encodeMessage(message("pay once", { id: randomUUID() }))];
  const frame = { entity, sender: randomBytes(16), number: 1, oldestUnanswered: 1, messages };
  async function attempt(epoch) {
    const [{ results }] = await busd.SendStream().end({ ...frame, epoch }).toArray();
    assert.ifError(results[0].error);
    return results[0].sequence;
  }
  assert.equal(await attempt(1), await attempt(2));
  assert.deepEqual(await counts(entity), { active: 1, locked: 0 });
}

async function session() {
  const entity = await createQueue({ sessions: true, fragments: 4 });
  await busd.Send({ entity, messages: ["placed", "paid"].map((text) => message(text, { sessionId: "order-9" })) });

  const { session } = await busd.AcceptSession({ entity, wait: { seconds: 10 } });
  assert.equal(session.id, "order-9");
  const held = { entity, sessionToken: session.token };
  const { deliveries } = await busd.Receive({ ...held, maxMessages: 10 });
  assert.deepEqual(bodies(deliveries), ["placed", "paid"]);
  await busd.SetSessionState({ ...held, state: { data: Buffer.from("ready to ship") } });
  await complete(entity, deliveries);
  await busd.CloseSession(held);
  await assert.rejects(busd.RenewSession(held), { code: "session_lock_lost" });

  const next = await busd.AcceptSession({ entity, sessionId: "order-9" });
  const state = await busd.GetSessionState({ entity, sessionToken: next.session.token });
  assert.equal(String(state.data), "ready to ship");
}

async function transaction() {
  const [orders, invoices] = [await createQueue(), await createQueue()];
  await busd.Send({ entity: orders, messages: [message("order")] });
  const { deliveries } = await busd.Receive({ entity: orders });

  const { token } = await busd.BeginTransaction({ entity: orders });
  await busd.AddToTransaction({ token, work: { settlements: completions(deliveries) } });
  await busd.AddToTransaction({ token, work: { sendsVia: [{ entity: invoices, messages: [message("invoice")] }] } });
  assert.deepEqual(await counts(orders), { active: 0, locked: 1 }, "nothing happens before the commit");
  assert.deepEqual(await counts(invoices), { active: 0, locked: 0 });

  await busd.Commit({ token });
  await busd.Commit({ token }); // safe to repeat
  assert.deepEqual(await counts(orders), { active: 0, locked: 0 });
  const arrived = await busd.Receive({ entity: invoices, maxMessages: 10, wait: { seconds: 10 } });
  assert.deepEqual(bodies(arrived.deliveries), ["invoice"]);
}

try {
  for (const example of [streamingReceive, renewal, errorDetails, retryById, retryOnStream, session, transaction]) {
    await example();
    console.log("ok", example.name);
  }
} finally {
  await Promise.allSettled(created.map((name) => busd.DeleteEntity({ name })));
  busd.close();
}
