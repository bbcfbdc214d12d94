// The templates of every view. What is put into one becomes text or an attribute, never markup.
import htm from '../lib/htm.js';
import { h } from '../lib/preact.js';

export const html = htm.bind(h);
export { createContext, render } from '../lib/preact.js';
export { useContext, useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from '../lib/preact-hooks.js';
