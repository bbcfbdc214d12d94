import { call } from '../api.js';
import { useCaller } from '../caller.js';
import { useCall, usePages } from '../calls.js';
import { plural, size } from '../format.js';
import { entityLink } from '../route.js';
import { Body } from '../ui/body.js';
import { Card } from '../ui/boxes.js';
import { Confirm, Dialog } from '../ui/dialog.js';
import { IconButton } from '../ui/icon.js';
import { Badge, Clip, Figure, NONE, When } from '../ui/marks.js';
import { Empty, FragmentsDown, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html, useState } from '../view.js';

export function ReleaseDialog({ entity, session: { id, holder }, ...ends }) {
  const act = async () => {
    const { released } = await call('ReleaseSession', { entity, sessionId: id });
    return released ? `Released ${id}.` : `${id} had no holder any more.`;
  };
  return html`
    <${Confirm} title="Release the session?" verb="Release" tone="bad" act=${act} ...${ends}>
      <p>Session <bdi class="strong">${id}</bdi> is taken from <bdi class="strong">${holder}</bdi>, and any receiver can then accept it.</p>
      <p class="muted">The messages that the holder has not settled are delivered again, and count no failed delivery.</p>
    <//>`;
}

function StateDialog({ entity, id, onClose }) {
  const state = useCall('PeekSessionState', { entity, sessionId: id });
  return html`
    <${Dialog} title="Session ${id}" shape="wide" onClose=${onClose}>
      <${Loaded} from=${state}>${({ data = '' }) => html`<${Body} title="State" base64=${data} fileName="state.bin" />`}<//>
    <//>`;
}

export function Sessions({ entity: { name } }) {
  const manages = useCaller().can('manage');
  const pages = usePages();
  const listing = useCall('ListSessions', { entity: name, pageToken: pages.cursor });
  const [{ releasing, showing }, setDialog] = useState({});
  const columns = [
    { title: 'Session', class: 'fill', cell: ({ id }) => html`<a class="clip" href=${entityLink(name, 'messages', { session: id })}>${id || '(empty id)'}</a>` },
    { title: 'Holder', cell: ({ holder }) => (holder ? html`<${Badge} dot tone="accent"><${Clip} text=${holder} /><//>` : html`<span class="muted">Free</span>`) },
    { title: 'Lock ends', class: 'roomy', cell: (session) => html`<${When} micros=${session.lockedUntilUnixMicros} />` },
    { title: 'Backlog', class: 'end', cell: (session) => html`<${Figure} n=${session.backlog} />` },
    { title: 'Fragment', class: 'end roomy', cell: (session) => session.fragment },
    { title: 'State', class: 'end', cell: (session) => (session.stateUpdatedUnixMicros > 0
      ? html`<button class="link" onClick=${() => setDialog({ showing: session })}>${size(session.stateBytes)}</button>` : NONE) },
    manages && { class: 'end', cell: (session) => session.holder && html`<button onClick=${() => setDialog({ releasing: session })}>Release</button>` },
  ];
  const close = () => setDialog({});
  if (listing.error?.code === 'not_allowed') return html`<${Card}><${Empty} icon="info" title="No sessions here">This entity does not use them.<//><//>`;
  return html`
    <${Card} title="Sessions" about="Those with messages, state or a holder." tools=${html`<${IconButton} icon="refresh" label="Refresh" onClick=${listing.reload} />`}>
      <${Loaded} from=${listing}>${({ sessions, nextPageToken, unavailableFragments }) => html`
        <${FragmentsDown} fragments=${unavailableFragments} />
        <${Table} label="Sessions" columns=${columns} rows=${sessions} rowKey=${({ id }) => id}
          empty=${html`<${Empty} icon="message" title="No sessions">One appears when a message is sent with its id.<//>`} />
        <${Pager} previous=${pages.previous} next=${pages.next(nextPageToken)}>${plural(sessions.length, 'session')} on this page<//>`}
      <//>
    <//>
    ${releasing && html`<${ReleaseDialog} entity=${name} session=${releasing} onDone=${listing.reload} onClose=${close} />`}
    ${showing && html`<${StateDialog} entity=${name} id=${showing.id} onClose=${close} />`}`;
}
