import { useCaller } from '../caller.js';
import { LIVE, useCall } from '../calls.js';
import { deadLetters } from '../figures.js';
import { plural, words } from '../format.js';
import { entityLink, link } from '../route.js';
import { Card, Heading } from '../ui/boxes.js';
import { Choice } from '../ui/form.js';
import { Icon } from '../ui/icon.js';
import { Badge, Clip, storeTone } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Table } from '../ui/table.js';
import { Traffic } from '../ui/traffic.js';
import { html, useState } from '../view.js';
import { NoEntities } from './create.js';
import { COLUMNS } from './entity-columns.js';

const ORDERS = [['RATE', 'Busiest'], ['BACKLOG', 'Fullest'], ['AGE', 'Oldest']];

function troubledStores({ stores, catalog }) {
  const named = [...stores.map((store) => ({ ...store, name: `Store ${store.id}` })), ...(catalog ? [{ ...catalog, name: 'The catalog' }] : [])];
  const serving = ({ state }) => state === 'STORE_STATE_SERVING';
  return named.flatMap((store) => {
    if (!serving(store)) return [{ title: `${store.name} is ${words(store.state, 'STORE_STATE').toLowerCase()}`, tone: storeTone(store.state), note: store.reason }];
    const missing = store.replicas.filter((replica) => !serving(replica)).map(({ node }) => node);
    return missing.length > 0 ? [{ title: `${store.name} is short of a replica`, tone: 'warn', note: `On ${missing.join(', ')}` }] : [];
  });
}

function Attention({ troubled }) {
  const caller = useCaller();
  const worst = useCall('ListStats', { order: 'STATS_ORDER_DEAD_LETTERS', limit: 10 }, { every: 5000 });
  const withDeadLetters = ({ entities }) => entities
    .filter(({ kind, stats }) => kind !== 'KIND_TOPIC' && deadLetters(stats.counts) > 0) // a topic's are its subscriptions'
    .map(({ name, stats }) => ({ title: name, tone: 'bad', note: plural(deadLetters(stats.counts), 'dead letter'), href: entityLink(name, 'dead-letters') }));
  const stores = troubled.map((store) => ({ ...store, href: caller.can('manage') ? link('cluster') : undefined }));
  const list = (items) => (items.length === 0
    ? html`<${Empty} icon="check" tone="good" title="All is well">Every store is serving, and there are no dead letters.<//>`
    : html`<ul class="items">${items.slice(0, 6).map(({ title, tone, note, href }) => html`
        <li key=${title}>
          <span class="row toned ${tone}"><${Icon} name="alert" /></span>
          <div><a class="clip" href=${href}>${title}</a><${Clip} class="muted small" text=${note} /></div>
        </li>`)}</ul>`);
  return html`<${Card} title="Needs attention"><${Loaded} from=${worst}>${(data) => list([...stores, ...withDeadLetters(data)])}<//><//>`;
}

export function OverviewPage() {
  const [order, setOrder] = useState('RATE');
  const top = useCall('ListStats', { order: `STATS_ORDER_${order}`, limit: 7 }, LIVE);
  const troubled = top.data && troubledStores(top.data);
  return html`
    <${Heading} title="Overview" about=${top.data && `${plural(top.data.matched, 'entity', 'entities')} on ${plural(top.data.stores.length, 'store')}`}>
      ${troubled && !top.error && (troubled.length === 0
        ? html`<${Badge} dot tone="good">All stores serving<//>`
        : html`<${Badge} dot tone="bad">${plural(troubled.length, 'store')} in trouble<//>`)}
    <//>
    <${Loaded} from=${top}>${({ total, entities }) => html`
      <${Traffic} subject="" stats=${total} />
      <div class="split uneven level">
        <${Card} title="Top entities" tools=${html`<${Choice} label="Rank by" options=${ORDERS} value=${order} onValue=${setOrder} />`}>
          <${Table} label="Top entities" rows=${entities} rowKey=${(e) => e.name} empty=${html`<${NoEntities} />`}
            columns=${[COLUMNS.name, COLUMNS.sent, COLUMNS.backlog, COLUMNS.oldest, COLUMNS.skew]} />
        <//>
        <${Attention} troubled=${troubled} />
      </div>`}
    <//>`;
}
