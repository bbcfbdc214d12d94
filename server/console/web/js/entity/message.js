// All that is known of one message.
import { useCaller } from '../caller.js';
import { fragmentOf } from '../figures.js';
import { fromMicros, moment, relative, span, words } from '../format.js';
import { Body } from '../ui/body.js';
import { Facts } from '../ui/boxes.js';
import { Dialog } from '../ui/dialog.js';
import { Badge } from '../ui/marks.js';
import { Notice } from '../ui/states.js';
import { Table } from '../ui/table.js';
import { propertyRows, typeName } from '../values.js';
import { html, useState } from '../view.js';
import { FixDialog, fixesFor } from './fix.js';

const TONES = { MESSAGE_STATE_ACTIVE: 'good', MESSAGE_STATE_SCHEDULED: 'info', MESSAGE_STATE_RETRYING: 'warn' };

export const MessageState = ({ delivery: { state, lockedUntilUnixMicros } }) => (lockedUntilUnixMicros > 0
  ? html`<${Badge} tone="accent">Locked<//>`
  : html`<${Badge} tone=${TONES[state]}>${words(state, 'MESSAGE_STATE')}<//>`);

const time = (micros) => micros > 0 && html`${moment(fromMicros(micros))} <span class="muted">· ${relative(fromMicros(micros))}</span>`;

const PROPERTIES = [
  { title: 'Name', class: 'wrap', cell: ({ name }) => html`<bdi>${name}</bdi>` },
  { title: 'Type', cell: ({ type }) => html`<${Badge}>${typeName(type)}<//>` },
  { title: 'Value', class: 'wrap', cell: ({ text }) => html`<bdi class="mono">${text}</bdi>` },
];

const facts = ({ message, ...d }, dead) => [
  ['State', !dead && html`<${MessageState} delivery=${d} />`],
  ['Sequence', html`${d.sequence} <span class="muted">· fragment ${fragmentOf(d.sequence)}</span>`],
  ['Subject', message.subject],
  ['Session', message.sessionId],
  ['Partition key', message.partitionKey],
  ['Correlation id', message.correlationId],
  ['Content type', message.contentType],
  ['To', message.to],
  ['Reply to', message.replyTo],
  ['Reply session', message.replyToSessionId],
  ['Deliveries', d.deliveryCount],
  ['Enqueued', time(d.enqueuedUnixMicros)],
  ['Due', time(d.dueUnixMicros)],
  ['Locked until', time(d.lockedUntilUnixMicros)],
  ['Time to live', message.timeToLive && span(parseFloat(message.timeToLive))],
  ['Expires', time(d.expiresUnixMicros)],
  ['Dead-lettered', time(d.deadLetteredUnixMicros)],
  ['Came from', d.deadLetterSource],
];

/** `place` is the entity and subqueue. */
export function MessageDetail({ place, delivery, onFixed, onClose }) {
  const [fix, setFix] = useState();
  const { message } = delivery;
  const dead = place.subqueue !== 'SUBQUEUE_MAIN';
  const properties = propertyRows(message.properties);
  return html`
    <${Dialog} title=${message.id} shape="drawer" onClose=${onClose}>
      ${useCaller().can('manage') && html`
        <div class="row">
          ${fixesFor(delivery, dead).map((one) => html`<button class=${one.tone && `toned push ${one.tone}`} onClick=${() => setFix(one)}>${one.verb}</button>`)}
        </div>`}
      ${(dead || delivery.deadLetterReason) && html`
        <${Notice} tone="warn"><p class="strong">${delivery.deadLetterReason || 'No reason was given'}</p><p>${delivery.deadLetterDescription}</p><//>`}
      <section><${Facts} facts=${facts(delivery, dead)} /></section>
      ${properties.length > 0 && html`
        <section><h3>Properties</h3><div class="card"><${Table} label="Properties" columns=${PROPERTIES} rows=${properties} /></div></section>`}
      <${Body} title="Body" base64=${message.body} fileName="${delivery.sequence}.bin" />
    <//>
    ${fix && html`<${FixDialog} fix=${fix} place=${place} delivery=${delivery} onDone=${onFixed} onClose=${() => setFix()} />`}`;
}
