// The things that can be done to one message.
import { call } from '../api.js';
import { Confirm } from '../ui/dialog.js';
import { Check, Field, useForm } from '../ui/form.js';
import { html } from '../view.js';
import { MessageFields, useDraft } from './draft.js';
import { RedriveDialog } from './redrive.js';

const inState = (...states) => (delivery) => states.some((state) => delivery.state === `MESSAGE_STATE_${state}`);

const FIXES = [
  { verb: 'Redrive', applies: (_, dead) => dead },
  { verb: 'Run now', code: 'FIX_RUN_NOW', done: 'Ended the wait of', effect: 'stops waiting, and can be received at once', applies: inState('SCHEDULED', 'RETRYING') },
  { verb: 'Make active', code: 'FIX_UNDEFER', done: 'Activated', effect: 'is no longer deferred, and gets a new sequence number', applies: inState('DEFERRED') },
  { verb: 'Edit and resend', code: 'FIX_RESEND', done: 'Resent', effect: 'is removed, and this is enqueued in its place', applies: () => true },
  { verb: 'Dead-letter', code: 'FIX_DEAD_LETTER', done: 'Dead-lettered', effect: 'moves to the dead letters', applies: (d, dead) => !dead && !inState('SCHEDULED')(d) },
  { verb: 'Delete', code: 'FIX_DELETE', done: 'Deleted', effect: 'is removed for good', tone: 'bad', applies: () => true },
];

export const fixesFor = (delivery, dead) => FIXES.filter(({ applies }) => applies(delivery, dead));

function Fix({ fix, place, delivery: { sequence, message, state }, ...ends }) {
  const [form, bind] = useForm({});
  const resend = fix.code === 'FIX_RESEND';
  const draft = useDraft(resend ? message : {});
  const act = async () => {
    await call('FixMessage', { ...place, ...form, sequence, fix: fix.code, replacement: resend ? draft.message() : undefined });
    return `${fix.done} ${message.id}.`;
  };
  return html`
    <${Confirm} title="${fix.verb}?" shape=${resend ? 'wide' : undefined} verb=${resend ? 'Resend' : fix.verb} tone=${fix.tone} act=${act} ...${ends}>
      <p>Message <bdi class="strong">${message.id}</bdi> of ${place.entity} ${fix.effect}.</p>
      ${resend && html`<${MessageFields} draft=${draft} />`}
      ${fix.code === 'FIX_DEAD_LETTER' && html`
        <${Field} label="Reason" placeholder="DeadLetteredByOperator" ...${bind('deadLetterReason')} />
        <${Field} label="Description" ...${bind('deadLetterDescription')} />`}
      ${state === 'MESSAGE_STATE_ACTIVE' && html`<${Check} label="Even if a receiver has it locked" ...${bind('force')} />`}
    <//>`;
}

export const FixDialog = ({ fix, delivery, ...rest }) => (fix.code
  ? html`<${Fix} fix=${fix} delivery=${delivery} ...${rest} />`
  : html`<${RedriveDialog} selection=${{ sequences: [delivery.sequence] }} ...${rest} />`);
