// A property's typed value, to and from the text that people read and write.
import { fromBase64, fromHex, toBase64, toHex } from './bytes.js';

const asIs = { show: String, read: (text) => text };
const matching = (pattern, hint, read = asIs.read, show = String) => ({
  hint, show, read: (text) => (pattern.test(text.trim()) ? read(text.trim()) : undefined),
});
const integer = (bits, signed) => matching(/^-?\d+$/, `a whole number that fits ${bits} bits`, (text) => {
  const n = BigInt(text);
  return (signed ? BigInt.asIntN : BigInt.asUintN)(bits, n) === n ? String(n) : undefined;
});
const fraction = matching(/^(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|NaN|-?Infinity)$/, 'a number');
const hexOf = (base64) => toHex(fromBase64(base64));

/** By the field of Value that holds each. `read` gives undefined for text that does not fit. */
const types = {
  text: asIs,
  bool: matching(/^(true|false)$/i, 'true or false', (text) => text.toLowerCase() === 'true'),
  int64: integer(64, true),
  double: fraction,
  timestamp: matching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)$/, 'a time such as 2026-01-31T09:30:00Z'),
  duration: matching(/^-?\d+(\.\d+)?s$/, 'seconds, such as 1.5s'),
  uuid: matching(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i, 'a UUID', (text) => toBase64(fromHex(text.replaceAll('-', ''))),
    (base64) => hexOf(base64).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')),
  int8: integer(8, true),
  int16: integer(16, true),
  int32: integer(32, true),
  uint8: integer(8),
  uint16: integer(16),
  uint32: integer(32),
  uint64: integer(64),
  float: fraction,
  char: { hint: 'one character', show: String.fromCodePoint, read: (text) => ([...text].length === 1 ? text.codePointAt(0) : undefined) },
  uri: asIs,
  binary: matching(/^[\w+/-]*=*$/, 'base64'),
  decimal: matching(/^0x([\da-f]{8})+$/i, '0x and its bytes', (text) => toBase64(fromHex(text.slice(2))), (base64) => `0x${hexOf(base64)}`),
};

export const TYPES = [...Object.keys(types), 'null'];
export const typeName = (type) => (type === 'text' ? 'string' : type);

/** Lists a map of properties by name, each with its `type` and `text`. */
export function propertyRows(properties = {}) {
  return Object.entries(properties).sort(([a], [b]) => a.localeCompare(b)).map(([name, value]) => {
    const [type = 'null'] = Object.keys(value);
    return { name, type, text: type === 'null' ? '' : types[type].show(value[type]) };
  });
}

/** Makes a map of properties from such rows, or throws an error that names the one at fault. */
export function readProperties(rows) {
  const properties = new Map();
  for (const { name, type, text } of rows.filter((row) => row.name || row.text)) {
    if (!name) throw new Error('a property has a value and no name');
    if (properties.has(name)) throw new Error(`there are two properties called "${name}"`);
    const value = type === 'null' ? {} : { [type]: types[type].read(text) };
    if (Object.values(value).includes(undefined)) throw new Error(`property "${name}" must be ${types[type].hint}`);
    properties.set(name, value);
  }
  return Object.fromEntries(properties);
}
