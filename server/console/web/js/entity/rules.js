// A subscription's rules. A topic has only the tester, which tries those of all its subscriptions.
import { call } from '../api.js';
import { Card } from '../ui/boxes.js';
import { Confirm } from '../ui/dialog.js';
import { Field, useForm } from '../ui/form.js';
import { Icon } from '../ui/icon.js';
import { Clip, NONE } from '../ui/marks.js';
import { Empty } from '../ui/states.js';
import { Table } from '../ui/table.js';
import { propertyRows } from '../values.js';
import { html, useState } from '../view.js';
import { Tester } from './tester.js';

const pairs = (properties, prefix = '') => propertyRows(properties).map(({ name, text }) => `${prefix}${name} = ${text}`);

function filter({ sql, correlation, parameters }) {
  if (sql) return html`<code>${sql}</code><p class="muted small">${pairs(parameters, '@').join(', ')}</p>`;
  if (!correlation) return html`<span class="muted">Every message</span>`;
  const { properties, ...fields } = correlation;
  const equal = [...Object.entries(fields).map(([name, value]) => `${name} = ${value}`), ...pairs(properties)];
  return html`<code>${equal.join(', ')}</code><p class="muted small">Correlation filter</p>`;
}

function AddDialog({ subscription, ...ends }) {
  const [{ name, sql, action }, bind] = useForm({});
  const act = async () => {
    await call('ChangeRules', { subscription, add: [{ name: name.trim(), sql: sql || undefined, action }] });
    return `Added the rule ${name}.`;
  };
  return html`
    <${Confirm} title="Add a rule" verb="Add" act=${act} ...${ends}>
      <${Field} label="Name" required autofocus ...${bind('name')} />
      <${Field} label="SQL filter" class="mono" rows="3" placeholder="qty > 5 AND zone LIKE 'EU-%'" hint="Without one, it selects every message." ...${bind('sql')} />
      <${Field} label="Action" class="mono" rows="2" placeholder="SET priority = 'high'" hint="It changes this rule's own copy." ...${bind('action')} />
    <//>`;
}

function RemoveDialog({ subscription, rule, last, ...ends }) {
  const act = async () => {
    await call('ChangeRules', { subscription, remove: [rule.name] });
    return `Removed the rule ${rule.name}.`;
  };
  return html`
    <${Confirm} title="Remove the rule?" verb="Remove" tone="bad" act=${act} ...${ends}>
      <p>${subscription} stops getting what only <bdi class="strong">${rule.name}</bdi> selects. ${last && 'This is its last rule, so it will get nothing.'}</p>
    <//>`;
}

function RuleList({ entity: { name, rules }, onChange }) {
  const [{ adding, removing }, setDialog] = useState({});
  const ends = { subscription: name, onDone: onChange, onClose: () => setDialog({}) };
  const columns = [
    { title: 'Name', cell: (rule) => html`<${Clip} class="strong" text=${rule.name} />` },
    { title: 'Filter', class: 'wrap', cell: filter },
    { title: 'Action', class: 'wrap', cell: ({ action }) => (action ? html`<code>${action}</code>` : NONE) },
    { class: 'end', cell: (rule) => html`<button onClick=${() => setDialog({ removing: rule })}>Remove</button>` },
  ];
  return html`
    <${Card} title="Rules" tools=${html`<button onClick=${() => setDialog({ adding: true })}><${Icon} name="plus" />Add a rule</button>`}>
      <${Table} label="Rules" short columns=${columns} rows=${rules} rowKey=${(rule) => rule.name}
        empty=${html`<${Empty} icon="filter" tone="warn" title="No rules">This subscription gets no messages until it has one.<//>`} />
    <//>
    ${adding && html`<${AddDialog} ...${ends} />`}
    ${removing && html`<${RemoveDialog} rule=${removing} last=${rules.length === 1} ...${ends} />`}`;
}

export const Rules = ({ entity, onChange }) => html`
  ${entity.kind === 'KIND_SUBSCRIPTION' && html`<${RuleList} entity=${entity} onChange=${onChange} />`}
  <${Tester} entity=${entity} />`;
