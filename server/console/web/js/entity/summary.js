import { LIVE, useCall } from '../calls.js';
import { Loaded } from '../ui/states.js';
import { Traffic } from '../ui/traffic.js';
import { html } from '../view.js';
import { Fragments, HotKeys } from './fragments.js';
import { Handover } from './handover.js';
import { Settings } from './settings.js';

export function Summary({ entity }) {
  const stats = useCall('GetStats', { entity: entity.name }, LIVE);
  return html`
    ${entity.handover && html`<${Handover} handover=${entity.handover} />`}
    <${Loaded} from=${stats}>${(data) => html`
      <${Traffic} subject=${data.entity.name} stats=${data.entity.stats} />
      <div class="split uneven">
        <div class="stack">
          <${Fragments} summary=${data.entity} fragments=${data.fragments} />
          ${data.entity.kind !== 'KIND_SUBSCRIPTION' && html`<${HotKeys} keys=${data.hotKeys} withheld=${data.hotKeysWithheld} />`}
        </div>
        <${Settings} entity=${entity} />
      </div>`}
    <//>`;
}
