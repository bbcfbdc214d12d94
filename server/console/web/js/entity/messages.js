// Browses and searches messages, and locks none.
import { decodeText, sizeOf } from '../bytes.js';
import { useCaller } from '../caller.js';
import { usePages, useScan } from '../calls.js';
import { size } from '../format.js';
import { entityLink, go } from '../route.js';
import { Card } from '../ui/boxes.js';
import { Icon } from '../ui/icon.js';
import { Clip, NONE, When } from '../ui/marks.js';
import { Empty, Skeleton } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html, useState } from '../view.js';
import { MessageDetail, MessageState } from './message.js';
import { RedriveDialog } from './redrive.js';
import { ScanProblems, ScanProgress } from './scan.js';
import { narrows, SearchForm, selectionOf, subqueueOf } from './search.js';

const PAGE = 50;
const PREVIEW_BYTES = 240;

function preview({ message: { body } }) {
  const text = decodeText(body, PREVIEW_BYTES);
  if (text) return html`<span class="clip mono muted">${text}</span>`;
  return body ? html`<span class="muted">Binary, ${size(sizeOf(body))}</span>` : NONE;
}

const narrow = (text) => (text ? html`<${Clip} class="brief" text=${text} />` : NONE);

const columns = (dead) => [
  { title: 'Id', cell: (d) => html`<button class="link">${narrow(d.message.id)}</button>` },
  dead ? { title: 'Reason', cell: (d) => narrow(d.deadLetterReason) } : { title: 'State', cell: (d) => html`<${MessageState} delivery=${d} />` },
  { title: 'Subject', cell: (d) => narrow(d.message.subject) },
  { title: 'Key', cell: (d) => narrow(d.message.sessionId ?? d.message.partitionKey) },
  { title: 'Body', class: 'fill', cell: preview },
  { title: 'Deliveries', class: 'end', cell: (d) => d.deliveryCount },
  { title: dead ? 'Failed' : 'Enqueued', class: 'end', cell: (d) => html`<${When} micros=${dead ? d.deadLetteredUnixMicros : d.enqueuedUnixMicros} />` },
];

function nothing(entity, criteria, scan) {
  if (scan.running) return html`<${Skeleton} />`;
  if (scan.error || scan.stopped) return null;
  if (narrows(criteria)) return html`<${Empty} icon="search" title="No message matches">Text in a body must match exactly, in letter case too.<//>`;
  return html`
    <${Empty} icon="message" title="No messages here">
      ${entity.kind === 'KIND_TOPIC' ? 'A topic holds only scheduled messages. The rest are in its subscriptions.' : 'Search again to see any that have come since.'}
    <//>`;
}

function Results({ entity, criteria, onChange }) {
  const caller = useCaller();
  const pages = usePages();
  const place = { entity: entity.name, subqueue: subqueueOf(criteria) };
  const selection = selectionOf(criteria);
  const scan = useScan('Find', { ...place, selection, cursor: pages.cursor }, PAGE);
  const [opened, setOpened] = useState();
  const [redriving, setRedriving] = useState(false);
  const dead = place.subqueue !== 'SUBQUEUE_MAIN';
  const changed = () => {
    setOpened();
    scan.reload();
    onChange();
  };
  const redrive = dead && caller.can('manage') && scan.deliveries.length > 0 && html`
    <button onClick=${() => setRedriving(true)}><${Icon} name="redrive" />Redrive all that match</button>`;
  return html`
    <${ScanProblems} scan=${scan} />
    ${(scan.data || !scan.error) && html`
      <${Card} title="Results" about="Fragment by fragment, oldest first. Looking takes no lock." tools=${redrive}>
        <${Table} label="Messages" columns=${columns(dead)} rows=${scan.deliveries} onOpen=${setOpened} empty=${nothing(entity, criteria, scan)} />
        <${Pager} previous=${pages.previous} next=${!scan.running && pages.next(scan.data?.cursor)}><${ScanProgress} scan=${scan} /><//>
      <//>`}
    ${opened && html`<${MessageDetail} place=${place} delivery=${opened} onFixed=${changed} onClose=${() => setOpened()} />`}
    ${redriving && html`
      <${RedriveDialog} place=${place} selection=${selection} onClose=${() => setRedriving(false)}
        onDone=${() => go(entityLink(entity.name, 'dead-letters', { list: criteria.list }))} />`}`;
}

export function Messages({ entity, params, onChange }) {
  const [turn, setTurn] = useState(0);
  return html`
    <${SearchForm} entity=${entity} criteria=${params} onRepeat=${() => setTurn(turn + 1)} />
    <${Results} key=${JSON.stringify([params, turn])} entity=${entity} criteria=${params} onChange=${onChange} />`;
}
