// What stands in for data that is missing, on its way or out of reach.
import { capital } from '../format.js';
import { html } from '../view.js';
import { Icon } from './icon.js';

const ICONS = { good: 'check', info: 'info', warn: 'alert', bad: 'alert' };

export const Notice = ({ tone, action, children }) => html`
  <div class="notice ${tone}" role=${tone === 'bad' ? 'alert' : 'status'}><${Icon} name=${ICONS[tone]} /><div>${children}</div>${action}</div>`;

export const Failure = ({ error, retry, children }) => error && html`
  <${Notice} tone="bad" action=${retry && html`<button type="button" onClick=${retry}>Try again</button>`}>
    ${capital(error.message).replace(/\.?$/, '.')} ${children}
  <//>`;

/** For a change, which unlike a reading may have been made all the same. */
export const ActionFailure = ({ error }) => html`
  <${Failure} error=${error}>${error?.outcomeUnknown && 'It may have taken effect, so look before you try again.'}<//>`;

export const Empty = ({ icon, tone = 'plain', title, action, children }) => html`
  <div class="empty ${tone}"><${Icon} name=${icon} /><p class="strong">${title}</p><p class="muted">${children}</p>${action}</div>`;

export const Skeleton = () => html`<div class="skeleton" role="status" aria-busy="true" aria-label="Loading"><i /><i /><i /><i /></div>`;

/** Gives the data of a useCall to its child, which is a function. */
export const Loaded = ({ from: { data, error, reload }, children }) => html`
  <${Failure} error=${error} retry=${reload}>${data && 'What is shown is out of date.'}<//>
  ${data ? children(data) : !error && html`<${Skeleton} />`}`;

export const FragmentsDown = ({ fragments }) => fragments?.length > 0 && html`
  <${Notice} tone="warn">Left out, since their stores are down: fragment${fragments.length > 1 && 's'} ${fragments.join(', ')}.<//>`;
