// Says what each rule would do with a message.
import { call } from '../api.js';
import { useAction } from '../calls.js';
import { count, plural } from '../format.js';
import { Card } from '../ui/boxes.js';
import { Submit } from '../ui/form.js';
import { Badge } from '../ui/marks.js';
import { Empty, Failure } from '../ui/states.js';
import { Pager } from '../ui/table.js';
import { propertyRows } from '../values.js';
import { html } from '../view.js';
import { MessageFields, useDraft } from './draft.js';

const SHOWN = 200;

function copyText({ properties, ...fields }) {
  const set = Object.entries(fields).filter(([name, value]) => value && !['id', 'bodyForm', 'amqp'].includes(name));
  return [...set, ...propertyRows(properties).map(({ name, text }) => [name, text])].map((pair) => pair.join(' = ')).join(', ');
}

function Verdicts({ verdicts, named }) {
  if (verdicts.length === 0) return html`<${Empty} icon="filter" tone="warn" title="There are no rules">No subscription would get the message.<//>`;
  const telling = ({ matched, failed }) => Number(matched || failed);
  const shown = verdicts.toSorted((a, b) => telling(b) - telling(a)).slice(0, SHOWN);
  return html`
    <ul class="items">
      ${shown.map(({ subscription, rule, matched, failed, reason, copy }) => html`
        <li>
          <div>
            <p class="strong">${named && `${subscription.split('/').at(-1)} · `}${rule}</p>
            <p class="muted">${reason}</p>
            ${copy && html`<p class="muted small">Its copy has <code>${copyText(copy)}</code></p>`}
          </div>
          <${Badge} dot tone=${failed ? 'bad' : matched ? 'good' : 'plain'}>${failed ? 'Fails' : matched ? 'Matches' : 'No match'}<//>
        </li>`)}
    </ul>
    <${Pager}>
      ${count(verdicts.filter(({ matched }) => matched).length)} of ${plural(verdicts.length, 'rule')} matched${verdicts.length > SHOWN && `; ${SHOWN} are shown`}
    <//>`;
}

export function Tester({ entity }) {
  const draft = useDraft({});
  const test = useAction(() => call('TestRules', { entity: entity.name, message: draft.message() }));
  return html`
    <div class="split">
      <${Card} title="Try a message" about="Nothing is sent. Rules never see the body.">
        <form class="padded stack" onSubmit=${test.run}>
          <${MessageFields} draft=${draft} bodiless />
          <${Failure} error=${test.error} />
          <div class="actions"><${Submit} busy=${test.busy}>Test the rules<//></div>
        </form>
      <//>
      <${Card} title="Verdicts">
        ${test.result
          ? html`<${Verdicts} verdicts=${test.result.verdicts} named=${entity.kind === 'KIND_TOPIC'} />`
          : html`<${Empty} icon="filter" title="Nothing tested yet">Describe a message, to see which rules select it and why.<//>`}
      <//>
    </div>`;
}
