// Calls to the broker. Requests and responses are those of busd.proto, as JSON.
import { savedToken } from './credential.js';

/** Fires "refused" when the broker no longer takes this tab's credential. */
export const credentialEvents = new EventTarget();

const failure = (code, message, outcomeUnknown) => Object.assign(new Error(message), { code, outcomeUnknown });

async function exchange(name, token, options) {
  const headers = { 'Content-Type': 'application/json', ...(token && { Authorization: token }) };
  let response, text;
  try {
    response = await fetch(`api/${name}`, { ...options, headers });
    text = await response.text();
  } catch {
    throw failure('unavailable', 'the broker is out of reach', true);
  }
  if (response.headers.get('Content-Type') !== 'application/json') {
    throw failure('unavailable', `HTTP ${response.status}: ${text.slice(0, 200)}`, true);
  }
  const answer = JSON.parse(text);
  if (!response.ok) throw failure(answer.code, answer.message, answer.outcomeUnknown);
  return answer;
}

export const isRefusal = (error) => error.code === 'unauthenticated' || error.code === 'token_expired';

/** Resolves to the name, scope and rights of a token's key. */
export const describeCaller = (token) => exchange('caller', token);

export async function call(name, request, signal) {
  try {
    return await exchange(name, savedToken(), { method: 'POST', body: JSON.stringify(request), signal });
  } catch (error) {
    if (isRefusal(error)) credentialEvents.dispatchEvent(new CustomEvent('refused', { detail: error }));
    throw error;
  }
}
