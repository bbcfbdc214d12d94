// The columns of a table of EntityStats.
import { backlog, deadLetters, HIGH_SKEW } from '../figures.js';
import { rate, span } from '../format.js';
import { Badge, EntityName, Figure, NONE } from '../ui/marks.js';
import { html } from '../view.js';

export function Skew({ skew }) {
  const text = `${skew.toFixed(1)}×`;
  return skew >= HIGH_SKEW ? html`<${Badge} tone="warn">${text}<//>` : text;
}

const figure = (title, order, cell) => ({ title, order, cell, class: 'end' });

export const COLUMNS = {
  name: { title: 'Name', order: 'NAME', direction: 'ascending', class: 'fill', cell: (e) => html`<${EntityName} name=${e.name} kind=${e.kind} />` },
  backlog: figure('Backlog', 'BACKLOG', (e) => html`<${Figure} n=${backlog(e.stats.counts)} />`),
  sent: figure('Sent/s', 'RATE', (e) => html`<${Figure} n=${e.stats.rates.sent} format=${rate} />`),
  completed: figure('Completed/s', null, (e) => html`<${Figure} n=${e.stats.rates.completed} format=${rate} />`),
  oldest: figure('Oldest', 'AGE', (e) => (e.stats.oldestAgeSeconds ? span(e.stats.oldestAgeSeconds) : NONE)),
  dead: figure('Dead letters', 'DEAD_LETTERS', (e) => html`<${Figure} n=${deadLetters(e.stats.counts)} tone="bad" />`),
  skew: figure('Skew', 'SKEW', (e) => (e.skew && e.fragments > 1 ? html`<${Skew} skew=${e.skew} />` : NONE)),
  fragments: figure('Fragments', null, (e) => (
    e.unavailableFragments ? html`<${Badge} dot tone="bad">${e.unavailableFragments} of ${e.fragments} down<//>` : e.fragments)),
};
