// What is worked out from an entity's counts and names.
export const backlog = (counts) => Number(counts.active) + Number(counts.locked);
export const deadLetters = (counts) => Number(counts.deadLetter) + Number(counts.transferDeadLetter);
export const fragmentOf = (sequence) => Number(BigInt(sequence) >> 48n);

/** From here on, the busiest fragment has so much more than its share that it is worth a look. */
export const HIGH_SKEW = 1.95; // which is shown as 2.0

/** Gives the topic in a subscription's name, and undefined for any other. */
export const topicOf = (name) => name.match(/^(.+)\/subscriptions\/[^/]+$/i)?.[1];
