// Finds out who is calling, and shows the console or asks for a key.
import { credentialEvents, describeCaller, isRefusal } from './api.js';
import { CallerContext } from './caller.js';
import { forgetToken, savedToken } from './credential.js';
import { Shell } from './pages/shell.js';
import { SignIn } from './pages/sign-in.js';
import { applyTheme } from './preferences.js';
import { Failure } from './ui/states.js';
import { html, render, useLayoutEffect, useState } from './view.js';

function App() {
  const [{ caller, error, refused, reason }, setState] = useState({});
  useLayoutEffect(() => {
    const refuse = (cause) => {
      const shown = savedToken() && cause; // having no key yet is no error
      forgetToken();
      setState((last) => (last.refused ? last : { refused: true, reason: shown }));
    };
    credentialEvents.addEventListener('refused', (event) => refuse(event.detail));
    describeCaller(savedToken()).then(
      (found) => setState({ caller: found }),
      (cause) => (isRefusal(cause) ? refuse(cause) : setState({ error: cause })),
    );
  }, []);

  if (refused) return html`<${SignIn} reason=${reason} onSignedIn=${(found) => setState({ caller: found })} />`;
  if (error) return html`<main class="gate"><${Failure} error=${error} retry=${() => location.reload()} /></main>`;
  return caller && html`<${CallerContext.Provider} value=${caller}><${Shell} /><//>`;
}

applyTheme();
render(html`<${App} />`, document.getElementById('app'));
