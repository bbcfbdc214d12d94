// How far a useScan has come.
import { count, plural } from '../format.js';
import { Failure, FragmentsDown, Notice } from '../ui/states.js';
import { html } from '../view.js';

export function ScanProgress({ scan: { data, running, stopped, stop } }) {
  const { scanned = 0, matched = 0 } = data?.scan ?? {};
  const complete = data?.cursor === '';
  return html`
    ${running && html`<span class="spinner" />`}
    <span>${stopped && 'Stopped. '}${count(matched)} found${!complete && ' so far'}, of ${count(scanned)} looked at</span>
    ${running && html`<button type="button" onClick=${stop}>Stop</button>`}`;
}

export const ScanProblems = ({ scan: { data, error, reload } }) => html`
  <${Failure} error=${error} retry=${error?.code !== 'invalid_argument' && reload} />
  <${FragmentsDown} fragments=${data?.scan.unavailableFragments} />
  ${data?.scan.failed > 0 && html`
    <${Notice} tone="warn">The filter failed on ${plural(data.scan.failed, 'message')}, which it leaves out: ${data.scan.failure}<//>`}`;
