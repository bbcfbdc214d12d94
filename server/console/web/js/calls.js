// Hooks that tie calls to a view. Whatever is under way is canceled when the view goes.
import { call } from './api.js';
import { useEffect, useLayoutEffect, useRef, useState } from './view.js';

export const LIVE = { every: 2000 };

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Makes a call, unless the request is falsy, and again `every` so many ms while the tab is in view.
 * The last data stays until there is newer, through errors too.
 */
export function useCall(name, request, { every } = {}) {
  const [state, setState] = useState({});
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    if (!request) return undefined;
    const controller = new AbortController();
    const { signal } = controller;
    const ask = async () => {
      const outcome = await call(name, request, signal).then((data) => ({ data }), (error) => ({ error }));
      if (!signal.aborted) setState((last) => ({ data: last.data, ...outcome }));
    };
    (async () => {
      await ask();
      while (every && !signal.aborted) {
        await pause(every);
        if (!document.hidden && !signal.aborted) await ask();
      }
    })();
    return () => controller.abort();
  }, [name, JSON.stringify(request), every, turn]);
  return { ...state, reload: () => setTurn((n) => n + 1) };
}

/**
 * Follows the cursor of Find or CountMessages to its end, until `limit` messages
 * have been found, or until it is stopped. `data` is the last response.
 */
export function useScan(name, request, limit) {
  const begun = { deliveries: [], running: true };
  const [state, setState] = useState(begun);
  const [turn, setTurn] = useState(0);
  const controller = useRef();
  useLayoutEffect(() => {
    controller.current = new AbortController();
    const { signal } = controller.current;
    setState(begun);
    (async () => {
      let { cursor } = request;
      for (let deliveries = [], running = true; running;) {
        const data = await call(name, { ...request, cursor, maxMessages: limit && limit - deliveries.length }, signal);
        if (signal.aborted) return;
        deliveries = deliveries.concat(data.deliveries ?? []);
        cursor = data.cursor;
        running = cursor !== '' && deliveries.length !== limit;
        setState({ data, deliveries, running });
      }
    })().catch((error) => signal.aborted || setState((last) => ({ ...last, error, running: false })));
    return () => controller.current.abort();
  }, [name, JSON.stringify(request), turn]);
  const stop = () => {
    controller.current.abort();
    setState((last) => ({ ...last, running: false, stopped: true }));
  };
  return { ...state, stop, reload: () => setTurn((n) => n + 1) };
}

/** Keeps the cursors of the pages that have been passed, to go back by. */
export function usePages() {
  const [cursors, setCursors] = useState([]);
  return {
    cursor: cursors.at(-1),
    previous: cursors.length > 0 && (() => setCursors(cursors.slice(0, -1))),
    next: (cursor) => cursor && (() => setCursors([...cursors, cursor])),
  };
}

/** Runs what a person has asked for, never twice at once. */
export function useAction(act) {
  const [state, setState] = useState({});
  const running = useRef(false);
  const run = async (event) => {
    event?.preventDefault();
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      setState({ result: await act() });
    } catch (error) {
      setState({ error });
    }
    running.current = false;
  };
  return { ...state, run };
}
