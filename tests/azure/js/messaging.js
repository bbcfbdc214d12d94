// Each messaging operation of Azure's JavaScript SDK.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { ServiceBusClient } from "@azure/service-bus";

// They run in turn, since the SDK drops a link whose drain another test has held up for 200 ms.
describe("messaging", { timeout: 60_000 }, () => {
  const client = new ServiceBusClient(process.env.BUSD_CONNECTION, { retryOptions: { maxRetries: 0 } });
  after(() => client.close());

  const send = (entity, messages) => client.createSender(entity).sendMessages(messages);
  const bodies = (messages) => messages.map((m) => m.body);
  const upTo = (n) => [...Array(n).keys()];
  const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

  async function receive(receiver, n) {
    const all = [];
    while (all.length < n) all.push(...(await receiver.receiveMessages(n - all.length)));
    return all;
  }

  test("every settlement", async () => {
    const receiver = client.createReceiver("settle");
    await send("settle", { body: "tea" });
    let [m] = await receive(receiver, 1);
    assert.equal(m.deliveryCount, 0);
    assert.equal(m.state, "active");
    assert.ok(m.expiresAtUtc > Date.now() + 49 * 86400e3);
    assert.ok((await receiver.renewMessageLock(m)) > Date.now());
    await receiver.abandonMessage(m, { tries: 1 });
    await assert.rejects(receiver.renewMessageLock(m), { code: "MessageLockLost" });

    [m] = await receive(receiver, 1);
    assert.equal(m.deliveryCount, 1);
    await receiver.deferMessage(m, { wait: true });
    [m] = await receiver.receiveDeferredMessages(m.sequenceNumber);
    assert.equal(m.state, "deferred");
    await receiver.deadLetterMessage(m, { deadLetterReason: "stale", deadLetterErrorDescription: "too old", by: "me" });
    await assert.rejects(receiver.receiveDeferredMessages(m.sequenceNumber), { code: "MessageNotFound" });

    const dead = client.createReceiver("settle", { subQueueType: "deadLetter" });
    [m] = await receive(dead, 1);
    assert.deepEqual(m.applicationProperties, {
      tries: 1, wait: true, by: "me", DeadLetterReason: "stale", DeadLetterErrorDescription: "too old",
    });
    await dead.completeMessage(m);

    await send("settle", { body: "cake" });
    await receiver.deadLetterMessage((await receive(receiver, 1))[0]);
    assert.deepEqual(bodies(await dead.peekMessages(5)), ["cake"]);
    await receiver.close();
  });

  test("batches, received and deleted", async () => {
    const sender = client.createSender("batch");
    const batch = await sender.createMessageBatch();
    for (const body of upTo(50)) assert.ok(batch.tryAddMessage({ body }));
    await sender.sendMessages(batch);
    const receiver = client.createReceiver("batch", { receiveMode: "receiveAndDelete" });
    assert.deepEqual(bodies(await receive(receiver, 50)), upTo(50));
    assert.deepEqual(await receiver.peekMessages(1), []);
    await sender.close();
  });

  test("more messages than the session's window", async () => {
    await send("many", upTo(3000).map((body) => ({ body })));
    const receiver = client.createReceiver("many", { maxAutoLockRenewalDurationInMs: 0 });
    for (let next = 0; next < 3000; next += 500) {
      const messages = await receive(receiver, 500);
      assert.deepEqual(bodies(messages), upTo(500).map((i) => next + i));
      await Promise.all(messages.map((m) => receiver.completeMessage(m)));
    }
  });

  test("credit that is left over is drained", async () => {
    const receiver = client.createReceiver("drain");
    assert.deepEqual(await receiver.receiveMessages(10, { maxWaitTimeInMs: 50 }), []);
    await send("drain", { body: "late" });
    const [m] = await receive(client.createReceiver("drain"), 1);
    assert.equal(m.deliveryCount, 0);
  });

  test("peek pages through every message", async () => {
    for (const body of upTo(20)) await send("peek", { body });
    const receiver = client.createReceiver("peek");
    const all = [];
    for (let page; (page = await receiver.peekMessages(3)).length > 0; ) all.push(...page);
    assert.deepEqual(sorted(bodies(all)), upTo(20));
    const again = await receiver.peekMessages(1, { fromSequenceNumber: all[7].sequenceNumber });
    assert.equal(again[0].body, all[7].body);
  });

  test("scheduling", async () => {
    const sender = client.createSender("schedule");
    const numbers = await sender.scheduleMessages([{ body: "a" }, { body: "b" }], new Date(Date.now() + 3600e3));
    await sender.cancelScheduledMessages(numbers[0]);
    const receiver = client.createReceiver("schedule");
    assert.deepEqual((await receiver.peekMessages(5)).map((m) => [m.body, m.state]), [["b", "scheduled"]]);
    await sender.scheduleMessages({ body: "soon" }, new Date(Date.now() + 50));
    assert.deepEqual(bodies(await receive(receiver, 1)), ["soon"]);
  });

  function subscribe(receiver, n, options) {
    return new Promise((resolve, reject) => {
      const seen = [];
      receiver.subscribe({
        async processMessage(m) {
          await receiver.completeMessage(m);
          if (seen.push(m.body) === n) resolve(seen);
        },
        processError: async ({ error }) => reject(error),
      }, { autoCompleteMessages: false, ...options });
    });
  }

  test("subscribe", async () => {
    const receiver = client.createReceiver("subscribe");
    const seen = subscribe(receiver, 30, { maxConcurrentCalls: 4 });
    await send("subscribe", upTo(30).map((body) => ({ body })));
    assert.deepEqual(sorted(await seen), upTo(30));
    await receiver.close();
    assert.deepEqual(await client.createReceiver("subscribe").peekMessages(1), []);
  });

  test("the iterator", async () => {
    await send("iterate", { body: "a" });
    for await (const m of client.createReceiver("iterate").getMessageIterator()) {
      assert.equal(m.body, "a");
      break;
    }
  });

  test("fields, bodies and types", async () => {
    const receiver = client.createReceiver("types", { receiveMode: "receiveAndDelete" });
    const full = {
      body: { a: [1] }, messageId: 7, correlationId: "c", subject: "s", to: "t", replyTo: "r", replyToSessionId: "rs",
      contentType: "application/json", partitionKey: "k", timeToLive: 10 * 86400e3,
      applicationProperties: { text: "é", whole: -5, large: 2 ** 40, fraction: 0.5, yes: true, none: null },
    };
    await send("types", full);
    const [m] = await receive(receiver, 1);
    for (const field of Object.keys(full)) assert.deepEqual(m[field], full[field], field);

    await send("types", { bodyType: "data", body: "longer than the header holds", header: { timeToLive: 100 * 86400e3 } });
    const [long] = await receive(receiver, 1);
    assert.equal(long._rawAmqpMessage.properties.absoluteExpiryTime - long.enqueuedTimeUtc, 100 * 86400e3);

    for (const [bodyType, body] of [["value", "text"], ["value", { a: 1 }], ["sequence", [[1], ["b"]]], ["data", Buffer.alloc(200_000, 255)], ["data", null]]) {
      await send("types", { bodyType, body });
      const [got] = await receive(receiver, 1);
      assert.deepEqual([got._rawAmqpMessage.bodyType, got.body], [bodyType, body]);
    }
  });

  test("sessions", async () => {
    await send("sessions", upTo(3).map((body) => ({ body, sessionId: "ann" })));
    let ann = await client.acceptNextSession("sessions");
    assert.equal(ann.sessionId, "ann");
    assert.ok(Math.abs(ann.sessionLockedUntilUtc - Date.now() - 60e3) < 20e3);
    await assert.rejects(client.acceptSession("sessions", "ann"), { code: "SessionCannotBeLocked" });
    assert.ok((await ann.renewSessionLock()) > Date.now());
    assert.equal(await ann.getSessionState(), null);
    await ann.setSessionState({ step: 1 });
    assert.deepEqual(bodies(await ann.peekMessages(5)), upTo(3));
    const [first] = await receive(ann, 1);
    await ann.deferMessage(first);
    await ann.completeMessage((await ann.receiveDeferredMessages(first.sequenceNumber))[0]);
    await ann.close();

    ann = await client.acceptSession("sessions", "ann");
    assert.deepEqual(await ann.getSessionState(), { step: 1 });
    assert.deepEqual(await subscribe(ann, 2), [1, 2]);
    await ann.close();
  });

  test("rules", async () => {
    const rules = client.createRuleManager("t", "s");
    const list = async () => {
      const all = [];
      for await (const rule of rules.listRules()) all.push(rule);
      return all;
    };
    assert.deepEqual((await list()).map((r) => [r.name, r.filter.sqlExpression]), [["$Default", "1=1"]]);
    await rules.deleteRule("$Default");
    await rules.createRule("big", { sqlExpression: "qty > 5" }, { sqlExpression: "SET size = 'big'" });
    await rules.createRule("tea", { subject: "tea", applicationProperties: { hot: true } });
    await assert.rejects(rules.createRule("tea", { sqlExpression: "1=0" }), { code: "MessagingEntityAlreadyExists" });
    await assert.rejects(rules.createRule("bad", { sqlExpression: "qty >" }), /bad/);
    const [big, tea] = await list();
    assert.deepEqual([big.filter.sqlExpression, big.action.sqlExpression], ["qty > 5", "SET size = 'big'"]);
    assert.deepEqual([tea.filter.subject, tea.filter.applicationProperties], ["tea", { hot: true }]);

    await send("t", [
      { body: "none" }, { body: "big", applicationProperties: { qty: 9 } }, { body: "tea", subject: "tea", applicationProperties: { hot: true } },
    ]);
    const got = await receive(client.createReceiver("t", "s"), 2);
    assert.deepEqual(got.map((m) => [m.body, m.applicationProperties.size]), [["big", "big"], ["tea", undefined]]);
  });

  test("errors", async () => {
    await assert.rejects(send("nowhere", { body: 1 }), { code: "MessagingEntityNotFound" });
    await assert.rejects(client.createReceiver("nowhere").receiveMessages(1), { code: "MessagingEntityNotFound" });
    await assert.rejects(client.createReceiver("nowhere").peekMessages(1), { code: "MessagingEntityNotFound" });
    for (const size of [2000, 200_000]) {
      await assert.rejects(send("small", { body: Buffer.alloc(size) }), { code: "MessageSizeExceeded" });
    }
    await assert.rejects(send("sessions", { body: 1 }), { retryable: false, message: /needs a session id/ });
  });
});
