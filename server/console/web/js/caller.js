// Who is signed in. It decides what is offered; the broker decides what is allowed.
import { createContext, useContext } from './view.js';

export const CallerContext = createContext();

export function useCaller() {
  const caller = useContext(CallerContext);
  const can = (right) => caller.rights.includes(right);
  return { ...caller, can, canEverywhere: (right) => can(right) && caller.scope === '' };
}
