// A key's secret signs one token, here in the browser, and is neither kept nor sent.
// The token stays with this tab, where no other origin can read it or have it sent.
import { toBase64, utf8 } from './bytes.js';

export const TOKEN_HOURS = 8;
const SLOT = 'busd.token';
const SCHEME = 'SharedAccessSignature';

export const savedToken = () => sessionStorage.getItem(SLOT);
export const saveToken = (token) => sessionStorage.setItem(SLOT, token);
export const forgetToken = () => sessionStorage.removeItem(SLOT);

/** Takes an access key in any form that busctl does. */
export async function tokenFor(accessKey) {
  const text = accessKey.trim();
  if (/[^ -~]/.test(text)) throw new Error('the access key has a character that is not printable ASCII');
  if (text.toLowerCase().startsWith(`${SCHEME.toLowerCase()} `)) return text;

  const parts = /[; ]/.test(text) ? connectionString(text) : new Map([['sharedaccesskey', text]]);
  if (parts.get('sharedaccesssignature')) return parts.get('sharedaccesssignature');
  if (!parts.get('sharedaccesskey')) {
    throw new Error("the access key must be the root key's secret, a token, or SharedAccessKeyName=NAME;SharedAccessKey=SECRET");
  }
  return sign(parts.get('sharedaccesskeyname') || 'RootManageSharedAccessKey', parts.get('sharedaccesskey'), parts.get('entitypath') ?? '');
}

function connectionString(text) {
  return new Map(text.split(';').map((part) => {
    const [name, ...value] = part.split('=');
    return [name.trim().toLowerCase(), value.join('=').trim()];
  }));
}

async function sign(name, secret, entity) {
  if (!isSecureContext) throw new Error('a browser signs only over HTTPS or on localhost; paste a token from busctl token');
  const resource = encodeURIComponent(`sb://busd/${entity}`);
  const expiry = Math.floor(Date.now() / 1000) + TOKEN_HOURS * 3600;
  const key = await crypto.subtle.importKey('raw', utf8(secret), { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
  const signature = toBase64(new Uint8Array(await crypto.subtle.sign('HMAC', key, utf8(`${resource}\n${expiry}`))));
  return `${SCHEME} sr=${resource}&sig=${encodeURIComponent(signature)}&se=${expiry}&skn=${encodeURIComponent(name)}`;
}
