// The frame around every page.
import { useCaller } from '../caller.js';
import { useCall } from '../calls.js';
import { forgetToken } from '../credential.js';
import { EntityPage } from '../entity/page.js';
import { switchTheme } from '../preferences.js';
import { entityLink, link, useRoute } from '../route.js';
import { Card, Heading } from '../ui/boxes.js';
import { Icon, IconButton } from '../ui/icon.js';
import { Clip } from '../ui/marks.js';
import { Empty } from '../ui/states.js';
import { Toasts } from '../ui/toast.js';
import { html, useLayoutEffect, useRef, useState } from '../view.js';
import { ClusterPage } from './cluster.js';
import { EntitiesPage } from './entities.js';
import { Jump } from './jump.js';
import { OverviewPage } from './overview.js';
import { ShortcutHelp, useShortcuts } from './shortcuts.js';

const PAGES = [
  { path: '', label: 'Overview', icon: 'overview', letter: 'o', right: 'monitor', view: OverviewPage },
  { path: 'entities', label: 'Entities', icon: 'entities', letter: 'e', right: 'monitor', view: EntitiesPage },
  { path: 'cluster', label: 'Cluster', icon: 'cluster', letter: 'c', right: 'manage', view: ClusterPage },
];

// Loading the page anew leaves nothing of the key's data in memory.
function signOut() {
  forgetToken();
  location.replace(location.pathname);
}

const Nowhere = ({ home, onJump }) => html`
  <${Heading} title=${home ? 'Welcome' : 'No such page'} />
  <${Card}>
    <${Empty} icon="search" title="Open an entity by its name" action=${html`<button onClick=${onJump}>Go to an entity</button>`}>
      ${home ? 'Listing them needs the monitor right, which this key lacks.' : 'This address leads nowhere, or needs a right that this key lacks.'}
    <//>
  <//>`;

const Caller = ({ caller: { key, scope, rights, can } }) => html`
  <div class="caller">
    <${Clip} class="strong" text=${key || 'No key needed'} />
    <${Clip} class="muted" text=${key ? `${can('manage') ? 'manage' : rights.join(', ')} on ${scope || 'the namespace'}` : 'Open to this machine only'} />
  </div>`;

export function Shell() {
  const caller = useCaller();
  const { page, tab, params } = useRoute();
  const [dialog, setDialog] = useState();
  const version = useCall('GetVersion', {}).data?.version;
  const pages = PAGES.filter(({ right }) => caller.canEverywhere(right));
  useShortcuts(pages, setDialog);

  const entity = page === 'entity' ? params.name : page === '' && caller.scope;
  const View = pages.find(({ path }) => path === page)?.view;
  const main = useRef();
  const opened = useRef(false);
  useLayoutEffect(() => { // as when a browser follows a link
    if (opened.current) main.current.focus({ preventScroll: true });
    opened.current = true;
    scrollTo(0, 0);
  }, [page, entity]);

  const item = (href, icon, label, current) => html`
    <a href=${href} aria-current=${current ? 'page' : undefined}><${Icon} name=${icon} /><span class="clip">${label}</span></a>`;
  return html`
    <div class="shell">
      <button class="skip" onClick=${() => main.current.focus()}>Skip to content</button>
      <aside class="sidebar">
        <div class="brand"><img src="icon.svg" alt="" width="26" height="26" />busd<${Clip} class="muted" text=${version} /></div>
        <button class="jump" onClick=${() => setDialog('jump')}><${Icon} name="search" />Go to…<kbd>Ctrl K</kbd></button>
        <nav aria-label="Pages">
          ${pages.map(({ path, icon, label }) => item(link(path), icon, label, path === (entity ? 'entities' : page)))}
          ${caller.scope && item(entityLink(caller.scope), 'entities', caller.scope, entity === caller.scope)}
        </nav>
        <${Caller} caller=${caller} />
        <div class="tools">
          <${IconButton} icon="theme" label="Switch between light and dark" onClick=${switchTheme} />
          <span class="roomy"><${IconButton} icon="keyboard" label="Keyboard shortcuts" onClick=${() => setDialog('help')} /></span>
          ${caller.key && html`<span class="push"><${IconButton} icon="leave" label="Sign out" onClick=${signOut} /></span>`}
        </div>
      </aside>
      <main ref=${main} tabindex="-1">
        ${entity ? html`<${EntityPage} key=${entity} name=${entity} tab=${tab} params=${params} />`
          : View ? html`<${View} params=${params} />`
          : html`<${Nowhere} home=${page === ''} onJump=${() => setDialog('jump')} />`}
      </main>
      ${dialog === 'jump' && html`<${Jump} onClose=${() => setDialog()} />`}
      ${dialog === 'help' && html`<${ShortcutHelp} pages=${pages} onClose=${() => setDialog()} />`}
      <${Toasts} />
    </div>`;
}
