// Bytes travel as base64.
export const utf8 = (text) => new TextEncoder().encode(text);
export const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
export const encodeText = (text) => toBase64(utf8(text));
export const toHex = (bytes, separator = '') => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(separator);
export const fromHex = (digits) => Uint8Array.from(digits.match(/../g), (pair) => parseInt(pair, 16));

export const sizeOf = (base64) => (base64.length / 4) * 3 - (base64.endsWith('==') ? 2 : base64.endsWith('=') ? 1 : 0);

/** Decodes about the first `limit` bytes. */
export function fromBase64(base64, limit = Infinity) {
  const raw = atob(base64.slice(0, Math.ceil(limit / 3) * 4));
  const bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return bytes;
}

/** Gives about the first `limit` bytes as text, or null if they are not UTF-8. */
export function decodeText(base64, limit = Infinity) {
  try {
    const cut = sizeOf(base64) > limit; // perhaps within a character
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(fromBase64(base64, limit), { stream: cut });
  } catch {
    return null;
  }
}
