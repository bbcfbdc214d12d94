// How an entity's load is spread.
import { backlog, deadLetters, HIGH_SKEW } from '../figures.js';
import { count, percent, rate, span } from '../format.js';
import { Card } from '../ui/boxes.js';
import { Badge, Clip, Figure, Meter, NONE } from '../ui/marks.js';
import { Empty } from '../ui/states.js';
import { Table } from '../ui/table.js';
import { html } from '../view.js';

/** A column of bars, in which those far above the mean stand out if there is skew. */
function bars(title, fragments, skew, read, format) {
  const values = fragments.filter(({ available }) => available).map(({ stats }) => read(stats));
  const highest = Math.max(...values);
  const mean = values.reduce((sum, n) => sum + n, 0) / values.length;
  const cell = ({ available, stats }) => (available ? html`
    <span class="row">
      <${Figure} n=${read(stats)} format=${format} />
      <${Meter} share=${read(stats) / highest} tone=${skew >= HIGH_SKEW && read(stats) >= mean * HIGH_SKEW ? 'warn' : 'accent'} />
    </span>` : NONE);
  return { title, cell, class: 'end' };
}

const skewBadge = (label, skew) => skew > 0 && html`<${Badge} tone=${skew >= HIGH_SKEW ? 'warn' : 'plain'}>${label} ${skew.toFixed(1)}×<//>`;

export function Fragments({ summary, fragments }) {
  const columns = [
    { title: 'Id', cell: (f) => html`<span class="strong">${f.id}</span>` },
    { title: 'Store', cell: (f) => f.store },
    { title: 'Health', cell: (f) => html`<${Badge} dot tone=${f.available ? 'good' : 'bad'}>${f.available ? 'Up' : 'Down'}<//>` },
    bars('Sent/s', fragments, summary.skew, ({ rates }) => rates.sent, rate),
    bars('Backlog', fragments, summary.backlogSkew, ({ counts }) => backlog(counts), count),
    { title: 'Oldest', class: 'end', cell: (f) => (f.stats.oldestAgeSeconds ? span(f.stats.oldestAgeSeconds) : NONE) },
    { title: 'Dead', class: 'end', cell: (f) => (f.available ? html`<${Figure} n=${deadLetters(f.stats.counts)} tone="bad" />` : NONE) },
  ];
  const several = fragments.length > 1;
  return html`
    <${Card} title="Fragments" about=${several && 'Skew is the busiest over the mean, pins aside, so 1× is even.'}
      tools=${several && html`<span class="row">${skewBadge('Send skew', summary.skew)}${skewBadge('Backlog skew', summary.backlogSkew)}</span>`}>
      <${Table} label="Fragments" short columns=${columns} rows=${fragments} />
    <//>`;
}

const HOT_KEYS = [
  { title: 'Key', class: 'fill', cell: ({ key }) => html`<${Clip} class="mono" text=${key} />` },
  { title: 'Fragment', class: 'end', cell: ({ fragment }) => fragment },
  { title: 'Share of sends', class: 'end', cell: ({ share }) => html`<span class="row">${percent(share)}<${Meter} share=${share} /></span>` },
];

export const HotKeys = ({ keys, withheld }) => html`
  <${Card} title="Hot keys" about="Estimated from the last minute or so.">
    <${Table} label="Hot keys" columns=${HOT_KEYS} rows=${keys} empty=${withheld
      ? html`<${Empty} icon="lock" title="Not shown">Keys are users' data, and need the manage right.<//>`
      : html`<${Empty} icon="check" tone="good" title="No key stands out">One that gets 1% of the sends or more appears here.<//>`} />
  <//>`;
