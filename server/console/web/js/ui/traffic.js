// The figures and charts of one entity, or of them all.
import { backlog, deadLetters } from '../figures.js';
import { count, rate, size, span } from '../format.js';
import { html, useMemo } from '../view.js';
import { Tiles } from './boxes.js';
import { Chart } from './chart.js';

const KEPT_MS = 10 * 60_000;

// The broker keeps no history, so the charts have what this tab has seen, by subject.
const histories = new Map();

function record(subject, stats) {
  const at = Date.now();
  const recent = (sample) => at - sample.at < KEPT_MS;
  for (const [other, samples] of histories) {
    if (!recent(samples.at(-1))) histories.delete(other);
  }
  histories.set(subject, [...(histories.get(subject) ?? []).filter(recent), { at, ...stats }]);
  return histories.get(subject);
}

const RATES = [
  { label: 'Sent', tone: 'accent', read: ({ rates }) => rates.sent },
  { label: 'Completed', tone: 'good', read: ({ rates }) => rates.completed },
  { label: 'Abandoned', tone: 'warn', read: ({ rates }) => rates.abandoned },
];

const DEPTHS = [
  { label: 'Backlog', tone: 'info', read: ({ counts }) => backlog(counts) },
  { label: 'Dead letters', tone: 'bad', read: ({ counts }) => deadLetters(counts) },
];

export function Traffic({ subject, stats }) {
  const samples = useMemo(() => record(subject, stats), [subject, stats]);
  const { counts, rates, oldestAgeSeconds } = stats;
  const dead = deadLetters(counts);
  const later = Number(counts.scheduled) + Number(counts.retrying);
  return html`
    <${Tiles} tiles=${[
      { label: 'Backlog', figure: count(backlog(counts)), note: `${count(counts.locked)} locked` },
      { label: 'Sent a second', figure: rate(rates.sent), note: `${rate(rates.completed)} completed` },
      { label: 'Oldest message', figure: oldestAgeSeconds ? span(oldestAgeSeconds) : '–', note: `${size(counts.bytes)} stored` },
      { label: 'Due later', figure: count(later), note: `and ${count(counts.deferred)} deferred` },
      { label: 'Dead letters', figure: count(dead), note: `${rate(rates.deadLettered)} more a second`, tone: dead > 0 && 'bad' },
    ]} />
    <div class="split">
      <${Chart} title="Messages a second" series=${RATES} samples=${samples} />
      <${Chart} title="Messages waiting" series=${DEPTHS} samples=${samples} />
    </div>`;
}
