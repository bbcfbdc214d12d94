import { describeCaller } from '../api.js';
import { useAction } from '../calls.js';
import { saveToken, TOKEN_HOURS, tokenFor } from '../credential.js';
import { Heading } from '../ui/boxes.js';
import { Field, Submit, useForm } from '../ui/form.js';
import { Failure } from '../ui/states.js';
import { html, useLayoutEffect, useRef } from '../view.js';

/** `reason` is why the last key no longer works. */
export function SignIn({ reason, onSignedIn }) {
  const [{ key }, bind] = useForm({});
  const form = useRef();
  useLayoutEffect(() => form.current.elements.key.focus(), []);
  const action = useAction(async () => {
    const token = await tokenFor(key);
    const caller = await describeCaller(token);
    saveToken(token);
    onSignedIn(caller);
  });
  return html`
    <main class="gate">
      <form class="card padded stack" ref=${form} onSubmit=${action.run}>
        <div class="brand"><img src="icon.svg" alt="" width="28" height="28" />busd</div>
        <${Heading} title="Sign in" about="This broker needs an access key." />
        <${Field} label="Access key" type="password" required ...${bind('key')} hint="The root key's secret, a line from busctl key show, or a token." />
        <${Failure} error=${action.error ?? reason} />
        <${Submit} busy=${action.busy}>Sign in<//>
        <p class="muted small">The key never leaves this browser. It signs a token, which this tab keeps for up to ${TOKEN_HOURS} hours.</p>
      </form>
    </main>`;
}
