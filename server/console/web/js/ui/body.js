// Shows a message's body or a session's state.
import { decodeText, fromBase64, sizeOf, toHex } from '../bytes.js';
import { size } from '../format.js';
import { html, useMemo, useState } from '../view.js';
import { Choice } from './form.js';

const SHOWN_BYTES = 64 << 10;
const MOST_INDENTS = 16;

/** Lays JSON out token by token, since parsing it would round its numbers. It gives null for other text. */
function layOut(text) {
  try {
    if (typeof JSON.parse(text) !== 'object') return null;
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = (change) => `\n${'  '.repeat(Math.min(depth += change, MOST_INDENTS))}`;
  const toned = (tone, token) => html`<span class="toned ${tone}">${token}</span>`;
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g);
  return tokens.map((token, i) => {
    if (token === '{' || token === '[') return token + newLine(1);
    if (token === '}' || token === ']') return newLine(-1) + token;
    if (token === ',') return token + newLine(0);
    if (token === ':') return ': ';
    if (tokens[i + 1] === ':') return toned('accent', token);
    return toned(token.startsWith('"') ? 'good' : 'warn', token);
  });
}

function download(base64, name) {
  const href = URL.createObjectURL(new Blob([fromBase64(base64)], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function Body({ title, base64, fileName }) {
  const views = useMemo(() => {
    const text = decodeText(base64, SHOWN_BYTES);
    return { JSON: text && layOut(text), Text: text, Hex: toHex(fromBase64(base64, SHOWN_BYTES), ' ') };
  }, [base64]);
  const names = Object.keys(views).filter((name) => views[name]);
  const [view, setView] = useState(names[0]);
  const bytes = sizeOf(base64);
  return html`
    <section>
      <div class="row">
        <h3>${title}</h3>
        <span class="muted">${bytes ? size(bytes) : 'Empty'}${bytes > SHOWN_BYTES && `, of which ${size(SHOWN_BYTES)} is shown`}</span>
        ${bytes > 0 && html`
          <span class="push"><${Choice} label="Show as" options=${names.map((name) => [name, name])} value=${view} onValue=${setView} /></span>
          <button type="button" onClick=${() => download(base64, fileName)}>Download</button>`}
      </div>
      ${bytes > 0 && html`<pre class="body" tabindex="0">${views[view]}</pre>`}
    </section>`;
}
