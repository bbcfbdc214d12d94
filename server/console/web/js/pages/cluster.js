import { LIVE, useCall } from '../calls.js';
import { count, plural, size, words } from '../format.js';
import { Card, Heading, Tiles } from '../ui/boxes.js';
import { Badge, Clip, NONE, StoreState, storeTone, When } from '../ui/marks.js';
import { Empty, Loaded, Notice } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html } from '../view.js';

// Under traffic, a replica is always a few entries behind.
const USUAL_LAG = 100;

const mono = (text) => (text ? html`<span class="mono">${text}</span>` : NONE);
const free = (bytes) => (Number(bytes) ? size(bytes) : NONE);
const names = (list) => (list.length > 0 ? html`<${Clip} class="brief" text=${list.join(', ')} />` : NONE);

function nodeState({ reachable, state }) {
  if (!reachable) return html`<${Badge} dot tone="bad">Unreachable<//>`;
  return html`<${Badge} dot tone=${state === 'NODE_STATE_ACTIVE' ? 'good' : 'warn'}>${words(state, 'NODE_STATE')}<//>`;
}

const NODES = [
  { title: 'Node', cell: (node) => html`<span class="strong">${node.name}</span>` },
  { title: 'State', cell: nodeState },
  { title: 'Address', cell: (node) => mono(node.address) },
  { title: 'Zone and regions', cell: (node) => names([node.zone, ...node.regions].filter(Boolean)) },
  { title: 'Leads', class: 'end', cell: (node) => node.leaders },
  { title: 'Replicas', class: 'end', cell: (node) => node.replicas },
  { title: 'Disk free', class: 'end', cell: (node) => free(node.diskFreeBytes) },
];

function replica({ node, state, reason, voter, lag }, leader) {
  const notes = [
    node === leader && 'leads', state !== 'STORE_STATE_SERVING' && words(state, 'STORE_STATE').toLowerCase(),
    !voter && 'no vote', lag > USUAL_LAG && `${count(lag)} behind`,
  ];
  const tone = state !== 'STORE_STATE_SERVING' ? storeTone(state) : node === leader ? 'accent' : 'plain';
  return html`<span title=${reason}><${Badge} tone=${tone}>${[node, ...notes].filter(Boolean).join(' · ')}<//></span>`;
}

const STORES = [
  { title: 'Store', cell: (store) => html`<span class="strong">${store.name ?? store.id}</span> <span class="muted">${store.region}</span>` },
  { title: 'State', cell: (store) => html`<span class="row"><${StoreState} state=${store.state} /><${Clip} class="muted" text=${store.reason} /></span>` },
  { title: 'Replicas', cell: (store) => html`<span class="row">${store.replicas.map((one) => replica(one, store.leader))}</span>` },
  { title: 'Fragments', class: 'end', cell: (store) => (store.name ? NONE : count(store.fragments)) },
  { title: 'Messages', class: 'end', cell: (store) => (store.name ? NONE : size(store.messageBytes)) },
  { title: 'Disk free', class: 'end', cell: (store) => free(store.diskFreeBytes) },
];

const CONNECTIONS = [
  { title: 'Client', cell: (c) => html`${mono(c.address)}<${Clip} class="muted small brief" text=${c.client} />` },
  { title: 'Protocol', cell: (c) => html`<${Badge}>${c.protocol === 'grpc' ? 'gRPC' : c.protocol.toUpperCase()}<//>` },
  { title: 'Node', cell: (c) => c.node },
  { title: 'Key', cell: (c) => names(c.key ? [c.key] : []) },
  { title: 'Sends to', cell: (c) => names(c.sendsTo) },
  { title: 'Receives from', cell: (c) => names(c.receivesFrom) },
  { title: 'Connected', class: 'end', cell: (c) => html`<${When} at=${c.connectedAt} />` },
];

function tile(label, all, isWell, note) {
  const well = all.filter(isWell).length;
  return { label, figure: `${well} of ${all.length}`, note, tone: well < all.length && 'bad' };
}

const Connections = ({ listing }) => html`
  <${Card} title="Connections">
    <${Loaded} from=${listing}>${({ connections, matched, unreachableNodes }) => html`
      ${unreachableNodes.length > 0 && html`<${Notice} tone="warn">Left out, since they did not answer: ${unreachableNodes.join(', ')}.<//>`}
      <${Table} label="Connections" short columns=${CONNECTIONS} rows=${connections}
        empty=${html`<${Empty} icon="cluster" title="No clients are connected">Those that use gRPC or AMQP appear here.<//>`} />
      ${matched > connections.length && html`<${Pager}>The oldest ${count(connections.length)} of ${plural(matched, 'connection')}<//>`}`}
    <//>
  <//>`;

export function ClusterPage() {
  const cluster = useCall('GetCluster', {}, LIVE);
  const connections = useCall('ListConnections', { limit: 500 }, LIVE);
  return html`
    <${Heading} title="Cluster" about="As this node sees it" />
    <${Loaded} from=${cluster}>${({ nodes, stores, catalog, pending }) => html`
      ${pending.length > 0 && html`<${Notice} tone="info"><p class="strong">Yet to do</p><ul>${pending.map((step) => html`<li>${step}</li>`)}</ul><//>`}
      <${Tiles} tiles=${[
        tile('Nodes', nodes, (node) => node.reachable, 'in reach'),
        tile('Stores', stores, (store) => store.state === 'STORE_STATE_SERVING', 'serving'),
        tile('Replicas', stores.flatMap((store) => store.replicas), (one) => one.state === 'STORE_STATE_SERVING', 'serving'),
        { label: 'Connections', figure: connections.data ? count(connections.data.matched) : '–', note: 'by gRPC and AMQP' },
      ]} />
      <${Card} title="Nodes"><${Table} label="Nodes" columns=${NODES} rows=${nodes} /><//>
      <${Card} title="Stores"><${Table} label="Stores" short columns=${STORES} rows=${catalog ? [...stores, { ...catalog, name: 'Catalog' }] : stores} /><//>
      <${Connections} listing=${connections} />`}
    <//>`;
}
