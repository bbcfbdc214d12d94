// What a person has chosen in this browser.
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem('busd.theme') ?? '';
}

/** Switching back to the system's theme goes back to following it. */
export function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (localStorage.getItem('busd.theme') ?? system) === 'dark' ? 'light' : 'dark';
  if (next === system) localStorage.removeItem('busd.theme');
  else localStorage.setItem('busd.theme', next);
  applyTheme();
}

// Dictation and screen readers can set off a shortcut that is one key.
export const singleKeysOn = () => localStorage.getItem('busd.single-keys') !== 'off';
export const setSingleKeys = (on) => localStorage.setItem('busd.single-keys', on ? 'on' : 'off');
