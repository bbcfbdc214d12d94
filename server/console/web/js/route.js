// The address after the # names a page and what it shows, so that any view can be linked to.
import { useLayoutEffect, useState } from './view.js';

export function link(path, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== undefined)).toString();
  return `#/${path}${query && `?${query}`}`;
}

export const entityLink = (name, tab, params) => link(tab ? `entity/${tab}` : 'entity', { name, ...params });

export const go = (address) => location.assign(address);

function current() {
  const [path, ...query] = location.hash.slice(2).split('?');
  const [page, tab] = path.split('/');
  return { page, tab, params: Object.fromEntries(new URLSearchParams(query.join('?'))) };
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    const follow = () => setRoute(current());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return route;
}
