// Says for a moment that a change has been made.
import { html, useEffect, useState } from '../view.js';
import { Icon } from './icon.js';

const SHOWN_MS = 6000;
let show;

export const toast = (text) => show({ text });

export function Toasts() {
  const [shown, setShown] = useState();
  show = setShown;
  useEffect(() => {
    const timer = setTimeout(() => setShown(), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`<div class="toasts" role="status">${shown && html`<div class="notice good"><${Icon} name="check" /><div>${shown.text}</div></div>`}</div>`;
}
