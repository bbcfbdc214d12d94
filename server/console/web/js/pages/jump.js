// Goes to an entity: by part of its name or, for a key that cannot list them, by all of it.
import { useCaller } from '../caller.js';
import { useCall } from '../calls.js';
import { entityLink, go } from '../route.js';
import { Dialog } from '../ui/dialog.js';
import { Search } from '../ui/form.js';
import { Clip, KindIcon } from '../ui/marks.js';
import { html, useState } from '../view.js';

export function Jump({ onClose }) {
  const lists = useCaller().canEverywhere('monitor');
  const [text, setText] = useState('');
  const [index, setIndex] = useState(0);
  const sought = text.trim();
  const { data } = useCall('ListStats', lists && { contains: sought, limit: 8 });
  // The list may still be that of the text before.
  const found = (data?.entities ?? []).filter(({ name }) => name.toLowerCase().includes(sought.toLowerCase()));

  const open = (name) => {
    onClose();
    go(entityLink(name));
  };
  const onKeyDown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    const chosen = found[index]?.name ?? sought;
    if (move !== undefined) setIndex((index + move) % found.length || 0);
    else if (event.key === 'Enter' && chosen) open(chosen);
    else return;
    event.preventDefault();
  };
  return html`
    <${Dialog} title="Go to an entity" shape="high" onClose=${onClose}>
      <${Search} label="Name" type="text" autofocus value=${text} onValue=${(value) => { setText(value); setIndex(0); }} onKeyDown=${onKeyDown}
        role="combobox" aria-controls="jump-options" aria-expanded=${found.length > 0} aria-activedescendant=${found[index] && `jump-${index}`} />
      <ul id="jump-options" class="options" role="listbox" aria-label="Entities" hidden=${found.length === 0}>
        ${found.map(({ name, kind }, i) => html`
          <li id="jump-${i}" role="option" aria-selected=${i === index} onClick=${() => open(name)}><${KindIcon} kind=${kind} /><${Clip} text=${name} /></li>`)}
      </ul>
      ${!lists && html`<p class="muted">Type a queue, a topic or TOPIC/subscriptions/NAME, and press Enter.</p>`}
      ${data && found.length === 0 && html`<p class="muted">No entity has that in its name.</p>`}
    <//>`;
}
