// Makes a queue or topic, with the settings that matter at the start.
import { call } from '../api.js';
import { useCaller } from '../caller.js';
import { entityLink, go } from '../route.js';
import { Confirm } from '../ui/dialog.js';
import { Check, Field, useForm } from '../ui/form.js';
import { Icon } from '../ui/icon.js';
import { Empty } from '../ui/states.js';
import { html, useState } from '../view.js';

function Create({ onClose }) {
  const [form, bind] = useForm({ kind: 'KIND_QUEUE', fragments: 1 });
  const queue = form.kind === 'KIND_QUEUE';
  const act = async () => {
    const settings = { fragments: Number(form.fragments), sessions: queue ? form.sessions : undefined };
    const { name } = await call('CreateEntity', { name: form.name.trim(), kind: form.kind, settings });
    go(entityLink(name));
    return `Created ${name}.`;
  };
  return html`
    <${Confirm} title="New queue or topic" verb="Create" act=${act} onClose=${onClose}>
      <${Field} label="Name" required autofocus ...${bind('name')} />
      <div class="fields">
        <${Field} label="Kind" options=${[['KIND_QUEUE', 'Queue'], ['KIND_TOPIC', 'Topic']]} ...${bind('kind')} />
        <${Field} label="Fragments" type="number" min="1" required ...${bind('fragments')} hint="More are faster, and keep order only by key." />
      </div>
      ${queue && html`<${Check} label="Require sessions" ...${bind('sessions')} />`}
    <//>`;
}

export function CreateButton() {
  const [open, setOpen] = useState(false);
  return useCaller().canEverywhere('manage') && html`
    <button class="solid accent" onClick=${() => setOpen(true)}><${Icon} name="plus" />New entity</button>
    ${open && html`<${Create} onClose=${() => setOpen(false)} />`}`;
}

export const NoEntities = () => html`
  <${Empty} icon="entities" tone="accent" title="No queues or topics yet">
    Make one under Entities, or with <code>busctl queue create orders</code>.
  <//>`;
