import { useAction } from '../calls.js';
import { html, useId, useLayoutEffect, useRef } from '../view.js';
import { Submit } from './form.js';
import { IconButton } from './icon.js';
import { ActionFailure } from './states.js';
import { toast } from './toast.js';

// A modal dialog makes the page inert, but would let Tab leave for the browser's own controls.
function wrapFocus(event) {
  if (event.key !== 'Tab') return;
  const stops = [...event.currentTarget.querySelectorAll(':is(a[href], button, input, select, textarea, [tabindex="0"]):not(:disabled)')];
  const [from, to] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
  if (event.target === from) {
    event.preventDefault();
    to.focus();
  }
}

/** It is open while it is rendered, and then gives the focus back. Its `shape` is wide, high or drawer. */
export function Dialog({ title, shape, onClose, children }) {
  const element = useRef();
  const id = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    return () => dialog.close();
  }, []);
  const cancel = (event) => {
    event.preventDefault();
    onClose();
  };
  return html`
    <dialog ref=${element} class=${shape} aria-labelledby=${id} onCancel=${cancel} onKeyDown=${wrapFocus}>
      <header><h2 id=${id} class="clip">${title}</h2><${IconButton} icon="close" label="Close" onClick=${onClose} /></header>
      <div class="padded stack">${children}</div>
    </dialog>`;
}

/** Asks before a change. `act` makes it, and resolves to words that say what was done. */
export function Confirm({ title, shape, verb, tone, disabled, act, onDone, onClose, children }) {
  const action = useAction(async () => {
    toast(await act());
    onClose();
    onDone?.();
  });
  return html`
    <${Dialog} title=${title} shape=${shape} onClose=${onClose}>
      <form class="stack" onSubmit=${action.run}>
        ${children}
        <${ActionFailure} error=${action.error} />
        <div class="actions">
          <button type="button" onClick=${onClose}>Cancel</button>
          <${Submit} tone=${tone} busy=${action.busy} disabled=${disabled}>${verb}<//>
        </div>
      </form>
    <//>`;
}
