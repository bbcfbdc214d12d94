// The criteria of a search for messages, which are kept in the address.
import { encodeText } from '../bytes.js';
import { entityLink, go } from '../route.js';
import { Choice, Field, Search, Submit, useForm } from '../ui/form.js';
import { Icon } from '../ui/icon.js';
import { Badge, Clip } from '../ui/marks.js';
import { html, useLayoutEffect, useState } from '../view.js';

export const DEAD_SUBQUEUES = [['DEAD_LETTER', 'Dead letters'], ['TRANSFER_DEAD_LETTER', 'Failed transfers']];
const SUBQUEUES = [['MAIN', 'Messages'], ...DEAD_SUBQUEUES];
const STATES = [['', 'Any'], ['ACTIVE', 'Active'], ['SCHEDULED', 'Scheduled'], ['DEFERRED', 'Deferred'], ['RETRYING', 'Retrying']];
const FURTHER = ['where', 'state', 'session', 'since', 'until'];

// Text that is no time goes as it is, for the broker to refuse.
const instant = (local) => local && (new Date(local).toJSON() ?? local);

export const subqueueOf = ({ list = 'MAIN' }) => `SUBQUEUE_${list}`;

export const selectionOf = ({ text, where, state, session, since, until, reason }) => ({
  bodyContains: text && encodeText(text),
  where,
  states: state && [`MESSAGE_STATE_${state}`],
  sessionId: session,
  since: instant(since),
  until: instant(until),
  deadLetterReason: reason,
});

export const narrows = (criteria) => Object.values(selectionOf(criteria)).some((value) => value !== undefined);

/** `onRepeat` is called for a search that is the same as the one in view. */
export function SearchForm({ entity, criteria, onRepeat }) {
  const [form, bind, change] = useForm(criteria);
  const [further, setFurther] = useState(FURTHER.some((name) => criteria[name]));
  useLayoutEffect(() => change(Object.fromEntries(['text', ...FURTHER].map((name) => [name, criteria[name]]))), [JSON.stringify(criteria)]);

  const search = (changes) => {
    const typed = Object.fromEntries(['text', ...FURTHER].map((name) => [name, form[name] || undefined]));
    const address = entityLink(entity.name, 'messages', { list: criteria.list, reason: criteria.reason, ...typed, ...changes });
    if (address === location.hash) onRepeat();
    else go(address);
  };
  const submit = (event) => {
    event.preventDefault();
    search();
  };
  return html`
    <form class="card padded stack" role="search" onSubmit=${submit}>
      <div class="row">
        ${entity.kind !== 'KIND_TOPIC' && html`
          <${Choice} label="Look in" options=${SUBQUEUES} value=${criteria.list ?? 'MAIN'} onValue=${(list) => search({ list, reason: undefined, state: undefined })} />`}
        <${Search} label="Text in the body" ...${bind('text')} />
        <button type="button" aria-expanded=${further} onClick=${() => setFurther(!further)}><${Icon} name="filter" />Filters</button>
        <${Submit}>Search<//>
      </div>
      ${further && html`
        <${Field} label="SQL filter" class="mono" placeholder="sys.Subject = 'order.new' AND qty > 5" ...${bind('where')} />
        <div class="fields">
          <${Field} label="State" options=${STATES} ...${bind('state')} />
          <${Field} label="Session" ...${bind('session')} />
          <${Field} label="From" type="datetime-local" ...${bind('since')} />
          <${Field} label="Before" type="datetime-local" ...${bind('until')} />
        </div>`}
      ${narrows(criteria) && html`
        <div class="row">
          ${criteria.reason !== undefined && html`<${Badge} tone="bad"><${Clip} text=${`Reason: ${criteria.reason || 'none'}`} /><//>`}
          <a href=${entityLink(entity.name, 'messages', { list: criteria.list })}>Clear the search</a>
        </div>`}
    </form>`;
}
