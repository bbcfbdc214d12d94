import { call } from '../api.js';
import { useAction } from '../calls.js';
import { fragmentOf } from '../figures.js';
import { Card } from '../ui/boxes.js';
import { Field, Submit, useForm } from '../ui/form.js';
import { Icon } from '../ui/icon.js';
import { ActionFailure, Notice } from '../ui/states.js';
import { html } from '../view.js';
import { MessageFields, useDraft } from './draft.js';

const Sent = ({ result: { id, sequence, duplicate } }) => (duplicate
  ? html`<${Notice} tone="warn"><bdi>${id}</bdi> is a duplicate, and was not stored again.<//>`
  : html`<${Notice} tone="good">Sent <bdi>${id}</bdi> to fragment ${fragmentOf(sequence)}, with sequence number ${sequence}.<//>`);

export function Send({ entity, onChange }) {
  const draft = useDraft({});
  const [{ at, lifetime }, bind] = useForm({});
  const action = useAction(async () => {
    const message = { ...draft.message(), scheduledAt: at ? new Date(at) : undefined, timeToLive: lifetime ? `${Number(lifetime)}s` : undefined };
    const { results } = await call('Send', { entity: entity.name, messages: [message] });
    onChange();
    return results[0];
  });
  return html`
    <div class="split uneven">
      <${Card} title="Send a message" about="It is a real one, which receivers will get.">
        <form class="padded stack" onSubmit=${action.run}>
          <${MessageFields} draft=${draft} />
          <div class="fields">
            <${Field} label="Hold until" type="datetime-local" ...${bind('at')} />
            <${Field} label="Seconds to live" type="number" min="1" ...${bind('lifetime')} />
          </div>
          <${ActionFailure} error=${action.error} />
          ${action.result && html`<${Sent} result=${action.result} />`}
          <div class="actions"><${Submit} busy=${action.busy}><${Icon} name="send" />Send<//></div>
        </form>
      <//>
    </div>`;
}
