// A message that is being written, to be sent, resent or tried against rules.
import { decodeText, encodeText } from '../bytes.js';
import { Control, Field, useForm } from '../ui/form.js';
import { Icon, IconButton } from '../ui/icon.js';
import { propertyRows, readProperties, typeName, TYPES } from '../values.js';
import { html } from '../view.js';

const FIELDS = [
  ['id', 'Message id'], ['subject', 'Subject'], ['partitionKey', 'Partition key'],
  ['sessionId', 'Session'], ['correlationId', 'Correlation id'], ['contentType', 'Content type'],
];

/** What is not edited stays exactly as it is in the original, which a text area could not promise of a body. */
export function useDraft(original) {
  const [form, bind, change] = useForm(() => {
    const text = decodeText(original.body ?? '');
    return { ...original, text, originalText: text, rows: propertyRows(original.properties) };
  });
  const message = () => {
    const { text, originalText, rows, ...fields } = form;
    return {
      ...fields,
      sessionId: fields.sessionId || (original.sessionId === '' ? '' : undefined),
      body: text === originalText ? original.body : encodeText(text),
      properties: readProperties(rows),
    };
  };
  return { form, bind, change, message };
}

function Properties({ rows, onRows }) {
  const bind = (index, part, label) => ({
    'aria-label': `${label} of property ${index + 1}`,
    value: rows[index][part],
    onValue: (value) => onRows(rows.with(index, { ...rows[index], [part]: value })),
  });
  return html`
    <fieldset>
      <legend>Properties</legend>
      ${rows.map((row, i) => html`
        <div class="property">
          <${Control} placeholder="Name" ...${bind(i, 'name', 'Name')} />
          <${Control} options=${TYPES.map((type) => [type, typeName(type)])} ...${bind(i, 'type', 'Type')} />
          <${Control} placeholder="Value" disabled=${row.type === 'null'} ...${bind(i, 'text', 'Value')} />
          <${IconButton} icon="close" label="Remove property ${i + 1}" onClick=${() => onRows(rows.toSpliced(i, 1))} />
        </div>`)}
      <button type="button" onClick=${() => onRows([...rows, { name: '', type: 'text', text: '' }])}><${Icon} name="plus" />Add a property</button>
    </fieldset>`;
}

export const MessageFields = ({ draft: { form, bind, change }, bodiless }) => html`
  ${!bodiless && (form.text === null
    ? html`<p class="muted">The body is not text, and is kept as it is.</p>`
    : html`<${Field} label="Body" class="mono" rows="7" ...${bind('text')} />`)}
  <div class="fields">${FIELDS.map(([name, label]) => html`<${Field} label=${label} ...${bind(name)} />`)}</div>
  <${Properties} rows=${form.rows} onRows=${(rows) => change({ rows })} />`;
