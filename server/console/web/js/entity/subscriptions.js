import { LIVE, useCall, usePages } from '../calls.js';
import { backlog, deadLetters } from '../figures.js';
import { plural } from '../format.js';
import { Card } from '../ui/boxes.js';
import { EntityName, Figure } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html } from '../view.js';

const COLUMNS = [
  { title: 'Name', class: 'fill', cell: (e) => html`<${EntityName} name=${e.name} kind=${e.kind} />` },
  { title: 'Backlog', class: 'end', cell: (e) => html`<${Figure} n=${backlog(e.counts)} />` },
  { title: 'Dead letters', class: 'end', cell: (e) => html`<${Figure} n=${deadLetters(e.counts)} tone="bad" />` },
];

export function Subscriptions({ entity }) {
  const pages = usePages();
  const listing = useCall('ListEntities', { topic: entity.name, pageToken: pages.cursor }, LIVE);
  const empty = html`
    <${Empty} icon="subscription" title="No subscriptions">
      What is sent here is dropped. Add one with <code>busctl subscription create</code>.
    <//>`;
  return html`
    <${Card} title="Subscriptions">
      <${Loaded} from=${listing}>${({ entities, nextPageToken }) => html`
        <${Table} label="Subscriptions" columns=${COLUMNS} rows=${entities} rowKey=${(e) => e.name} empty=${empty} />
        <${Pager} previous=${pages.previous} next=${pages.next(nextPageToken)}>${plural(entity.subscriptions, 'subscription')}<//>`}
      <//>
    <//>`;
}
