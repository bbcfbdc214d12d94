import { LIVE, useCall } from '../calls.js';
import { count } from '../format.js';
import { link } from '../route.js';
import { Card, Heading } from '../ui/boxes.js';
import { Choice, Search, useForm } from '../ui/form.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html, useEffect } from '../view.js';
import { CreateButton, NoEntities } from './create.js';
import { COLUMNS } from './entity-columns.js';

const PAGE = 50;
const KINDS = [['UNSPECIFIED', 'All'], ['QUEUE', 'Queues'], ['TOPIC', 'Topics'], ['SUBSCRIPTION', 'Subscriptions']];

export function EntitiesPage({ params }) {
  const [view, , change] = useForm({ contains: '', kind: 'UNSPECIFIED', order: 'NAME', offset: 0, ...params });
  const { contains, kind, order } = view;
  const offset = Number(view.offset);
  // In the address, so that Back comes back to it.
  useEffect(() => {
    if (location.hash.startsWith(link('entities'))) history.replaceState(null, '', link('entities', view));
  }, [view]);
  const narrow = (name) => (value) => change({ [name]: value, offset: 0 });
  const listing = useCall('ListStats', { contains: contains.trim(), kind: `KIND_${kind}`, order: `STATS_ORDER_${order}`, limit: PAGE, offset }, LIVE);

  const empty = contains || kind !== 'UNSPECIFIED' || offset
    ? html`<${Empty} icon="search" title="No entity matches">Try a shorter part of the name, or another kind.<//>`
    : html`<${NoEntities} />`;
  return html`
    <${Heading} title="Entities" about="Queues, topics and subscriptions"><${CreateButton} /><//>
    <${Card}>
      <header>
        <${Search} label="Search by name" value=${contains} onValue=${narrow('contains')} />
        <${Choice} label="Kind" options=${KINDS} value=${kind} onValue=${narrow('kind')} />
      </header>
      <${Loaded} from=${listing}>${({ entities, matched }) => html`
        <${Table} label="Entities" columns=${Object.values(COLUMNS)} rows=${entities} rowKey=${(e) => e.name} empty=${empty} order=${order} onOrder=${narrow('order')} />
        ${matched > 0 && html`
          <${Pager} previous=${offset > 0 && (() => change({ offset: Math.max(offset - PAGE, 0) }))} next=${offset + PAGE < matched && (() => change({ offset: offset + PAGE }))}>
            ${count(offset + 1)}–${count(offset + entities.length)} of ${count(matched)}
          <//>`}`}
      <//>
    <//>`;
}
