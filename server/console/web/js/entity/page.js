// One entity, with a tab for each thing that its kind has and the key may see.
import { useCaller } from '../caller.js';
import { LIVE, useCall } from '../calls.js';
import { deadLetters, topicOf } from '../figures.js';
import { compact, plural, words } from '../format.js';
import { entityLink } from '../route.js';
import { Card, Heading } from '../ui/boxes.js';
import { Badge } from '../ui/marks.js';
import { Empty, Failure, Skeleton } from '../ui/states.js';
import { html } from '../view.js';
import { DeadLetters } from './dead-letters.js';
import { Locks } from './locks.js';
import { Messages } from './messages.js';
import { Rules } from './rules.js';
import { Send } from './send.js';
import { Sessions } from './sessions.js';
import { Subscriptions } from './subscriptions.js';
import { Summary } from './summary.js';

const received = ({ kind }) => kind !== 'KIND_TOPIC';

// A key may lack the right to read an entity's kind or settings. It is then offered all that might apply.
const TABS = [
  { path: 'summary', label: 'Summary', right: 'monitor', view: Summary },
  { path: 'subscriptions', label: 'Subscriptions', right: 'manage', view: Subscriptions, has: ({ kind }) => kind === 'KIND_TOPIC' },
  { path: 'messages', label: 'Messages', right: 'listen', view: Messages },
  { path: 'dead-letters', label: 'Dead letters', right: 'listen', view: DeadLetters, has: received },
  { path: 'sessions', label: 'Sessions', right: 'listen', view: Sessions, has: ({ settings }) => !settings || settings.sessions },
  { path: 'locks', label: 'Locks', right: 'listen', view: Locks, has: received },
  { path: 'rules', label: 'Rules', right: 'listen', view: Rules, has: ({ kind }) => kind === 'KIND_TOPIC' || kind === 'KIND_SUBSCRIPTION' },
  { path: 'send', label: 'Send', right: 'send', view: Send, has: ({ name }) => !topicOf(name) },
];

const Badges = ({ entity: { kind, settings, fragments = [], handover } }) => {
  const down = fragments.filter(({ available }) => !available).length;
  return html`
    ${kind && html`<${Badge} tone="accent">${words(kind, 'KIND')}<//>`}
    ${settings?.sessions && html`<${Badge}>Sessions<//>`}
    ${settings?.status && settings.status !== 'STATUS_ACTIVE' && html`<${Badge} dot tone="warn">${words(settings.status, 'STATUS')}<//>`}
    ${handover && html`<${Badge} dot tone="info">Handing over<//>`}
    ${down > 0 && html`<${Badge} dot tone="bad">${plural(down, 'fragment')} down<//>`}`;
};

export function EntityPage({ name, tab, params }) {
  const caller = useCaller();
  const topic = topicOf(name);
  const describable = caller.can(topic ? 'listen' : 'manage');
  const described = useCall('GetEntity', describable && { name }, LIVE);
  const entity = described.data ?? { name };
  const tabs = TABS.filter(({ right, has }) => caller.can(right) && (!has || has(entity)));
  const current = tabs.find(({ path }) => path === tab) ?? tabs[0];
  const dead = entity.counts && deadLetters(entity.counts);
  const heading = html`
    <${Heading} title=${entity.name} badges=${html`<${Badges} entity=${entity} />`}
      about=${topic && caller.can('monitor') && html`Of the topic <a href=${entityLink(topic)}>${topic}</a>`} />`;

  if (described.error?.code === 'not_found') {
    return html`${heading}<${Card}><${Empty} icon="search" title="No such entity">It may have been deleted, or its name mistyped.<//><//>`;
  }
  if (describable && !described.data) {
    return html`${heading}${described.error ? html`<${Failure} error=${described.error} retry=${described.reload} />` : html`<${Skeleton} />`}`;
  }
  if (!current) return html`${heading}<${Card}><${Empty} icon="lock" title="Nothing to show">This key has no right that applies here.<//><//>`;
  return html`
    ${heading}
    <nav class="tabs" aria-label="Entity">
      ${tabs.map(({ path, label }) => html`
        <a key=${path} href=${entityLink(name, path)} aria-current=${path === current.path ? 'page' : undefined}>
          ${label}${path === 'dead-letters' && dead > 0 && html`<${Badge} tone="bad">${compact(dead)}<//>`}
        </a>`)}
    </nav>
    <${current.view} entity=${entity} params=${params} onChange=${described.reload} />`;
}
