import { html } from '../view.js';

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Strokes on a grid of 24.
const paths = {
  alert: 'M12 3.5 2.5 20h19zM12 10v4.5M12 17.2v.1',
  check: 'M4.5 12.5l5 5 10-11',
  close: 'M6 6l12 12M18 6 6 18',
  cluster: 'M4 4h16v6.5H4zM4 13.5h16V20H4zM7.5 7.2h.1M7.5 16.8h.1',
  down: 'M12 5v14M6 13l6 6 6-6',
  entities: 'M12 3 3 8l9 5 9-5zM3 12.3l9 5 9-5M3 16.5l9 5 9-5',
  filter: 'M4 7h16M7 12h10M10 17h4',
  info: `${circle(12, 12, 9)}M12 11v5.5M12 7.7v.1`,
  keyboard: 'M2.5 6h19v12h-19zM7 10h.1M12 10h.1M17 10h.1M8 14.5h8',
  leave: 'M10 4H5v16h5M10 12h11M17 8l4 4-4 4',
  lock: 'M5 11h14v9.5H5zM8 11V7.5a4 4 0 0 1 8 0V11',
  message: 'M3 5.5h18v13H3zM3.5 6.5 12 13l8.5-6.5',
  overview: 'M2.5 12.5H7L10 5l4 14 3-6.5h4.5',
  plus: 'M12 5v14M5 12h14',
  queue: 'M4 6v12M9 6v12M14 12h7M18 8.5l3.5 3.5-3.5 3.5',
  redrive: 'M9 4 4 9l5 5M4 9h10.5a5.5 5.5 0 0 1 0 11H10',
  refresh: 'M20 4v5h-5M19.6 9A8 8 0 1 0 20 13',
  search: `${circle(10.5, 10.5, 6.5)}M15.5 15.5l5 5`,
  send: 'M21 3 3 10l7.5 3.5L14 21zM10.5 13.5 21 3',
  subscription: 'M5 4v7a4 4 0 0 0 4 4h11M16 11l4 4-4 4',
  theme: 'M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z',
  topic: 'M3 12h18M8 12c4 0 3-7 8-7h5M8 12c4 0 3 7 8 7h5',
};

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${paths[name]} /></svg>`;

export const IconButton = ({ icon, label, ...rest }) => html`
  <button type="button" class="bare" aria-label=${label} title=${label} ...${rest}><${Icon} name=${icon} /></button>`;
