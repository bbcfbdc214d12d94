// Every operation of the administration client, against the node that the Go test starts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ServiceBusAdministrationClient } from "@azure/service-bus";

const { BUSD_CONNECTION: connection, BUSD_ADDRESS: address } = process.env;
const admin = new ServiceBusAdministrationClient(connection);

const has = (got, want) => assert.deepEqual(Object.fromEntries(Object.keys(want).map((key) => [key, got[key]])), want);
const missing = { code: "MessageEntityNotFoundError" };

async function pages(list, name) {
  const all = [];
  for await (const page of list.byPage({ maxPageSize: 2 })) all.push(page.map((item) => item[name]));
  return all;
}

for (const enablePartitioning of [false, true]) {
  const [queue, topic, target] = ["queue", "topic", "target"].map((name) => `js/${name}-${enablePartitioning}`);

  test(`queues, partitioned: ${enablePartitioning}`, async () => {
    await admin.createQueue(target);
    const key = { claimType: "SharedAccessKey", keyName: "app", accessRights: ["Send", "Listen"], primaryKey: "one", secondaryKey: "two" };
    const want = {
      enablePartitioning, lockDuration: "PT45S", maxDeliveryCount: 7, requiresSession: true, requiresDuplicateDetection: true,
      duplicateDetectionHistoryTimeWindow: "PT1M", defaultMessageTimeToLive: "P2D", autoDeleteOnIdle: "PT1H", status: "ReceiveDisabled",
      deadLetteringOnMessageExpiration: true, userMetadata: '<a> & "é"', maxMessageSizeInKilobytes: 2048, authorizationRules: [key],
    };
    has(await admin.createQueue(queue, { ...want, forwardDeadLetteredMessagesTo: target }), { ...want, name: queue });
    await assert.rejects(admin.createQueue(queue), { code: "MessageEntityAlreadyExistsError" });

    const got = await admin.getQueue(queue);
    assert.equal(got.forwardDeadLetteredMessagesTo, `sb://${address}/${target}`);
    has(await admin.updateQueue({ ...got, maxDeliveryCount: 8 }), { ...got, maxDeliveryCount: 8 });
    await assert.rejects(admin.updateQueue({ ...got, requiresSession: false }), { statusCode: 400, message: /sessions cannot be turned/ });

    assert.equal(await admin.queueExists(queue), true);
    await admin.deleteQueue(queue);
    await admin.deleteQueue(target);
    assert.equal(await admin.queueExists(queue), false);
    await assert.rejects(admin.getQueue(queue), missing);
    await assert.rejects(admin.deleteQueue(queue), missing);
  });

  test(`topics, subscriptions and rules, partitioned: ${enablePartitioning}`, async () => {
    has(await admin.createTopic(topic, { enablePartitioning, userMetadata: "m" }), { name: topic, enablePartitioning, userMetadata: "m" });
    has(await admin.updateTopic({ ...(await admin.getTopic(topic)), defaultMessageTimeToLive: "PT1H" }), { defaultMessageTimeToLive: "PT1H", userMetadata: "m" });

    const want = { lockDuration: "PT10S", requiresSession: true, deadLetteringOnFilterEvaluationExceptions: false };
    const defaultRuleOptions = { name: "first", filter: { sqlExpression: "a = 1" } };
    has(await admin.createSubscription(topic, "s", { ...want, defaultRuleOptions }), { ...want, topicName: topic, subscriptionName: "s" });
    has(await admin.updateSubscription({ ...(await admin.getSubscription(topic, "s")), maxDeliveryCount: 2 }), { ...want, maxDeliveryCount: 2 });

    const correlation = { subject: "new", correlationId: "c", applicationProperties: { s: "x", n: 1.5, b: true, at: new Date(1e12) } };
    has((await admin.createRule(topic, "s", "correlation", correlation)).filter, correlation);
    const filter = { sqlExpression: "qty < @most", sqlParameters: { "@most": 10 } };
    const action = { sqlExpression: "SET size = @size;\tSET note = 'it''s <small>'", sqlParameters: { "@size": "small" } };
    await admin.createRule(topic, "s", "sql", filter, action);
    const rule = await admin.getRule(topic, "s", "sql");
    has(rule, { name: "sql", filter, action });
    rule.filter.sqlExpression = "qty > @most";
    has(await admin.updateRule(topic, "s", rule), { filter: rule.filter, action });
    assert.deepEqual(await pages(admin.listRules(topic, "s"), "name"), [["correlation", "first"], ["sql"]]);

    const exist = () => Promise.all([admin.topicExists(topic), admin.subscriptionExists(topic, "s"), admin.ruleExists(topic, "s", "sql")]);
    assert.deepEqual(await exist(), [true, true, true]);
    await admin.deleteRule(topic, "s", "sql");
    assert.deepEqual(await exist(), [true, true, false]);
    await admin.deleteSubscription(topic, "s");
    await admin.deleteTopic(topic);
    assert.deepEqual(await exist(), [false, false, false]);
  });
}

test("lists and counts, of what the Go test has made", async () => {
  has(await admin.getNamespaceProperties(), { name: "busd", messagingSku: "Standard" });
  has(await admin.getQueueRuntimeProperties("q1"), { activeMessageCount: 2, deadLetterMessageCount: 1, scheduledMessageCount: 1, totalMessageCount: 4 });
  has(await admin.getTopicRuntimeProperties("t1"), { subscriptionCount: 3, scheduledMessageCount: 1 });
  has(await admin.getSubscriptionRuntimeProperties("t1", "s1"), { activeMessageCount: 2, deadLetterMessageCount: 1, totalMessageCount: 3 });
  for (const [list, prefix, name] of [
    [admin.listQueues(), "q", "name"],
    [admin.listQueuesRuntimeProperties(), "q", "name"],
    [admin.listTopics(), "t", "name"],
    [admin.listTopicsRuntimeProperties(), "t", "name"],
    [admin.listSubscriptions("t1"), "s", "subscriptionName"],
    [admin.listSubscriptionsRuntimeProperties("t1"), "s", "subscriptionName"],
  ]) {
    assert.deepEqual(await pages(list, name), [[prefix + 1, prefix + 2], [prefix + 3]]);
  }
  assert.deepEqual(await pages(admin.listSubscriptions("t2"), "subscriptionName"), [[]]);
});

test("a wrong key", async () => {
  const stranger = new ServiceBusAdministrationClient(connection.replace("SharedAccessKey=", "SharedAccessKey=x"));
  await assert.rejects(stranger.getQueue("q1"), { code: "UnauthorizedRequestError" });
});
