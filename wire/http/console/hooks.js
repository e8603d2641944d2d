// State that pages share the shape of: data that is loaded again and again, and an action under way.

import { useEffect, useRef, useState } from "preact/hooks";
import { Offline, Refusal } from "./api.js";

const REFRESH_MS = 1000;

/** @param {unknown} error */
export const message = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Loads now, and again after each pause. A failure keeps the last data. Whatever the pause, it tries again while the server is away.
 * @template T
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {unknown[]} inputs When one changes, it starts afresh.
 * @param {number | null} pauseMs Null loads once.
 * @returns {{ data: T | undefined, error: string, refresh: () => void }}
 */
export function useLoad(load, inputs, pauseMs = REFRESH_MS) {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState(/** @type {{ key: string, data?: T, error: string }} */ ({ key, error: "" }));
  const [turn, setTurn] = useState(0);
  const latest = useRef(load);
  latest.current = load;
  useEffect(() => {
    const ended = new AbortController();
    const once = async () => {
      if (ended.signal.aborted) return;
      let nextMs = pauseMs;
      try {
        const data = await latest.current(ended.signal);
        if (!ended.signal.aborted) setState({ key, data, error: "" });
      } catch (error) {
        if (error instanceof Offline || (error instanceof Refusal && error.status > 501)) nextMs = REFRESH_MS;
        if (!(error instanceof Offline) && !ended.signal.aborted) setState((before) => ({ key, data: before.key === key ? before.data : undefined, error: message(error) }));
      }
      if (nextMs !== null) setTimeout(once, nextMs);
    };
    void once();
    return () => ended.abort();
  }, [key, turn]);
  const own = state.key === key ? state : { data: undefined, error: "" };
  return { data: own.data, error: own.error, refresh: () => setTurn((before) => before + 1) };
}

/** An action that is done in no time ends with this, so that one double press does not run it twice. */
export const outlastDoublePress = () => new Promise((resolve) => setTimeout(resolve, 500));

/** Runs one action at a time, and ignores another that comes meanwhile. */
export function useAction() {
  const [state, setState] = useState({ isBusy: false, error: "" });
  const isRunning = useRef(false);
  const run = async (/** @type {() => unknown} */ action) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true, error: "" });
    const error = await (async () => action())().then(() => "", message);
    isRunning.current = false;
    setState({ isBusy: false, error });
  };
  return { ...state, run };
}
