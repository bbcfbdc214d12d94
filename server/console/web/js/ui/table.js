import { html } from '../view.js';
import { Icon } from './icon.js';

/**
 * A column has a `title`, a `cell` function, and perhaps a `class` and the `order` that sorts by it.
 * One that is falsy is left out. `onOpen` is a shortcut for the mouse: the row needs a button too.
 */
export function Table({ label, columns, rows, rowKey, empty, order, onOrder, onOpen, short }) {
  if (rows.length === 0) return empty;
  const shown = columns.filter(Boolean);
  const head = (column) => {
    const sorted = column.order && column.order === order;
    const title = column.title ?? html`<span class="unseen">Actions</span>`;
    return html`
      <th scope="col" class=${column.class} aria-sort=${sorted ? column.direction ?? 'descending' : undefined}>
        ${column.order && onOrder
          ? html`<button class="link" onClick=${() => onOrder(column.order)}>${title}${sorted && html`<${Icon} name="down" />`}</button>`
          : title}
      </th>`;
  };
  return html`
    <div class="scroll ${short ? 'short' : ''}">
      <table aria-label=${label}>
        <thead><tr>${shown.map(head)}</tr></thead>
        <tbody>
          ${rows.map((row) => html`
            <tr key=${rowKey?.(row)} class=${onOpen && 'opens'} onClick=${onOpen && (() => onOpen(row))}>
              ${shown.map((column) => html`<td class=${column.class}>${column.cell(row)}</td>`)}
            </tr>`)}
        </tbody>
      </table>
    </div>`;
}

// A button that became disabled would drop the focus.
const Step = ({ go, children }) => html`<button aria-disabled=${!go} onClick=${go || undefined}>${children}</button>`;

/** `previous` and `next` turn the page, and are falsy at the ends. */
export const Pager = ({ previous, next, children }) => html`
  <footer>
    <span class="row" role="status">${children}</span>
    ${(previous || next) && html`<span class="row push"><${Step} go=${previous}>Previous<//><${Step} go=${next}>Next<//></span>`}
  </footer>`;
