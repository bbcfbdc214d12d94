// A change of fragments that is under way.
import { count, plural } from '../format.js';
import { Card } from '../ui/boxes.js';
import { Badge, Clip, NONE } from '../ui/marks.js';
import { Notice } from '../ui/states.js';
import { Table } from '../ui/table.js';
import { html } from '../view.js';

const WAITS = [
  { title: 'Waiting for', class: 'fill', cell: (wait) => html`<${Clip} text=${wait.entity} />` },
  { title: 'Old fragment', class: 'end', cell: (wait) => wait.fragment },
  { title: 'Messages', class: 'end', cell: (wait) => count(wait.messages) },
  { title: 'Sessions', class: 'end', cell: (wait) => count(wait.sessions) },
  { title: 'Such as', cell: ({ session, holder }) => (session ? html`<${Clip} text=${holder ? `${session}, held by ${holder}` : session} />` : NONE) },
];

export function Handover({ handover: { stage, recordsCopied, waiting, obstacle } }) {
  const [step, about] = stage === 'STAGE_PREPARING'
    ? ['Step 1 of 2: preparing', `Sends go by the old routing while the new fragments get ready. ${plural(recordsCopied, 'record')} of duplicate detection copied.`]
    : ['Step 2 of 2: draining', 'Sends go by the new routing. A key that has moved is delivered once its old fragment has no more of it.'];
  return html`
    <${Card} title="Handover under way" about=${about} tools=${html`<${Badge} dot tone="info">${step}<//>`}>
      ${obstacle && html`<${Notice} tone="warn">Held up: ${obstacle}<//>`}
      <${Table} label="Handover" short columns=${WAITS} rows=${waiting} />
    <//>`;
}
