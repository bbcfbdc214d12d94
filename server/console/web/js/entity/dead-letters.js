// Dead letters, grouped by reason.
import { useCaller } from '../caller.js';
import { useCall, useScan } from '../calls.js';
import { count, plural } from '../format.js';
import { entityLink, go } from '../route.js';
import { Card } from '../ui/boxes.js';
import { Choice } from '../ui/form.js';
import { Icon, IconButton } from '../ui/icon.js';
import { Clip, Meter, When } from '../ui/marks.js';
import { Empty, Skeleton } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';
import { html, useEffect, useRef, useState } from '../view.js';
import { RedriveDialog, RedriveProgress } from './redrive.js';
import { ScanProblems, ScanProgress } from './scan.js';
import { DEAD_SUBQUEUES, subqueueOf } from './search.js';

/** Follows the entity's latest redrive, and calls `onEnd` when it sees that one has ended. */
function useRedrive(entity, onEnd) {
  const [running, setRunning] = useState(false);
  const latest = useCall('GetRedrive', { entity }, { every: running ? 500 : undefined });
  const { id, state } = latest.data ?? {};
  const awaited = useRef(false);
  useEffect(() => {
    const now = state === 'REDRIVE_STATE_RUNNING';
    if (awaited.current && !now) onEnd();
    awaited.current = now;
    setRunning(now);
  }, [id, state]);
  const follow = () => {
    awaited.current = true;
    latest.reload();
  };
  return { ...latest, running, follow };
}

export function DeadLetters({ entity, params: { list = 'DEAD_LETTER' }, onChange }) {
  const manages = useCaller().can('manage');
  const place = { entity: entity.name, subqueue: subqueueOf({ list }) };
  const scan = useScan('CountMessages', place);
  const redrive = useRedrive(entity.name, () => {
    scan.reload();
    onChange();
  });
  const [selection, setSelection] = useState();
  const { groups = [], ungrouped = 0, scan: totals } = scan.data ?? {};

  const columns = [
    { title: 'Reason', class: 'fill', cell: ({ reason, description }) => html`
      <a class="clip" href=${entityLink(entity.name, 'messages', { list, reason })}>${reason || 'No reason'}</a>
      <${Clip} class="muted small" text=${description} />` },
    { title: 'Messages', class: 'end', cell: (group) => html`
      <span class="row strong">${count(group.count)}<${Meter} tone="bad" share=${group.count / totals.matched} /></span>` },
    { title: 'First', class: 'end roomy', cell: (group) => html`<${When} micros=${group.firstUnixMicros} />` },
    { title: 'Last', class: 'end roomy', cell: (group) => html`<${When} micros=${group.lastUnixMicros} />` },
    { class: 'end', cell: ({ reason }) => html`
      <span class="row">
        <a class="button roomy" href=${entityLink(entity.name, 'messages', { list, reason })}>Browse</a>
        ${manages && html`<button disabled=${redrive.running} onClick=${() => setSelection({ deadLetterReason: reason })}>Redrive</button>`}
      </span>` },
  ];
  const tools = html`
    <span class="row">
      <${Choice} label="Look in" options=${DEAD_SUBQUEUES} value=${list} onValue=${(other) => go(entityLink(entity.name, 'dead-letters', { list: other }))} />
      <${IconButton} icon="refresh" label="Count again" onClick=${scan.reload} />
      ${manages && html`
        <button class="solid accent" disabled=${redrive.running || groups.length === 0} onClick=${() => setSelection({})}><${Icon} name="redrive" />Redrive all</button>`}
    </span>`;
  const empty = scan.running ? html`<${Skeleton} />` : scan.data?.cursor === '' && html`
    <${Empty} icon="check" tone="good" title="No dead letters">Messages that fail for good are kept here, grouped by reason.<//>`;

  return html`
    ${redrive.data && html`<${RedriveProgress} redrive=${redrive.data} error=${redrive.error} onCanceled=${redrive.reload} />`}
    <${ScanProblems} scan=${scan} />
    <${Card} title="By reason" tools=${tools}>
      <${Table} label="Dead letters by reason" columns=${columns} rows=${groups} rowKey=${(group) => group.reason} empty=${empty} />
      ${(scan.running || scan.stopped) && html`<${Pager}><${ScanProgress} scan=${scan} /><//>`}
      ${ungrouped > 0 && html`<${Pager}>${plural(ungrouped, 'more has', 'more have')} other reasons<//>`}
    <//>
    ${selection && html`<${RedriveDialog} place=${place} selection=${selection} onDone=${redrive.follow} onClose=${() => setSelection()} />`}`;
}
