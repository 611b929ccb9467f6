// All that a page shows is in its address, after the `#`, so that a link shows the same.

export function route() {
  const at = `${location.hash}?`.indexOf("?");
  return { path: location.hash.slice(2, at).split("/"), query: new URLSearchParams(location.hash.slice(at + 1)) };
}

/**
 * Changes the address in place. An empty value removes its name.
 * @param {Record<string, string>} values
 */
export function remember(values) {
  const { path, query } = route();
  for (const [name, value] of Object.entries(values)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(null, "", `#/${path.join("/")}${query.size > 0 ? `?${query}` : ""}`);
}

/**
 * A browser may deny a page its storage, as when it is shown in a CI system's frame.
 * @param {string} name
 * @param {string} [value]
 */
export function stored(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return value ?? null;
  }
}
