// A line chart of samples over time.
import { clock, compact, rate } from '../format.js';
import { html, useLayoutEffect, useRef, useState } from '../view.js';
import { Card } from './boxes.js';

const HEIGHT = 176;
const MARGIN = { top: 8, right: 6, bottom: 22, left: 40 };
const GRID_STEPS = 4;
const LEAST_SPAN_MS = 30_000;
// No line is drawn across a longer time without samples.
const GAP_MS = 15_000;

function useWidth() {
  const element = useRef();
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

/** The least round step at which the grid reaches a value. */
function gridStep(highest) {
  const least = Math.max(highest / GRID_STEPS, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 3, 5, 10].map((n) => n * power).find((step) => step >= least);
}

function unbrokenRuns(samples) {
  const runs = [];
  samples.forEach((sample, i) => {
    if (i === 0 || sample.at - samples[i - 1].at > GAP_MS) runs.push([]);
    runs.at(-1).push(sample);
  });
  return runs;
}

/** Each series has a label, a tone, and a function that reads its value from a sample. There is at least one sample. */
export function Chart({ title, series, samples }) {
  const [element, width] = useWidth();
  const [pointer, setPointer] = useState();
  const end = samples.at(-1).at;
  const start = Math.min(samples[0].at, end - LEAST_SPAN_MS);
  const step = gridStep(Math.max(...series.flatMap(({ read }) => samples.map(read))));
  const right = width - MARGIN.right;
  const floor = HEIGHT - MARGIN.bottom;
  const x = (at) => MARGIN.left + ((at - start) / (end - start)) * (right - MARGIN.left);
  const y = (value) => floor - (value / (step * GRID_STEPS)) * (floor - MARGIN.top);
  const distance = (sample) => Math.abs(x(sample.at) - (pointer ?? right));
  const chosen = samples.reduce((a, b) => (distance(b) < distance(a) ? b : a));

  const grid = Array.from({ length: GRID_STEPS + 1 }, (_, i) => html`
    <line x1=${MARGIN.left} x2=${right} y1=${y(i * step)} y2=${y(i * step)} />
    <text x=${MARGIN.left - 8} y=${y(i * step) + 4} text-anchor="end">${compact(i * step)}</text>`);
  const times = [[start, 'start'], [(start + end) / 2, 'middle'], [end, 'end']].map(([at, anchor]) => html`
    <text x=${x(at)} y=${HEIGHT - 4} text-anchor=${anchor}>${clock(at)}</text>`);
  const draw = ({ tone, read }) => html`
    <g class=${tone}>
      ${unbrokenRuns(samples).map((run) => {
        const path = `M${run.map((sample) => `${x(sample.at)} ${y(read(sample))}`).join('L')}`;
        return html`<path class="area" d="${path}V${floor}H${x(run[0].at)}z" /><path class="trace" d=${path} />`;
      })}
      <circle cx=${x(chosen.at)} cy=${y(read(chosen))} r="4" />
    </g>`;
  const legend = html`
    <ul class="legend">${series.map(({ label, tone, read }) => html`<li class="dot ${tone}">${label} <b>${rate(read(chosen))}</b></li>`)}</ul>`;

  return html`
    <${Card} title=${title} tools=${legend}>
      <div class="chart" ref=${element}>
        <svg height=${HEIGHT} role="img" aria-label="${title}, since ${clock(samples[0].at)}"
          onPointerMove=${(event) => setPointer(event.offsetX)} onPointerLeave=${() => setPointer()}>
          ${width > 0 && [grid, times, series.map(draw).reverse()]}
          ${samples.length < 4 && html`<text class="hint" x="50%" y=${y(2.5 * step) + 4} text-anchor="middle">It fills while this page is open</text>`}
          ${pointer !== undefined && html`<line class="cursor" x1=${x(chosen.at)} x2=${x(chosen.at)} y1=${MARGIN.top} y2=${floor} />`}
        </svg>
      </div>
    <//>`;
}
