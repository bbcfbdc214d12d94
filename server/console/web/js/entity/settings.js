import { capital, moment, size, span, words } from '../format.js';
import { entityLink } from '../route.js';
import { Card, Facts } from '../ui/boxes.js';
import { Empty } from '../ui/states.js';
import { html } from '../view.js';

const duration = (text) => (parseFloat(text) ? span(parseFloat(text)) : 'None');
const bytes = (n) => (Number(n) ? size(n) : 'None');
const code = (text) => text && html`<code>${text}</code>`;
const target = (name) => name && html`<a href=${entityLink(name)}>${name}</a>`;

// A setting that is not named here is still shown, under its own name.
const KNOWN = {
  status: ['Status', (status) => words(status, 'STATUS')],
  lockDuration: ['Lock', duration],
  dedupWindow: ['Duplicate window', duration],
  timeToLive: ['Time to live', duration],
  autoDeleteOnIdle: ['Delete when idle', duration],
  retryDelay: ['Retry delay', duration],
  retryMaxDelay: ['Longest retry delay', duration],
  maxMessageBytes: ['Largest message', bytes],
  maxSizeBytes: ['Size limit', bytes],
  keyExpr: ['Key expression', code],
  pins: ['Pinned keys', ({ items }) => items.map(({ key, prefix }) => (prefix ? `${key}…` : key)).join(', ')],
  hotKeys: ['Spread keys', ({ items }) => items.map(({ key, fragments }) => `${key} over ${fragments}`).join(', ')],
  forwardTo: ['Forwards to', target],
  forwardDeadLettersTo: ['Dead letters go to', target],
};

function plain(value) {
  if (typeof value === 'boolean') return value ? 'Yes' : 'No';
  return typeof value === 'object' ? JSON.stringify(value) : value;
}

function fact([name, value]) {
  const [label, show] = KNOWN[name] ?? [capital(name.replace(/[A-Z]/g, ' $&').toLowerCase()), plain];
  return [label, show(value)];
}

export function Settings({ entity: { settings, createdAt } }) {
  if (!settings) return html`<${Card} title="Settings"><${Empty} icon="lock" title="Not shown">They need the manage right.<//><//>`;
  const applies = ([name]) => !name.startsWith('retry') || name === 'retryDelay' || parseFloat(settings.retryDelay) > 0;
  const facts = [...Object.entries(settings).filter(applies).map(fact), ['Created', moment(new Date(createdAt))]];
  return html`<${Card} title="Settings"><div class="padded"><${Facts} facts=${facts} /></div><//>`;
}
