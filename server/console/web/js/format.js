// Figures for people. 64-bit numbers arrive as strings, which each of these takes.
const whole = new Intl.NumberFormat('en');
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const compact = (n) => brief.format(n);
export const plural = (n, noun, nouns = `${noun}s`) => `${count(n)} ${Number(n) === 1 ? noun : nouns}`;
export const rate = (n) => count(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
export const percent = (share) => `${Math.round(share * 100)}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Words an enum's value: words('STATUS_SEND_DISABLED', 'STATUS') is "Send disabled". */
export const words = (value, prefix) => capital(value.slice(prefix.length + 1).toLowerCase().replaceAll('_', ' '));

export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${rate(bytes / 1024 ** power)} ${units[power]}`;
}

/** Gives the two largest units, as in "3h 20m". */
export function span(seconds) {
  if (seconds < 1) return seconds > 0 ? `${Math.ceil(seconds * 1000)}ms` : '0s';
  const parts = [[seconds / 86400, 'd'], [(seconds / 3600) % 24, 'h'], [(seconds / 60) % 60, 'm'], [seconds % 60, 's']];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => Math.floor(n) + unit).join(' ');
}

export const fromMicros = (micros) => new Date(micros / 1000);
export const clock = (date) => new Date(date).toLocaleTimeString('en-GB');
export const moment = (date) => date.toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

export function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  if (Math.abs(seconds) < 1) return 'just now';
  return seconds < 0 ? `${span(-seconds)} ago` : `in ${span(seconds)}`;
}
