// Fetches the page again, and swaps in each `data-live` part that has changed. What is being
// typed, selected or focused stays. Everything else works without this.

/** @param {Document} page @returns {string} */
const ids = (page) => [...page.querySelectorAll("[data-live]")].map((part) => part.id).join();

/** @param {Element} part @returns {boolean} */
function holdsSelection(part) {
  const selection = getSelection();
  return selection !== null && String(selection) !== "" && selection.containsNode(part, true);
}

/** @returns {Promise<void>} */
async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!fresh.querySelector("main")) throw new Error("not lancio's page");
  if (ids(fresh) !== ids(document)) return location.reload();

  const focused = document.activeElement?.outerHTML;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old || old.isEqualNode(part) || holdsSelection(old)) continue;
    const hadFocus = old.contains(document.activeElement);
    old.replaceWith(part);
    const twin = [...part.querySelectorAll("a, button")].find((it) => it.outerHTML === focused);
    if (hadFocus && twin instanceof HTMLElement) twin.focus({ preventScroll: true });
  }
}

while (document.getElementById("as-of")) {
  await new Promise((wake) => setTimeout(wake, 2000));
  if (document.hidden) continue;
  const isOnline = await refresh().then(() => true, () => false);
  document.getElementById("offline")?.toggleAttribute("hidden", isOnline);
}
