// Requests to the `wherry dashboard` command.

const token = new URLSearchParams(location.search).get("token");

export const addressOf = (path, query) => `${path}?${new URLSearchParams({ ...query, token })}`;

// A refusal throws an error that has the reply's `status`.
export async function ask(topic, query, signal, seconds) {
  const either = AbortSignal.any([signal, AbortSignal.timeout(1000 * seconds)]);
  const reply = await fetch(addressOf(`api/${topic}`, query), { signal: either });
  const answer = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(answer.error), { status: reply.status });
  return answer;
}

// Gives a function that starts a loop anew. `step(signal, isFirst)` returns how many milliseconds to rest.
export function loop(step) {
  let running = new AbortController();
  return async () => {
    running.abort();
    const { signal } = (running = new AbortController());
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      const rest = await step(signal, isFirst);
      if (rest === undefined) return;
      await new Promise((resolve) => setTimeout(resolve, rest));
      await new Promise(requestAnimationFrame); // A hidden page gets no frames, and so asks nothing.
    }
  };
}
