// What holds a page's content.
import { html, useLayoutEffect } from '../view.js';

export function Heading({ title, about, badges, children }) {
  useLayoutEffect(() => { document.title = `${title} · busd`; }, [title]);
  return html`
    <header class="heading">
      <div>
        <div class="row"><h1>${title}</h1>${badges}</div>
        ${about && html`<p class="muted">${about}</p>`}
      </div>
      <div class="row">${children}</div>
    </header>`;
}

export const Card = ({ title, about, tools, children }) => html`
  <section class="card" aria-label=${title}>
    ${title && html`<header><div><h2>${title}</h2>${about && html`<p class="muted small">${about}</p>`}</div>${tools}</header>`}
    ${children}
  </section>`;

/** Each tile has a label, a figure, a note and perhaps a tone. */
export const Tiles = ({ tiles }) => html`
  <dl class="tiles">
    ${tiles.map(({ label, figure, note, tone }) => html`
      <div class="card tile ${tone || ''}"><dt>${label}</dt><dd class="figure">${figure}</dd><dd class="muted small">${note}</dd></div>`)}
  </dl>`;

/** Lists pairs of a label and a value, less those that have no value. */
export const Facts = ({ facts }) => html`
  <dl class="facts">${facts.filter(([, value]) => value || value === 0).map(([label, value]) => html`<dt>${label}</dt><dd>${value}</dd>`)}</dl>`;
