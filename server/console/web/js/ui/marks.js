// Small things that stand in a line or a cell.
import { count, fromMicros, moment, percent, relative, words } from '../format.js';
import { entityLink } from '../route.js';
import { html } from '../view.js';
import { Icon } from './icon.js';

export const NONE = html`<span class="muted">–</span>`;

export const Badge = ({ tone = 'plain', dot, children }) => html`<span class="badge ${tone} ${dot ? 'dot' : ''}">${children}</span>`;

/** Users' text, cut to one line. */
export const Clip = ({ text, class: more = '' }) => html`<span class="clip ${more}" title=${text}>${text}</span>`;

/** Zeros fade, so that the rest stand out. */
export const Figure = ({ n, tone, format = count }) => html`
  <span class=${Number(n) === 0 ? 'muted' : tone ? `toned strong ${tone}` : ''}>${format(n)}</span>`;

/** Takes a timestamp, or Unix microseconds of which 0 is none. */
export function When({ at, micros }) {
  if (!at && !Number(micros)) return NONE;
  const date = at ? new Date(at) : fromMicros(micros);
  return html`<time datetime=${date.toISOString()} title=${moment(date)}>${relative(date)}</time>`;
}

/** With a label it is a progress bar; without, it only draws a figure that stands beside it. */
export function Meter({ share, tone = 'accent', label }) {
  const part = Math.min(share || 0, 1);
  const role = label ? { role: 'progressbar', 'aria-label': label, 'aria-valuenow': Math.round(part * 100) } : { 'aria-hidden': true };
  return html`<span class="meter ${tone} ${label ? 'full' : ''}" ...${role}><span style=${{ width: percent(part) }} /></span>`;
}

export const KindIcon = ({ kind }) => html`
  <span class="row muted" role="img" aria-label=${words(kind, 'KIND')} title=${words(kind, 'KIND')}><${Icon} name=${words(kind, 'KIND').toLowerCase()} /></span>`;

export const EntityName = ({ name, kind }) => html`
  <span class="row tight"><${KindIcon} kind=${kind} /><a class="clip" href=${entityLink(name)} title=${name}>${name}</a></span>`;

const STORE_TONES = { STORE_STATE_SERVING: 'good', STORE_STATE_OPENING: 'info', STORE_STATE_COPYING: 'info', STORE_STATE_FULL: 'warn', STORE_STATE_DISABLED: 'warn' };
export const storeTone = (state) => STORE_TONES[state] ?? 'bad';
export const StoreState = ({ state }) => html`<${Badge} dot tone=${storeTone(state)}>${words(state, 'STORE_STATE')}<//>`;
