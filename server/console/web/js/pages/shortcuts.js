import { setSingleKeys, singleKeysOn } from '../preferences.js';
import { go, link } from '../route.js';
import { Facts } from '../ui/boxes.js';
import { Dialog } from '../ui/dialog.js';
import { Check } from '../ui/form.js';
import { html, useLayoutEffect } from '../view.js';

/** `open` is given the name of one of the shell's dialogs. */
export function useShortcuts(pages, open) {
  useLayoutEffect(() => {
    let previous;
    const actionOf = (event) => {
      if (event.ctrlKey || event.metaKey) return event.key === 'k' && (() => open('jump'));
      if (event.altKey || !singleKeysOn() || event.target.matches('input, select, textarea')) return null;
      if (event.key === '?') return () => open('help');
      if (event.key === '/') {
        const search = document.querySelector('main [type=search]');
        return () => (search ? search.focus() : open('jump'));
      }
      const page = previous === 'g' && pages.find(({ letter }) => letter === event.key);
      return page && (() => go(link(page.path)));
    };
    const listener = (event) => {
      const action = !document.querySelector('dialog[open]') && actionOf(event);
      previous = event.key;
      if (!action) return;
      event.preventDefault();
      action();
    };
    addEventListener('keydown', listener);
    return () => removeEventListener('keydown', listener);
  }, []);
}

const keys = (...names) => html`<span class="row">${names.map((name) => html`<kbd>${name}</kbd>`)}</span>`;

export const ShortcutHelp = ({ pages, onClose }) => html`
  <${Dialog} title="Keyboard shortcuts" onClose=${onClose}>
    <${Facts} facts=${[
      [keys('Ctrl K'), 'Go to an entity'],
      [keys('/'), 'Search this page'],
      ...pages.map(({ letter, label }) => [keys('g', letter), label]),
      [keys('?'), 'This list'],
      [keys('Esc'), 'Close a dialog'],
    ]} />
    <section><${Check} label="Use the shortcuts that have no Ctrl" value=${singleKeysOn()} onValue=${setSingleKeys} /></section>
  <//>`;
