import { html, useId, useState } from '../view.js';
import { Icon } from './icon.js';

/** Gives a form's values, a function that binds a field to one of them, and one that changes some. */
export function useForm(initial) {
  const [values, setValues] = useState(initial);
  const change = (some) => setValues((last) => ({ ...last, ...some }));
  const bind = (name) => ({ name, value: values[name] ?? '', onValue: (value) => change({ [name]: value }) });
  return [values, bind, change];
}

const PLAIN_TEXT = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false };

/** An input or, given `options` as pairs of a value and its label, a select; or, given `rows`, a text area. */
export function Control({ options, onValue, ...rest }) {
  const onInput = (event) => onValue(event.target.value);
  if (options) return html`<select onChange=${onInput} ...${rest}>${options.map(([value, label]) => html`<option value=${value}>${label}</option>`)}</select>`;
  return html`<${rest.rows ? 'textarea' : 'input'} onInput=${onInput} ...${PLAIN_TEXT} ...${rest} />`;
}

export function Field({ label, hint, ...rest }) {
  const id = useId();
  return html`
    <div class="field">
      <span><label for=${id}>${label}</label></span>
      <${Control} id=${id} aria-describedby=${hint && `${id}-hint`} ...${rest} />
      ${hint && html`<small id="${id}-hint">${hint}</small>`}
    </div>`;
}

export const Check = ({ label, name, value, onValue }) => html`
  <label class="check"><input type="checkbox" name=${name} checked=${Boolean(value)} onChange=${(event) => onValue(event.target.checked)} />${label}</label>`;

export const Search = ({ label, ...rest }) => html`
  <div class="search"><${Icon} name="search" /><${Control} type="search" aria-label=${label} placeholder=${label} ...${rest} /></div>`;

/** One of a few, all in view. */
export const Choice = ({ label, options, value, onValue }) => html`
  <div class="choice" role="group" aria-label=${label}>
    ${options.map(([option, text]) => html`<button type="button" aria-pressed=${option === value} onClick=${() => onValue(option)}>${text}</button>`)}
  </div>`;

export const Submit = ({ tone = 'accent', busy, disabled, children }) => html`
  <button type="submit" class="solid ${tone}" aria-disabled=${Boolean(busy)} disabled=${disabled}>${children}</button>`;
