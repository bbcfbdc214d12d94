// Who holds which messages and sessions.
import { useCaller } from '../caller.js';
import { LIVE, useCall } from '../calls.js';
import { count } from '../format.js';
import { Card } from '../ui/boxes.js';
import { Clip, Figure, When } from '../ui/marks.js';
import { Empty, FragmentsDown, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html, useState } from '../view.js';
import { ReleaseDialog } from './sessions.js';

const HOLDER = { title: 'Holder', class: 'fill', cell: ({ holder }) => html`<${Clip} text=${holder || 'The broker'} />` };
const ENDS = { title: 'Lock ends', class: 'end', cell: (lock) => html`<${When} micros=${lock.lockedUntilUnixMicros} />` };
const figure = (title, field) => ({ title, class: 'end', cell: (row) => html`<${Figure} n=${row[field]} />` });

const MESSAGES = [
  { title: 'Sequence', cell: (lock) => lock.sequence },
  HOLDER,
  figure('Deliveries', 'deliveryCount'),
  { title: 'Enqueued', class: 'end', cell: (lock) => html`<${When} micros=${lock.enqueuedUnixMicros} />` },
  ENDS,
];

const List = ({ title, total, rows, ...table }) => rows.length > 0 && html`
  <${Card} title=${title}>
    <${Table} label=${title} short rows=${rows} ...${table} />
    ${total > rows.length && html`<${Pager}>The first ${count(rows.length)} of ${count(total)}<//>`}
  <//>`;

export function Locks({ entity: { name } }) {
  const locks = useCall('ListLocks', { entity: name }, LIVE);
  const [releasing, setReleasing] = useState();
  const sessions = [
    { title: 'Session', cell: ({ id }) => html`<${Clip} text=${id} />` },
    HOLDER,
    figure('Unsettled', 'messages'),
    ENDS,
    useCaller().can('manage') && { class: 'end', cell: (session) => html`<button onClick=${() => setReleasing(session)}>Release</button>` },
  ];
  return html`
    <${Loaded} from=${locks}>${(data) => html`
      <${FragmentsDown} fragments=${data.unavailableFragments} />
      ${data.holders.length === 0 && html`<${Card}><${Empty} icon="lock" title="Nothing is locked">A receiver appears here while it holds a message or a session.<//><//>`}
      <${List} title="Holders" rows=${data.holders} columns=${[HOLDER, figure('Messages', 'messages'), figure('Sessions', 'sessions')]} />
      <${List} title="Held sessions" rows=${data.sessions} rowKey=${({ id }) => id} total=${data.totalSessions} columns=${sessions} />
      <${List} title="Locked messages" rows=${data.messages} total=${data.totalMessages} columns=${MESSAGES} />`}
    <//>
    ${releasing && html`<${ReleaseDialog} entity=${name} session=${releasing} onDone=${locks.reload} onClose=${() => setReleasing()} />`}`;
}
