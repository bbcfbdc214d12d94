// Beginning, following and canceling a redrive.
import { call } from '../api.js';
import { useCaller } from '../caller.js';
import { useAction, useScan } from '../calls.js';
import { count, fromMicros, plural, size, words } from '../format.js';
import { Card } from '../ui/boxes.js';
import { Confirm } from '../ui/dialog.js';
import { Field, useForm } from '../ui/form.js';
import { Badge, Meter, When } from '../ui/marks.js';
import { ActionFailure, Failure, FragmentsDown, Notice } from '../ui/states.js';
import { html } from '../view.js';
import { ScanProblems } from './scan.js';

/** The instant after the last dead letter of a count, so that none that comes later is moved unconfirmed. */
function justAfter({ groups, ungrouped }) {
  if (ungrouped > 0) return undefined; // their times are not known
  const micros = Math.max(...groups.map((group) => group.lastUnixMicros)) + 1;
  return fromMicros(micros - (micros % 1000)).toISOString().replace('Z', `${String(micros % 1000).padStart(3, '0')}Z`);
}

/** `place` is the entity and subqueue. */
export function RedriveDialog({ place, selection, ...ends }) {
  const counted = useScan('CountMessages', { ...place, selection });
  const [{ target, rate }, bind] = useForm({});
  const { matched = 0, matchedBytes = 0 } = counted.data?.scan ?? {};
  const known = counted.data?.cursor === '';
  const act = async () => {
    const confirmed = { ...selection, until: justAfter(counted.data) ?? selection.until };
    const { total } = await call('StartRedrive', { ...place, selection: confirmed, target: target?.trim(), rate: Number(rate ?? 0) });
    return `Redriving ${plural(total, 'message')}.`;
  };
  return html`
    <${Confirm} title="Redrive dead letters?" verb=${known ? `Redrive ${plural(matched, 'message')}` : 'Counting…'} disabled=${!known || Number(matched) === 0} act=${act} ...${ends}>
      <p role="status">
        <span class="strong">${plural(matched, 'message')}</span> (${size(matchedBytes)})${!known && ' so far'} of ${place.entity}
        ${selection.deadLetterReason && html`, with the reason <bdi class="strong">${selection.deadLetterReason}</bdi>,`} will be delivered again, in order for each key.
      </p>
      <${ScanProblems} scan=${counted} />
      <div class="fields">
        <${Field} label="Send to" placeholder="Where they failed" ...${bind('target')} hint="Or another queue or topic." />
        <${Field} label="Messages a second" type="number" min="1" placeholder="No limit" ...${bind('rate')} />
      </div>
    <//>`;
}

const TONES = { REDRIVE_STATE_RUNNING: 'accent', REDRIVE_STATE_DONE: 'good', REDRIVE_STATE_CANCELED: 'plain' };

export function RedriveProgress({ redrive, error, onCanceled }) {
  const { request, state, moved, refused, total, waiting } = redrive;
  const manages = useCaller().can('manage');
  const running = state === 'REDRIVE_STATE_RUNNING';
  const cancel = useAction(() => call('CancelRedrive', { entity: request.entity }).then(onCanceled));
  const tools = html`
    <span class="row">
      <span role="status"><${Badge} dot tone=${TONES[state]}>${words(state, 'REDRIVE_STATE')}<//></span>
      ${running && manages && html`<button onClick=${cancel.run}>Cancel the redrive</button>`}
    </span>`;
  return html`
    <${Card} title=${running ? 'Redrive' : 'Last redrive'} tools=${tools}>
      <div class="padded stack">
        <${Meter} label="Redrive" share=${moved / total} tone=${TONES[state]} />
        <div class="row">
          <span><span class="strong">${count(moved)} of ${count(total)}</span> moved${request.target && ` to ${request.target}`}</span>
          <span class="muted push">${request.rate > 0 && `Up to ${count(request.rate)} a second · `}Began <${When} micros=${redrive.startedUnixMicros} /></span>
        </div>
        ${refused > 0 && html`<${Notice} tone="warn">Refused by the target, and now transfer dead letters: ${count(refused)}<//>`}
        ${waiting && html`<${Notice} tone="warn">Held up: ${waiting}<//>`}
        <${FragmentsDown} fragments=${[...redrive.skippedFragments, ...redrive.unavailableFragments]} />
        <${Failure} error=${error} />
        <${ActionFailure} error=${cancel.error} />
      </div>
    <//>`;
}
